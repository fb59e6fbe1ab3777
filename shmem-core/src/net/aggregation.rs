//! An aggregation buffer: the active messages that one context has for one target.
//!
//! Its one [`Producer`] appends without a lock, and a [`Consumer`] takes what is there as a batch. While a buffer is
//! *armed* the engine knows of it, and will send its messages soon. A producer that finds it unarmed after appending
//! must tell the engine.
//!
//! That handshake needs a fence on both sides, which would double the cost of a put. So a thread that has appended much
//! since the buffer was armed becomes its *streamer*, and uses light fences. Another thread then disarms the buffer only
//! once the stream has dried up, with a heavy one.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use parking_lot::{Mutex, MutexGuard};

use super::active_message::{Batch, Outgoing};
use super::producer_lock::ThreadName;
use crate::os::asymmetric_fence;
use crate::os::loom_shim::{AtomicU64, fence};
use crate::tuning::STREAMING_FROM;

/// In place of a streamer's name.
const UNARMED: u64 = 0;
const ARMED: u64 = 1;

/// A position in the buffer: bytes of messages in the low half, and bytes of their replies in the high half.
type Position = u64;

fn split(position: Position) -> (usize, usize) {
    (position as u32 as usize, (position >> 32) as usize)
}

#[repr(align(128))]
pub struct AggregationBuffer {
    /// The PE that gets its batches.
    pub pe: usize,
    words: *mut [MaybeUninit<u64>],
    published: AtomicU64,
    /// `UNARMED`, `ARMED` or the streamer. Relaxed: fences order it with `published`.
    state: AtomicU64,
    /// It is locked only under the engine's lock, so nobody waits for it.
    consumed: Mutex<Consumed>,
}

#[derive(Default)]
struct Consumed {
    taken: Position,
    debts: Debts,
}

/// What a quiet must wait for on behalf of a buffer's context and target.
#[derive(Default)]
pub struct Debts {
    /// The number of the last request that held messages from the buffer.
    pub last_request: u64,
    /// Whether the buffer is in its stream's list of those that a quiet looks at.
    pub is_listed: bool,
}

// SAFETY: the producer writes only beyond `published`, and a consumer reads only below it.
unsafe impl Send for AggregationBuffer {}
// SAFETY: as above.
unsafe impl Sync for AggregationBuffer {}

impl AggregationBuffer {
    pub fn consumer(&self) -> Consumer<'_> {
        Consumer { buffer: self, consumed: self.consumed.lock() }
    }

    /// Returns whether it was unarmed. Arming and disarming happen under the engine's lock.
    pub fn arm(&self) -> bool {
        let was_armed = self.is_armed();
        if !was_armed {
            self.state.store(ARMED, Relaxed);
        }
        !was_armed
    }

    /// Disarms it unless another thread is its streamer, and returns whether it did. Follow it with `take`.
    pub fn try_disarm(&self, caller: ThreadName) -> bool {
        let disarm = |state| (state == ARMED || state == caller.0).then_some(UNARMED);
        let is_disarmed = self.state.fetch_update(Relaxed, Relaxed, disarm).is_ok();
        // Pairs with the fence in `is_still_armed`.
        fence(SeqCst);
        is_disarmed
    }

    /// Whether another thread is its streamer, and has added nothing since the last batch.
    pub fn has_dried_up(&self, caller: ThreadName) -> bool {
        ![UNARMED, ARMED, caller.0].contains(&self.state.load(Relaxed)) && self.consumer().is_empty()
    }

    /// Disarms buffers whatever their streamers, with one heavy fence. Any of them may hold messages afterwards.
    pub fn disarm_all(buffers: &[Arc<Self>]) {
        buffers.iter().for_each(|buffer| buffer.state.store(UNARMED, Relaxed));
        // Pairs with the fences in `push` and `is_still_armed`.
        asymmetric_fence::heavy();
    }

    pub fn is_armed(&self) -> bool {
        self.state.load(Relaxed) != UNARMED
    }

    #[inline(always)]
    pub fn is_streamed_by(&self, caller: ThreadName) -> bool {
        self.state.load(Relaxed) == caller.0
    }

    /// For a thread that is not the streamer, and has just published a message after `len` bytes of others and their replies.
    #[inline(never)]
    fn is_still_armed(&self, caller: ThreadName, len: usize) -> bool {
        // Pairs with the fence in `try_disarm`: either we see the buffer unarmed, or the engine sees our message.
        fence(SeqCst);
        let state = self.state.load(Relaxed);
        if state == ARMED && len >= STREAMING_FROM && asymmetric_fence::is_enabled() {
            let _ = self.state.compare_exchange(ARMED, caller.0, Relaxed, Relaxed);
        }
        state != UNARMED
    }
}

impl Drop for AggregationBuffer {
    fn drop(&mut self) {
        // SAFETY: `Producer::new` leaked this box.
        drop(unsafe { Box::from_raw(self.words) });
    }
}

pub struct Producer(Arc<AggregationBuffer>);

impl Producer {
    pub fn new(pe: usize, capacity: usize) -> Self {
        let words = Box::into_raw(Box::new_uninit_slice(capacity / 8));
        let (published, state) = (0.into(), UNARMED.into());
        Self(Arc::new(AggregationBuffer { pe, words, published, state, consumed: Mutex::default() }))
    }

    pub fn buffer(&self) -> &Arc<AggregationBuffer> {
        &self.0
    }

    /// Appends the message with its `label` if it fits, and then says whether the buffer is armed.
    #[inline(always)]
    pub fn push(&mut self, message: &Outgoing, label: usize, caller: ThreadName) -> Option<bool> {
        let buffer = &*self.0;
        // Relaxed: only the producer writes it.
        let position = buffer.published.load(Relaxed);
        let ((len, reply_len), capacity) = (split(position), buffer.words.len() * 8);
        if len + message.max_len() > capacity || reply_len + message.reply_len() > capacity {
            return None;
        }
        // SAFETY: there is room, beyond what a consumer reads, and an outgoing message's data is readable.
        let added = unsafe { message.encode_labelled(buffer.words.cast::<u8>().add(len), label) };
        // Release pairs with `take`.
        buffer.published.store(position + added as u64 + ((message.reply_len() as u64) << 32), Release);
        // Pairs with the fence in `disarm_all`: either we see that we are not the streamer, or the engine sees this.
        asymmetric_fence::light();
        Some(buffer.is_streamed_by(caller) || buffer.is_still_armed(caller, len + reply_len))
    }

    /// Runs `work` as the consumer. If that takes everything, the buffer starts again from the front, which keeps one
    /// that sends little within a few cache lines.
    #[inline]
    pub fn consume<R>(&mut self, work: impl FnOnce(&mut Consumer, &Arc<AggregationBuffer>) -> R) -> R {
        let mut consumer = self.0.consumer();
        let result = work(&mut consumer, &self.0);
        if consumer.is_empty() {
            // Relaxed: the consumer's lock orders it.
            self.0.published.store(0, Relaxed);
            consumer.consumed.taken = 0;
        }
        result
    }
}

pub struct Consumer<'a> {
    buffer: &'a AggregationBuffer,
    consumed: MutexGuard<'a, Consumed>,
}

impl Consumer<'_> {
    pub fn pe(&self) -> usize {
        self.buffer.pe
    }

    pub fn debts(&mut self) -> &mut Debts {
        &mut self.consumed.debts
    }

    /// Relaxed: `take` acquires the messages.
    pub fn is_empty(&self) -> bool {
        self.buffer.published.load(Relaxed) == self.consumed.taken
    }

    /// Whether any message that has not been taken has a reply. Relaxed is as in `is_empty`.
    pub fn fetches(&self) -> bool {
        split(self.buffer.published.load(Relaxed) - self.consumed.taken).1 > 0
    }

    /// The messages that have not been taken yet.
    pub fn take(&mut self) -> Batch<'_> {
        // Acquire pairs with `push`.
        let (from, to) = (self.consumed.taken, self.buffer.published.load(Acquire));
        self.consumed.taken = to;
        let (len, reply_len) = split(to - from);
        // SAFETY: the producer has encoded outgoing messages there, and cannot rewind while we are the consumer.
        unsafe {
            let start = self.buffer.words.cast::<u64>().add(split(from).0 / 8);
            Batch::new(std::slice::from_raw_parts(start, len / 8), reply_len)
        }
    }
}

#[cfg(all(test, loom))]
#[test]
fn loom_no_message_is_left_in_an_unarmed_buffer_unnoticed() {
    const PRODUCER: ThreadName = ThreadName(2);
    for state in [ARMED, PRODUCER.0] {
        loom::model(move || {
            let mut producer = Producer::new(0, 256);
            let buffer = producer.buffer().clone();
            buffer.state.store(state, Relaxed);
            let mut push = move |status| producer.push(&Outgoing::exit(status), 0, PRODUCER).unwrap();
            let thread = loom::thread::spawn(move || [1, 2].map(&mut push));
            assert_eq!(buffer.try_disarm(ThreadName(3)), state == ARMED);
            if state != ARMED {
                AggregationBuffer::disarm_all(std::slice::from_ref(&buffer));
            }
            let taken = buffer.consumer().take().words().len();
            let relied_on_the_engine = thread.join().unwrap();
            assert!(relied_on_the_engine[taken..].iter().all(|&relied| !relied));
            assert_eq!(taken + buffer.consumer().take().words().len(), 2);
        });
    }
}
