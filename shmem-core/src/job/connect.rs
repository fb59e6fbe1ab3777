//! Brings up the network: the hosts agree on interfaces, try them, and share their endpoints' names.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::launcher::Rounds;
use super::roster::Roster;
use crate::fabric::{self, Endpoint, Interface, Query};
use crate::placement::Placement;
use crate::runtime::Runtime;
use crate::settings::Settings;
use crate::transport::net::{Config, Directory, Net};
use crate::transport::target::Target;
use crate::{fail, failure};

/// How long a host has to answer on interfaces that are being tried. The last choice gets longer.
const PROBE: Duration = Duration::from_millis(1500);
const LAST_PROBE: Duration = Duration::from_secs(4);
const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);

static PATIENCE: OnceLock<Duration> = OnceLock::new();

/// How to reach every PE. Only leaders fetch it from the launcher; it then lies in their scratch space for the host.
#[derive(Serialize, Deserialize)]
struct Book<'a> {
    /// The endpoints' names, each `name_len` long.
    names: &'a [u8],
    name_len: usize,
    /// A line for each host, with its name and interface.
    hosts: &'a str,
}

/// A PE's endpoint and, from a leader, its host's line; or why it has none.
type Entry = Result<(Vec<u8>, Option<String>), String>;

struct SharedBook {
    /// Set once the leader has stored it.
    book: &'static OnceLock<Book<'static>>,
    placement: &'static Placement,
}

impl Directory for SharedBook {
    fn endpoint(&self, pe: usize) -> Vec<u8> {
        let book = self.book.wait();
        book.names[pe * book.name_len..][..book.name_len].to_vec()
    }

    fn describe(&self, pe: usize) -> String {
        format!("PE {pe} on {}", self.book.wait().hosts.lines().nth(self.placement.host_of(pe)).unwrap_or_default())
    }
}

pub fn connect(
    rounds: &mut Rounds,
    settings: &Settings,
    roster: &Roster,
    placement: &'static Placement,
    target: Target,
) -> Net {
    let routine = rounds.routine;
    let patience = settings.network_timeout.unwrap_or(if roster.debugged { Duration::ZERO } else { DEFAULT_PATIENCE });
    PATIENCE.get_or_init(|| if patience.is_zero() { Duration::MAX } else { patience });
    let query = Query {
        library: settings.library.as_deref(),
        provider: settings.provider.as_deref(),
        atomics: roster.provider_atomics,
    };
    let offers = fabric::offers(&query).unwrap_or_else(|error| fail(routine, error));
    let (is_leader, host) = (placement.my_slot == 0, placement.host_of(placement.me));
    let mine = is_leader.then(|| offers.iter().map(|offer| offer.interface.clone()).collect::<Vec<_>>());
    let plans: Vec<Vec<usize>> = rounds.agree(mine, |all| {
        let hosts: Vec<Vec<Interface>> = all.into_iter().flatten().collect();
        let plans = fabric::plans(&hosts, roster.one_network);
        if plans.is_empty() {
            let (first, other) = (&hosts[0], hosts.iter().rfind(|other| **other != hosts[0]).unwrap_or(&hosts[0]));
            fail(
                routine,
                format_args!("the hosts have no network in common: one has {}, and another {}", first[0], other[0]),
            );
        }
        // A plan is mostly the same choice on every host.
        plans
            .into_iter()
            .map(|plan| if plan.iter().all(|&choice| choice == plan[0]) { vec![plan[0]] } else { plan })
            .collect()
    });
    let mut first_failure = None;
    for (attempt, plan) in plans.iter().enumerate() {
        let offer = offers
            .get(plan[host % plan.len()])
            .unwrap_or_else(|| fail(routine, "the PEs of this host see different networks"));
        let opened = Endpoint::open(offer, placement.pes()).and_then(|endpoint| {
            let (name, book) = (endpoint.name()?, &*Box::leak(Box::default()));
            let config = Config {
                me: placement.me,
                pes: placement.pes(),
                secret: roster.secret,
                target,
                directory: Box::new(SharedBook { book, placement }),
                direct: settings.direct.unwrap_or(endpoint.limits().hardware_rma),
            };
            Ok((Net::new(endpoint, config)?, name, book))
        });
        let label = format!("{} ({})", failure::host_name().replace('\n', " "), offer.interface);
        let entry = match &opened {
            Ok((_, name, _)) => Ok((name.clone(), is_leader.then_some(label))),
            Err(error) => Err(format!("PE {} on {label} cannot open an endpoint: {error}", placement.me)),
        };
        let outcome = share_book(rounds, entry, placement, target).and_then(|shared| {
            let (net, _, book) = opened.expect("all PEs have opened one");
            book.get_or_init(|| shared);
            let limit = if attempt + 1 == plans.len() { LAST_PROBE } else { PROBE };
            probe(rounds, &net, &SharedBook { book, placement }, limit).inspect_err(|_| net.stop()).map(|()| net)
        });
        match outcome {
            Ok(net) => {
                tracing::debug!(interface = %offer.interface, limits = ?net.limits, "the network is up");
                let best = &offers[plans[0][host % plans[0].len()]].interface;
                if let Some(cause) =
                    first_failure.filter(|_| rounds.rank == 0 && best.provider != offer.interface.provider)
                {
                    failure::report(
                        routine,
                        format_args!("using {}, which is slower than {best}: {cause}", offer.interface),
                    );
                }
                return net;
            }
            Err(cause) => _ = first_failure.get_or_insert(cause),
        }
    }
    if rounds.rank != 0 {
        // PE 0 reports it for all.
        std::thread::sleep(Duration::from_secs(2));
    }
    fail(routine, first_failure.expect("there was a plan"))
}

/// Gathers the endpoints' names, or the first failure to open one, and gives each host one copy.
#[allow(unsafe_code)]
fn share_book(
    rounds: &mut Rounds,
    entry: Entry,
    placement: &Placement,
    Target { space, .. }: Target,
) -> Result<Book<'static>, String> {
    let compile = |entries: Vec<Entry>| -> Result<Vec<u8>, String> {
        let (names, labels): (Vec<_>, Vec<_>) = entries.into_iter().collect::<Result<_, _>>()?;
        let name_len = names.iter().map(Vec::len).max().unwrap_or(0);
        let names: Vec<u8> =
            names.into_iter().flat_map(|name| name.into_iter().chain(std::iter::repeat(0)).take(name_len)).collect();
        let hosts = labels.into_iter().flatten().collect::<Vec<_>>().join("\n");
        Ok(postcard::to_stdvec(&Book { names: &names, name_len, hosts: &hosts }).expect("it can be encoded"))
    };
    let stored =
        rounds.consult(entry, placement.my_slot == 0, compile).filter(|_| placement.my_slot == 0).map(|book| {
            let book = book?;
            let block = std::mem::ManuallyDrop::new(space.scratch(rounds.routine, book.len()));
            // SAFETY: the block is new, and as long as the book.
            unsafe { block.ptr().copy_from_nonoverlapping(book.as_ptr(), book.len()) };
            Ok((block.offset(), book.len()))
        });
    type Stored = Option<Result<(usize, usize), String>>;
    rounds.agree(stored.clone(), |_: Vec<Stored>| ());
    let (offset, len) =
        stored.or_else(|| rounds.said::<Stored>(placement.neighbours[0])).expect("the leader has stored it")?;
    // SAFETY: the leader wrote the book before the last round, and never frees or changes it.
    Ok(postcard::from_bytes(unsafe { std::slice::from_raw_parts(space.address(0, offset), len) })
        .expect("the leader encoded it"))
}

/// Each leader calls the next, and all PEs learn whether every one was answered.
fn probe(rounds: &mut Rounds, net: &Net, directory: &SharedBook, limit: Duration) -> Result<(), String> {
    let placement = directory.placement;
    let vote =
        |rounds: &mut Rounds, failure: Option<String>| rounds.agree(failure, |all| all.into_iter().flatten().next());
    if placement.my_slot != 0 {
        return vote(rounds, None).map_or(Ok(()), Err);
    }
    let next = placement.leaders[(placement.host_of(placement.me) + 1) % placement.leaders.len()];
    // Relaxed: it only ends the loop.
    let voted = AtomicBool::new(false);
    let nap = || std::thread::sleep(Duration::from_micros(200));
    std::thread::scope(|scope| {
        // The previous leader may still be calling while we wait in the launcher.
        scope.spawn(|| {
            while !voted.load(Ordering::Relaxed) {
                if !net.poll() {
                    nap();
                }
            }
        });
        let (receipt, started) = (net.probe(next), Instant::now());
        while !receipt.is_settled() && started.elapsed() < limit {
            nap();
        }
        let failure = (!receipt.is_settled()).then(|| {
            let (us, them) = (directory.describe(placement.me), directory.describe(next));
            format!("{us} cannot reach {them}: give the hosts a common network, or open the firewall between them")
        });
        let failure = vote(rounds, failure);
        voted.store(true, Ordering::Relaxed);
        failure.map_or(Ok(()), Err)
    })
}

/// Sets whether a link that goes down ends the job.
pub fn watch_links(runtime: &Runtime, watch: bool) {
    runtime.net.as_ref().inspect(|net| net.set_patience(PATIENCE.get().copied().filter(|_| watch)));
}

/// Waits until peers have confirmed all that was sent to them, or for `limit`.
pub fn drain(runtime: &Runtime, limit: Duration) -> bool {
    runtime.net.as_ref().is_none_or(|net| {
        net.flush();
        let receipts = net.receipts();
        runtime.wait_for(limit, || receipts.iter().all(|receipt| receipt.is_settled()))
    })
}
