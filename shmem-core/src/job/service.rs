//! The library's own threads, which run during a session and sleep until they are needed. The *service thread* serves
//! the mailbox, obeys a global exit, watches a neighbour and promotes pages. The *progress thread* runs the network.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::thread::CpuSet;

use super::exit;
use crate::error::{Words, words};
use crate::memory::control::Fate;
use crate::memory::promotion::Promoter;
use crate::os::threads::{self, start_for_session};
use crate::rma::wait::liveness::WITHOUT_FINALIZE;
use crate::runtime::Runtime;
use crate::tuning::UPKEEP_PERIOD;
use crate::{Routine, fail};

/// Most launchers know more about a PE's death than its neighbour does, and get this long to say it.
const LAUNCHER_GRACE: Duration = Duration::from_secs(1);

pub fn start_threads(routine: Routine, runtime: &'static Runtime) {
    start_for_session(routine, "ferrite/service", move || runtime.control().liveness.hold_during(|| serve(runtime)));
    if let Some(net) = &runtime.net {
        start_for_session(routine, "ferrite/net", move || {
            favour_this_thread(runtime);
            net.run_progress_thread(|| runtime.control().wake());
        });
    }
}

/// Waits until the neighbours would notice this PE's death.
pub fn await_start(runtime: &Runtime) {
    while runtime.control().liveness.last_set() != Fate::InSession {
        std::thread::yield_now();
    }
}

/// A process ends with its last thread, so none of ours may outlive the session.
pub fn stop_threads(runtime: &Runtime) {
    threads::stop_session_threads(|| {
        runtime.control().service.ring();
        runtime.teams.workers.dismiss();
        if let Some(net) = &runtime.net {
            net.hand_over();
        }
    });
}

fn serve(runtime: &'static Runtime) {
    let control = runtime.control();
    let urgent_work = || {
        exit::obey_any_order(runtime);
        runtime.mailbox.serve();
    };
    let (mut promoter, mut last_upkeep) = (Promoter::new(runtime.space), Instant::now());
    let mut loss_noticed = None;
    loop {
        let rings = control.service.rings();
        urgent_work();
        if threads::must_stop() {
            return;
        }
        if last_upkeep.elapsed() >= UPKEEP_PERIOD {
            crate::team::audit::audit_in_background(runtime);
            super::launcher::watch_mpi();
            watch_neighbour(runtime, &mut loss_noticed);
            runtime.space.trim_if_idle();
            promoter.run(urgent_work);
            last_upkeep = Instant::now();
        }
        control.service.sleep(rings, Some(UPKEEP_PERIOD));
    }
}

/// Ends the job if the host's next PE has gone, as not every launcher does. While any PE lives, one of the dead is next.
fn watch_neighbour(runtime: &Runtime, loss_noticed: &mut Option<Instant>) {
    let neighbours = &runtime.placement.neighbours;
    let slot = (runtime.placement.my_slot + 1) % neighbours.len();
    let next = runtime.space.control(slot);
    let Words { finalizing, sessions, .. } = words();
    let how = match next.liveness.fate() {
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
