//! An aggregation buffer: the active messages that one context has for one target.
//!
//! Its one [`Producer`] appends without a lock, and a [`Consumer`] takes what is there as a batch. While a buffer is
//! *armed* the engine knows of it, and will send its messages soon. A producer that finds it unarmed after appending
//! must tell the engine.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use parking_lot::{Mutex, MutexGuard};

use super::active_message::{Batch, Outgoing};
use crate::os::loom_shim::{AtomicBool, AtomicU64, fence};

/// A position in the buffer: bytes of messages in the low half, and bytes of their replies in the high half.
type Position = u64;

fn split(position: Position) -> (usize, usize) {
    (position as u32 as usize, (position >> 32) as usize)
}

#[repr(align(128))]
pub struct AggregationBuffer {
    pub pe: usize,
    words: *mut [MaybeUninit<u64>],
    published: AtomicU64,
    armed: AtomicBool,
    /// The context's count of fences when the buffer's messages were last known to have been carried out.
    pub clear_at_fence: AtomicU64,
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
    /// The number of the first request, sent or not, that follows the context's last unconfirmed RMA write.
    pub after_writes: u64,
    /// Whether the buffer is in its stream's list of those that a quiet looks at.
    pub is_listed: bool,
}

impl Debts {
    /// The request whose confirmation completes all that has been taken or written.
    pub fn last(&self) -> u64 {
        self.last_request.max(self.after_writes)
    }
}

// SAFETY: the producer writes only beyond `published`, and a consumer reads only below it.
unsafe impl Send for AggregationBuffer {}
// SAFETY: as above.
unsafe impl Sync for AggregationBuffer {}

impl AggregationBuffer {
    pub fn consumer(&self) -> Consumer<'_> {
        Consumer { buffer: self, consumed: self.consumed.lock() }
    }

    /// Returns whether it was unarmed. Relaxed: arming and disarming happen under the engine's lock.
    pub fn arm(&self) -> bool {
        let was_armed = self.is_armed();
        self.armed.store(true, Relaxed);
        !was_armed
    }

    /// Follow it with `take`. The fence pairs with that in `push`.
    pub fn disarm(&self) {
        self.armed.store(false, Relaxed);
        fence(SeqCst);
    }

    pub fn is_armed(&self) -> bool {
        self.armed.load(Relaxed)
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
        let (published, armed, clear_at_fence) = (0.into(), false.into(), 0.into());
        Self(Arc::new(AggregationBuffer { pe, words, published, armed, clear_at_fence, consumed: Mutex::default() }))
    }

    pub fn buffer(&self) -> &Arc<AggregationBuffer> {
        &self.0
    }

    /// Appends the message if it fits, and then says whether the buffer is armed.
    #[inline(always)]
    pub fn push(&mut self, message: &Outgoing) -> Option<bool> {
        let buffer = &*self.0;
        // Relaxed: only the producer writes it.
        let position = buffer.published.load(Relaxed);
        let ((len, reply_len), capacity) = (split(position), buffer.words.len() * 8);
        if len + message.max_len() > capacity || reply_len + message.reply_len() > capacity {
            return None;
        }
        // SAFETY: there is room, beyond what a consumer reads, and an outgoing message's data is readable.
        let added = unsafe { message.encode(buffer.words.cast::<u8>().add(len)) };
        // Release pairs with `take`.
        buffer.published.store(position + added as u64 + ((message.reply_len() as u64) << 32), Release);
        // Pairs with the fence in `disarm`: either we see the buffer unarmed, or the engine sees this message.
        fence(SeqCst);
        Some(buffer.armed.load(Relaxed))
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

/// Whether several threads may use a context at once.
#[derive(Clone, Copy)]
pub struct Sharing(bool);

impl Sharing {
    pub const THREADS: Self = Self(true);

    /// Spares each operation a lock.
    ///
    /// # Safety
    /// No two operations on a context that is made with the result overlap in time.
    pub const unsafe fn none() -> Self {
        Self(false)
    }
}

/// Admits one thread at a time to a context's producers: by a spin lock, or on the promise of [`Sharing::none`].
pub struct ProducerLock<T> {
    busy: Option<std::sync::atomic::AtomicBool>,
    value: UnsafeCell<T>,
}

// SAFETY: `with` is the only way to the value, and it admits one thread at a time.
unsafe impl<T: Send> Sync for ProducerLock<T> {}

impl<T> ProducerLock<T> {
    pub fn new(value: T, Sharing(is_shared): Sharing) -> Self {
        Self { busy: is_shared.then(Default::default), value: value.into() }
    }

    /// One call is one operation in the sense of [`Sharing::none`]. `work` must not wait for a peer.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        // Acquire pairs with the previous holder's release below.
        while self.busy.as_ref().is_some_and(|busy| busy.swap(true, Acquire)) {
            std::hint::cold_path();
            std::thread::yield_now();
        }
        // SAFETY: the lock or the promise keeps out all others.
        let result = work(unsafe { &mut *self.value.get() });
        if let Some(busy) = &self.busy {
            busy.store(false, Release);
        }
        result
    }
}

#[cfg(all(test, loom))]
#[test]
fn loom_no_message_is_left_in_an_unarmed_buffer_unnoticed() {
    loom::model(|| {
        let mut producer = Producer::new(0, 256);
        let buffer = producer.buffer().clone();
        buffer.arm();
        let thread = loom::thread::spawn(move || [1, 2].map(|status| producer.push(&Outgoing::exit(status)).unwrap()));
        buffer.disarm();
        let taken = buffer.consumer().take().words().len();
        let relied_on_the_engine = thread.join().unwrap();
        assert!(relied_on_the_engine[taken..].iter().all(|&relied| !relied));
        assert_eq!(taken + buffer.consumer().take().words().len(), 2);
    });
}
