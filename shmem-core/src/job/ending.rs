//! How a PE ends when its process exits, or when an error ends the job. The module `exit` has the global exit.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::fs::FileType;

use super::launcher::{self, Starter};
use super::{exit, hooks, life};
use crate::Routine;
use crate::error::{self, REPORTER, Reporter, words};
use crate::event::{self, Stage};
use crate::memory::control::Fate;
use crate::os::stdio::{self, Stopwatch};
use crate::runtime::Runtime;

pub const EXIT: Routine = Routine(&"exit");
/// How long the launcher has to read the cause of a failure.
const READER_TIMEOUT: Duration = Duration::from_millis(250);

/// From now on a fatal error ends the whole job.
pub fn report_failures(pe: usize) {
    life::note_joined();
    REPORTER.get_or_init(|| Reporter { pe, end_job });
}

fn end_job(line: &str) {
    if life::is_forked_child() {
        return;
    }
    // Other PEs may have obeyed an order, and so caused this error, before our service thread has seen it.
    if life::runtime().is_some_and(|runtime| runtime.control().exit_order().is_some()) {
        Stopwatch::start().wait(Duration::from_secs(1), life::is_ordered);
    }
    if life::is_ordered() {
        exit::abandon_handler(line);
    }
    if life::is_rust_program() {
        stdio::try_flush_rust_output();
    }
    speak_and_abort(line, 1)
}

/// The first to fail on a host speaks for it. The others give the launcher time to end them.
fn speak_and_abort(line: &str, status: i32) -> ! {
    let failed_before =
        life::runtime().is_some_and(|runtime| runtime.space.control(0).host.failed.swap(1, Relaxed) != 0);
    if failed_before {
        std::thread::sleep(Duration::from_secs(1));
    } else {
        stdio::print_line(line);
        event::reach(Routine(&"a failure"), Stage::Aborting);
    }
    abort(status)
}

/// Ends the job, whose cause has been printed.
pub fn abort(status: i32) -> ! {
    // MPICH's hydra drops what is still in the pipe when it hears of an abort.
    let (stderr, started) = (std::io::stderr(), Instant::now());
    let is_pipe = rustix::fs::fstat(&stderr).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_fifo());
    while is_pipe
        && rustix::io::ioctl_fionread(&stderr).is_ok_and(|unread| unread > 0)
        && started.elapsed() < READER_TIMEOUT
    {
        std::thread::sleep(Duration::from_millis(1));
    }
    launcher::with(|launcher| launcher.abort(status));
    crate::os::process::exit_at_once(status)
}

/// Whether the other PEs still count on this one.
pub fn is_needed() -> bool {
    Runtime::active().is_some() && !life::has_ended()
}

/// Stops the network and says goodbye to the launcher, while their libraries are still loaded.
pub fn disconnect(runtime: &Runtime) {
    if exit::settle_order() {
        exit::meet_other_hosts(runtime);
    }
    if let Some(net) = &runtime.net {
        net.stop();
        crate::os::threads::detach_session_threads();
    }
    // Without a goodbye most launchers end the job, which is right for a PE that leaves the others waiting.
    if !is_needed() {
        launcher::with(|launcher| launcher.finalize());
    }
}

/// The last code of ours that a process runs.
pub fn finish_exit(runtime: &Runtime, status: i32) {
    if is_needed() && runtime.starter == Starter::SlurmPmi && runtime.placement.pes() > 1 {
        stdio::flush_all_streams();
        let cause =
            format_args!("exited with status {} before {}, which ends the job", status & 255, words().finalizing);
        speak_and_abort(&error::error_line(EXIT, &cause), status);
    }
    if life::is_ordered() {
        stdio::flush_all_streams();
    }
    runtime.control().liveness.set(Fate::Exited);
    if let Some(ordered) = life::now().ordered_status() {
        exit::meet_neighbours(runtime);
        if ordered != status {
            hooks::exit_as_ordered();
        }
    }
}
