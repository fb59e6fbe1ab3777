//! How a thread that waits says what it waits for.
//!
//! Nothing is recorded beforehand. It looks at one flag between its polls, and describes itself when that is raised.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};
use rustix::thread::{Pid, gettid};
use shmem_report::hang::Activity;
pub use shmem_report::hang::State;

use super::stack;
use crate::Routine;

/// Relaxed: the lock orders the answers.
static ASKING: AtomicBool = AtomicBool::new(false);
static ANSWERS: Mutex<Vec<(Pid, Activity)>> = Mutex::new(Vec::new());

/// Describes this thread, if somebody is asking.
#[inline(always)]
pub fn answer(routine: Option<Routine>, state: impl Fn() -> State) {
    if ASKING.load(Relaxed) {
        record(routine, &state);
    }
}

/// A thread's first answer stands, unless it did not name the routine.
#[cold]
#[inline(never)]
fn record(routine: Option<Routine>, state: &dyn Fn() -> State) {
    let (me, mut answers) = (gettid(), ANSWERS.lock());
    if !answers.iter().any(|(thread, said)| *thread == me && (said.routine.is_some() || routine.is_none())) {
        answers.retain(|(thread, _)| *thread != me);
        let routine = routine.map(|routine| routine.to_string());
        answers.push((me, Activity { routine, state: state(), stack: stack::capture() }));
    }
}

/// The time during which the flag is raised.
pub struct Asking {
    _turn: MutexGuard<'static, ()>,
}

impl Asking {
    pub fn start() -> Self {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        ANSWERS.lock().clear();
        ASKING.store(true, Relaxed);
        Self { _turn }
    }

    pub fn has_heard(&self, from: impl Fn(Pid) -> bool) -> bool {
        ANSWERS.lock().iter().any(|(thread, _)| from(*thread))
    }

    pub fn finish(self) -> Vec<(Pid, Activity)> {
        ASKING.store(false, Relaxed);
        std::mem::take(&mut ANSWERS.lock())
    }
}
