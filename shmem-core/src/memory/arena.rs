//! An allocator together with the pages beneath it: huge pages for large blocks, and freed pages given back.
//!
//! Blocks grow from both ends. The *low* ones are placed without regard to the *high* ones, which can only leave them
//! no room. A high block's *depth* is the distance of its end from the top.

use std::ffi::c_int;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::HUGE_PAGE;
use super::allocator::{Allocator, GRAIN};

/// Freed memory that is kept for reuse, because faulting it in again costs more than most uses of it.
const KEPT: usize = 32 << 20;
/// Working space and high blocks tend to come back at once, so this much of them is kept until the arena is idle.
const KEPT_BRIEFLY: usize = 256 << 20;

/// High blocks leave the last cache line alone, because the window's fast path does not cover it.
const TOP_MARGIN: usize = 64;

/// Who allocated a high block, and so must free it.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Pe,
    Group,
    Team,
}

pub struct Arena {
    /// Its start is aligned to a huge page.
    addresses: Range<usize>,
    allocator: Allocator,
    /// Hands out depths.
    high: Allocator,
    /// The depth and owner of each high block, by its address.
    high_blocks: FxHashMap<usize, (usize, Owner)>,
    /// Whole huge pages between the two ends that hold zeros, cost no memory and are left out of core dumps.
    untouched: Range<usize>,
    freed: usize,
    /// What went back to the system a moment ago, and how much of that was then wanted again. A program that does so
    /// is in a loop, so that much more is kept until the arena is idle.
    just_trimmed: usize,
    regretted: usize,
    /// Whether no block that is large, also beside all that is kept, has been freed since the last `trim_if_idle`.
    idle: bool,
    /// The most that the two ends have taken together.
    pub peak: usize,
    /// The huge pages that we committed, by index, and how many we may.
    huge: FxHashSet<usize>,
    huge_limit: usize,
    /// The pages of the last large block, unless any have been released since. A loop gets the same ones again.
    last_backed: Range<usize>,
    /// Huge pages, by index, that a network card has pinned. They are never given back or replaced.
    pinned: FxHashSet<usize>,
}

impl Arena {
    pub fn new(addresses: Range<usize>, huge_bytes: usize) -> Self {
        let (high, high_blocks, huge, pinned) = Default::default();
        let (huge_limit, untouched) = (huge_bytes / HUGE_PAGE, 0..addresses.len());
        Self {
            addresses,
            allocator: Allocator::new(huge_bytes > 0),
            high,
            high_blocks,
            untouched,
            freed: 0,
            just_trimmed: 0,
            regretted: 0,
            peak: 0,
            idle: true,
            huge,
            huge_limit,
            last_backed: 0..0,
            pinned,
        }
    }

    /// The address of a new block. `align` is a power of two.
    pub fn allocate(&mut self, len: usize, align: usize, zeroed: bool) -> Option<usize> {
        if !self.addresses.start.is_multiple_of(align) {
            return None;
        }
        let start = self.allocator.allocate(len, align.max(natural_alignment(len)), self.low_limit())?;
        if zeroed {
            self.zero(start..(start + len).min(self.untouched.start));
            self.zero(start.max(self.untouched.end)..start + len);
        }
        self.back_low(start..start + len);
        Some(self.addresses.start + start)
    }

    /// The length of the block at `address`, if one starts there.
    pub fn len_of(&self, address: usize) -> Option<usize> {
        self.allocator.len_of(address.wrapping_sub(self.addresses.start))
    }

    /// Whether `address` lies in no block.
    pub fn is_free(&self, address: usize) -> bool {
        let offset = address.wrapping_sub(self.addresses.start);
        (self.allocator.top()..self.low_limit()).contains(&offset)
            || self.allocator.gaps().any(|gap| gap.contains(&offset))
    }

    /// Changes a block's length where it is, if there is room.
    pub fn resize(&mut self, address: usize, len: usize) -> Option<()> {
        let (start, old) = (address - self.addresses.start, self.len_of(address)?);
        self.allocator.resize(start, len, self.low_limit())?;
        if len > old {
            self.back_low(start + old..start + len);
        } else {
            self.count_freed(old - len, KEPT);
        }
        Some(())
    }

    pub fn free(&mut self, address: usize) {
        self.free_keeping(address, KEPT);
    }

    pub fn free_working_space(&mut self, address: usize) {
        self.free_keeping(address, KEPT_BRIEFLY);
    }

    fn free_keeping(&mut self, address: usize, kept: usize) {
        let len = self.allocator.free(address - self.addresses.start).expect("the block is live");
        self.count_freed(len, kept);
    }

    /// The address of a new high block.
    pub fn allocate_high(&mut self, len: usize, owner: Owner) -> Option<usize> {
        let align = natural_alignment(len);
        let depth = self.high.allocate(len.checked_next_multiple_of(align)?, align, self.high_limit())?;
        Some(self.confirm_high(depth, owner))
    }

    /// The depth of the first fit from `least_depth` on. It is held, at no cost in pages, until confirmed or cancelled.
    pub fn reserve_high(&mut self, len: usize, least_depth: usize) -> Option<usize> {
        let align = natural_alignment(len);
        self.high.allocate_from(least_depth, len.checked_next_multiple_of(align)?, align, self.high_limit())
    }

    pub fn cancel_high(&mut self, depth: usize) {
        self.high.free(depth);
    }

    /// Makes a reservation a block, and returns its address.
    pub fn confirm_high(&mut self, depth: usize, owner: Owner) -> usize {
        let block = self.at_depths(depth..depth + self.high.len_of(depth).expect("the block is reserved"));
        if block.start < self.untouched.end && !self.untouched.is_empty() {
            let edge = (block.start / HUGE_PAGE * HUGE_PAGE).max(self.untouched.start);
            self.advise(edge..self.untouched.end, libc::MADV_DODUMP);
            self.untouched.end = edge;
        }
        let address = self.addresses.start + block.start;
        self.high_blocks.insert(address, (depth, owner));
        self.back(block);
        address
    }

    pub fn owner_of(&self, address: usize) -> Option<Owner> {
        self.high_blocks.get(&address).map(|&(_, owner)| owner)
    }

    /// Returns whether a high block of this owner started there.
    pub fn free_high(&mut self, address: usize, owner: Owner) -> bool {
        let Some(&(depth, _)) = self.high_blocks.get(&address).filter(|block| block.1 == owner) else { return false };
        self.high_blocks.remove(&address);
        let len = self.high.free(depth).expect("the block is live");
        self.count_freed(len, KEPT_BRIEFLY);
        true
    }

    /// The offsets at these depths.
    fn at_depths(&self, depths: Range<usize>) -> Range<usize> {
        let top = self.addresses.len() - TOP_MARGIN;
        top - depths.end..top - depths.start
    }

    fn low_limit(&self) -> usize {
        if self.high.top() == 0 { self.addresses.len() } else { self.at_depths(0..self.high.top()).start }
    }

    fn high_limit(&self) -> usize {
        self.addresses.len().saturating_sub(TOP_MARGIN + self.allocator.top())
    }

    /// Frees every block.
    pub fn clear(&mut self) {
        self.allocator.clear();
        (self.high, self.high_blocks) = Default::default();
        self.trim();
    }

    /// Promises that the pages of these addresses stay as they are.
    pub fn pin(&mut self, addresses: Range<usize>) {
        let offset = |address: usize| address.clamp(self.addresses.start, self.addresses.end) - self.addresses.start;
        self.pinned.extend(offset(addresses.start) / HUGE_PAGE..offset(addresses.end).div_ceil(HUGE_PAGE));
    }

    /// The addresses of the huge pages in use that are still made of small ones.
    pub fn small_pages(&self) -> Vec<usize> {
        let in_use =
            whole_pages(&(0..self.allocator.top())).chain(whole_pages(&(self.low_limit()..self.addresses.len())));
        in_use.filter(|page| !self.huge.contains(page)).map(|page| self.addresses.start + page * HUGE_PAGE).collect()
    }

    pub fn promote(&mut self, address: usize) {
        let page = (address - self.addresses.start) / HUGE_PAGE;
        if !self.pinned.contains(&page) {
            super::promotion::collapse(address);
            self.huge.insert(page);
        }
    }

    fn back_low(&mut self, block: Range<usize>) {
        if block.end > self.untouched.start && !self.untouched.is_empty() {
            let edge = block.end.next_multiple_of(HUGE_PAGE).min(self.untouched.end);
            self.advise(self.untouched.start..edge, libc::MADV_DODUMP);
            self.untouched.start = edge;
        }
        self.back(block);
    }

    /// Prepares the pages of a block that has just been handed out.
    fn back(&mut self, block: Range<usize>) {
        self.peak = self.peak.max(self.allocator.top() + self.high.top());
        let wanted_again = block.len().saturating_sub(self.freed).min(self.just_trimmed);
        (self.just_trimmed, self.regretted) = (self.just_trimmed - wanted_again, self.regretted + wanted_again);
        self.freed = self.freed.saturating_sub(block.len());
        let pages = block.start / HUGE_PAGE..block.end.div_ceil(HUGE_PAGE);
        if block.len() < HUGE_PAGE || pages.len() > self.huge_limit || self.huge.len() >= self.huge_limit {
            return;
        }
        if self.last_backed.start <= pages.start && pages.end <= self.last_backed.end {
            return;
        }
        let small: Vec<usize> =
            pages.clone().filter(|page| !self.huge.contains(page) && !self.pinned.contains(page)).collect();
        for page in small.into_iter().take(self.huge_limit - self.huge.len()) {
            // The kernel collapses only a range that has a page. Where it cannot, small pages serve.
            self.advise(page * HUGE_PAGE..page * HUGE_PAGE + 1, libc::MADV_POPULATE_READ);
            self.promote(self.addresses.start + page * HUGE_PAGE);
        }
        self.last_backed = pages;
    }

    fn zero(&mut self, block: Range<usize>) {
        // Even an empty fill is slow at an address that has no page.
        if block.is_empty() {
            return;
        }
        let base = self.addresses.start;
        // SAFETY: the ranges below lie in a block that nobody has been given yet.
        let fill = |range: Range<usize>| unsafe { ((base + range.start) as *mut u8).write_bytes(0, range.len()) };
        let pages = whole_pages(&block);
        // Huge pages would only be made again, which is slower than filling them.
        if block.len() <= KEPT || pages.clone().all(|page| self.huge.contains(&page)) {
            return fill(block);
        }
        fill(block.start..pages.start * HUGE_PAGE);
        fill(pages.end * HUGE_PAGE..block.end);
        for page in self.release(pages) {
            fill(page * HUGE_PAGE..(page + 1) * HUGE_PAGE);
        }
    }

    fn count_freed(&mut self, len: usize, kept: usize) {
        self.freed += len;
        self.idle &= len < HUGE_PAGE.max(self.freed / 8);
        if self.freed > kept + self.regretted {
            self.just_trimmed = self.freed;
            self.trim();
        }
    }

    /// To be called now and then.
    pub fn trim_if_idle(&mut self) {
        if std::mem::replace(&mut self.idle, true) {
            self.just_trimmed = 0;
            if self.freed > KEPT {
                self.regretted = 0;
                self.trim();
            }
        }
    }

    /// Gives all whole free pages back to the system.
    fn trim(&mut self) {
        self.freed = 0;
        let gaps = self.allocator.gaps().chain(self.high.gaps().map(|gap| self.at_depths(gap)));
        for pages in gaps.map(|gap| whole_pages(&gap)).filter(|pages| !pages.is_empty()).collect::<Vec<_>>() {
            self.release(pages);
        }
        let middle = whole_pages(&(self.allocator.top()..self.low_limit()));
        if middle.is_empty() {
            return;
        }
        // Once the ends have met, the untouched range is empty and may lie anywhere.
        let [low, high] =
            [self.untouched.start, self.untouched.end].map(|edge| (edge / HUGE_PAGE).clamp(middle.start, middle.end));
        let start = self.release(middle.start..low).last().map_or(middle.start, |kept| kept + 1);
        let end = self.release(high..middle.end).first().copied().unwrap_or(middle.end);
        self.untouched = start * HUGE_PAGE..end * HUGE_PAGE;
        self.advise(self.untouched.clone(), libc::MADV_DONTDUMP);
    }

    /// Gives pages back, which zeroes them, and returns those that had to stay.
    fn release(&mut self, pages: Range<usize>) -> Vec<usize> {
        self.last_backed = 0..0;
        self.huge.retain(|page| !pages.contains(page) || self.pinned.contains(page));
        let mut kept = Vec::new();
        for run in pages.collect::<Vec<_>>().chunk_by(|a, b| self.pinned.contains(a) == self.pinned.contains(b)) {
            let offsets = run[0] * HUGE_PAGE..(run[0] + run.len()) * HUGE_PAGE;
            if self.pinned.contains(&run[0]) || !self.advise(offsets, libc::MADV_REMOVE) {
                kept.extend(run);
            }
        }
        kept
    }

    fn advise(&self, offsets: Range<usize>, advice: c_int) -> bool {
        // SAFETY: the range is ours, and the only advice that changes its bytes is given for free pages.
        unsafe { libc::madvise((self.addresses.start + offsets.start) as *mut _, offsets.len(), advice) == 0 }
    }
}

/// Whole cache lines, where that wastes little.
fn natural_alignment(len: usize) -> usize {
    if len >= 1024 || len.is_multiple_of(64) { 64 } else { GRAIN }
}

fn whole_pages(offsets: &Range<usize>) -> Range<usize> {
    offsets.start.div_ceil(HUGE_PAGE)..offsets.end / HUGE_PAGE
}

#[cfg(all(test, not(loom)))]
#[test]
fn large_blocks_get_huge_pages_up_to_the_limit_and_again_after_a_release() {
    let mapping = memmap2::MmapMut::map_anon(21 * HUGE_PAGE).unwrap();
    let start = mapping.as_ptr().addr().next_multiple_of(HUGE_PAGE);
    let mut arena = Arena::new(start..start + 20 * HUGE_PAGE, 6 * HUGE_PAGE);
    for _ in 0..2 {
        arena.allocate(4 * HUGE_PAGE, 1, false).unwrap();
        assert_eq!(arena.huge.len(), 4);
        arena.clear();
        assert_eq!(arena.huge.len(), 0);
    }
    assert_eq!(
        [4, 4].map(|pages| arena.allocate(pages * HUGE_PAGE, 1, false).map(|_| arena.huge.len())),
        [Some(4), Some(6)]
    );
}
