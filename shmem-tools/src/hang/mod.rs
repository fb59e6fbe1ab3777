//! Hang reports: finds out what this PE's threads are doing. Those that wait in the library say so, and the others are
//! sampled.

#[expect(unsafe_code)]
mod entry_point;
#[expect(unsafe_code)]
mod sampling;
mod waiters;
mod watchdog;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::thread::Pid;
use shmem_core::Routine;
use shmem_core::event::hang;
use shmem_core::job::inspect::Inspector;
use shmem_core::os::threads::{self, Task};
use shmem_report::hang::{Activity, Pace, Question, State};

use self::waiters::Waiter;
pub use self::waiters::note_wait;
use crate::{CHECKER, crash, site};

/// Several times a waiter's longest sleep.
const TIME_TO_ANSWER: Duration = Duration::from_millis(150);
/// Threads that would be sampled later than this are shown without their stacks, as the asker will not wait.
const TIME_TO_SAMPLE: Duration = Duration::from_millis(600);
/// An answer is one datagram. It has so many stacks of sampled threads, and as many of held locks.
const MAX_STACKS: usize = 32;

/// Whether a thread is in the init that opens a session. Relaxed: it only words a report.
static IS_OPENING: AtomicBool = AtomicBool::new(false);
static PE: OnceLock<Inspector> = OnceLock::new();

pub fn open_session(routine: Routine) {
    IS_OPENING.store(true, Relaxed);
    watchdog::start(routine);
}

pub fn note_opened(routine: Routine, pe: Inspector) {
    IS_OPENING.store(false, Relaxed);
    PE.get_or_init(|| pe);
    crash::note_pe(pe.me());
    watchdog::start_timer(routine, pe);
}

/// Only the watchdog's thread asks.
fn inquire(question: Question) -> Vec<Activity> {
    waiters::take();
    hang::set_asking(true);
    std::thread::sleep(TIME_TO_ANSWER);
    let mut others = other_threads(question);
    hang::set_asking(false);

    let waiters = waiters::take();
    others.retain(|other| waiters.iter().all(|waiter| waiter.thread.as_raw_pid() != other.thread));
    let held = held_locks(&waiters);
    let waiting = waiters.into_iter().map(|waiter| waiter.into_activity(PE.get().copied()));
    let mut activities: Vec<_> = waiting.chain(others).chain(held).collect();
    if IS_OPENING.load(Relaxed) {
        activities.iter_mut().for_each(|activity| activity.routine = Some("shmem_init".into()));
    }
    activities
}

/// The threads that do not wait in the library, the running ones first. A signal could cut a system call short, so other
/// calls than waits for a thread are interrupted only in the main thread, and only if it is the job's end.
fn other_threads(question: Question) -> Vec<Activity> {
    let (main, started) = (rustix::process::getpid(), Instant::now());
    let is_other = |task: &Task| task.state != 'Z' && !task.is_a_librarys() && !waiters::has_answered(task.id);
    let mut tasks: Vec<_> = threads::tasks().filter(is_other).collect();
    tasks.sort_by_key(|task| task.state != 'R');
    let activity = |(index, task): (usize, Task)| {
        // Earlier samples have taken time, in which this thread may have entered a system call.
        let task = task.now().unwrap_or(task);
        let state = match task.state {
            'R' => State::Running,
            _ if task.awaits_thread() => State::AwaitsThread,
            _ => State::InSystemCall,
        };
        let halt = matches!(state, State::InSystemCall);
        let may_signal = match question {
            Question::Unasked => false,
            Question::Passing => !halt,
            Question::Last => !halt || task.id == main,
        };
        let is_in_time = index < MAX_STACKS && started.elapsed() < TIME_TO_SAMPLE || task.id == main;
        let addresses = (may_signal && is_in_time).then(|| sampling::sample(&task, halt)).flatten().unwrap_or_default();
        still(task.id, entry_point::on_stack(&addresses), state, &addresses)
    };
    tasks.into_iter().enumerate().map(activity).collect()
}

/// Only `--check` records them.
fn held_locks(waiters: &[Waiter]) -> Vec<Activity> {
    let Some((checker, &pe)) = CHECKER.get().zip(PE.get()) else { return Vec::new() };
    let is_trying = |thread, word| waiters.iter().any(|waiter| waiter.thread == thread && waiter.lock() == Some(word));
    let held = checker.locks.held(is_trying).into_iter().take(MAX_STACKS).map(|(word, claim)| {
        let state = State::Holds(waiters::lock_name(pe, word));
        still(claim.thread, Some(claim.routine.to_string()), state, &claim.return_addresses)
    });
    held.collect()
}

fn still(thread: Pid, routine: Option<String>, state: State, return_addresses: &[usize]) -> Activity {
    let (thread, stack) = (thread.as_raw_pid(), site::frames(return_addresses));
    Activity { thread, routine, state, pace: Pace::Still(Duration::ZERO), stack }
}
