//! Where a team's members on one host meet.
//!
//! Collectives advance in numbered steps. In each, every member posts a header, which holds the step's number and the
//! call's signature, and perhaps some data. Steps alternate between two cells, and a member posts only when it knows that
//! everyone has posted the previous one: so data stays readable until its reader posts again. On a *flat* board it learns
//! that from the headers themselves, and on one in [`levels`] from a single release.

mod block;
mod levels;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

pub use self::block::BoardBlock;
use self::block::Shape;
use crate::data::buffer::{Dst, Src};
use crate::memory::control::Bell;
use crate::os::loom_shim::AtomicU64;
use crate::rma::wait::{Bed, Departed};
use crate::runtime::Runtime;
use crate::topology::hosts::Hosts;

/// The data that fits in one post on any flat board.
pub const BODY: usize = 2048;
const LINE: usize = 64;
const HEAD_LEN: usize = 2 * LINE;

/// What comes before the headers. It is seldom written, and valid when all zero.
#[repr(C)]
struct Head {
    /// The members who have left the board for good.
    leavers: AtomicUsize,
    /// If not 0, `Departed::pack` of a member whose absence has made others give the board up.
    departed: AtomicUsize,
    /// The threads that sleep until a post comes. On a board in levels they all sleep on the bell.
    sleepers: AtomicU32,
    bell: Bell,
}

/// What any thread may know of a board.
pub struct Board {
    seat: Seat,
    block: Option<BoardBlock>,
}

// SAFETY: a board's safe methods use only atomics and fields that never change. The `Cell`s are reached through `seat`,
// whose caller promises that one thread at a time does so.
unsafe impl Sync for Board {}
// SAFETY: the pointers are to shared memory, which belongs to no thread.
unsafe impl Send for Board {}

/// A member's place at a board, through which one thread takes the steps.
pub struct Seat {
    headers: *const AtomicU64,
    /// The bodies of the even steps, and then those of the odd ones.
    bodies: [*mut u8; 2],
    members: usize,
    me: usize,
    has_levels: bool,
    /// The most data in one post.
    body: usize,
    cell_words: usize,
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
    /// The board at the `place` that the member `holder` gave, who keeps its `block` until all have left.
    pub fn join(runtime: &Runtime, hosts: &Hosts, holder: usize, place: usize, block: Option<BoardBlock>) -> Self {
        let ((offset, shape), layout) = (Shape::at(hosts, place), runtime.space.layout);
        assert!(offset.is_multiple_of(LINE) && offset >= layout.globals && hosts.me < shape.members);
        assert!(offset + shape.len() <= layout.heap_offset());
        let start = runtime.space.address(hosts.locals[holder].slot, offset);
        // SAFETY: the board lies in working space, which stays mapped.
        Self { seat: unsafe { Seat::new(start, shape, hosts.me) }, block }
    }

    /// # Safety
    /// While the result is in use, no other thread uses this board's.
    #[inline(always)]
    pub unsafe fn seat(&self) -> &Seat {
        &self.seat
    }

    pub fn is_held_here(&self) -> bool {
        self.block.is_some()
    }

    /// Tells the holder that this member will not use the board again. Release pairs with `have_all_left`.
    pub fn leave(&self) {
        self.seat.head().leavers.fetch_add(1, Release);
    }

    pub fn have_all_left(&self) -> bool {
        self.seat.head().leavers.load(Acquire) == self.seat.members - 1
    }

    /// Tells the other members that no step will complete any more. Release pairs with `why_given_up`, so that they see
    /// the steps that did.
    pub fn give_up(&self, cause: Departed) {
        self.seat.head().departed.store(cause.pack(), Release);
    }

    pub fn why_given_up(&self) -> Option<Departed> {
        Departed::unpack(self.seat.head().departed.load(Acquire))
    }

    /// The step and the word of a member's last post. The answer may be stale unless the member has finished with the board.
    pub fn last_post(&self, member: usize) -> (u8, u64) {
        // Relaxed: the caller has learnt that, or does not rely on it.
        let [even, odd] = [0, 1].map(|step| self.seat.cell(member, step)[0].load(Relaxed));
        let last = if odd as u8 == (even as u8).wrapping_add(1) { odd } else { even };
        (last as u8, last >> 8)
    }
}

impl Seat {
    /// # Safety
    /// A board of this shape lies at `start`, which is aligned to a cache line, and stays mapped. `me` is a member.
    unsafe fn new(start: *mut u8, shape: Shape, me: usize) -> Self {
        let (headers, body) = (start.wrapping_add(HEAD_LEN), shape.body_len());
        Self {
            headers: headers.cast(),
            bodies: [0, 1].map(|half| headers.wrapping_add(shape.words_len() + half * shape.rows() * body)),
            members: shape.members,
            me,
            has_levels: shape.groups > 0,
            body,
            cell_words: shape.cell_words(),
            posted: Cell::new(0),
            seen: Cell::new(shape.members),
            pair_data: Default::default(),
        }
    }

    #[inline(always)]
    fn head(&self) -> &Head {
        // SAFETY: it lies before the headers, and holds only atomics.
        unsafe { &*self.headers.cast::<u8>().sub(HEAD_LEN).cast() }
    }

    /// The first two words of a member's cell for the step of `header`.
    #[inline(always)]
    fn cell(&self, member: usize, header: u64) -> &[AtomicU64; 2] {
        assert!(member < self.members);
        // SAFETY: every member has a row.
        unsafe { &*self.cell_start(member, header).cast() }
    }

    #[inline(always)]
    fn cell_start(&self, row: usize, header: u64) -> *const AtomicU64 {
        let start = self.headers.wrapping_add((row * 2 + (header & 1) as usize) * self.cell_words);
        #[cfg(all(test, not(loom)))]
        tests::note_line(start);
        start
    }

    /// The header of the current step's release.
    #[inline(always)]
    fn release(&self) -> &AtomicU64 {
        assert!(self.has_levels);
        // SAFETY: a board in levels has a row after the members'.
        unsafe { &*self.cell_start(self.members, self.posted.get()) }
    }

    /// A group's count of the parts that have arrived.
    fn counter(&self, group: usize) -> &AtomicU64 {
        let row = self.members + 1 + group;
        assert!(self.cell_start(row, 0).addr() < self.bodies[0].addr());
        // SAFETY: the counters lie like further rows between the headers and the bodies.
        unsafe { &*self.cell_start(row, 0) }
    }

    /// The data of a row in the current step.
    ///
    /// # Safety
    /// The board has that row.
    #[inline(always)]
    unsafe fn data(&self, row: usize, len: usize) -> Dst<'_> {
        let start = if len <= (self.cell_words - 1) * 8 {
            self.cell_start(row, self.posted.get()).wrapping_add(1).cast::<u8>().cast_mut()
        } else {
            assert!(len <= self.body);
            self.bodies[self.posted.get() as usize & 1].wrapping_add(row * self.body)
        };
        // SAFETY: the cell, or else the body, has room for so much.
        unsafe { Dst::new(start, len) }
    }

    /// The data of a member's post in the current step.
    #[inline(always)]
    pub fn post_of(&self, member: usize, len: usize) -> Dst<'_> {
        assert!(member < self.members);
        // SAFETY: every member has a row.
        unsafe { self.data(member, len) }
    }

    /// The data that the release of the current step carries.
    pub fn release_data(&self, len: usize) -> Dst<'_> {
        assert!(self.has_levels);
        // SAFETY: as in `release`.
        unsafe { self.data(self.members, len) }
    }

    /// All the members' bodies of the current step as one *sheet*, for a step whose posts fit in their cells.
    pub fn sheet(&self) -> Dst<'_> {
        // SAFETY: the bodies of a step follow each other.
        unsafe { Dst::new(self.bodies[self.posted.get() as usize & 1], self.members * self.body) }
    }

    /// For a pair: the copy of a member's short data.
    #[inline(always)]
    fn pair_data(&self, member: usize, len: usize) -> Dst<'_> {
        // SAFETY: the bytes are those of a `Cell`.
        unsafe { Dst::new(self.pair_data[member].as_ptr(), 8) }.part(0, len)
    }

    /// The most data in one post.
    #[inline(always)]
    pub fn body(&self) -> usize {
        self.body
    }

    /// The word of our last post.
    pub fn word(&self) -> u64 {
        self.posted.get() >> 8
    }

    /// Relaxed: sleepers have a time-out, so one that is missed is only late.
    #[inline(always)]
    pub fn has_sleepers(&self) -> bool {
        self.head().sleepers.load(Relaxed) != 0
    }

    pub fn bed(&self) -> Bed<'_> {
        Bed { sleepers: &self.head().sleepers, bell: self.has_levels.then_some(&self.head().bell) }
    }

    /// Takes the next step, once the last is complete. `fill` writes `len` bytes, at most `body`.
    #[inline(always)]
    pub fn post(&self, word: u64, len: usize, fill: impl FnOnce(Dst)) {
        let header = self.begin_step(word);
        let cell = self.cell(self.me, header);
        if self.members == 2 && len <= 8 {
            fill(self.pair_data(self.me, len));
            // Relaxed: the header publishes it.
            cell[1].store(self.pair_data[self.me].get(), Relaxed);
        } else {
            fill(self.post_of(self.me, len));
        }
        // Release pairs with `has_posted`.
        cell[0].store(header, Release);
    }

    /// For a pair: as `post`, with one word of data. Returns a poll, which gives the other member's word once it has
    /// posted the same header.
    #[inline(always)]
    pub fn post_word(&self, word: u64, data: u64) -> impl Fn() -> Option<u64> {
        assert!(self.members == 2);
        // SAFETY: a pair's headers are four cells of two words.
        let cells = unsafe { &*self.headers.cast::<[[[AtomicU64; 2]; 2]; 2]>() };
        let (me, header) = (self.me & 1, self.begin_step(word));
        let [own, other] = [me, 1 - me].map(|member| &cells[member][header as usize & 1]);
        // Relaxed: the header publishes the data. Its Release pairs with the other member's Acquire below.
        own[1].store(data, Relaxed);
        own[0].store(header, Release);
        move || {
            (other[0].load(Acquire) == header).then(|| {
                self.seen.set(2);
                other[1].load(Relaxed)
            })
        }
    }

    /// Returns the step's header.
    #[inline(always)]
    fn begin_step(&self, word: u64) -> u64 {
        debug_assert!(self.is_complete());
        self.seen.set(0);
        self.posted.set(word << 8 | u64::from((self.posted.get() as u8).wrapping_add(1)));
        self.posted.get()
    }

    /// Whether a member has posted the current step.
    #[inline(always)]
    pub fn has_posted(&self, member: usize) -> Result<bool, Disagreement> {
        if member == self.me || member < self.seen.get() {
            return Ok(true);
        }
        let expected = self.posted.get();
        let cell = self.cell(member, expected);
        let header = cell[0].load(Acquire);
        if header != expected {
            return if header as u8 == expected as u8 {
                Err(Disagreement { member, word: header >> 8 })
            } else {
                Ok(false)
            };
        }
        if self.members == 2 {
            self.pair_data[member].set(cell[1].load(Relaxed));
            self.seen.set(2);
        }
        Ok(true)
    }

    /// Whether every member is known to have posted the current step.
    #[inline(always)]
    pub fn is_complete(&self) -> bool {
        self.seen.get() == self.members
    }

    /// For a flat board: the first member that has not posted the current step. `excuse` may accept one who disagrees.
    #[inline(always)]
    pub fn missing(&self, excuse: impl Fn(Disagreement) -> bool) -> Option<usize> {
        for member in self.seen.get()..self.members {
            if !self.has_posted(member).unwrap_or_else(&excuse) {
                self.seen.set(member);
                return Some(member);
            }
        }
        self.seen.set(self.members);
        None
    }

    /// Starts to fetch the first of a member's `len` bytes. Done while polling, it brings them along with the header.
    #[inline(always)]
    pub fn prefetch(&self, member: usize, len: usize) {
        if self.members == 2 && len > 8 {
            crate::os::cpu::prefetch(self.post_of(member, len).ptr());
        }
    }

    /// The `len` bytes that a member has posted in the current step.
    #[inline(always)]
    pub fn posted_data(&self, member: usize, len: usize) -> Src<'_> {
        if self.members == 2 && len <= 8 {
            return self.pair_data(member, len).src();
        }
        self.post_of(member, len).src()
    }
}

/// Each member's view of a new board, whose memory is never freed.
#[cfg(test)]
fn test_boards(shape: Shape) -> Vec<Board> {
    let len = if cfg!(loom) { HEAD_LEN + shape.words_len() } else { shape.len() };
    let words = Vec::from_iter((0..(len + LINE) / 8).map(|_| AtomicU64::new(0))).leak();
    let start = words.as_mut_ptr().wrapping_add(words.as_ptr().addr().wrapping_neg() % LINE / 8);
    // SAFETY: the words are enough. Under loom they are not zero bytes, and its models use only headers and counters.
    (0..shape.members).map(|me| Board { seat: unsafe { Seat::new(start.cast(), shape, me) }, block: None }).collect()
}
