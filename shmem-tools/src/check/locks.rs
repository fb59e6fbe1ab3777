//! Remembers where each lock was taken, for hang reports.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::thread::{Pid, gettid};
use shmem_core::Routine;
use shmem_core::event::{LockStep, LockWord};

use crate::site;

/// A call that has taken a lock, or is still trying to.
#[derive(Clone)]
pub struct Claim {
    pub thread: Pid,
    pub routine: Routine,
    pub return_addresses: Vec<usize>,
}

/// Each lock's claims, in the order of their calls.
#[derive(Default)]
pub struct Locks(Mutex<FxHashMap<LockWord, Vec<Claim>>>);

impl Locks {
    pub fn note(&self, routine: Routine, word: LockWord, step: LockStep) {
        let thread = gettid();
        if matches!(step, LockStep::Set | LockStep::Try) {
            let claim = Claim { thread, routine, return_addresses: site::return_addresses() };
            return self.0.lock().entry(word).or_default().push(claim);
        }
        let mut locks = self.0.lock();
        let Some(claims) = locks.get_mut(&word) else { return };
        match claims.iter().rposition(|claim| claim.thread == thread) {
            Some(own) if step == LockStep::Refused => _ = claims.remove(own),
            Some(_) => claims.retain(|claim| claim.thread != thread),
            // Any thread may clear its PE's lock.
            None => _ = claims.remove(0),
        }
        if claims.is_empty() {
            locks.remove(&word);
        }
    }

    /// For each lock, the first claim that is not a call in progress. `is_trying` says whether a thread is in such a call.
    pub fn held(&self, is_trying: impl Fn(Pid, LockWord) -> bool) -> Vec<(LockWord, Claim)> {
        let holder = |word: LockWord, claims: &[Claim]| {
            let is_granted = |&(index, claim): &(usize, &Claim)| {
                !is_trying(claim.thread, word) || claims[index + 1..].iter().any(|later| later.thread == claim.thread)
            };
            Some((word, claims.iter().enumerate().find(is_granted)?.1.clone()))
        };
        self.0.lock().iter().filter_map(|(&word, claims)| holder(word, claims)).collect()
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}
