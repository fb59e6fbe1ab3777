//! The ways in which a PE ends: it exits, the job is told to exit, or an error ends the job.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use rustix::fs::FileType;

use super::{launcher, leaving};
use crate::collective::Operation;
use crate::diagnostics::profile;
use crate::failure::{self, REPORTER, Reporter};
use crate::memory::window;
use crate::runtime::Runtime;
use crate::threads::park_forever;
use crate::transport::record::Record;
use crate::{Routine, stdio};

/// How long other hosts have to confirm `shmem_global_exit`.
const EXIT_PATIENCE: Duration = Duration::from_millis(500);
/// How long the launcher has to read the cause of a failure.
const READER_PATIENCE: Duration = Duration::from_millis(250);

static RUNTIME: OnceLock<&'static Runtime> = OnceLock::new();
// These are relaxed: each only picks who acts.
/// The process that joined the job.
static PID: AtomicU32 = AtomicU32::new(0);
/// Whether a thread has begun to end this PE with the rest of the job.
static ENDED: AtomicBool = AtomicBool::new(false);
static EXIT_REFUSALS: AtomicU32 = AtomicU32::new(0);
static EXITS_WITH_ZERO: AtomicBool = AtomicBool::new(false);

/// Runs after the program's exit handlers and destructors, which may still call the library, and before the destructor
/// of libfabric, which was loaded after us.
#[used]
#[unsafe(link_section = ".fini_array.00101")]
static DESTRUCTOR: extern "C" fn() = at_exit;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// The runtime, in or out of a session.
pub fn runtime() -> Option<&'static Runtime> {
    RUNTIME.get().copied()
}

pub fn is_forked_child() -> bool {
    ![0, std::process::id()].contains(&PID.load(Relaxed))
}

/// Whether this process has no part in a running job any more.
pub fn has_ended() -> bool {
    ENDED.load(Relaxed) || is_forked_child()
}

/// From now on a fatal error ends the whole job.
pub fn report_failures(pe: usize) {
    PID.store(std::process::id(), Relaxed);
    REPORTER.get_or_init(|| Reporter { pe, end_job });
}

/// Takes charge of the process's exit and forks.
pub fn adopt(runtime: &'static Runtime) {
    extern "C" fn in_forked_child() {
        Runtime::set_active(None);
        // SAFETY: the child has one thread.
        unsafe { window::close() };
    }
    extern "C" fn note_status(status: c_int, _: *mut c_void) {
        EXITS_WITH_ZERO.store(status & 255 == 0, Relaxed);
    }
    // A static link keeps the destructor only if something refers to it.
    std::hint::black_box(&DESTRUCTOR);
    RUNTIME.get_or_init(|| runtime);
    // SAFETY: the handlers are plain functions of a library that is never unloaded.
    unsafe {
        on_exit(note_status, std::ptr::null_mut());
        libc::pthread_atfork(None, None, Some(in_forked_child));
    }
}

fn end_job(line: &str) {
    if is_forked_child() {
        return;
    }
    // The first to fail on a host speaks for it. The others give the launcher time to end them.
    let failed_before = runtime().is_some_and(|runtime| runtime.space.control(0).host.failed.swap(1, Relaxed) != 0);
    if failed_before {
        std::thread::sleep(Duration::from_secs(1));
    } else {
        stdio::print_line(line);
        profile::write_own();
    }
    abort(1)
}

/// Ends the job, whose cause has been printed.
pub fn abort(status: i32) -> ! {
    // MPICH's hydra drops what is still in the pipe when it hears of an abort.
    let (stderr, started) = (std::io::stderr(), Instant::now());
    let is_pipe = rustix::fs::fstat(&stderr).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_fifo());
    while is_pipe
        && rustix::io::ioctl_fionread(&stderr).is_ok_and(|unread| unread > 0)
        && started.elapsed() < READER_PATIENCE
    {
        std::thread::sleep(Duration::from_millis(1));
    }
    launcher::with(|launcher| launcher.abort(status));
    failure::exit_at_once(status)
}

/// While one lives, an exit with status 0 is an error: it finalizes, which is unsound beside a thread in a collective.
#[non_exhaustive]
pub struct ExitRefusal;

impl ExitRefusal {
    /// For before an init, whose opening of the session publishes it.
    pub fn start() -> Self {
        EXIT_REFUSALS.fetch_add(1, Relaxed);
        Self
    }
}

impl Drop for ExitRefusal {
    fn drop(&mut self) {
        EXIT_REFUSALS.fetch_sub(1, Relaxed);
    }
}

extern "C" fn at_exit() {
    let Some(runtime) = runtime().filter(|_| !is_forked_child()) else { return };
    if EXITS_WITH_ZERO.load(Relaxed) && !ENDED.load(Relaxed) && Runtime::active().is_some() {
        // Others may still use this PE's memory, so it stays until all have left. Nothing is freed: threads may run on.
        let routine = Routine(&"exit");
        if EXIT_REFUSALS.load(Relaxed) > 0 {
            failure::fail(
                routine,
                "called inside shmem::run: return from its closure, or end the job with shmem::exit",
            );
        }
        stdio::flush_standard_streams();
        leaving::leave(routine, runtime, Operation::EXIT);
        ENDED.store(true, Relaxed);
    }
    runtime.net.as_ref().inspect(|net| net.stop());
    // Without a goodbye the launcher ends the job, which is right for a PE that leaves the others waiting.
    if ENDED.load(Relaxed) || Runtime::active().is_none() {
        launcher::with(|launcher| launcher.finalize());
    }
}

/// Ends every PE with `status`, after each has flushed its C streams. This one exits normally.
pub fn global_exit(routine: Routine, status: i32) -> ! {
    thread_local!(static OWN_ORDER: Cell<Option<i32>> = const { Cell::new(None) });
    let runtime = Runtime::get(routine);
    if ENDED.swap(true, Relaxed) {
        // Another thread is ending the process, unless this is one of the exit handlers of our own first call.
        OWN_ORDER.get().inspect(|&status| exit_without_handlers(runtime, status));
        park_forever();
    }
    OWN_ORDER.set(Some(status));
    stdio::flush_standard_streams();
    profile::write_own();
    leaving::watch_links(runtime, false);
    let announced = launcher::with(|launcher| launcher.announce_exit(status)) == Some(true);
    let placement = runtime.placement;
    if let Some(net) = &runtime.net {
        for &leader in placement.leaders.iter().filter(|&&leader| placement.slot_of(leader).is_none()) {
            // SAFETY: the record has no data.
            runtime.wait_for(EXIT_PATIENCE, || unsafe { net.try_send(leader, &Record::Exit { status }) }.is_some());
        }
    }
    (0..placement.neighbours.len()).for_each(|slot| runtime.space.control(slot).order_exit(status));
    if !leaving::drain(runtime, EXIT_PATIENCE) && !announced {
        launcher::with(|launcher| launcher.abort(status));
    }
    // SAFETY: this is the exit that the program asked for.
    unsafe { libc::exit(status) }
}

/// For the steward, when a PE has called `shmem_global_exit`. The program is still running, so its exit handlers and
/// destructors are not.
pub fn obey_exit_order(runtime: &Runtime, status: i32) -> ! {
    if ENDED.swap(true, Relaxed) {
        // This PE is on its own way out. Step in only if an exit handler waits for PEs that are gone.
        let mut asleep_for = Duration::ZERO;
        while asleep_for <= EXIT_PATIENCE {
            std::thread::sleep(EXIT_PATIENCE / 8);
            let asleep = runtime.control().sleepers.load(Relaxed) > 0;
            asleep_for = if asleep { asleep_for + EXIT_PATIENCE / 8 } else { Duration::ZERO };
        }
    }
    exit_without_handlers(runtime, status)
}

fn exit_without_handlers(runtime: &Runtime, status: i32) -> ! {
    stdio::flush_standard_streams();
    // This waits for the thread that took the order to confirm it.
    leaving::watch_links(runtime, false);
    stdio::flush_all_streams();
    launcher::with(|launcher| launcher.finalize());
    failure::exit_at_once(status)
}
