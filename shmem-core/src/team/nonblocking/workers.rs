//! The threads that run queues while the program computes.
//!
//! A worker stays in an operation until the other members come, and they may start the calls of different teams in any
//! order. So there is a worker for each team that has something under way. They start when they are first needed. Of those
//! that are idle, one is the *watcher*, which looks at the listed queues, and the others are in reserve.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::queue::{Finding, Queue};
use crate::Routine;
use crate::os::{process, threads};
use crate::rma::wait::background;
use crate::runtime::Runtime;
use crate::tuning::WORKERS_LOOK;

#[derive(Default)]
pub struct Workers {
    /// Taken before a queue's lock.
    state: Mutex<State>,
    watcher: Condvar,
    reserve: Condvar,
}

#[derive(Default)]
struct State {
    listed: Vec<Arc<Queue>>,
    has_watcher: bool,
    /// How many workers are running a queue.
    busy: usize,
}

impl Workers {
    /// Has the watcher look at the listed queues now, and lists a `new` one first.
    pub(super) fn call(&self, runtime: &'static Runtime, routine: Routine, new: Option<&Arc<Queue>>) {
        let mut state = self.state.lock();
        state.listed.extend(new.cloned());
        if state.has_watcher {
            self.watcher.notify_one();
        } else {
            self.appoint_watcher(runtime, routine, &mut state);
        }
    }

    fn appoint_watcher(&self, runtime: &'static Runtime, routine: Routine, state: &mut State) {
        state.has_watcher = true;
        if !self.reserve.notify_one() {
            threads::start_for_session(routine, "ferrite/worker", move || runtime.teams.workers.work(runtime, routine));
        }
    }

    /// A worker's life, which it starts as the watcher.
    fn work(&self, runtime: &'static Runtime, routine: Routine) {
        process::shorten_time_slice();
        let mut state = self.state.lock();
        while !threads::must_stop() {
            let Some(queue) = state.find_work() else {
                if state.listed.is_empty() {
                    self.watcher.wait(&mut state);
                } else {
                    self.watcher.wait_for(&mut state, WORKERS_LOOK);
                }
                continue;
            };
            state.has_watcher = false;
            if !state.listed.is_empty() {
                self.appoint_watcher(runtime, routine, &mut state);
            }
            state.busy += 1;
            MutexGuard::unlocked(&mut state, || background::run(|| queue.run_all()));
            state.busy -= 1;
            if !threads::must_stop() && std::mem::replace(&mut state.has_watcher, true) {
                self.reserve.wait(&mut state);
            }
        }
    }

    /// Wakes all, once the session's threads must stop. No operation is under way.
    pub fn dismiss(&self) {
        let mut state = self.state.lock();
        state.listed.drain(..).for_each(|queue| queue.note_unlisted());
        state.has_watcher = false;
        self.watcher.notify_all();
        self.reserve.notify_all();
    }

    /// For a thread that is stuck in a call, which may be an operation of the `queue`. Returns how many threads of the program
    /// wait for it, or `None` if the PE may still move: another operation is under way, or the program is not waiting.
    pub fn held_up_by_caller(&self, queue: Option<&Arc<Queue>>) -> Option<usize> {
        let (state, is_worker) = (self.state.lock(), background::is_this_thread());
        let is_own = |other: &Arc<Queue>| queue.is_some_and(|queue| Arc::ptr_eq(queue, other));
        let is_alone =
            state.busy == usize::from(is_worker) && state.listed.iter().all(|other| is_own(other) || !other.is_busy());
        (is_alone && (!is_worker || queue?.is_awaited())).then_some(is_worker.into())
    }
}

impl State {
    fn find_work(&mut self) -> Option<Arc<Queue>> {
        let mut index = 0;
        while let Some(queue) = self.listed.get(index) {
            match queue.look_as_worker() {
                Finding::Work => return Some(self.listed.swap_remove(index)),
                Finding::Idle => drop(self.listed.swap_remove(index)),
                Finding::LookAgain => index += 1,
            }
        }
        None
    }
}
