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

/// What is known of a letter that has not been taken.
pub struct Envelope {
    pub from: usize,
    pub channel: u64,
    pub word: u64,
    pub stamp: u64,
}

#[derive(Default)]
pub struct MatchQueue {
    queues: Mutex<FxHashMap<(usize, u64), VecDeque<Letter>>>,
    /// Spares a poller the lock. Relaxed: the lock orders the letters.
    letters: AtomicUsize,
}

impl MatchQueue {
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

    /// The first letter from each sender on each channel, if it is stamped. Channels that are `read_once` are emptied.
    pub fn stamped_envelopes(&self, read_once: impl Fn(u64) -> bool) -> Vec<Envelope> {
        let mut envelopes = Vec::new();
        if self.letters.load(Ordering::Relaxed) == 0 {
            return envelopes;
        }
        self.queues.lock().retain(|&(from, channel), queue| {
            let Some(&Letter { word, stamp: stamp @ 1.., .. }) = queue.front() else { return true };
            envelopes.push(Envelope { from, channel, word, stamp });
            if read_once(channel) {
                self.letters.fetch_sub(queue.len(), Ordering::Relaxed);
            }
            !read_once(channel)
        });
        envelopes
    }
}
