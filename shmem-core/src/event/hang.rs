//! How a thread that waits says what it waits for.
//!
//! Nothing is recorded beforehand. The thread looks at one flag between its polls, and describes itself to the observer
//! while that is raised.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::LockWord;
use crate::Routine;

/// A sleep of this length in one wait makes the observer look whether the job is stuck.
const LONG_WAIT: Duration = Duration::from_secs(3);

pub enum State {
    /// Nothing has happened for so long, in whatever wait the thread is.
    Asleep(Duration),
    /// A wait for another PE's program has ended.
    Over,
    AwaitsReply {
        pe: usize,
        has_come: bool,
    },
    /// Waits for something that only the routine knows.
    Waiting,
    Polling,
    /// `condition` gives the variable's value and the value awaited, as in `is 3, awaits >= 10`.
    Watching {
        address: usize,
        size: usize,
        condition: String,
    },
    AwaitsPe(usize),
    InCollective {
        team: u64,
        members: Vec<usize>,
    },
    /// `behind` is the PE before this one in the queue.
    AwaitsLock {
        word: LockWord,
        behind: Option<usize>,
    },
    TriesLock(LockWord),
}

/// Relaxed: the observer orders the answers.
static IS_ASKING: AtomicBool = AtomicBool::new(false);

/// Relaxed: it is only a hint.
static HAS_LONG_WAIT: AtomicBool = AtomicBool::new(false);

/// Whether a thread has been in a long wait since the last call.
pub fn take_long_wait() -> bool {
    HAS_LONG_WAIT.swap(false, Relaxed)
}

pub(crate) fn note_sleep(time: Duration) {
    if time > LONG_WAIT {
        HAS_LONG_WAIT.store(true, Relaxed);
    }
    answer(None, || State::Asleep(time));
}

/// For the condition of a wait for `pe`'s reply. Returns `has_come`.
#[inline(always)]
pub(crate) fn reply(routine: Option<Routine>, pe: usize, has_come: bool) -> bool {
    answer(routine, || State::AwaitsReply { pe, has_come });
    has_come
}

pub fn set_asking(is_asking: bool) {
    IS_ASKING.store(is_asking, Relaxed);
}

/// Describes this thread, if somebody is asking.
#[inline(always)]
pub(crate) fn answer(routine: Option<Routine>, state: impl Fn() -> State) {
    if IS_ASKING.load(Relaxed) {
        tell_observer(routine, &state);
    }
}

#[cold]
#[inline(never)]
fn tell_observer(routine: Option<Routine>, state: &dyn Fn() -> State) {
    if let Some(observer) = super::observer() {
        observer.note_wait(routine, state);
    }
}
