//! Finds out what this PE's threads are doing.
//!
//! Nothing is recorded beforehand. A thread that waits looks at one flag between its polls, and describes itself when
//! that is raised. Threads that do not are sampled.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::thread::{Pid, gettid};
pub use shmem_report::hang::State;
use shmem_report::hang::{Activity, Question};

use super::{sampling, stack};
use crate::Routine;

/// Several times a waiter's longest sleep.
const TIME_TO_ANSWER: Duration = Duration::from_millis(150);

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

/// A condition for a wait, which also answers while it does not hold.
#[inline(always)]
pub fn answering(
    routine: Routine,
    state: impl Fn() -> State,
    mut condition: impl FnMut() -> bool,
) -> impl FnMut() -> bool {
    move || {
        let holds = condition();
        if !holds {
            answer(Some(routine), &state);
        }
        holds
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

/// What the program's threads are doing. Idle ones are left out, unless all are idle.
pub(super) fn inquire(question: Question) -> Vec<Activity> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    ANSWERS.lock().clear();
    ASKING.store(true, Relaxed);
    std::thread::sleep(TIME_TO_ANSWER);

    let has_answered = |thread: &Pid| ANSWERS.lock().iter().any(|(other, _)| other == thread);
    let routine = crate::job::is_starting().then(|| "shmem_init".to_owned());
    let activity =
        |state, stack: Option<_>| Activity { routine: routine.clone(), state, stack: stack.unwrap_or_default() };
    let busy = sampling::running_threads().filter(|thread| !has_answered(thread));
    let mut sampled: Vec<_> =
        busy.map(|thread| (thread, activity(State::Running, sampling::sample(thread, false)))).collect();
    if sampled.is_empty() && ANSWERS.lock().is_empty() {
        let main = rustix::process::getpid();
        let stack = question.is_last.then(|| sampling::sample(main, true)).flatten();
        sampled.push((main, activity(State::InSystemCall, stack)));
    }
    ASKING.store(false, Relaxed);
    sampled.retain(|(thread, _)| !has_answered(thread));
    ANSWERS.lock().drain(..).chain(sampled).map(|(_, activity)| activity).collect()
}
