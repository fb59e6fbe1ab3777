//! Says where a PE has crashed, and then lets it die as it would have.
//!
//! The handler only notes the stack. Reading lines takes memory, and the crash may be in the allocator, so the status
//! thread, which has an arena of its own, does that while the handler waits.

use std::ffi::{c_int, c_void};
use std::io::Write;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::thread::Thread;
use std::time::Duration;

use parking_lot::RwLock;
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
const PATIENCE: u32 = 5000;
/// Room for the kernel's frame, which holds the vector registers, and for the unwinder.
const SIGNAL_STACK: usize = 128 << 10;

/// The status thread, during a session. The handler only tries to read it, which never blocks.
static REPORTER: RwLock<Option<Thread>> = RwLock::new(None);
/// Relaxed, these four: each is read by the thread that wrote it, or only tells a thread to stand back.
static PROCESS: AtomicI32 = AtomicI32::new(0);
static PE: AtomicUsize = AtomicUsize::new(UNKNOWN);
static FIRST_THREAD: AtomicI32 = AtomicI32::new(0);
static SIGNAL: AtomicI32 = AtomicI32::new(0);
/// Its store releases the `SIGNAL` and the two below to the reporter's load.
static IS_DUE: AtomicBool = AtomicBool::new(false);
static ADDRESS: AtomicUsize = AtomicUsize::new(0);
static CALLERS: [AtomicUsize; MAX_FRAMES] = [const { AtomicUsize::new(0) }; MAX_FRAMES];
/// As the `ADDRESS` of a signal that no access has caused.
const UNKNOWN: usize = usize::MAX;

/// Takes the signals that neither the program nor a sanitizer has a handler for.
pub fn install() {
    if PROCESS.swap(rustix::process::getpid().as_raw_pid(), Relaxed) == 0 {
        // SAFETY: the library is never unloaded.
        unsafe { libc::atexit(stand_back) };
    }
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

pub fn note_pe(pe: usize) {
    PE.store(pe, Relaxed);
}

/// Says whether this thread calls [`report`] when it is unparked.
pub fn set_reporting(is_reporting: bool) {
    *REPORTER.write() = is_reporting.then(std::thread::current);
}

/// Prints the line, if a thread has crashed.
pub fn report() {
    if !IS_DUE.load(Acquire) {
        return;
    }
    let stack = site::frames(&CALLERS.each_ref().map(|address| address.load(Relaxed)));
    let mut sites = Sites::default();
    let place = sites.caller(&stack).map_or(String::new(), |site| format!(" at {site}"));
    shmem_core::report(
        Routine(signal_name()),
        format_args!("{}{place}{}", what_happened(), sites.outer_callers(&stack)),
    );
    // Relaxed: the handler reads nothing afterwards.
    IS_DUE.store(false, Relaxed);
}

fn signal_name() -> &'static &'static str {
    SIGNALS.iter().find(|(signal, _)| *signal == SIGNAL.load(Relaxed)).map_or(&"a signal", |(_, name)| name)
}

/// It does not allocate.
fn what_happened() -> impl std::fmt::Display {
    std::fmt::from_fn(|f| match ADDRESS.load(Relaxed) {
        UNKNOWN => f.write_str("crashed"),
        address => write!(f, "crashed on address {address:#x}"),
    })
}

/// Keeps another thread from ending the process during a report, with another status than the crash would have given.
extern "C" fn stand_back() {
    if FIRST_THREAD.load(Relaxed) != 0 && is_the_pe() {
        std::thread::sleep(Duration::from_millis((2 * PATIENCE).into()));
    }
}

/// A forked child has our handler, but is no PE.
fn is_the_pe() -> bool {
    PROCESS.load(Relaxed) == rustix::process::getpid().as_raw_pid()
}

extern "C" fn on_crash(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the structure is plain data, and the kernel passes both pointers if the action is ours as we made it. A
    // program that puts us back with `signal`, or calls us from its own handler, may pass neither.
    let details = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        let is_ours = action.sa_sigaction == on_crash as *const () as usize && action.sa_flags & libc::SA_SIGINFO != 0;
        is_ours.then(|| (&*info, &*context.cast::<libc::ucontext_t>()))
    };
    let me = rustix::thread::gettid().as_raw_pid();
    match FIRST_THREAD.compare_exchange(0, me, Relaxed, Relaxed) {
        _ if !is_the_pe() => {}
        Ok(_) => {
            SIGNAL.store(signal, Relaxed);
            note_crash(signal, details);
            await_report();
        }
        // The unwinder has tripped over a broken stack. What it has found so far will do.
        Err(first) if first == me => {
            await_report();
            let first = SIGNAL.load(Relaxed);
            die(first, None);
            unblock(first);
            return;
        }
        Err(_) => stand_back(),
    }
    die(signal, details.map(|(info, _)| info));
}

/// Sends the signal again, since a fault need not recur: another thread may have mapped the address meanwhile. It is blocked
/// until the handler returns, so a core dump shows the program's own state, and with `info` the fault's address.
fn die(signal: c_int, info: Option<&libc::siginfo_t>) {
    // SAFETY: the calls take integers, and a description of a signal that the kernel has made.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        let (process, thread) = (libc::getpid(), rustix::thread::gettid().as_raw_pid());
        if info.is_none_or(|info| libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, signal, info) != 0) {
            libc::raise(signal);
        }
    }
}

/// Returns the mask from before.
fn unblock(signal: c_int) -> libc::sigset_t {
    // SAFETY: the sets are plain data, and all zeros is an empty one.
    unsafe {
        let [mut set, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, &mut before);
        before
    }
}

/// If there is no reporter, or it does not finish, the line has no callers.
fn await_report() {
    IS_DUE.store(true, Release);
    if REPORTER.try_read().is_some_and(|reporter| reporter.as_ref().map(Thread::unpark).is_some()) {
        (0..PATIENCE).take_while(|_| IS_DUE.load(Relaxed)).for_each(|_| std::thread::sleep(Duration::from_millis(1)));
    }
    if IS_DUE.swap(false, Relaxed) && PE.load(Relaxed) != UNKNOWN {
        let mut line = std::io::Cursor::new([0; 100]);
        let _ = writeln!(line, "ferrite: PE {}: {}: {}", PE.load(Relaxed), signal_name(), what_happened());
        // SAFETY: so many bytes of the buffer have been written.
        unsafe { libc::write(libc::STDERR_FILENO, line.get_ref().as_ptr().cast(), line.position() as usize) };
    }
}

fn note_crash(signal: c_int, details: Option<(&libc::siginfo_t, &libc::ucontext_t)>) {
    ADDRESS.store(UNKNOWN, Relaxed);
    let mut interrupted = None;
    if let Some((info, context)) = details {
        // With `SI_KERNEL`, as for an address that the processor cannot even look up, the kernel gives none.
        if matches!(signal, libc::SIGSEGV | libc::SIGBUS) && (1..libc::SI_KERNEL).contains(&info.si_code) {
            // SAFETY: such a fault has an address.
            ADDRESS.store(unsafe { info.si_addr().addr() }, Relaxed);
        }
        if let Some(caller) = caller_of_nowhere(context, ADDRESS.load(Relaxed)) {
            return CALLERS[0].store(caller, Relaxed);
        }
        // SAFETY: the kernel gave the context to this handler.
        interrupted = Some(unsafe { Interruption::of(context) }.address).filter(|&address| address != 0);
    }
    // The others are return addresses, which lie behind their instructions.
    CALLERS[0].store(interrupted.map_or(0, |address| address + 1), Relaxed);
    let (mut slots, mut is_past_handler) = (CALLERS[1..].iter(), interrupted.is_none());
    let blocked = unblock(libc::SIGSEGV);
    stack::walk(&mut |caller| {
        if !is_past_handler {
            is_past_handler = Some(caller.return_address) == interrupted;
            return true;
        }
        slots.next().map(|slot| slot.store(caller.return_address, Relaxed)).is_some()
    });
    // SAFETY: the set is a mask that the thread has had.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, std::ptr::null_mut()) };
}

/// If the fault was in fetching an instruction, as after a call through a bad pointer, the address to return to. No
/// unwinder can start from there.
fn caller_of_nowhere(context: &libc::ucontext_t, fault: usize) -> Option<usize> {
    let state = &context.uc_mcontext;
    #[cfg(target_arch = "x86_64")]
    if state.gregs[libc::REG_RIP as usize] as usize == fault {
        unblock(libc::SIGSEGV);
        // SAFETY: it is the top of this thread's stack. If that is broken too, the handler is entered again and ends.
        return Some(unsafe { stack::word(state.gregs[libc::REG_RSP as usize] as usize) });
    }
    #[cfg(target_arch = "aarch64")]
    if state.pc as usize == fault {
        return Some(state.regs[30] as usize);
    }
    None
}
