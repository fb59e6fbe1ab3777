//! What the threads that wait in the library say while a question is open.

use std::time::Duration;

use parking_lot::Mutex;
use rustix::thread::{Pid, gettid};
use shmem_core::Routine;
use shmem_core::event::LockWord;
use shmem_core::event::hang::State as Said;
use shmem_core::job::inspect::Inspector;
use shmem_report::hang::{Activity, Pace, State};

use super::entry_point;
use crate::site;
use crate::symbols::name_of;

static WAITERS: Mutex<Vec<Waiter>> = Mutex::new(Vec::new());

pub struct Waiter {
    pub thread: Pid,
    /// The first of the most telling things that it has said.
    said: Said,
    routine: Option<Routine>,
    return_addresses: Vec<usize>,
    /// Whether a wait for another PE's program has ended, or the variable that it watches has changed.
    has_moved: bool,
    has_reply: bool,
    is_polling: bool,
    asleep: Duration,
}

/// A wait for another PE's program may hold waits for the network, and both hold sleeps.
fn rank(said: &Said) -> u8 {
    match said {
        Said::Asleep(_) | Said::Over => 0,
        Said::AwaitsReply { .. } => 1,
        Said::Polling => 2,
        _ => 3,
    }
}

pub fn note_wait(routine: Option<Routine>, state: &dyn Fn() -> Said) {
    let (thread, said, mut waiters) = (gettid(), state(), WAITERS.lock());
    let index = waiters.iter().position(|waiter| waiter.thread == thread).unwrap_or_else(|| {
        waiters.push(Waiter::new(thread));
        waiters.len() - 1
    });
    waiters[index].hear(routine, said);
}

pub fn has_answered(thread: Pid) -> bool {
    WAITERS.lock().iter().any(|waiter| waiter.thread == thread)
}

pub fn take() -> Vec<Waiter> {
    std::mem::take(&mut *WAITERS.lock())
}

impl Waiter {
    fn new(thread: Pid) -> Self {
        let (said, return_addresses, asleep) = (Said::Over, Vec::new(), Duration::ZERO);
        let (has_moved, has_reply, is_polling) = (false, false, false);
        Self { thread, said, routine: None, return_addresses, has_moved, has_reply, is_polling, asleep }
    }

    fn hear(&mut self, routine: Option<Routine>, said: Said) {
        match (&said, &self.said) {
            (Said::Over, _) => self.has_moved = true,
            (Said::Polling, _) => self.is_polling = true,
            (Said::Asleep(time), _) => self.asleep = self.asleep.max(*time),
            (Said::AwaitsReply { has_come, .. }, _) => self.has_reply |= has_come,
            (Said::Watching { address, condition, .. }, Said::Watching { address: same, condition: earlier, .. }) => {
                self.has_moved |= address == same && condition != earlier;
            }
            _ => {}
        }
        if self.return_addresses.is_empty() || rank(&said) > rank(&self.said) {
            let routine = routine.or_else(|| crate::call::with_thread(|thread| thread.current().routine()));
            (self.said, self.routine, self.return_addresses) = (said, routine, site::return_addresses());
        }
    }

    pub fn lock(&self) -> Option<LockWord> {
        if let Said::AwaitsLock { word, .. } | Said::TriesLock(word) = self.said { Some(word) } else { None }
    }

    /// `pe` gives the names of variables, which only this process can look up.
    pub fn into_activity(self, pe: Option<Inspector>) -> Activity {
        let pace = match () {
            _ if self.has_moved => Pace::Moving,
            _ if self.is_polling || self.has_reply && rank(&self.said) == 1 => Pace::Repeating,
            _ => Pace::Still(self.asleep),
        };
        let state = match (self.said, pe) {
            (Said::Polling, _) => State::Polling,
            (Said::AwaitsPe(pe), _) => State::AwaitsPe(pe),
            (Said::AwaitsReply { pe, .. }, _) => State::AwaitsReply(pe),
            (Said::InCollective { team, members }, _) => {
                State::InCollective { team, members: members.into_iter().collect() }
            }
            (Said::Watching { address, size, condition }, Some(pe)) => {
                State::Watching(format!("{} {condition}", name_of(pe, address, size)))
            }
            (Said::AwaitsLock { word, behind }, Some(pe)) => State::AwaitsLock { name: lock_name(pe, word), behind },
            (Said::TriesLock(word), Some(pe)) => State::TriesLock(lock_name(pe, word)),
            _ => State::Waiting,
        };
        let routine = self.routine.map(|routine| routine.to_string());
        let routine = routine.or_else(|| entry_point::on_stack(&self.return_addresses));
        Activity { thread: self.thread.as_raw_pid(), routine, state, pace, stack: site::frames(&self.return_addresses) }
    }
}

pub fn lock_name(pe: Inspector, LockWord { address, home }: LockWord) -> String {
    name_of(pe, address, size_of::<u64>()) + &home.map_or(String::new(), |pe| format!(" on PE {pe}"))
}
