//! Takes the stack of a thread that is not waiting in the library, with a signal that the program does not use.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::time::{Duration, Instant};

use rustix::thread::{Pid, gettid};
use shmem_core::os::{signals, stack, threads};
use shmem_report::Frame;

use crate::site::{self, MAX_FRAMES};

const MAX_THREADS: usize = 8;
/// A thread may have blocked the signal, or be waiting for a core.
const ANSWER_TIMEOUT: Duration = Duration::from_millis(300);

/// The thread that is to fill `ADDRESSES`, which then sets this to zero. Each store releases to the other side's load.
static WANTED: AtomicI32 = AtomicI32::new(0);
static ADDRESSES: [AtomicUsize; MAX_FRAMES] = [const { AtomicUsize::new(0) }; MAX_FRAMES];
static HALT: AtomicBool = AtomicBool::new(false);

/// Some of the program's threads that are on a core or waiting for one.
pub fn running_threads() -> impl Iterator<Item = Pid> {
    threads::tasks().filter(|task| task.state == 'R' && !task.is_ours).map(|task| task.id).take(MAX_THREADS)
}

/// The thread's callers. The signal can cut a system call short; with `halt` the thread never goes on to notice.
pub fn sample(thread: Pid, halt: bool) -> Option<Vec<Frame>> {
    static SIGNAL: OnceLock<Option<c_int>> = OnceLock::new();
    // SAFETY: the handler makes no call that a signal could have interrupted.
    let signal = (*SIGNAL.get_or_init(|| unsafe { signals::claim(on_signal) }))?;
    ADDRESSES.iter().for_each(|address| address.store(0, Relaxed));
    HALT.store(halt, Relaxed);
    WANTED.store(thread.as_raw_pid(), Release);
    // SAFETY: the call takes integers, and the signal has our handler.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread.as_raw_pid(), signal) };
    let sent = Instant::now();
    while WANTED.load(Acquire) != 0 && sent.elapsed() < ANSWER_TIMEOUT {
        std::thread::sleep(Duration::from_millis(1));
    }
    (WANTED.swap(0, Acquire) == 0).then(|| ADDRESSES.iter().map(|address| site::frame(address.load(Relaxed))).collect())
}

extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let me = gettid().as_raw_pid();
    if WANTED.load(Acquire) != me {
        return;
    }
    let (mut slots, halt) = (ADDRESSES.iter(), HALT.load(Relaxed));
    stack::walk(&mut |caller| {
        let Some(slot) = slots.next() else { return false };
        slot.store(caller.return_address, Relaxed);
        true
    });
    if WANTED.compare_exchange(me, 0, Release, Relaxed).is_ok() && halt {
        threads::park_forever();
    }
}
