//! Letters that have arrived and wait to be read, in order for each sender and channel.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub struct Letter {
    /// Names the sender's operation.
    pub word: u64,
    /// Which of a team's calls sent it, or 0 if none did.
    pub stamp: u64,
    pub data: Vec<u8>,
}

#[derive(Default)]
pub struct Inbox {
    queues: Mutex<FxHashMap<(usize, u64), VecDeque<Letter>>>,
    /// Spares a poller the lock. Relaxed: the lock orders the letters.
    letters: AtomicUsize,
}

impl Inbox {
    pub fn deposit(&self, from: usize, channel: u64, letter: Letter) {
        let mut queues = self.queues.lock();
        queues.entry((from, channel)).or_default().push_back(letter);
        self.letters.fetch_add(1, Ordering::Relaxed);
    }

    pub fn take(&self, from: usize, channel: u64) -> Option<Letter> {
        if self.letters.load(Ordering::Relaxed) == 0 {
            return None;
        }
        let mut queues = self.queues.lock();
        let Entry::Occupied(mut queue) = queues.entry((from, channel)) else { return None };
        self.letters.fetch_sub(1, Ordering::Relaxed);
        if queue.get().len() == 1 { queue.remove().pop_front() } else { queue.get_mut().pop_front() }
    }
}
