//! The ways in which a PE ends: its process exits, or an error ends the job. `exit` has `shmem_global_exit`.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use rustix::fs::FileType;
use shmem_settings::SOCKET_VARIABLE;

use super::{exit, launcher, leaving, second_copy};
use crate::Routine;
use crate::error::{self, REPORTER, Reporter};
use crate::event::{self, Stage};
use crate::memory::control::Fate;
use crate::memory::window;
use crate::os::stdio;
use crate::os::stdio::Stopwatch;
use crate::runtime::Runtime;
use crate::team::Operation;

const EXIT: Routine = Routine(&"exit");
/// How long the launcher has to read the cause of a failure.
const READER_PATIENCE: Duration = Duration::from_millis(250);

static RUNTIME: OnceLock<&'static Runtime> = OnceLock::new();
static STARTER: OnceLock<Starter> = OnceLock::new();
// These are relaxed: each only picks who acts.
/// The process that joined the job.
static PID: AtomicU32 = AtomicU32::new(0);
/// Whether the exit of the process has ended the session.
static LEFT_AT_EXIT: AtomicBool = AtomicBool::new(false);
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

/// What started the job, as far as that decides what a PE's end does to the others.
#[derive(Clone, Copy, PartialEq)]
pub enum Starter {
    /// It knows of `shmem_global_exit`, and names a PE that dies.
    Oshrun,
    /// `srun --mpi=pmi2`, which by default lets the other tasks run on when one fails.
    SlurmPmi,
    /// The program's own all-gather, under a launcher that we do not speak to.
    Callbacks,
    Other,
}

/// For the first init.
pub fn note_starter(has_callbacks: bool) {
    let is_set = |name| std::env::var_os(name).is_some();
    STARTER.get_or_init(|| match () {
        () if has_callbacks => Starter::Callbacks,
        () if is_set(SOCKET_VARIABLE) => Starter::Oshrun,
        () if is_set("PMI_FD") && is_set("PMI_JOBID") && is_set("SLURM_STEP_ID") => Starter::SlurmPmi,
        () => Starter::Other,
    });
}

pub fn starter() -> Starter {
    STARTER.get().copied().unwrap_or(Starter::Other)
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
    exit::is_ordered() || LEFT_AT_EXIT.load(Relaxed) || is_forked_child()
}

/// Whether the session is a `shmem::run`.
pub fn is_rust_program() -> bool {
    EXIT_REFUSALS.load(Relaxed) > 0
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
        exit::enter_gate();
        EXITS_WITH_ZERO.store(status & 255 == 0, Relaxed);
    }
    // A static link keeps the destructor only if something refers to it.
    std::hint::black_box(&DESTRUCTOR);
    second_copy::keep_in_link();
    RUNTIME.get_or_init(|| runtime);
    exit::prepare();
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
    // Other PEs may have obeyed an order, and so caused this error, before our steward has seen it.
    if runtime().is_some_and(|runtime| runtime.control().exit_order().is_some()) {
        Stopwatch::start().wait(Duration::from_secs(1), exit::is_ordered);
    }
    if exit::is_ordered() {
        exit::abandon_handler(line);
    }
    if is_rust_program() {
        stdio::try_flush_rust_output();
    }
    speak_and_abort(line, 1)
}

/// The first to fail on a host speaks for it. The others give the launcher time to end them.
fn speak_and_abort(line: &str, status: i32) -> ! {
    let failed_before = runtime().is_some_and(|runtime| runtime.space.control(0).host.failed.swap(1, Relaxed) != 0);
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
        && started.elapsed() < READER_PATIENCE
    {
        std::thread::sleep(Duration::from_millis(1));
    }
    launcher::with(|launcher| launcher.abort(status));
    crate::os::process::exit_at_once(status)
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

/// Whether the other PEs still count on this one.
fn is_needed() -> bool {
    Runtime::active().is_some() && !has_ended()
}

extern "C" fn at_exit() {
    let Some(runtime) = runtime().filter(|_| !is_forked_child()) else { return };
    if EXITS_WITH_ZERO.load(Relaxed) && is_needed() {
        // Others may still use this PE's memory, so it stays until all have left. Nothing is freed: threads may run on.
        if is_rust_program() {
            error::fail(EXIT, "called inside shmem::run: return from its closure, or end the job with shmem::exit");
        }
        stdio::flush_standard_streams();
        // SAFETY: a C program may not exit while it is in a collective, and a Rust one is refused above.
        LEFT_AT_EXIT.store(unsafe { leaving::leave(EXIT, Operation::EXIT) }, Relaxed);
    }
    if exit::settle_order() {
        exit::meet_other_hosts(runtime);
    }
    if let Some(net) = &runtime.net {
        net.stop();
    }
    // Without a goodbye most launchers end the job, which is right for a PE that leaves the others waiting.
    if !is_needed() {
        launcher::with(|launcher| launcher.finalize());
    }
    // SAFETY: as in `adopt`.
    unsafe { on_exit(after_destructors, std::ptr::null_mut()) };
}

/// A handler that a destructor registers runs after all destructors, some of which flush output.
extern "C" fn after_destructors(status: c_int, _: *mut c_void) {
    let Some(runtime) = runtime() else { return };
    if is_needed() && starter() == Starter::SlurmPmi && runtime.placement.pes() > 1 {
        stdio::flush_all_streams();
        let cause = format_args!("exited with status {} before shmem_finalize, which ends the job", status & 255);
        speak_and_abort(&error::error_line(EXIT, &cause), status);
    }
    if exit::is_ordered() {
        stdio::flush_all_streams();
    }
    runtime.control().life.state(Fate::Exited);
    if let Some(ordered) = exit::status() {
        exit::meet_neighbours(runtime);
        if ordered != status {
            exit::go_on_exiting();
        }
    }
}
