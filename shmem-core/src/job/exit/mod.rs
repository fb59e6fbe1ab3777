//! `shmem_global_exit`: every PE ends as if it had called `exit`, since only that flushes every language's output.
//!
//! The caller sends the *order* to all PEs. On each, one thread holds the program's other threads still and calls
//! `exit`: the caller itself, or elsewhere a new thread. Meanwhile the steward supervises it.

#[expect(unsafe_code)]
mod hold;
mod meeting;
mod supervisor;

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::thread::Builder;
use std::time::{Duration, Instant};

use nix::sys::signal::SigSet;
use rustix::thread::{Pid, gettid};

pub(super) use self::meeting::{meet_neighbours, meet_other_hosts};
use super::{ending, last_thread, launcher, leaving};
use crate::Routine;
use crate::error;
use crate::event::{self, Stage};
use crate::os::stdio::{self, Stopwatch};
use crate::os::threads::{self, park_forever};
use crate::runtime::Runtime;

const ROUTINE: Routine = Routine(&"shmem_global_exit");
/// Exit handlers are written for the main thread's stack.
pub(super) const STACK_SIZE: usize = 16 << 20;

/// The status of the first order that this PE gave or got, or `None` if its own exit had gone too far by then.
static ORDER: OnceLock<Option<i32>> = OnceLock::new();
/// Set once this PE has passed the order on or confirmed it, for which it needs the network.
static IS_PASSED_ON: OnceLock<()> = OnceLock::new();
/// The signals that the program's thread blocked at the first init.
static SIGNAL_MASK: OnceLock<SigSet> = OnceLock::new();
// These are relaxed: each only picks who acts, or how.
/// The first thread that was seen inside `exit`, with an order or without.
static EXITING_THREAD: AtomicI32 = AtomicI32::new(0);
/// Whether something was cut short, so that the status must not be 0.
static IS_SPOILT: AtomicBool = AtomicBool::new(false);

pub fn is_ordered() -> bool {
    status().is_some()
}

/// Whether the caller is an exit handler of a job that `shmem_global_exit` is ending.
pub fn is_in_exit_handler() -> bool {
    is_ordered() && this_thread_exits()
}

pub(super) fn this_thread_exits() -> bool {
    is_exiting_thread(gettid())
}

fn is_exiting_thread(thread: Pid) -> bool {
    EXITING_THREAD.load(Relaxed) == thread.as_raw_pid()
}

/// The status with which this PE ends, if there is an order.
pub(super) fn status() -> Option<i32> {
    (*ORDER.get()?).map(|status| if status & 255 == 0 && IS_SPOILT.load(Relaxed) { 1 } else { status })
}

/// For the first init.
pub(super) fn prepare() {
    SIGNAL_MASK.get_or_init(|| SigSet::thread_get_mask().expect("the request is valid"));
    if gettid() == rustix::process::getpid() {
        enter_gate_on_exit();
        last_thread::watch_main_thread();
    }
}

/// For a thread of ours that is about to run the program's exit handlers, which may rely on signals.
pub(super) fn take_signals() {
    if let Some(mask) = SIGNAL_MASK.get() {
        let _ = mask.thread_set_mask();
    }
}

/// For a thread that is inside `exit`. Two threads there would share the handlers out, and the first to finish would
/// end the process under the other. So under an order only the first thread passes.
pub(super) fn enter_gate() {
    let _ = EXITING_THREAD.compare_exchange(0, gettid().as_raw_pid(), Relaxed, Relaxed);
    if is_ordered() && !this_thread_exits() && !ending::is_forked_child() {
        park_forever();
    }
}

/// `exit` runs its caller's thread-local destructors before any handler. The main thread's run at no other time.
#[expect(unsafe_code)]
fn enter_gate_on_exit() {
    unsafe extern "C" {
        fn __cxa_thread_atexit_impl(run: extern "C" fn(*mut c_void), data: *mut c_void, object: *const u8) -> c_int;
    }
    extern "C" fn destructor(_: *mut c_void) {
        enter_gate();
    }
    // SAFETY: the destructor is a plain function, and the last argument is an address in the object that holds it.
    unsafe { __cxa_thread_atexit_impl(destructor, std::ptr::null_mut(), (&raw const ORDER).cast()) };
}

/// Ends every PE with `status`, after each has run its exit handlers and flushed its output.
pub fn global_exit(routine: Routine, status: i32) -> ! {
    if is_in_exit_handler() {
        go_on_exiting();
    }
    let runtime = Runtime::get(routine);
    if ORDER.set(Some(status)).is_err() {
        park_forever();
    }
    runtime.control().steward.ring();
    stdio::flush_standard_streams();
    event::reach(routine, Stage::Aborting);
    leaving::watch_links(runtime, false);
    launcher::with(|launcher| launcher.announce_exit(status));
    meeting::spread(runtime, status);
    run_exit_handlers()
}

/// For the steward. It returns only if there is no order.
pub(super) fn obey_any_order(runtime: &'static Runtime) {
    if runtime.control().exit_order().is_some_and(|status| ORDER.set(Some(status)).is_ok()) {
        let builder = Builder::new().name("ferrite-exit".into()).stack_size(STACK_SIZE);
        let spawned = threads::try_spawn(builder, move || {
            // This waits for the thread that took the order from the network to confirm it.
            leaving::watch_links(runtime, false);
            take_signals();
            run_exit_handlers()
        });
        if let Err(error) = spawned {
            supervisor::cut_short(format_args!(
                "cannot start a thread for the exit handlers, so output may be lost: {error}: raise ulimit -u or ulimit -v"
            ));
        }
    }
    if is_ordered() {
        supervisor::supervise(runtime);
    }
}

/// For our destructor, which is about to stop the network. Returns whether there is an order. None can come later.
pub(super) fn settle_order() -> bool {
    let is_ordered = ORDER.get_or_init(|| None).is_some();
    if is_ordered {
        // The program's own exit may have overtaken the thread that has the order.
        IS_PASSED_ON.wait();
    }
    is_ordered
}

fn run_exit_handlers() -> ! {
    IS_PASSED_ON.get_or_init(|| ());
    let rust_output_is_locked = ending::is_rust_program() && !stdio::try_flush_rust_output();
    if EXITING_THREAD.load(Relaxed) == 0 {
        if rust_output_is_locked { hold_and_flush_rust_output() } else { hold::other_threads(None) }
    }
    // The front ends now take their detours for the tools, where they skip the routines that would wait for other PEs.
    event::turn_on();
    error::EXIT_HANDLERS_BEGAN.get_or_init(Instant::now);
    supervisor::watch_this_thread();
    if EXITING_THREAD.load(Relaxed) != 0 && !this_thread_exits() {
        // The program was exiting already, and that exit ends with the order's status.
        park_forever();
    }
    enter_gate_on_exit();
    go_on_exiting()
}

/// Only the thread that has locked Rust's standard output can flush it, so every thread tries, and this one last.
fn hold_and_flush_rust_output() {
    /// Relaxed: the flush was a system call.
    static IS_FLUSHED: AtomicBool = AtomicBool::new(false);
    hold::other_threads(Some(|| {
        stdio::flush_rust_output();
        IS_FLUSHED.store(true, Relaxed);
    }));
    if !Stopwatch::start().wait(Duration::from_millis(300), || IS_FLUSHED.load(Relaxed)) {
        stdio::flush_rust_output();
    }
}

/// Calls `exit`. Inside an exit handler, glibc then goes on with the handlers that remain.
#[expect(unsafe_code)]
pub(super) fn go_on_exiting() -> ! {
    // SAFETY: the program asked for this exit, and the gate lets one thread run the handlers.
    unsafe { libc::exit(status().expect("there is an order")) }
}

/// For a fatal error under an order. Other threads fail because their partners are going, which is no news.
pub(super) fn abandon_handler(line: &str) -> ! {
    if !this_thread_exits() {
        park_forever();
    }
    stdio::print_line(&format!("{line}; shmem_global_exit is ending the job, so the rest of this handler is skipped"));
    IS_SPOILT.store(true, Relaxed);
    go_on_exiting()
}
