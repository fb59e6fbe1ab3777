//! Hang reports: finds out what this PE's threads are doing. Those that wait in the library say so, and the others are
//! sampled.

#[expect(unsafe_code)]
mod sampling;
mod watchdog;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::thread::{Pid, gettid};
use shmem_core::Routine;
use shmem_core::event::hang;
use shmem_core::job::inspect::Inspector;
use shmem_report::hang::{Activity, Question, State};

use crate::site::capture_stack;
use crate::symbols::name_of;

/// Several times a waiter's longest sleep.
const TIME_TO_ANSWER: Duration = Duration::from_millis(150);

/// Whether a thread is in the init that opens a session. Relaxed: it only words a report.
static IS_OPENING: AtomicBool = AtomicBool::new(false);
/// What the waiting threads have said since the last question.
static ANSWERS: Mutex<Vec<(Pid, Activity)>> = Mutex::new(Vec::new());

pub fn open_session(routine: Routine) {
    IS_OPENING.store(true, Relaxed);
    watchdog::start(routine);
}

pub fn note_opened(routine: Routine, pe: Inspector) {
    IS_OPENING.store(false, Relaxed);
    watchdog::start_timer(routine, pe);
}

/// A thread's first answer stands, unless it did not name the routine.
pub fn note_wait(routine: Option<Routine>, state: &dyn Fn() -> hang::State) {
    let (me, mut answers) = (gettid(), ANSWERS.lock());
    if !answers.iter().any(|(thread, said)| *thread == me && (said.routine.is_some() || routine.is_none())) {
        answers.retain(|(thread, _)| *thread != me);
        let state = routine.map_or(State::Waiting, |routine| with_names(routine, state()));
        answers.push((
            me,
            Activity { routine: routine.map(|routine| routine.to_string()), state, stack: capture_stack() },
        ));
    }
}

/// The state as the report needs it, with the names of variables, which only this process can look up.
fn with_names(routine: Routine, state: hang::State) -> State {
    let name_of = |address, size| name_of(Inspector::get(routine), address, size);
    match state {
        hang::State::Waiting => State::Waiting,
        hang::State::Polling => State::Polling,
        hang::State::Watching { address, size, condition } => {
            State::Watching(format!("{} {condition}", name_of(address, size)))
        }
        hang::State::AwaitsPe(pe) => State::AwaitsPe(pe),
        hang::State::InCollective { team, members } => {
            State::InCollective { team, members: members.into_iter().collect() }
        }
        hang::State::AwaitsLock { address, home, behind } => {
            let home = home.map_or(String::new(), |pe| format!(" on PE {pe}"));
            State::AwaitsLock { name: name_of(address, size_of::<u64>()) + &home, behind }
        }
    }
}

/// Only the watchdog's thread asks. Idle threads are left out, unless all are idle.
fn inquire(question: Question) -> Vec<Activity> {
    ANSWERS.lock().clear();
    hang::set_asking(true);
    std::thread::sleep(TIME_TO_ANSWER);

    let routine = IS_OPENING.load(Relaxed).then(|| "shmem_init".to_owned());
    let activity =
        |state, stack: Option<_>| Activity { routine: routine.clone(), state, stack: stack.unwrap_or_default() };
    let busy = sampling::running_threads().filter(|&thread| ANSWERS.lock().iter().all(|(other, _)| *other != thread));
    let mut sampled: Vec<_> =
        busy.map(|thread| (thread, activity(State::Running, sampling::sample(thread, false)))).collect();
    if sampled.is_empty() && ANSWERS.lock().is_empty() {
        let main = rustix::process::getpid();
        let stack = question.is_last.then(|| sampling::sample(main, true)).flatten();
        sampled.push((main, activity(State::InSystemCall, stack)));
    }
    hang::set_asking(false);
    let answers = std::mem::take(&mut *ANSWERS.lock());
    sampled.retain(|(thread, _)| answers.iter().all(|(other, _)| other != thread));
    answers.into_iter().chain(sampled).map(|(_, activity)| activity).collect()
}
