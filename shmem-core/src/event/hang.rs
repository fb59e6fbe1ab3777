//! How a thread that waits says what it waits for.
//!
//! Nothing is recorded beforehand. The thread looks at one flag between its polls, and describes itself to the observer
//! while that is raised.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::Routine;

pub enum State {
    /// Waits for the network, or for something else that only the routine knows.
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
    /// `home` is the PE of a lock that exists on one PE only, and `behind` the PE before this one in the queue.
    AwaitsLock {
        address: usize,
        home: Option<i32>,
        behind: Option<usize>,
    },
}

/// Relaxed: the observer orders the answers.
static IS_ASKING: AtomicBool = AtomicBool::new(false);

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
