//! The library's own threads, which run from a first init to the last finalize. The *steward* serves the mailbox, obeys
//! `shmem_global_exit`, watches a neighbour and promotes pages; the *pump* runs the network. Both sleep until they are
//! needed.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::thread::CpuSet;

use super::exit;
use crate::error::{Words, words};
use crate::memory::control::Fate;
use crate::memory::promotion::{self, Promoter};
use crate::os::threads::{self, start_servant};
use crate::rma::wait::liveness::WITHOUT_FINALIZE;
use crate::runtime::Runtime;
use crate::{Routine, fail};

/// Most launchers know more about a PE's death than its neighbour does, and get this long to say it.
const LAUNCHER_GRACE: Duration = Duration::from_secs(1);

pub fn spawn(routine: Routine, runtime: &'static Runtime) {
    start_servant(routine, "ferrite/steward", move || runtime.control().life.vouch_during(|| steward(runtime)));
    if let Some(net) = &runtime.net {
        start_servant(routine, "ferrite/pump", move || {
            favour_this_thread(runtime);
            net.run_progress_thread(|| runtime.control().wake());
        });
    }
}

/// Waits until the neighbours would notice this PE's death.
pub fn await_steward(runtime: &Runtime) {
    while runtime.control().life.stated() != Fate::InSession {
        std::thread::yield_now();
    }
}

/// A process ends with its last thread, so none of ours may outlive the session.
pub fn dismiss(runtime: &Runtime) {
    threads::dismiss_servants(|| {
        runtime.control().steward.ring();
        if let Some(net) = &runtime.net {
            net.hand_over();
        }
    });
}

fn steward(runtime: &'static Runtime) {
    let control = runtime.control();
    let serve = || {
        exit::obey_any_order(runtime);
        runtime.mailbox.serve();
    };
    // Pages that a network card may pin are left as they are.
    let pins = runtime.net.as_ref().is_some_and(|net| net.pins());
    let (mut promoter, mut promoted) = (Promoter::new(runtime.space), Instant::now());
    let mut loss_noticed = None;
    loop {
        let rings = control.steward.rings();
        serve();
        if threads::is_dismissed() {
            return;
        }
        if promoted.elapsed() >= promotion::PERIOD {
            crate::team::audit::audit_in_background(runtime);
            super::launcher::watch_mpi();
            watch_neighbour(runtime, &mut loss_noticed);
            runtime.space.trim_if_idle();
            if !pins {
                promoter.run(serve);
            }
            promoted = Instant::now();
        }
        control.steward.sleep(rings, Some(promotion::PERIOD));
    }
}

/// Ends the job if the host's next PE has gone, as not every launcher does. While any PE lives, one of the dead is next.
fn watch_neighbour(runtime: &Runtime, loss_noticed: &mut Option<Instant>) {
    let neighbours = &runtime.placement.neighbours;
    let slot = (runtime.placement.my_slot + 1) % neighbours.len();
    let next = runtime.space.control(slot);
    let Words { finalizing, sessions, .. } = words();
    let how = match next.life.fate() {
        Fate::Died => format!("ended without {finalizing}: it crashed, was killed, or skipped its exit handlers"),
        // Relaxed: its fate was stored later, and has been acquired.
        Fate::Exited if next.left.load(Relaxed) & !WITHOUT_FINALIZE < runtime.session.load(Relaxed) => {
            format!("has exited while the job still needs it: every PE must {sessions} as often")
        }
        _ => return,
    };
    if loss_noticed.get_or_insert_with(Instant::now).elapsed() >= LAUNCHER_GRACE {
        fail(Routine(&"job"), format_args!("PE {} {how}", neighbours[slot]));
    }
}

/// Lets the thread use any of the job's cores on this host, and run soon after it wakes. These are only wishes.
fn favour_this_thread(runtime: &Runtime) {
    let mut cores = CpuSet::new();
    // Relaxed: start-up stored them before it started this thread.
    let words = runtime.control().cores.each_ref().map(|word| word.load(Relaxed));
    (0..64 * words.len()).filter(|core| words[core / 64] >> (core % 64) & 1 != 0).for_each(|core| cores.set(core));
    let _ = rustix::thread::sched_setaffinity(None, &cores);
    crate::os::process::shorten_time_slice();
}
