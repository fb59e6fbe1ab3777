//! A team's operations, and which thread runs them.
//!
//! While an operation waits and no worker runs the queue, the queue is on the workers' list, or its starter is about to put
//! it there. So no operation depends on the program's next call.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::{Mutex, MutexGuard};

use super::habit::Habit;
use super::operation::Operation;
use crate::rma::wait;
use crate::runtime::Runtime;
use crate::tuning::{WORKERS_LINGER, WORTH_A_WORKER};
use crate::{Routine, fail};

/// Operations are numbered from 1 by their *tickets*.
pub struct Queue {
    runtime: &'static Runtime,
    /// The last that has been run. It is stored under the lock, with a Release that `has_finished` acquires.
    finished: AtomicU64,
    state: Mutex<State>,
}

struct State {
    waiting: VecDeque<Operation>,
    started: u64,
    /// The last that a thread of the program has waited for, or is waiting for.
    awaited: u64,
    /// The last that the program knows to be complete. Unlike `finished`, it does not depend on timing.
    known: u64,
    last_routine: Routine,
    runner: Option<Runner>,
    is_listed: bool,
    habit: Habit,
}

#[derive(Clone, Copy, PartialEq)]
enum Runner {
    Program,
    Worker,
}

/// What a worker finds when it looks at a listed queue.
pub(super) enum Finding {
    /// The worker has become the runner, and the queue leaves the list.
    Work,
    /// Nothing has happened for a while, and the queue leaves the list.
    Idle,
    LookAgain,
}

impl Queue {
    pub(super) fn new(runtime: &'static Runtime) -> Self {
        let state = State {
            waiting: VecDeque::new(),
            started: 0,
            awaited: 0,
            known: 0,
            last_routine: Routine(&""),
            runner: None,
            is_listed: false,
            habit: Habit::new(),
        };
        Self { runtime, finished: 0.into(), state: Mutex::new(state) }
    }

    fn has_finished(&self, ticket: u64) -> bool {
        self.finished.load(Acquire) >= ticket
    }

    /// Returns the operation's ticket.
    pub(super) fn push(self: &Arc<Self>, operation: Operation) -> u64 {
        let mut state = self.state.lock();
        if state.known < state.started {
            state.habit.note_return();
        }
        state.started += 1;
        state.last_routine = operation.routine;
        state.waiting.push_back(operation);
        let ticket = state.started;
        self.leave(&mut state);
        ticket
    }

    /// For a thread that goes back to the program while operations are under way.
    fn leave(self: &Arc<Self>, state: &mut MutexGuard<State>) {
        let is_unattended = !state.waiting.is_empty() && state.runner != Some(Runner::Worker);
        if is_unattended && (!state.is_listed || state.habit.computes() && state.runner.is_none()) {
            let (is_new, routine) = (!std::mem::replace(&mut state.is_listed, true), state.last_routine);
            state.habit.note_leaving();
            MutexGuard::unlocked(state, || {
                self.runtime.teams.workers.call(self.runtime, routine, is_new.then_some(self))
            });
        }
        state.habit.note_leaving();
    }

    pub(super) fn test(self: &Arc<Self>, routine: Routine, ticket: u64) -> bool {
        if !self.has_finished(ticket) {
            let mut state = self.state.lock();
            // A program that tests leaves the running to a worker, which a start has called unless the habit was otherwise.
            let has_called = state.habit.computes();
            state.habit.note_computing();
            if !has_called {
                self.leave(&mut state);
            }
            drop(state);
            wait::idle(routine);
        }
        self.has_finished(ticket) && {
            self.complete(routine, ticket);
            true
        }
    }

    /// Returns once the operation is complete. The caller runs the queue that far, unless another thread is at it.
    pub(super) fn complete(self: &Arc<Self>, routine: Routine, ticket: u64) {
        let mut state = self.state.lock();
        if ticket <= state.known {
            return;
        }
        state.habit.note_return();
        state.awaited = state.awaited.max(ticket);
        if state.runner.is_none() {
            state.runner = Some(Runner::Program);
            self.run_through(&mut state, ticket);
        } else if !self.has_finished(ticket) {
            MutexGuard::unlocked(&mut state, || wait::until(routine, || self.has_finished(ticket)));
        }
        state.known = state.known.max(ticket);
        if state.known == state.started { state.habit.note_all_complete() } else { self.leave(&mut state) }
    }

    pub fn complete_all(self: &Arc<Self>, routine: Routine) {
        let last = self.state.lock().started;
        self.complete(routine, last);
    }

    /// For the runner, which it then is no longer.
    fn run_through(&self, state: &mut MutexGuard<State>, ticket: u64) {
        while !self.has_finished(ticket)
            && let Some(operation) = state.waiting.pop_front()
        {
            MutexGuard::unlocked(state, || operation.run());
            self.finished.store(state.started - state.waiting.len() as u64, Release);
            self.runtime.control().wake();
        }
        state.runner = None;
    }

    pub(super) fn look_as_worker(&self) -> Finding {
        let state = &mut *self.state.lock();
        let is_due = state.habit.computes() || state.habit.time_away() > WORTH_A_WORKER;
        let finding = if !state.waiting.is_empty() && state.runner.is_none() && is_due {
            state.runner = Some(Runner::Worker);
            Finding::Work
        } else if state.waiting.is_empty() && state.habit.time_away() > WORKERS_LINGER {
            Finding::Idle
        } else {
            return Finding::LookAgain;
        };
        state.is_listed = false;
        finding
    }

    /// For the worker that has found work here.
    pub(super) fn run_all(&self) {
        self.run_through(&mut self.state.lock(), u64::MAX);
    }

    pub(super) fn note_unlisted(&self) {
        self.state.lock().is_listed = false;
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.has_finished(self.state.lock().started)
    }

    /// Whether a thread of the program waits for the operation that is being run, or a later one.
    pub(super) fn is_awaited(&self) -> bool {
        !self.has_finished(self.state.lock().awaited)
    }

    /// Ends the job unless the program has completed every operation, whether or not a worker happens to have finished it.
    pub fn require_complete(&self, routine: Routine) {
        let State { known, started, last_routine, .. } = *self.state.lock();
        if known < started {
            fail(routine, format_args!("a call of {last_routine} is still under way: wait for its request first"));
        }
    }
}
