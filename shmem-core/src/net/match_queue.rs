//! Tagged messages that have arrived and wait to be read, in order for each sender and tag.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::channel_queue::ChannelQueues;
use super::inbox::{self, Inbox};

pub struct TaggedMessage {
    /// Names the sender's operation.
    pub word: u64,
    /// Which of a team's calls sent it, or 0 if none did.
    pub stamp: u64,
    pub data: Vec<u8>,
}

/// What is known of a message that has not been taken.
pub struct Envelope {
    pub from: usize,
    pub tag: u64,
    pub word: u64,
    pub stamp: u64,
}

#[derive(Default)]
pub struct MatchQueue {
    queues: Mutex<FxHashMap<(usize, u64), VecDeque<TaggedMessage>>>,
    /// Spares a poller the lock. Relaxed: the lock orders the messages.
    messages: AtomicUsize,
    pub inbox: Inbox,
    pub channels: ChannelQueues,
}

impl MatchQueue {
    pub fn deposit(&self, from: usize, tag: u64, message: TaggedMessage) {
        if tag == inbox::TAG {
            return self.inbox.deposit(from, message);
        }
        let mut queues = self.queues.lock();
        queues.entry((from, tag)).or_default().push_back(message);
        self.messages.fetch_add(1, Ordering::Relaxed);
    }

    pub fn take(&self, from: usize, tag: u64) -> Option<TaggedMessage> {
        if self.messages.load(Ordering::Relaxed) == 0 {
            return None;
        }
        let mut queues = self.queues.lock();
        let Entry::Occupied(mut queue) = queues.entry((from, tag)) else { return None };
        self.messages.fetch_sub(1, Ordering::Relaxed);
        if queue.get().len() == 1 { queue.remove().pop_front() } else { queue.get_mut().pop_front() }
    }

    /// The first message from each sender with each tag, if it is stamped. Queues whose tags are `read_once` are emptied.
    pub fn stamped_envelopes(&self, read_once: impl Fn(u64) -> bool) -> Vec<Envelope> {
        let mut envelopes = Vec::new();
        if self.messages.load(Ordering::Relaxed) == 0 {
            return envelopes;
        }
        self.queues.lock().retain(|&(from, tag), queue| {
            let Some(&TaggedMessage { word, stamp: stamp @ 1.., .. }) = queue.front() else { return true };
            envelopes.push(Envelope { from, tag, word, stamp });
            if read_once(tag) {
                self.messages.fetch_sub(queue.len(), Ordering::Relaxed);
            }
            !read_once(tag)
        });
        envelopes
    }
}
