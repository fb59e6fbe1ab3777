//! Where a team's members on one host meet.
//!
//! Collectives advance in numbered steps. In each, every member posts a header, which holds the step's number and a
//! word that names the operation, and perhaps some data. Steps alternate between two slots, and a member posts only
//! when it has seen everyone's previous header: so data stays readable until its reader posts again.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::os::loom_shim::AtomicU64;

/// The data that fits in one post on any board.
pub const BODY: usize = 2048;
/// A wide board has up to this much room, in bodies up to the second length. Where PEs share cores a step takes a round
/// of the scheduler, and copying that much is quicker than a second step to say that it has been read in place.
pub const WIDE_BOARD: usize = 512 << 10;
const WIDE_BODY: usize = 32 << 10;
const LINE: usize = 64;

pub struct Board {
    headers: *const AtomicU64,
    members: usize,
    me: usize,
    /// The most data in one post.
    pub body: usize,
    /// The size of a slot in words: its header, and data that is short enough. Two members share one cache line,
    /// which halves the time of a barrier; more would fight over it.
    slot_words: usize,
    /// This member's last header.
    posted: Cell<u64>,
    /// Members below this index are known to have posted it too.
    seen: Cell<usize>,
    /// Copies of a pair's short data, each taken with its header: a moment later the shared line may be gone again.
    pair_data: [Cell<u64>; 2],
}

/// A member has posted the current step with another word than ours.
#[derive(Debug, PartialEq)]
pub struct Disagreement {
    pub member: usize,
    pub word: u64,
}

impl Board {
    const fn slot_words(members: usize) -> usize {
        if members <= 2 { 2 } else { LINE / 8 }
    }

    /// How much of the board must be zero at first.
    pub const fn headers_len(members: usize) -> usize {
        (members * 2 * Self::slot_words(members) * 8).next_multiple_of(2 * LINE)
    }

    fn body(members: usize, is_wide: bool) -> usize {
        if is_wide { (WIDE_BOARD / (2 * members) / LINE * LINE).clamp(BODY, WIDE_BODY) } else { BODY }
    }

    pub fn len(members: usize, is_wide: bool) -> usize {
        Self::headers_len(members) + members * 2 * Self::body(members, is_wide)
    }

    /// # Safety
    /// `base` is aligned to a cache line, and valid for `len` as long as the board is used.
    pub unsafe fn new(base: *mut u8, members: usize, me: usize, is_wide: bool) -> Self {
        let slot_words = Self::slot_words(members);
        Self {
            headers: base.cast(),
            members,
            me,
            body: Self::body(members, is_wide),
            slot_words,
            posted: Cell::new(0),
            seen: Cell::new(members),
            pair_data: Default::default(),
        }
    }

    #[inline(always)]
    fn slot(&self, member: usize, header: u64) -> usize {
        member * 2 + (header & 1) as usize
    }

    #[inline(always)]
    fn header(&self, slot: usize) -> *const AtomicU64 {
        self.headers.wrapping_add(slot * self.slot_words)
    }

    #[inline(always)]
    fn data(&self, slot: usize, len: usize) -> *mut u8 {
        if len <= (self.slot_words - 1) * 8 {
            self.header(slot).wrapping_add(1).cast_mut().cast()
        } else {
            self.headers.cast_mut().cast::<u8>().wrapping_add(Self::headers_len(self.members) + slot * self.body)
        }
    }

    /// The word of our last post.
    pub fn word(&self) -> u64 {
        self.posted.get() >> 8
    }

    /// Takes the next step, once `missing` has returned `None`. `fill` writes `len` bytes, at most `body`.
    #[inline(always)]
    pub fn post(&self, word: u64, len: usize, fill: impl FnOnce(*mut u8)) {
        debug_assert!(self.seen.get() == self.members && len <= self.body);
        let header = word << 8 | u64::from((self.posted.get() as u8).wrapping_add(1));
        let slot = self.slot(self.me, header);
        if self.members == 2 && len <= 8 {
            fill(self.pair_data[self.me].as_ptr().cast());
            // SAFETY: the slot is on the board. Relaxed: the header publishes it.
            unsafe { &*self.header(slot).add(1) }.store(self.pair_data[self.me].get(), Relaxed);
        } else {
            fill(self.data(slot, len));
        }
        // SAFETY: the slot is on the board. Release pairs with `has_posted`.
        unsafe { &*self.header(slot) }.store(header, Release);
        self.posted.set(header);
        self.seen.set(0);
    }

    /// Whether a member has posted the current step.
    #[inline(always)]
    pub fn has_posted(&self, member: usize) -> Result<bool, Disagreement> {
        if member == self.me || member < self.seen.get() {
            return Ok(true);
        }
        let expected = self.posted.get();
        let slot = self.header(self.slot(member, expected));
        // SAFETY: the slot is on the board.
        let header = unsafe { &*slot }.load(Acquire);
        if header != expected {
            return if header as u8 == expected as u8 {
                Err(Disagreement { member, word: header >> 8 })
            } else {
                Ok(false)
            };
        }
        if self.members == 2 {
            // SAFETY: as above.
            self.pair_data[member].set(unsafe { &*slot.add(1) }.load(Relaxed));
            self.seen.set(2);
        }
        Ok(true)
    }

    /// Whether every member is known to have posted the current step.
    #[inline(always)]
    pub fn is_complete(&self) -> bool {
        self.seen.get() == self.members
    }

    /// The first member that has not posted the current step. `excuse` may accept one who disagrees.
    #[inline(always)]
    pub fn missing(&self, excuse: impl Fn(Disagreement) -> bool) -> Option<usize> {
        let absent = |&member: &usize| !self.has_posted(member).unwrap_or_else(&excuse);
        let missing = (self.seen.get()..self.members).find(absent);
        self.seen.set(missing.unwrap_or(self.members));
        missing
    }

    /// Starts to fetch the first of a member's `len` bytes. Done while polling, it brings them along with the header.
    #[inline(always)]
    pub fn prefetch(&self, member: usize, len: usize) {
        if self.members == 2 && len > 8 {
            crate::os::cpu::prefetch(self.data(self.slot(member, self.posted.get()), len));
        }
    }

    /// The step and the word of a member's last post. Any thread may ask, but the answer may be stale unless the member has
    /// finished with the board.
    pub fn last_post(&self, member: usize) -> (u8, u64) {
        // SAFETY: the slots are on the board. Relaxed: the caller has learnt that, or does not rely on it.
        let [even, odd] = [0, 1].map(|step| unsafe { &*self.header(self.slot(member, step)) }.load(Relaxed));
        let last = if odd as u8 == (even as u8).wrapping_add(1) { odd } else { even };
        (last as u8, last >> 8)
    }

    /// The member at which `missing` last stopped.
    pub fn awaited(&self) -> usize {
        self.seen.get().min(self.members - 1)
    }

    /// The `len` bytes that a member has posted in the current step.
    #[inline(always)]
    pub fn posted_data(&self, member: usize, len: usize) -> *const u8 {
        if self.members == 2 && len <= 8 {
            return self.pair_data[member].as_ptr().cast();
        }
        self.data(self.slot(member, self.posted.get()), len)
    }
}

#[cfg(all(test, loom))]
#[test]
fn loom_data_is_read_whole_even_when_the_root_runs_ahead() {
    use loom::sync::Arc;
    loom::model(|| {
        let headers = Arc::new([0; 8].map(AtomicU64::new));
        let data = Arc::new([0; 2].map(loom::cell::Cell::new));
        let threads = [0, 1].map(|me| {
            let (headers, data) = (headers.clone(), data.clone());
            loom::thread::spawn(move || {
                // SAFETY: the model posts no data on the board itself.
                let board = unsafe { Board::new(headers.as_ptr().cast_mut().cast(), 2, me, false) };
                for step in 1..=3 {
                    while board.missing(|other| panic!("{other:?}")).is_some() {
                        loom::thread::yield_now();
                    }
                    board.post(7, 0, |_| {
                        if me == 0 {
                            data[step % 2].set(step)
                        }
                    });
                    while me == 1 && board.has_posted(0) != Ok(true) {
                        loom::thread::yield_now();
                    }
                    assert!(me == 0 || data[step % 2].get() == step);
                }
            })
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
