//! Builds the runtime, once in a process's life.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use shmem_ofi::tracing;

use super::info::{self, JobInfo, PeInfo, Surroundings};
use super::introduction::introduce;
use super::rounds::Rounds;
use super::{Exit, Starter, connect, ending, hooks, launcher, life, service};
use crate::event::{self, Stage};
use crate::memory::space::Space;
use crate::memory::views::Sources;
use crate::memory::{fork, globals, rendezvous, segment};
use crate::net::Handler;
use crate::net::mailbox::Mailbox;
use crate::net::{Sharing, Stream};
use crate::os::asymmetric_fence;
use crate::os::descriptors::Allowance;
use crate::runtime::Runtime;
use crate::settings::{DEFAULT_NETWORK_TIMEOUT, Settings};
use crate::{Routine, fail};

/// Addresses to propose for the heap. The first suit AddressSanitizer too, and the last valgrind and small address
/// spaces.
const HEAP_STARTS: [usize; 4] = [0x2000_0000_0000, 0x4000_0000_0000, 0x100_0000_0000, 0x30_0000_0000];

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

pub fn start(routine: Routine, launcher: Option<Box<dyn pmi::Launcher>>) -> &'static Runtime {
    let starter = Starter::detect(launcher.is_some());
    crate::error::report_panics();
    // The variables were shared before `main`. But the process may have been forked since, or have closed our descriptor.
    globals::share();
    // Once a process has a second thread, the kernel takes milliseconds for this.
    asymmetric_fence::enable();
    event::reach(routine, Stage::Opening);
    let (rank, size) = launcher::install(routine, launcher);
    ending::report_failures(rank);
    let settings = Settings::read().unwrap_or_else(|error| fail(routine, error));
    introduce(&settings, rank);

    let allowance = Allowance::for_job(size);
    let pe_info = PeInfo::new(&settings);
    let (mut rounds, terms) = Rounds::open(routine, &launcher::LAUNCHER, &settings, info::own_host(&settings, rank));
    let slots = rounds.neighbours.pes.len();
    if slots == 1 {
        globals::unshare_if_faster();
    }
    let provider_atomics = terms.provider_atomics && slots < size;
    let offers = if slots < size { connect::offers(routine, &settings, provider_atomics, size) } else { Vec::new() };
    let surroundings = || Surroundings::new(offers.iter().map(|offer| offer.interface.clone()).collect());
    let (info, placement) = JobInfo::agree(&mut rounds, pe_info, surroundings);
    let placement = leak(placement);
    let space = leak(map_space(&rounds, &info));
    if rank == 0 && slots > 1 {
        space.warn_of_far_blocks();
    }
    fork::guard_heap(space);
    // Relaxed: a round of start-up, or the first barrier, comes before any use.
    space.control(placement.my_slot).cores.iter().zip(info.cores).for_each(|(word, bits)| word.store(bits, Relaxed));
    tracing::debug!(layout = ?space.layout, hosts = placement.leaders.len(), info.crowded, "memory is mapped");

    let target = Handler { space, match_queue: leak(Default::default()), slots: placement.neighbours.len() };
    let net = if slots < size {
        let job = connect::Job { rounds: &rounds, terms: &terms, settings: &settings, placement, target };
        Some(job.connect(&offers, &info.interfaces))
    } else {
        allowance.give_back();
        None
    };
    drop(rounds);
    let timeout = settings.network_timeout.or((!info.debugged).then_some(DEFAULT_NETWORK_TIMEOUT));
    let watches_calls = settings.watches_calls() || info.sanitized;
    let heap_has_hooks = watches_calls || net.as_ref().is_some_and(|net| net.is_hardware());
    let runtime = leak(Runtime {
        is_sanitized: info.sanitized,
        defers_operations: net.is_some() || watches_calls,
        zero_unless_heap_has_hooks: if heap_has_hooks { usize::MAX } else { 0 },
        settings,
        placement,
        space,
        match_queue: target.match_queue,
        mailbox: Mailbox::new(target, placement.my_slot, &placement.neighbours),
        net,
        network_timeout: timeout.filter(|limit| !limit.is_zero()).unwrap_or(Duration::MAX),
        stream: Stream::new(Sharing::THREADS),
        crowded: info.crowded,
        provider_atomics,
        teams: Default::default(),
        halos: Default::default(),
        channels: Default::default(),
        lock_nodes: Default::default(),
        requests: Default::default(),
        pairs: Default::default(),
        session: 0.into(),
        starter,
        exit: Exit::new(),
        exit_handlers_began: Default::default(),
    });
    life::keep_runtime(runtime);
    hooks::install();
    launcher::check_mpi(routine);
    service::start_threads(routine, runtime);
    runtime
}

fn own_segment() -> io::Result<OwnedFd> {
    globals::segment().map_or_else(globals::new_segment, |segment| segment.try_clone_to_owned())
}

fn own_pool(rounds: &Rounds) -> OwnedFd {
    segment::new_pool().unwrap_or_else(|error| {
        rounds.fail_together(format_args!("cannot have pages of 2 MiB from hugetlbfs: {error}: unset SHMEM_HUGE_PAGES"))
    })
}

/// Proposes an address and a size for the heap, and votes, until every PE can map it.
fn map_space(rounds: &Rounds, info: &JobInfo) -> Space {
    let (routine, mut plan, neighbours) = (rounds.routine, info.plan, &rounds.neighbours);
    let exchange = |own: io::Result<OwnedFd>| {
        let all = own.and_then(|own| neighbours.exchange_segments(own));
        all.unwrap_or_else(|error| fail(routine, rendezvous::explain(&error, neighbours.pes.len())))
    };
    let segments = &exchange(own_segment());
    let _allowance =
        plan.uses_pool.then(|| scopeguard::guard(Allowance::for_job(segments.len()), Allowance::give_back));
    let pools = if plan.uses_pool { exchange(Ok(own_pool(rounds))) } else { Vec::new() };
    let mut sources = Sources {
        segments: segments.iter().map(AsFd::as_fd).collect(),
        pools: pools.iter().map(AsFd::as_fd).collect(),
        my_slot: neighbours.my_slot,
        far: 0..0,
    };
    loop {
        sources.far = plan.far();
        for heap_start in HEAP_STARTS {
            let space = Space::map_from(plan.layout, heap_start, &sources);
            let vote = match &space {
                // No other address or size would help.
                Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => fail(routine, error),
                Err(error) => Some((rounds.rank, segments.len(), error.to_string())),
                Ok(_) => None,
            };
            match rounds.first_objection(vote) {
                None => {
                    let mut space = space.expect("all PEs have mapped it");
                    let completed = space.complete(info.programs.clone(), plan.causes, segments);
                    completed.unwrap_or_else(|error| fail(routine, rendezvous::explain(&error, segments.len())));
                    return space;
                }
                Some((pe, pes, error)) if HEAP_STARTS.last() == Some(&heap_start) => {
                    plan = plan.after_failure(pe, pes, &error).unwrap_or_else(|line| rounds.fail_together(line));
                }
                Some(_) => {}
            }
        }
    }
}
