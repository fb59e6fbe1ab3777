//! What a thread waits on: completion counters for RMA, and receipts for requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// The count is the low half of a counter's word. The high half counts up when a drain begins and when it ends, so
/// this bit is set during one.
const DRAINING: u64 = 1 << 32;

/// Counts the operations that are under way, so that somebody can wait for them. Clones share the count.
#[derive(Clone, Default)]
pub struct Counter(Arc<Count>);

#[derive(Default)]
struct Count {
    word: AtomicU64,
    /// Whether a later message may overtake its writes. Relaxed: the thread that starts them is the one that asks.
    is_loose: AtomicBool,
    /// The counter that this one is part of.
    whole: Option<Counter>,
}

impl Counter {
    /// A new counter, whose operations count in this one too.
    pub fn part(&self) -> Self {
        Self(Arc::new(Count { whole: Some(self.clone()), ..Count::default() }))
    }

    /// A counter for one caller alone: this one if nobody else has it, which spares an allocation.
    #[inline]
    pub fn borrow_or_new(&self) -> Self {
        if Arc::strong_count(&self.0) == 1 { self.clone() } else { Self::default() }
    }

    #[inline]
    fn words(&self) -> impl Iterator<Item = &AtomicU64> {
        std::iter::successors(Some(self), |counter| counter.0.whole.as_ref()).map(|counter| &counter.0.word)
    }

    /// Acquire pairs with `count_down`, after which a read's data is in place.
    #[inline]
    pub fn is_zero(&self) -> bool {
        self.0.word.load(Ordering::Acquire) as u32 == 0
    }

    pub fn is_loose(&self) -> bool {
        self.0.is_loose.load(Ordering::Relaxed)
    }

    pub fn set_loose(&self) {
        self.0.is_loose.store(true, Ordering::Relaxed);
    }

    /// Returns a test of whether the operations counted so far are complete. New ones are held back until then, or
    /// another thread could keep the count above zero for ever. Acquire is as in `is_zero`.
    #[inline]
    pub fn drain(&self) -> impl Fn() -> bool {
        let (own, begin) = (&self.0.word, |word: u64| (word as u32 != 0).then_some(word | DRAINING));
        let begun = own.fetch_update(Ordering::Acquire, Ordering::Acquire, begin).ok();
        move || begun.is_none_or(|word| (word | DRAINING) >> 32 != own.load(Ordering::Acquire) >> 32)
    }

    /// Relaxed: an operation that slips in only makes the drain longer.
    #[inline]
    pub(super) fn is_draining(&self) -> bool {
        self.words().any(|word| word.load(Ordering::Relaxed) & DRAINING != 0)
    }

    /// Relaxed: the thread that starts an operation reads its own count.
    #[inline]
    pub(super) fn count_up(&self) {
        for word in self.words() {
            word.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// The last operation ends a drain. Release pairs with `is_zero` and `drain`.
    #[inline]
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
    pub pe: usize,
}

impl Receipt {
    pub(super) fn new(settled: Arc<AtomicU64>, number: u64, pe: usize) -> Self {
        Self { settled, number, pe }
    }

    /// Acquire pairs with the store in `Engine::accept`, after which the results are in place.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.settled.load(Ordering::Acquire) >= self.number
    }
}
