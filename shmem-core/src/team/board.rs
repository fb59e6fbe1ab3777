//! Where a team's members on one host meet.
//!
//! Collectives advance in numbered steps. In each, every member posts a header, which holds the step's number and the
//! call's signature, and perhaps some data. Steps alternate between two cells, and a member posts only when it has seen
//! everyone's previous header: so data stays readable until its reader posts again.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::data::buffer::{Dst, Src};
use crate::memory::space::Scratch;
use crate::os::loom_shim::AtomicU64;
use crate::runtime::Runtime;
use crate::tuning::{WIDE_BOARD, WIDE_BODY};

/// The data that fits in one post on any board.
pub const BODY: usize = 2048;
const LINE: usize = 64;
/// A board's memory starts with a count of the members who have left it for good.
const HEADERS_OFFSET: usize = 2 * LINE;

/// The memory of a board, which one member holds for all.
pub struct BoardBlock {
    runtime: &'static Runtime,
    scratch: Scratch,
    is_wide: bool,
}

impl BoardBlock {
    pub fn reserve(runtime: &'static Runtime, members: usize) -> Option<Self> {
        let (held, room) = (runtime.teams.board_bytes.load(Relaxed), runtime.space.layout.scratch);
        let is_wide = runtime.crowded && held + WIDE_BOARD <= room / 64;
        let len = Board::len(members, is_wide);
        // The rest is for the collectives of the teams that exist.
        let scratch = (held + len <= room / 6 * 5).then(|| runtime.space.try_scratch(len))??;
        scratch.dst().part(0, HEADERS_OFFSET + Board::headers_len(members)).zero();
        runtime.teams.board_bytes.fetch_add(len, Relaxed);
        Some(Self { runtime, scratch, is_wide })
    }

    pub fn len(&self) -> usize {
        self.scratch.dst().len()
    }

    /// What the other members need to know: the block's offset, which is even, and in the low bit whether it is wide.
    pub fn place(&self) -> usize {
        self.scratch.offset() | usize::from(self.is_wide)
    }
}

impl Drop for BoardBlock {
    fn drop(&mut self) {
        self.runtime.teams.board_bytes.fetch_sub(self.len(), Relaxed);
    }
}

pub struct Board {
    headers: *const AtomicU64,
    members: usize,
    me: usize,
    /// The most data in one post.
    body: usize,
    /// The size of a cell in words: its header, and data that is short enough. Two members share one cache line,
    /// which halves the time of a barrier; more would fight over it.
    cell_words: usize,
    /// This member's last header.
    posted: Cell<u64>,
    /// Members below this index are known to have posted it too.
    seen: Cell<usize>,
    /// Copies of a pair's short data, each taken with its header: a moment later the shared line may be gone again.
    pair_data: [Cell<u64>; 2],
    block: Option<BoardBlock>,
}

// SAFETY: only a `Call` uses the `Cell`s, and only the holder of the team's guard makes one. The pointer is to atomics.
unsafe impl Sync for Board {}
// SAFETY: as above.
unsafe impl Send for Board {}

/// A member has posted the current step with another word than ours.
#[derive(Debug, PartialEq)]
pub struct Disagreement {
    pub member: usize,
    pub word: u64,
}

impl Board {
    const fn cell_words(members: usize) -> usize {
        if members <= 2 { 2 } else { LINE / 8 }
    }

    /// How much of the board must be zero at first.
    const fn headers_len(members: usize) -> usize {
        (members * 2 * Self::cell_words(members) * 8).next_multiple_of(2 * LINE)
    }

    fn body_len(members: usize, is_wide: bool) -> usize {
        if is_wide { (WIDE_BOARD / (2 * members) / LINE * LINE).clamp(BODY, WIDE_BODY) } else { BODY }
    }

    fn len(members: usize, is_wide: bool) -> usize {
        HEADERS_OFFSET + Self::headers_len(members) + members * 2 * Self::body_len(members, is_wide)
    }

    /// The board at the `place` that the neighbour in `slot` gave, who keeps its `block` until all have left.
    pub fn join(
        runtime: &Runtime,
        slot: usize,
        place: usize,
        members: usize,
        me: usize,
        block: Option<BoardBlock>,
    ) -> Self {
        let (offset, is_wide, layout) = (place & !1, place & 1 != 0, runtime.space.layout);
        assert!(offset.is_multiple_of(LINE) && offset >= layout.globals && me < members);
        assert!(offset + Self::len(members, is_wide) <= layout.heap_offset());
        // SAFETY: the board lies in working space, which stays mapped.
        Self {
            block,
            ..unsafe { Self::new(runtime.space.address(slot, offset + HEADERS_OFFSET), members, me, is_wide) }
        }
    }

    /// # Safety
    /// `base` is aligned to a cache line, and is the start of the headers of a board that stays mapped.
    unsafe fn new(base: *mut u8, members: usize, me: usize, is_wide: bool) -> Self {
        let cell_words = Self::cell_words(members);
        Self {
            headers: base.cast(),
            members,
            me,
            body: Self::body_len(members, is_wide),
            cell_words,
            posted: Cell::new(0),
            seen: Cell::new(members),
            pair_data: Default::default(),
            block: None,
        }
    }

    /// The most data in one post.
    #[inline(always)]
    pub fn body(&self) -> usize {
        self.body
    }

    pub fn is_held_here(&self) -> bool {
        self.block.is_some()
    }

    fn leavers(&self) -> &std::sync::atomic::AtomicU64 {
        // SAFETY: the count lies before the headers.
        unsafe { &*self.headers.cast::<u8>().sub(HEADERS_OFFSET).cast() }
    }

    /// Tells the holder that this member will not use the board again. Release pairs with `have_all_left`.
    pub fn leave(&self) {
        self.leavers().fetch_add(1, Release);
    }

    pub fn have_all_left(&self) -> bool {
        self.leavers().load(Acquire) as usize == self.members - 1
    }

    #[inline(always)]
    fn cell(&self, member: usize, header: u64) -> usize {
        assert!(member < self.members);
        member * 2 + (header & 1) as usize
    }

    #[inline(always)]
    fn header(&self, cell: usize) -> *const AtomicU64 {
        self.headers.wrapping_add(cell * self.cell_words)
    }

    #[inline(always)]
    fn data(&self, cell: usize, len: usize) -> Dst<'_> {
        let start = if len <= (self.cell_words - 1) * 8 {
            self.header(cell).wrapping_add(1).cast::<u8>()
        } else {
            assert!(len <= self.body);
            self.headers.cast::<u8>().wrapping_add(Self::headers_len(self.members) + cell * self.body)
        };
        // SAFETY: the cell has room for so much.
        unsafe { Dst::new(start.cast_mut(), len) }
    }

    /// For a pair: the copy of a member's short data.
    #[inline(always)]
    fn pair_data(&self, member: usize, len: usize) -> Dst<'_> {
        // SAFETY: the bytes are those of a `Cell`.
        unsafe { Dst::new(self.pair_data[member].as_ptr(), 8) }.part(0, len)
    }

    /// The word of our last post.
    pub fn word(&self) -> u64 {
        self.posted.get() >> 8
    }

    /// Takes the next step, once `missing` has returned `None`. `fill` writes `len` bytes, at most `body`.
    #[inline(always)]
    pub fn post(&self, word: u64, len: usize, fill: impl FnOnce(Dst)) {
        let header = self.begin_step(word);
        let cell = self.cell(self.me, header);
        if self.members == 2 && len <= 8 {
            fill(self.pair_data(self.me, len));
            // SAFETY: the cell is on the board. Relaxed: the header publishes it.
            unsafe { &*self.header(cell).add(1) }.store(self.pair_data[self.me].get(), Relaxed);
        } else {
            fill(self.data(cell, len));
        }
        // SAFETY: the cell is on the board. Release pairs with `has_posted`.
        unsafe { &*self.header(cell) }.store(header, Release);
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
        let cell = self.header(self.cell(member, expected));
        // SAFETY: the cell is on the board.
        let header = unsafe { &*cell }.load(Acquire);
        if header != expected {
            return if header as u8 == expected as u8 {
                Err(Disagreement { member, word: header >> 8 })
            } else {
                Ok(false)
            };
        }
        if self.members == 2 {
            // SAFETY: as above.
            self.pair_data[member].set(unsafe { &*cell.add(1) }.load(Relaxed));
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
            crate::os::cpu::prefetch(self.data(self.cell(member, self.posted.get()), len).ptr());
        }
    }

    /// The step and the word of a member's last post. Any thread may ask, but the answer may be stale unless the member has
    /// finished with the board.
    pub fn last_post(&self, member: usize) -> (u8, u64) {
        // SAFETY: the cells are on the board. Relaxed: the caller has learnt that, or does not rely on it.
        let [even, odd] = [0, 1].map(|step| unsafe { &*self.header(self.cell(member, step)) }.load(Relaxed));
        let last = if odd as u8 == (even as u8).wrapping_add(1) { odd } else { even };
        (last as u8, last >> 8)
    }

    /// The member at which `missing` last stopped.
    pub fn awaited(&self) -> usize {
        self.seen.get().min(self.members - 1)
    }

    /// The `len` bytes that a member has posted in the current step.
    #[inline(always)]
    pub fn posted_data(&self, member: usize, len: usize) -> Src<'_> {
        if self.members == 2 && len <= 8 {
            return self.pair_data(member, len).src();
        }
        self.data(self.cell(member, self.posted.get()), len).src()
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
