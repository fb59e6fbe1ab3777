//! The records that one context has for one target: one producer appends, and the holder of the engine's lock takes.
//!
//! While a lane is *armed* the engine knows of it, and will send its records soon. A producer that finds it unarmed
//! after appending must tell the engine.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::net::ActiveMessage;
use crate::os::loom_shim::{AtomicBool, AtomicU64, fence};

/// A position in the lane: bytes of records in the low half, and bytes of their replies in the high half.
type Position = u64;

fn split(position: Position) -> (usize, usize) {
    (position as u32 as usize, (position >> 32) as usize)
}

#[repr(align(128))]
pub struct Lane {
    pub pe: usize,
    words: *mut [std::mem::MaybeUninit<u64>],
    published: AtomicU64,
    armed: AtomicBool,
    // The rest is written under the engine's lock, which orders it.
    taken: AtomicU64,
    /// The number of the last message that held records of this lane.
    pub last_message: AtomicU64,
    /// The number of the first message, sent or not, that follows the stream's last unconfirmed RMA write.
    pub after_writes: AtomicU64,
    /// Whether the lane is in its stream's list of unconfirmed lanes.
    pub listed: AtomicBool,
    /// The stream's count of fences when the lane was last known to be delivered.
    pub clear_at_fence: AtomicU64,
}

// SAFETY: the producer writes only beyond `published`, and the engine reads only below it.
unsafe impl Send for Lane {}
// SAFETY: as above.
unsafe impl Sync for Lane {}

impl Lane {
    pub fn new(pe: usize, capacity: usize) -> Self {
        let words = Box::into_raw(Box::new_uninit_slice(capacity / 8));
        let [published, taken, last_message, after_writes, clear_at_fence] = [0; 5].map(AtomicU64::new);
        Self {
            pe,
            words,
            published,
            armed: false.into(),
            taken,
            last_message,
            after_writes,
            listed: false.into(),
            clear_at_fence,
        }
    }

    /// Appends the record if it fits, and then says whether the lane is armed.
    ///
    /// # Safety
    /// The caller is the only producer, and the record's data is readable.
    #[inline(always)]
    pub unsafe fn push(&self, record: &ActiveMessage) -> Option<bool> {
        // Relaxed: only the producer writes it.
        let position = self.published.load(Relaxed);
        let ((len, reply_len), capacity) = (split(position), self.words.len() * 8);
        if len + record.most_len() > capacity || reply_len + record.reply_len() > capacity {
            return None;
        }
        // SAFETY: there is room, beyond what the engine reads.
        let added = unsafe { record.encode(self.words.cast::<u8>().add(len)) };
        // Release pairs with `take`.
        self.published.store(position + added as u64 + ((record.reply_len() as u64) << 32), Release);
        // Pairs with the fence in `disarm`: either we see the lane unarmed, or the engine sees this record.
        fence(SeqCst);
        Some(self.armed.load(Relaxed))
    }

    /// Returns whether it was unarmed. This and the methods below need the engine's lock.
    pub fn arm(&self) -> bool {
        let was_armed = self.is_armed();
        self.armed.store(true, Relaxed);
        !was_armed
    }

    /// Follow it with `take`, or arm the lane again.
    pub fn disarm(&self) {
        self.armed.store(false, Relaxed);
        fence(SeqCst);
    }

    pub fn is_armed(&self) -> bool {
        self.armed.load(Relaxed)
    }

    /// The message whose confirmation completes all that has been taken or written.
    pub fn last_due(&self) -> u64 {
        self.last_message.load(Relaxed).max(self.after_writes.load(Relaxed))
    }

    pub fn is_empty(&self) -> bool {
        self.published.load(Relaxed) == self.taken.load(Relaxed)
    }

    /// The records not yet taken, and the length of their reply. They stay in place while the lock is held.
    pub fn take(&self) -> (&[u64], usize) {
        let (from, to) = (self.taken.load(Relaxed), self.published.load(Acquire));
        self.taken.store(to, Relaxed);
        let (len, reply_len) = split(to - from);
        // SAFETY: the producer has published these words.
        (unsafe { std::slice::from_raw_parts(self.words.cast::<u64>().add(split(from).0 / 8), len / 8) }, reply_len)
    }

    /// Starts again from the front. Only for the producer, with the engine's lock, once all is taken.
    pub fn rewind(&self) {
        debug_assert!(self.is_empty());
        self.published.store(0, Relaxed);
        self.taken.store(0, Relaxed);
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        // SAFETY: `new` leaked this box.
        drop(unsafe { Box::from_raw(self.words) });
    }
}

#[cfg(all(test, loom))]
#[test]
fn loom_no_record_is_left_in_an_unarmed_lane_unnoticed() {
    loom::model(|| {
        let lane = loom::sync::Arc::new(Lane::new(0, 256));
        lane.arm();
        let producer = loom::thread::spawn({
            let lane = lane.clone();
            // SAFETY: this is the only producer, and the records have no data.
            move || [1, 2].map(|status| unsafe { lane.push(&ActiveMessage::Exit { status }) }.unwrap())
        });
        lane.disarm();
        let taken = lane.take().0.len();
        let relied_on_the_engine = producer.join().unwrap();
        assert!(relied_on_the_engine[taken..].iter().all(|&relied| !relied));
        assert_eq!(taken + lane.take().0.len(), 2);
    });
}
