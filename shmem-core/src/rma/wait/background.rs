//! The waits of a thread that works for a program which is computing, most likely on the same core. It never yields, which
//! would lose the core for a whole time slice. It polls briefly and then sleeps, as a sleeper's waking preempts.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::runtime::Runtime;

thread_local!(static IS_THIS_THREAD: Cell<bool> = const { Cell::new(false) });
/// How many threads are in `run`. Relaxed: one that is missed sleeps until its time-out.
static THREADS: AtomicUsize = AtomicUsize::new(0);

/// Runs `work`, with waits of this kind.
pub fn run(work: impl FnOnce()) {
    IS_THIS_THREAD.set(true);
    THREADS.fetch_add(1, Relaxed);
    work();
    THREADS.fetch_sub(1, Relaxed);
    IS_THIS_THREAD.set(false);
}

#[inline]
pub fn is_this_thread() -> bool {
    THREADS.load(Relaxed) != 0 && IS_THIS_THREAD.get()
}

/// For a thread whose poll has found something. The progress thread, which would wake the sleepers, stands by meanwhile.
#[inline]
pub(super) fn note_traffic(runtime: &Runtime) {
    if THREADS.load(Relaxed) != 0 {
        runtime.control().wake();
    }
}
