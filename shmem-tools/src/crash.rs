//! Says where a PE has crashed, and then lets it die as it would have.
//!
//! The handler only notes the stack. Reading lines takes memory, and the crash may be in the allocator, so the status
//! thread, which has an arena of its own, does that while the handler waits.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::thread::Thread;
use std::time::Duration;

use parking_lot::Mutex;
use shmem_core::Routine;
use shmem_core::os::signals::Interruption;
use shmem_core::os::stack;
use shmem_report::Sites;

use crate::site::{self, MAX_FRAMES};

const SIGNALS: [(c_int, &&str); 5] = [
    (libc::SIGSEGV, &"SIGSEGV"),
    (libc::SIGBUS, &"SIGBUS"),
    (libc::SIGFPE, &"SIGFPE"),
    (libc::SIGILL, &"SIGILL"),
    (libc::SIGABRT, &"SIGABRT"),
];
/// The handler waits so many milliseconds at most, in case the crashed thread holds a lock that the report needs.
const PATIENCE: u32 = 3000;
/// Room for the kernel's frame, which holds the vector registers, and for the unwinder.
const SIGNAL_STACK: usize = 128 << 10;

/// The status thread and its process, during a session. A forked child has no such thread.
static REPORTER: Mutex<Option<(Thread, u32)>> = Mutex::new(None);
/// Relaxed: it only picks the first thread to crash.
static HAS_CRASHED: AtomicBool = AtomicBool::new(false);
/// The signal, until it is reported. Its store releases the two below to the reporter's load.
static SIGNAL: AtomicI32 = AtomicI32::new(0);
static ADDRESS: AtomicUsize = AtomicUsize::new(0);
static CALLERS: [AtomicUsize; MAX_FRAMES] = [const { AtomicUsize::new(0) }; MAX_FRAMES];
/// The `ADDRESS` of a signal that no access has caused.
const NO_ADDRESS: usize = usize::MAX;

/// Takes the signals that neither the program nor a sanitizer has a handler for.
pub fn install() {
    // SAFETY: the structures are plain data, the stack is never freed, and the handler is sound at any point.
    unsafe {
        let mut is_ours = false;
        for (signal, _) in SIGNALS {
            let mut action: libc::sigaction = std::mem::zeroed();
            if libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
                (action.sa_sigaction, action.sa_flags) =
                    (on_crash as *const () as usize, libc::SA_SIGINFO | libc::SA_ONSTACK);
                is_ours |= libc::sigaction(signal, &action, std::ptr::null_mut()) == 0;
            }
        }
        // A thread whose stack has overflowed needs another for the handler.
        let mut stack: libc::stack_t = std::mem::zeroed();
        if is_ours && libc::sigaltstack(std::ptr::null(), &mut stack) == 0 && stack.ss_flags == libc::SS_DISABLE {
            let (rights, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            let room = libc::mmap(std::ptr::null_mut(), SIGNAL_STACK, rights, kind, -1, 0);
            if room != libc::MAP_FAILED {
                libc::sigaltstack(
                    &libc::stack_t { ss_sp: room, ss_flags: 0, ss_size: SIGNAL_STACK },
                    std::ptr::null_mut(),
                );
            }
        }
    }
}

/// Says whether this thread calls [`report`] when it is unparked.
pub fn set_reporting(is_reporting: bool) {
    *REPORTER.lock() = is_reporting.then(|| (std::thread::current(), std::process::id()));
}

/// Prints the line, if a thread has crashed.
pub fn report() {
    let signal = SIGNAL.load(Acquire);
    let Some(&(_, name)) = SIGNALS.iter().find(|(known, _)| *known == signal) else { return };
    let stack: Vec<_> = CALLERS.iter().map(|address| site::frame(address.load(Relaxed))).collect();
    let (mut sites, address) = (Sites::default(), ADDRESS.load(Relaxed));
    let access = if address == NO_ADDRESS { String::new() } else { format!(" on address {address:#x}") };
    let place = sites.caller(&stack).map_or(String::new(), |site| format!(" at {site}"));
    shmem_core::report(Routine(name), format_args!("crashed{access}{place}{}", sites.outer_callers(&stack)));
    // Relaxed: the handler reads nothing afterwards.
    SIGNAL.store(0, Relaxed);
}

extern "C" fn on_crash(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler with `SA_SIGINFO`.
    let (info, interrupted) = unsafe { (&*info, Interruption::of(&*context.cast()).address) };
    // Processes send signals with codes of 0 and below.
    let is_fault = info.si_code > 0;
    let reporter =
        REPORTER.try_lock().and_then(|reporter| reporter.clone()).filter(|(_, pid)| *pid == std::process::id());
    if reporter.is_some() && HAS_CRASHED.swap(true, Relaxed) {
        // The first thread ends the process, unless it is this one, which has crashed again in the unwinder.
        std::thread::sleep(Duration::from_millis(PATIENCE.into()));
    } else if let Some(reporter) = reporter {
        let is_access = is_fault && matches!(signal, libc::SIGSEGV | libc::SIGBUS);
        // SAFETY: a fault has an address.
        ADDRESS.store(if is_access { unsafe { info.si_addr().addr() } } else { NO_ADDRESS }, Relaxed);
        note_callers(interrupted);
        SIGNAL.store(signal, Release);
        reporter.0.unpark();
        (0..PATIENCE)
            .take_while(|_| SIGNAL.load(Relaxed) != 0)
            .for_each(|_| std::thread::sleep(Duration::from_millis(1)));
    }
    // SAFETY: both calls take integers. The signal is blocked until the handler returns, and a fault comes again by
    // itself, so a core dump shows the program's own state.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        if !is_fault {
            libc::raise(signal);
        }
    }
}

fn note_callers(interrupted: usize) {
    // The others are return addresses, which lie behind their instructions.
    CALLERS[0].store(interrupted + 1, Relaxed);
    let (mut slots, mut is_past_handler) = (CALLERS[1..].iter(), false);
    stack::walk(&mut |caller| {
        if !is_past_handler {
            is_past_handler = caller.return_address == interrupted;
            return true;
        }
        slots.next().map(|slot| slot.store(caller.return_address, Relaxed)).is_some()
    });
}
