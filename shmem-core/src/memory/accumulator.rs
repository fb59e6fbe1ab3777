//! The locks that admit one accumulate at a time to each part of a PE's memory.
//!
//! A *stripe* of the segment has one bit, and a *region* of 64 stripes has one word. Regions far apart share a word.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::os::cpu::CachePadded;
use crate::tuning::ACCUMULATOR_STRIPE;

const REGION: usize = 64 * ACCUMULATOR_STRIPE;
/// A prime, so that arrays whose lengths are powers of two start in different words.
const WORDS: usize = 31;

/// Whether an accumulate goes before those that come later.
#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    /// Of a PE that has the memory mapped. It does once it has waited for a while.
    Neighbour,
    /// Of an active message, which holds up the network's engine. It does at once.
    Request,
}

/// Valid when all zero.
///
/// A holder only adds a bounded number of bytes, and takes its words in order. So the network's engine may wait for it.
#[repr(C)]
pub struct Accumulator([CachePadded<Word>; WORDS]);

#[repr(C)]
#[derive(Default)]
struct Word {
    /// Acquire and release order one holder's sums before the next's.
    held: AtomicU64,
    /// The waiters to whom newcomers give way. Relaxed: it is a hint.
    urgent: AtomicU32,
}

impl Accumulator {
    /// Runs `add` with the stripes of these offsets locked. The range is not empty.
    #[inline]
    pub fn with_locked<R>(&self, offsets: Range<usize>, urgency: Urgency, add: impl FnOnce() -> R) -> R {
        for_each_word(&offsets, |word, stripes| self.0[word].lock(stripes, urgency));
        let result = add();
        for_each_word(&offsets, |word, stripes| _ = self.0[word].held.fetch_sub(stripes, Release));
        result
    }
}

/// Visits the words of these offsets in ascending order, each once and with its stripes.
#[inline(always)]
fn for_each_word(offsets: &Range<usize>, mut visit: impl FnMut(usize, u64)) {
    let (first, last) = (offsets.start / REGION, (offsets.end - 1) / REGION);
    let from_start = u64::MAX << (offsets.start / ACCUMULATOR_STRIPE % 64);
    let to_end = u64::MAX >> (63 - (offsets.end - 1) / ACCUMULATOR_STRIPE % 64);
    if first == last {
        return visit(first % WORDS, from_start & to_end);
    }
    if last - first >= WORDS {
        return (0..WORDS).for_each(|word| visit(word, u64::MAX));
    }
    let wrap = first.next_multiple_of(WORDS).min(last + 1);
    for region in (wrap..last + 1).chain(first..wrap) {
        let stripes = if region == first { from_start } else { u64::MAX };
        visit(region % WORDS, if region == last { to_end } else { stripes });
    }
}

impl Word {
    #[inline]
    fn lock(&self, stripes: u64, urgency: Urgency) {
        if self.urgent.load(Relaxed) != 0 || !self.try_lock(stripes) {
            self.wait_for(stripes, urgency);
        }
    }

    #[inline]
    fn try_lock(&self, stripes: u64) -> bool {
        self.held.try_update(Acquire, Relaxed, |held| (held & stripes == 0).then_some(held | stripes)).is_ok()
    }

    /// A waiter for many stripes might never find all free, if the others did not give way. They do so only for a while,
    /// as that waiter's own obstacle may have lost its core.
    #[cold]
    fn wait_for(&self, stripes: u64, urgency: Urgency) {
        let spin_until = |is_done: &dyn Fn() -> bool| {
            (0..u8::MAX).any(|_| {
                std::hint::spin_loop();
                is_done()
            })
        };
        if urgency == Urgency::Neighbour && spin_until(&|| self.urgent.load(Relaxed) == 0 && self.try_lock(stripes)) {
            return;
        }
        self.urgent.fetch_add(1, Relaxed);
        while !spin_until(&|| self.try_lock(stripes)) {
            // The holder may need our core.
            std::thread::yield_now();
        }
        self.urgent.fetch_sub(1, Relaxed);
    }
}

#[cfg(all(test, not(loom)))]
#[test]
fn a_range_locks_each_of_its_stripes_and_takes_its_words_in_order() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let (start, longest) = (random.usize(..100 * REGION), 1 << random.u32(1..25));
        let offsets = start..start + random.usize(1..longest);
        let (mut expected, mut found) = ([0u64; WORDS], Vec::new());
        for stripe in offsets.start / ACCUMULATOR_STRIPE..offsets.end.div_ceil(ACCUMULATOR_STRIPE) {
            expected[stripe / 64 % WORDS] |= 1 << (stripe % 64);
        }
        for_each_word(&offsets, |word, stripes| found.push((word, stripes)));
        if (offsets.end - 1) / REGION - offsets.start / REGION >= WORDS {
            expected.fill(u64::MAX);
        }
        assert_eq!(found, Vec::from_iter(expected.into_iter().enumerate().filter(|word| word.1 != 0)), "{offsets:?}");
    }
}
