//! What a thread waits on: completion counters for RMA, and receipts for requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The count is the low half of a counter's word. The high half counts up when a drain begins and when it ends, so
/// this bit is set during one.
const DRAINING: u64 = 1 << 32;

/// Counts the operations that are under way, so that somebody can wait for them.
#[derive(Clone, Default)]
pub struct Counter {
    own: Arc<AtomicU64>,
    /// The word of a counter that this one is part of.
    whole: Option<Arc<AtomicU64>>,
}

impl Counter {
    /// A new counter, whose operations count in this one too.
    pub fn part(&self) -> Self {
        Self { own: Arc::default(), whole: Some(self.own.clone()) }
    }

    fn words(&self) -> impl Iterator<Item = &AtomicU64> {
        std::iter::once(&*self.own).chain(self.whole.as_deref())
    }

    /// Acquire pairs with `count_down`, after which a read's data is in place.
    #[inline]
    pub fn is_zero(&self) -> bool {
        self.own.load(Ordering::Acquire) as u32 == 0
    }

    /// Returns a test of whether the operations counted so far are complete. New ones are held back until then, or
    /// another thread could keep the count above zero for ever. Acquire is as in `is_zero`.
    pub fn drain(&self) -> impl Fn() -> bool {
        let begin = |word: u64| (word as u32 != 0).then_some(word | DRAINING);
        let begun = self.own.fetch_update(Ordering::Acquire, Ordering::Acquire, begin).ok();
        move || begun.is_none_or(|word| (word | DRAINING) >> 32 != self.own.load(Ordering::Acquire) >> 32)
    }

    /// Relaxed: an operation that slips in only makes the drain longer.
    pub(super) fn is_draining(&self) -> bool {
        self.words().any(|word| word.load(Ordering::Relaxed) & DRAINING != 0)
    }

    /// Relaxed: the thread that starts an operation reads its own count.
    pub(super) fn count_up(&self) {
        for word in self.words() {
            word.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// The last operation ends a drain. Release pairs with `is_zero` and `drain`.
    pub(super) fn count_down(&self) {
        let lower = |word: u64| Some((word - 1).wrapping_add(if word as u32 == 1 { word & DRAINING } else { 0 }));
        for word in self.words() {
            let _ = word.fetch_update(Ordering::Release, Ordering::Relaxed, lower);
        }
    }
}

/// Tells when a request has been carried out, and its results stored.
#[derive(Clone)]
pub struct Receipt {
    /// The number of the connection's last settled request.
    settled: Arc<AtomicU64>,
    number: u64,
}

impl Receipt {
    pub(super) fn new(settled: Arc<AtomicU64>, number: u64) -> Self {
        Self { settled, number }
    }

    /// Acquire pairs with the store in `Engine::accept`, after which the results are in place.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.settled.load(Ordering::Acquire) >= self.number
    }
}
