//! Takes the stack of a thread that is not waiting in the library, with a signal that the program does not use.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::time::{Duration, Instant};

use rustix::thread::gettid;
use shmem_core::os::threads::{self, Task};
use shmem_core::os::{signals, stack};

use crate::site::MAX_FRAMES;

/// A thread may be waiting for a core.
const ANSWER_TIMEOUT: Duration = Duration::from_millis(300);

/// The thread that is to fill `ADDRESSES`, which then sets this to zero. Each store releases to the other side's load.
static WANTED: AtomicI32 = AtomicI32::new(0);
static ADDRESSES: [AtomicUsize; MAX_FRAMES] = [const { AtomicUsize::new(0) }; MAX_FRAMES];
static HALT: AtomicBool = AtomicBool::new(false);

/// The thread's return addresses. The signal can cut a system call short; with `halt` the thread never goes on to notice.
pub fn sample(task: &Task, halt: bool) -> Option<Vec<usize>> {
    static SIGNAL: OnceLock<Option<c_int>> = OnceLock::new();
    // SAFETY: the handler makes no call that a signal could have interrupted.
    let signal = (*SIGNAL.get_or_init(|| unsafe { signals::claim(on_signal) }))?;
    let thread = Some(task.id).filter(|_| task.blocked_signals >> (signal - 1) & 1 == 0)?;
    ADDRESSES.iter().for_each(|address| address.store(0, Relaxed));
    HALT.store(halt, Relaxed);
    WANTED.store(thread.as_raw_pid(), Release);
    // SAFETY: the call takes integers, and the signal has our handler.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread.as_raw_pid(), signal) };
    let sent = Instant::now();
    while WANTED.load(Acquire) != 0 && sent.elapsed() < ANSWER_TIMEOUT {
        std::thread::sleep(Duration::from_millis(1));
    }
    (WANTED.swap(0, Acquire) == 0)
        .then(|| ADDRESSES.iter().map(|address| address.load(Relaxed)).take_while(|&address| address != 0).collect())
}

extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, context: *mut libc::c_void) {
    let me = gettid().as_raw_pid();
    if WANTED.load(Acquire) != me {
        return;
    }
    // SAFETY: the kernel passes the context to a handler with `SA_SIGINFO`.
    let interrupted = unsafe { signals::Interruption::of(&*context.cast()).address };
    let (mut slots, halt, mut is_past_handler) = (ADDRESSES.iter(), HALT.load(Relaxed), interrupted == 0);
    stack::walk(&mut |caller| {
        let is_first = !is_past_handler && caller.return_address == interrupted;
        is_past_handler |= is_first;
        if !is_past_handler {
            return true;
        }
        let Some(slot) = slots.next() else { return false };
        // The others are return addresses, which lie behind their instructions.
        slot.store(caller.return_address + usize::from(is_first), Relaxed);
        true
    });
    if WANTED.compare_exchange(me, 0, Release, Relaxed).is_ok() && halt {
        threads::park_forever();
    }
}
