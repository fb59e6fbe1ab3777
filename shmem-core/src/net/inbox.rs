//! Where the tagged messages of [`rma::requests`](crate::rma::requests) wait, from any sender and in order of arrival.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::Thread;

use parking_lot::Mutex;

use super::match_queue::TaggedMessage;

/// No team has this tag.
pub const TAG: u64 = u64::MAX;

/// A depositor counts its message and then reads `attendants`. An attendant that leaves does the converse. All four steps
/// are sequentially consistent, so one of the two wakes the thread.
#[derive(Default)]
pub struct Inbox {
    messages: Mutex<VecDeque<(usize, TaggedMessage)>>,
    unread: AtomicUsize,
    /// How many of the program's threads look here while they wait.
    attendants: AtomicUsize,
    /// Reads the messages when there is no attendant. Until it is set, the inbox is closed.
    thread: OnceLock<Thread>,
}

impl Inbox {
    /// Makes the calling thread the one that is woken.
    pub fn open(&self) {
        self.thread.get_or_init(std::thread::current);
    }

    pub fn is_open(&self) -> bool {
        self.thread.get().is_some()
    }

    /// A closed inbox drops the message.
    pub fn deposit(&self, from: usize, message: TaggedMessage) {
        if self.is_open() {
            let mut messages = self.messages.lock();
            messages.push_back((from, message));
            self.unread.fetch_add(1, SeqCst);
            drop(messages);
            self.wake_if_unattended();
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.unread.load(SeqCst) == 0
    }

    pub fn take(&self) -> Option<(usize, TaggedMessage)> {
        if self.is_empty() {
            return None;
        }
        let message = self.messages.lock().pop_front()?;
        self.unread.fetch_sub(1, SeqCst);
        Some(message)
    }

    pub fn attend(&self) {
        self.attendants.fetch_add(1, SeqCst);
    }

    pub fn leave(&self) {
        self.attendants.fetch_sub(1, SeqCst);
        if !self.is_empty() {
            self.wake_if_unattended();
        }
    }

    fn wake_if_unattended(&self) {
        if let Some(thread) = self.thread.get().filter(|_| self.attendants.load(SeqCst) == 0) {
            thread.unpark();
        }
    }
}

#[cfg(all(test, not(loom)))]
#[test]
fn only_an_open_inbox_keeps_messages() {
    let (inbox, message) = (Inbox::default(), |word| TaggedMessage { word, stamp: 0, data: Vec::new() });
    inbox.deposit(1, message(1));
    inbox.open();
    inbox.deposit(2, message(2));
    inbox.deposit(1, message(3));
    let taken = std::iter::from_fn(|| inbox.take()).map(|(from, message)| (from, message.word));
    assert_eq!(Vec::from_iter(taken), [(2, 2), (1, 3)]);
}
