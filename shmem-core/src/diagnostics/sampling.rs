//! Takes the stack of a thread that is not waiting in the library, with a signal that the program does not use.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::time::{Duration, Instant};

use rustix::thread::{Pid, gettid};
use shmem_report::Frame;

use crate::probe::stack::{self, MOST_FRAMES};

const MOST_THREADS: usize = 8;
/// A thread may have blocked the signal, or be waiting for a core.
const PATIENCE: Duration = Duration::from_millis(300);

/// The thread that is to fill `ADDRESSES`, which then sets this to zero. Each store releases to the other side's load.
static WANTED: AtomicI32 = AtomicI32::new(0);
static ADDRESSES: [AtomicUsize; MOST_FRAMES] = [const { AtomicUsize::new(0) }; MOST_FRAMES];
static HALT: AtomicBool = AtomicBool::new(false);

/// Some of the program's threads that are on a core or waiting for one.
pub fn running_threads() -> impl Iterator<Item = Pid> {
    let tasks = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let running = tasks.filter_map(|task| {
        let stat = String::from_utf8_lossy(&std::fs::read(task.path().join("stat")).ok()?).into_owned();
        let ((thread, name), state) = stat.rsplit_once(") ").and_then(|(a, b)| Some((a.split_once(" (")?, b)))?;
        let thread = Pid::from_raw(thread.parse().ok()?)?;
        let is_ours = name.starts_with("ferrite-") && thread != rustix::process::getpid();
        (state.starts_with('R') && !is_ours).then_some(thread)
    });
    running.take(MOST_THREADS)
}

/// The thread's callers. The signal can cut a system call short; with `halt` the thread never goes on to notice.
pub fn sample(thread: Pid, halt: bool) -> Option<Vec<Frame>> {
    static SIGNAL: OnceLock<Option<c_int>> = OnceLock::new();
    let signal = (*SIGNAL.get_or_init(claim_signal))?;
    ADDRESSES.iter().for_each(|address| address.store(0, Relaxed));
    HALT.store(halt, Relaxed);
    WANTED.store(thread.as_raw_pid(), Release);
    // SAFETY: the call takes integers, and the signal has our handler.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread.as_raw_pid(), signal) };
    let sent = Instant::now();
    while WANTED.load(Acquire) != 0 && sent.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
    (WANTED.swap(0, Acquire) == 0)
        .then(|| ADDRESSES.iter().map(|address| stack::frame(address.load(Relaxed))).collect())
}

/// Installs the handler for the last real-time signal that has none.
fn claim_signal() -> Option<c_int> {
    // SAFETY: the structures are plain data, and the handler makes no call that a signal could have interrupted.
    (libc::SIGRTMIN()..=libc::SIGRTMAX()).rev().find(|&signal| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        let is_free =
            libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL;
        (action.sa_sigaction, action.sa_flags) = (on_signal as *const () as usize, libc::SA_RESTART);
        is_free && libc::sigaction(signal, &action, std::ptr::null_mut()) == 0
    })
}

extern "C" fn on_signal(_: c_int) {
    let me = gettid().as_raw_pid();
    if WANTED.load(Acquire) != me {
        return;
    }
    let (mut slots, halt) = (ADDRESSES.iter(), HALT.load(Relaxed));
    stack::walk(&mut |caller| slots.next().inspect(|slot| slot.store(caller.return_address, Relaxed)).is_some());
    if WANTED.compare_exchange(me, 0, Release, Relaxed).is_ok() && halt {
        loop {
            nix::unistd::pause();
        }
    }
}
