//! Holds all other threads of the process still for a moment, whoever started them.
//!
//! Libraries often start their threads with every signal blocked. But the C library lets no thread block the signal by
//! which `setuid` reaches them all (nptl(7)), so we borrow that one, pass on what is not ours, and give it back. A held
//! thread notices what it would of a `setuid`: a sleep or a `poll` may end early.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use pmi::SignalsBlocked;
use rustix::thread::{Pid, futex, gettid};

use super::signals::{Handler, keeping_errno};
use super::threads::{self, Task};

const SIGNAL: c_int = 33;
/// How long a thread may take to be given a core, and so how long one attempt lasts.
const ATTEMPT: Duration = Duration::from_secs(1);
const ATTEMPTS_END_AFTER: Duration = Duration::from_secs(5);

// These are statics because the signal's handler reads them.
/// The low bits count the held threads. The rest counts up by `PHASE` as a standstill starts and as it ends.
static STATE: AtomicU32 = AtomicU32::new(0);
const PHASE: u32 = 1 << 20;
/// The C library's handler. Relaxed: it is stored before the system call that installs ours.
static OWNER: AtomicUsize = AtomicUsize::new(0);

/// The kernel's `sigaction`, of which we change only the first word, the handler.
type Action = [usize; 4];

/// Runs `work` while no other thread runs, and no signal handler. `None` means that a thread could not be held.
///
/// A held thread may own any lock, so `work` must take none, and must not allocate. One thread at a time may call this.
pub fn run<R>(work: impl FnOnce() -> R) -> Option<R> {
    let _blocked = SignalsBlocked::start();
    if threads::count()? == 1 {
        return Some(work());
    }
    let _loan = Loan::take()?;
    let started = Instant::now();
    while started.elapsed() < ATTEMPTS_END_AFTER {
        let others: Vec<Task> = threads::tasks().filter(|task| task.id != gettid()).collect();
        // The C library blocks the signal for a moment as a thread starts or ends. The kernel's own workers always do.
        let is_deaf =
            |task: &Task| task.state == 'Z' || task.state == 'S' && task.blocked_signals >> (SIGNAL - 1) & 1 != 0;
        if started.elapsed() > ATTEMPT / 10 && others.iter().any(is_deaf) {
            break;
        }
        if !others.iter().any(is_deaf)
            && let Some(_held) = Held::all_of(&others)
        {
            return Some(work());
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    None
}

/// Our handler stands in for the C library's until this is dropped. That one ignores a late signal of ours.
struct Loan(Action);

impl Loan {
    fn take() -> Option<Self> {
        let owners = swap_action(None).filter(|action| action[0] > libc::SIG_IGN)?;
        OWNER.store(owners[0], Relaxed);
        let mut ours = owners;
        ours[0] = on_signal as Handler as usize;
        swap_action(Some(&ours)).map(Self)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        swap_action(Some(&self.0));
    }
}

/// The system call is raw, as the C library's `sigaction` refuses this signal.
fn swap_action(new: Option<&Action>) -> Option<Action> {
    let (mut old, new) = (Action::default(), new.map_or(std::ptr::null(), std::ptr::from_ref));
    // SAFETY: both are long enough, and the new action is the old with a handler of the same type.
    (unsafe { libc::syscall(libc::SYS_rt_sigaction, SIGNAL, new, &raw mut old, size_of::<u64>()) } == 0).then_some(old)
}

/// The threads go on when this is dropped.
struct Held;

impl Held {
    /// `None` if a thread has started or ended since the list was made, or is slow to come.
    fn all_of(others: &[Task]) -> Option<Self> {
        // Relaxed: the signals publish it.
        STATE.fetch_add(PHASE, Relaxed);
        let (held, started) = (Self, Instant::now());
        others.iter().try_for_each(|task| send(task.id))?;
        loop {
            // Acquire pairs with the handler, so we see all that the held threads have written. They are counted before
            // the process's threads are, as a held one starts no other.
            let state = STATE.load(Acquire);
            if threads::count()? != others.len() + 1 || started.elapsed() > ATTEMPT {
                return None;
            }
            if (state % PHASE) as usize == others.len() {
                return Some(held);
            }
            std::thread::sleep(Duration::from_micros(20));
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // Release pairs with the handler, so the threads see what was done meanwhile.
        STATE.update(Release, Relaxed, |state| (state / PHASE * PHASE).wrapping_add(PHASE));
        let _ = futex::wake(&STATE, futex::Flags::PRIVATE, i32::MAX as u32);
    }
}

/// The signal is queued, which tells it from the C library's own.
fn send(thread: Pid) -> Option<()> {
    // SAFETY: the description is plain data, and the signal goes to a thread of this process.
    let result = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        (info.si_signo, info.si_code) = (SIGNAL, libc::SI_QUEUE);
        libc::syscall(libc::SYS_rt_tgsigqueueinfo, libc::getpid(), thread.as_raw_pid(), SIGNAL, &raw const info)
    };
    (result == 0).then_some(())
}

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the description, `OWNER` is this signal's handler, and the mask is restored on return.
    unsafe {
        if (*info).si_code != libc::SI_QUEUE {
            return std::mem::transmute::<usize, Handler>(OWNER.load(Relaxed))(signal, info, context);
        }
        // Another signal's handler would run the program's code on a held thread.
        keeping_errno(|| {
            _ = libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_BLOCK, &u64::MAX, 0usize, size_of::<u64>())
        });
    }
    // The orderings pair with `Held`. After this the thread writes only to its stack.
    let Ok(joined) = STATE.try_update(AcqRel, Acquire, |state| (state & PHASE != 0).then_some(state + 1)) else {
        return;
    };
    while let state = STATE.load(Acquire)
        && state / PHASE == joined / PHASE
    {
        let _ = futex::wait(&STATE, futex::Flags::PRIVATE, state, None);
    }
}
