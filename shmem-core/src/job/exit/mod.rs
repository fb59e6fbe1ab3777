//! The global exit: every PE ends as if it had called `exit`, since only that flushes every language's output.
//!
//! The caller sends the *order* to all PEs. On each, one thread holds the program's other threads still and calls
//! `exit`: the caller itself, or elsewhere a new thread. Meanwhile the service thread supervises it.

#[expect(unsafe_code)]
mod hold;
mod meeting;
mod supervisor;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::Builder;
use std::time::{Duration, Instant};

use pmi::SignalMask;

pub(super) use self::meeting::{meet_neighbours, meet_other_hosts};
use super::life::{self, Change, Order};
use super::{hooks, launcher, leaving};
use crate::Routine;
use crate::error::words;
use crate::event::{self, Stage};
use crate::os::stdio::{self, Stopwatch};
use crate::os::threads::{self, park_forever};
use crate::runtime::Runtime;

/// Exit handlers are written for the main thread's stack.
pub(super) const STACK_SIZE: usize = 16 << 20;

/// What the threads of a PE tell each other during a global exit. The flags are relaxed, as they only pick how it ends.
pub struct Exit {
    /// The signals that the program's thread blocked at the first init.
    signal_mask: SignalMask,
    /// The file in which the kernel shows the system call of the thread that runs the exit handlers.
    system_call: OnceLock<PathBuf>,
    /// Whether this PE has finished, and only waits for the others.
    waits_for_others: AtomicBool,
    a_host_is_unreached: AtomicBool,
}

impl Exit {
    pub(super) fn new() -> Self {
        Self {
            signal_mask: SignalMask::of_this_thread(),
            system_call: OnceLock::new(),
            waits_for_others: false.into(),
            a_host_is_unreached: false.into(),
        }
    }

    /// A thread of ours calls this before it runs the program's exit handlers, which may rely on signals.
    pub(super) fn restore_signal_mask(&self) {
        self.signal_mask.apply_to_this_thread();
    }
}

/// Ends every PE with `status`, after each has run its exit handlers and flushed its output.
pub fn global_exit(routine: Routine, status: i32) -> ! {
    if life::is_in_exit_handler() {
        hooks::exit_as_ordered();
    }
    let runtime = Runtime::get(routine);
    if !life::apply(Change::Order(status)) {
        park_forever();
    }
    runtime.control().service.ring();
    stdio::flush_standard_streams();
    event::reach(routine, Stage::Aborting);
    leaving::watch_links(runtime, false);
    launcher::with(|launcher| launcher.announce_exit(status));
    meeting::spread(runtime, status);
    run_exit_handlers(runtime)
}

/// The service thread calls this whenever it wakes. It returns only if there is no order.
pub(super) fn obey_any_order(runtime: &'static Runtime) {
    if runtime.control().exit_order().is_some_and(|status| life::apply(Change::Order(status))) {
        let builder = Builder::new().name("ferrite/exit".into()).stack_size(STACK_SIZE);
        let spawned = threads::try_spawn(builder, move || {
            // This waits for the thread that took the order from the network to confirm it.
            leaving::watch_links(runtime, false);
            runtime.exit.restore_signal_mask();
            run_exit_handlers(runtime)
        });
        if let Err(error) = spawned {
            supervisor::cut_short(format_args!(
                "cannot start a thread for the exit handlers, so output may be lost: {error}: raise ulimit -u or ulimit -v"
            ));
        }
    }
    if life::is_ordered() {
        supervisor::supervise(runtime);
    }
}

/// Our destructor calls this before it stops the network. Returns whether there is an order. None can come later.
pub(super) fn settle_order() -> bool {
    life::apply(Change::Destructor);
    // The program's own exit may have overtaken the thread that has the order.
    while life::now().order == Order::Received {
        std::thread::sleep(Duration::from_millis(1));
    }
    life::is_ordered()
}

fn run_exit_handlers(runtime: &Runtime) -> ! {
    life::apply(Change::PassedOn);
    let rust_output_is_locked = life::is_rust_program() && !stdio::try_flush_rust_output();
    if life::exiting_thread().is_none() {
        if rust_output_is_locked { hold_and_flush_rust_output() } else { hold::other_threads(None) }
    }
    // The front ends now take their detours for the tools, where they skip the routines that would wait for other PEs.
    event::turn_on();
    runtime.exit_handlers_began.get_or_init(Instant::now);
    supervisor::watch_this_thread(runtime);
    if life::exiting_thread().is_some() && !life::this_thread_exits() {
        // The program was exiting already, and that exit ends with the order's status.
        park_forever();
    }
    hooks::enter_gate_on_exit();
    hooks::exit_as_ordered()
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

/// Handles a fatal error during a global exit. Other threads fail because their partners are going, which is no news.
pub(super) fn abandon_handler(line: &str) -> ! {
    if !life::this_thread_exits() {
        park_forever();
    }
    stdio::print_line(&format!(
        "{line}; {} is ending the job, so the rest of this handler is skipped",
        words().global_exit
    ));
    life::apply(Change::CutShort);
    hooks::exit_as_ordered()
}
