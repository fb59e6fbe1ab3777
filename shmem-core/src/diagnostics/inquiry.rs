//! Finds out what this PE's threads are doing. Those that wait in the library say so, and the others are sampled.

use std::time::Duration;

use shmem_report::hang::{Activity, Question, State};

use super::sampling;
use crate::probe::hang::Asking;
use crate::runtime::Runtime;

/// Several times a waiter's longest sleep.
const TIME_TO_ANSWER: Duration = Duration::from_millis(150);

/// Idle threads are left out, unless all are idle.
pub fn inquire(question: Question) -> Vec<Activity> {
    let asking = Asking::start();
    std::thread::sleep(TIME_TO_ANSWER);

    let routine = Runtime::is_starting().then(|| "shmem_init".to_owned());
    let activity =
        |state, stack: Option<_>| Activity { routine: routine.clone(), state, stack: stack.unwrap_or_default() };
    let busy = sampling::running_threads().filter(|&thread| !asking.has_heard(|other| other == thread));
    let mut sampled: Vec<_> =
        busy.map(|thread| (thread, activity(State::Running, sampling::sample(thread, false)))).collect();
    if sampled.is_empty() && !asking.has_heard(|_| true) {
        let main = rustix::process::getpid();
        let stack = question.is_last.then(|| sampling::sample(main, true)).flatten();
        sampled.push((main, activity(State::InSystemCall, stack)));
    }
    let answers = asking.finish();
    sampled.retain(|(thread, _)| answers.iter().all(|(other, _)| other != thread));
    answers.into_iter().chain(sampled).map(|(_, activity)| activity).collect()
}
