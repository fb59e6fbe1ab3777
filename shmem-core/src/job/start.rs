//! Builds the runtime, once in a process's life.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::introduction::introduce;
use super::launcher::{self, Rounds};
use super::roster::{Card, Roster, Stamped};
use super::{connect, ending, process, servants};
use crate::diagnostics::watchdog;
use crate::memory::space::Space;
use crate::memory::{fork, globals, rendezvous};
use crate::placement::Placement;
use crate::runtime::Runtime;
use crate::settings::{DEFAULT_NETWORK_TIMEOUT, Settings};
use crate::transport::mailbox::Mailbox;
use crate::transport::net::Stream;
use crate::transport::target::Target;
use crate::{Routine, fail};

/// Addresses to propose for the heap. The first suit AddressSanitizer too, and the last valgrind and small address
/// spaces.
const HEAP_STARTS: [usize; 4] = [0x2000_0000_0000, 0x4000_0000_0000, 0x100_0000_0000, 0x30_0000_0000];

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

pub fn start(routine: Routine, launcher: Option<Box<dyn pmi::Launcher>>) -> &'static Runtime {
    process::prepare();
    watchdog::serve_launcher(routine);
    let launcher = launcher.map_or_else(pmi::connect, Ok).unwrap_or_else(|error| fail(routine, error));
    let mut rounds = Rounds::new(routine, launcher.rank(), launcher.size());
    launcher::install(launcher);
    ending::report_failures(rounds.rank);
    let settings = Settings::read().unwrap_or_else(|error| fail(routine, error));
    introduce(&settings, rounds.rank);

    let card = Card::new(&settings, rounds.rank);
    let cores = card.cores;
    let listener =
        rendezvous::listen(card.socket).unwrap_or_else(|error| fail(routine, rendezvous::explain(&error, 1)));
    let roster = rounds.agree(Stamped::new(&card), |stamped| {
        let cards: Result<Vec<Card>, _> = stamped.iter().enumerate().map(|(pe, card)| card.open(pe)).collect();
        Stamped::new(&cards.and_then(|cards| Roster::new(&cards, &settings)).unwrap_or_else(|line| fail(routine, line)))
    });
    let roster: Roster = roster.open(0).unwrap_or_else(|line| fail(routine, line));
    let placement = leak(Placement::new(&roster.hosts, rounds.rank, rounds.size));
    let segments = exchange_segments(&rounds, listener, placement, roster.secret)
        .unwrap_or_else(|error| fail(routine, rendezvous::explain(&error, placement.neighbours.len())));
    let space = leak(map_space(&mut rounds, &roster, &segments, placement.my_slot));
    fork::guard_heap(space);
    // Relaxed: a round of start-up, or the first barrier, comes before any use.
    space.control(placement.my_slot).cores.iter().zip(cores).for_each(|(word, bits)| word.store(bits, Relaxed));
    tracing::debug!(layout = ?space.layout, hosts = placement.leaders.len(), roster.crowded, "memory is mapped");

    let target = Target { space, inbox: leak(Default::default()), slots: placement.neighbours.len() };
    let net =
        (placement.leaders.len() > 1).then(|| connect::connect(&mut rounds, &settings, &roster, placement, target));
    let patience = settings.network_timeout.or((!roster.debugged).then_some(DEFAULT_NETWORK_TIMEOUT));
    let runtime = leak(Runtime {
        settings,
        placement,
        space,
        inbox: target.inbox,
        mailbox: Mailbox::new(target, placement.my_slot, &placement.neighbours),
        net,
        patience: patience.filter(|limit| !limit.is_zero()).unwrap_or(Duration::MAX),
        stream: Stream::new(true),
        crowded: roster.crowded,
        provider_atomics: roster.provider_atomics,
        session: 0.into(),
    });
    ending::adopt(runtime);
    servants::spawn(routine, runtime);
    if let Some(limit) = runtime.settings.timeout.filter(|limit| !limit.is_zero()) {
        watchdog::start_timer(routine, runtime, limit, ending::abort);
    }
    // The tools would fault much of it in again at once.
    if !roster.debugged && !runtime.settings.watches_calls() {
        process::shed_start_up_pages();
    }
    runtime
}

fn exchange_segments(
    rounds: &Rounds,
    listener: UnixListener,
    placement: &Placement,
    secret: u64,
) -> io::Result<Vec<OwnedFd>> {
    let own = globals::segment().map_or_else(globals::new_segment, |segment| segment.try_clone_to_owned())?;
    let slots = placement.neighbours.len();
    match placement.my_slot {
        0 => rendezvous::lead(&listener, secret, own, slots),
        slot => {
            let leader = placement.neighbours[0];
            let card: Card = rounds.said::<Stamped>(leader).open(leader).map_err(io::Error::other)?;
            rendezvous::join(card.socket, secret, own, slot, slots)
        }
    }
}

/// Proposes an address and a size for the heap, and votes, until every PE can map it.
fn map_space(rounds: &mut Rounds, roster: &Roster, segments: &[OwnedFd], my_slot: usize) -> Space {
    let (routine, mut plan) = (rounds.routine, roster.plan);
    loop {
        for heap_start in HEAP_STARTS {
            let space = Space::map(plan.layout, heap_start, segments, my_slot);
            let vote = match &space {
                // No other address or size would help.
                Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => fail(routine, error),
                Err(error) => Some((rounds.rank, segments.len(), error.to_string())),
                Ok(_) => None,
            };
            // PE 0 chooses the plan to try next, so that it alone speaks if there is none.
            let next_plan = rounds.agree(vote, |votes| {
                let (pe, pes, error) = votes.into_iter().flatten().next()?;
                let has_tried_all = HEAP_STARTS.last() == Some(&heap_start);
                let next = if has_tried_all { plan.after_failure(pe, pes, &error) } else { Ok(plan) };
                Some(next.unwrap_or_else(|line| fail(routine, line)))
            });
            match (next_plan, space) {
                (None, Ok(mut space)) => {
                    let completed = space.complete(roster.programs.clone(), plan.causes, segments);
                    completed.unwrap_or_else(|error| fail(routine, rendezvous::explain(&error, segments.len())));
                    return space;
                }
                (next_plan, _) => plan = next_plan.unwrap_or(plan),
            }
        }
    }
}
