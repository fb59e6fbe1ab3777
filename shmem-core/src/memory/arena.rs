//! An allocator together with the pages beneath it: huge pages for large blocks, and freed pages given back.
//!
//! Blocks grow from both ends. The *low* ones are placed without regard to the *high* ones, which can only leave them
//! no room. A high block's *depth* is the distance of its end from the top.

mod high;

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::HUGE_PAGE;
use super::allocator::{Allocator, GRAIN};
use super::backing::{Backing, Refusal};
use super::mapping::Mapping;
use super::pages::{Pages, bytes, touched_pages, whole_pages};
use crate::event::Family;
use crate::tuning::KEPT_FREE_BYTES;

/// High blocks leave the last cache line alone, because the peer map does not cover it.
const TOP_MARGIN: usize = 64;

pub struct Arena {
    /// Its start is aligned to a huge page.
    addresses: Range<usize>,
    allocator: Allocator,
    /// Hands out depths.
    high: Allocator,
    /// The depth and owner of each high block, by its address.
    high_blocks: FxHashMap<usize, (usize, Family)>,
    /// Whole huge pages between the two ends that hold zeros, cost no memory and are left out of core dumps.
    untouched: Range<usize>,
    pages: Pages,
    /// Blocks shorter than this need nothing done to their pages.
    plain_below: usize,
    /// What has been freed since the last trim, less what has been reused. A small block is taken to be reuse.
    freed: usize,
    /// All that has been freed since the last trim, and that figure at the last `trim_if_idle`.
    all_freed: usize,
    all_freed_before: usize,
    /// What went back to the system a moment ago, and how much of that was then wanted again. A program that does so
    /// is in a loop, so that much more is kept until the arena is idle.
    just_trimmed: usize,
    regretted: usize,
    /// Whether no block that is large, also beside all that is kept, has been freed since the last `trim_if_idle`.
    idle: bool,
    /// The most that the two ends have taken together.
    pub peak: usize,
}

impl Arena {
    pub(super) fn new(
        mapping: Arc<Mapping>,
        addresses: Range<usize>,
        huge_bytes: usize,
        backing: Option<Backing>,
    ) -> Self {
        Self {
            allocator: Allocator::new(huge_bytes > 0),
            high: Allocator::default(),
            high_blocks: FxHashMap::default(),
            untouched: 0..addresses.len(),
            plain_below: if backing.is_some() { 0 } else { HUGE_PAGE },
            pages: Pages::new(mapping, addresses.start, huge_bytes, backing),
            addresses,
            freed: 0,
            all_freed: 0,
            all_freed_before: 0,
            just_trimmed: 0,
            regretted: 0,
            idle: true,
            peak: 0,
        }
    }

    /// The address of a new block. `align` is a power of two.
    pub fn allocate(&mut self, len: usize, align: usize, zeroed: bool) -> Option<usize> {
        if !self.addresses.start.is_multiple_of(align) {
            return None;
        }
        let start = self.allocator.allocate(len, align.max(natural_alignment(len)), self.low_limit())?;
        if zeroed && !self.zero(start..start + len) || !self.back_low(start..start + len) {
            return self.allocate_again(start..start + len, align, zeroed);
        }
        Some(self.addresses.start + start)
    }

    /// For a block whose pages were refused. It moves past the edge that it straddles, and gets one more try when the
    /// pages that were kept for reuse have gone. Its place is the same on PEs that need no such try.
    #[cold]
    fn allocate_again(&mut self, mut block: Range<usize>, align: usize, zeroed: bool) -> Option<usize> {
        let (len, align) = (block.len(), align.max(natural_alignment(block.len())));
        let (mut floor, mut has_trimmed) = (None, false);
        loop {
            self.allocator.free(block.start);
            floor = self.edge_or_retry(block, &mut has_trimmed)?.or(floor);
            let start = match floor {
                Some(floor) => self.allocator.allocate_from(floor, len, align, self.low_limit())?,
                None => self.allocator.allocate(len, align, self.low_limit())?,
            };
            block = start..start + len;
            if (!zeroed || self.zero(block.clone())) && self.back_low(block.clone()) {
                return Some(self.addresses.start + start);
            }
        }
    }

    /// For a block that was refused and is free again. `None` means that no other try would help. Else it gives the edge
    /// that the block straddled, if that was the reason.
    #[cold]
    fn edge_or_retry(&mut self, block: Range<usize>, has_trimmed: &mut bool) -> Option<Option<usize>> {
        if self.pages.refusal.take_if(|refusal| *refusal == Refusal::Straddles).is_some() {
            return Some(self.far_start());
        }
        self.give_back_charged(block);
        (self.pages.refusal == Some(Refusal::AddressSpace) && !std::mem::replace(has_trimmed, true)).then_some(None)
    }

    /// The offset from which neighbours do not map the arena. A block lies wholly on one side, so the first byte of an
    /// access tells whether all are mapped.
    fn far_start(&self) -> Option<usize> {
        self.pages.backing.as_ref().filter(|backing| !backing.far.is_empty()).map(|backing| bytes(&backing.far).start)
    }

    /// Why a block that had room was refused, if that has happened since the last call.
    pub(super) fn take_refusal(&mut self) -> Option<Refusal> {
        self.pages.refusal.take()
    }

    /// Has the first block that neighbours do not map print a line.
    pub(super) fn warn_of_far_blocks(&mut self) {
        if let Some(backing) = &mut self.pages.backing {
            backing.will_warn = true;
        }
    }

    /// The length of the block at `address`, if one starts there.
    pub fn len_of(&self, address: usize) -> Option<usize> {
        self.allocator.len_of(address.wrapping_sub(self.addresses.start))
    }

    /// The addresses of the block of either end that holds `address`. It is slow, and meant for messages.
    pub fn block_around(&self, address: usize) -> Option<Range<usize>> {
        let offset = address.wrapping_sub(self.addresses.start);
        let depth = self.at_depths(0..0).end.checked_sub(offset.saturating_add(1));
        let high = || Some(self.at_depths(self.high.block_around(depth?)?));
        let block = self.allocator.block_around(offset).or_else(high)?;
        Some(self.addresses.start + block.start..self.addresses.start + block.end)
    }

    /// Whether `address` lies in no block.
    pub fn is_free(&self, address: usize) -> bool {
        let offset = address.wrapping_sub(self.addresses.start);
        (self.allocator.top()..self.low_limit()).contains(&offset) || self.allocator.is_in_gap(offset)
    }

    /// What the two ends take together, with the gaps between their blocks.
    pub fn taken(&self) -> usize {
        self.allocator.top() + self.high.top()
    }

    /// The addresses of the huge pages that each end has reached.
    pub fn ends(&self) -> [Range<usize>; 2] {
        let (start, end) = (self.addresses.start, self.addresses.end);
        [start..start + self.untouched.start, start + self.untouched.end..end]
    }

    /// Changes a block's length where it is, if there is room.
    pub fn resize(&mut self, address: usize, len: usize) -> Option<()> {
        let (start, old) = (address - self.addresses.start, self.len_of(address)?);
        if self.far_start().is_some_and(|edge| start < edge && len > edge - start) {
            return None;
        }
        self.allocator.resize(start, len, self.low_limit())?;
        if len <= old {
            self.count_freed(old - len, KEPT_FREE_BYTES);
        } else if !self.back_low(start + old..start + len) {
            self.allocator.resize(start, old, self.low_limit());
            self.give_back_charged(start + old..start + len);
            return None;
        }
        Some(())
    }

    pub fn free(&mut self, address: usize) {
        self.free_keeping(address, KEPT_FREE_BYTES);
    }

    /// Frees a block that never came into use. What was charged for it goes back at once, as another PE lacks it.
    pub fn cancel(&mut self, address: usize) {
        self.free(address);
        if self.plain_below == 0 {
            self.trim();
        }
    }

    /// Frees a block, and gives pages back if more than `kept` bytes are then free.
    pub fn free_keeping(&mut self, address: usize, kept: usize) {
        let len = self.allocator.free(address - self.addresses.start).expect("the block is live");
        self.count_freed(len, kept);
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

    /// Makes the arena's pages among these addresses huge, and keeps them as they are until `unpin`.
    pub(super) fn pin(&mut self, addresses: Range<usize>) {
        if let Some(pages) = self.pages_among(addresses) {
            self.pages.pin(pages);
        }
    }

    pub(super) fn populate(&self, addresses: Range<usize>) {
        self.pages.populate(addresses);
    }

    pub(super) fn unpin(&mut self, addresses: Range<usize>) {
        if self.pages_among(addresses).is_some_and(|pages| self.pages.unpin(pages)) {
            self.allocator.renew_gaps();
            self.high.renew_gaps();
            self.trim();
        }
    }

    fn pages_among(&self, addresses: Range<usize>) -> Option<Range<usize>> {
        let offset = |address: usize| address.clamp(self.addresses.start, self.addresses.end) - self.addresses.start;
        let offsets = offset(addresses.start)..offset(addresses.end);
        (!offsets.is_empty()).then(|| touched_pages(&offsets))
    }

    /// The offset of the first huge page from `offset` on that is in use and still made of small ones.
    pub fn next_small_page(&self, offset: usize) -> Option<usize> {
        let ends = [offset..self.allocator.top(), self.low_limit().max(offset)..self.addresses.len()];
        ends.iter().find_map(|end| self.pages.first_small(whole_pages(end))).map(|page| page * HUGE_PAGE)
    }

    /// Makes the pages at these addresses huge ones, unless their blocks have been freed meanwhile.
    pub fn promote(&mut self, addresses: Range<usize>) {
        let in_use = addresses.step_by(HUGE_PAGE).filter(|&address| !self.is_free(address));
        self.pages.promote(in_use.map(|address| (address - self.addresses.start) / HUGE_PAGE).collect());
    }

    /// As `back`, and moves the edge of the untouched range.
    #[inline]
    fn back_low(&mut self, block: Range<usize>) -> bool {
        if !self.back(block.clone()) {
            return false;
        }
        if block.end > self.untouched.start && !self.untouched.is_empty() {
            let edge = block.end.next_multiple_of(HUGE_PAGE).min(self.untouched.end);
            self.pages.set_in_core_dumps(self.untouched.start..edge, true);
            self.untouched.start = edge;
        }
        true
    }

    /// Prepares the pages of a block that has just been handed out, and returns whether they can be had.
    #[inline]
    fn back(&mut self, block: Range<usize>) -> bool {
        if block.len() < self.plain_below {
            self.count_taken(block.len(), block.len().saturating_sub(self.freed));
            return true;
        }
        let pages = touched_pages(&block);
        if self.pages.are_ready(&pages) {
            self.count_taken(block.len(), 0);
            return true;
        }
        self.back_with_care(block, pages)
    }

    #[inline(never)]
    fn back_with_care(&mut self, block: Range<usize>, pages: Range<usize>) -> bool {
        if !self.pages.commit(pages.clone()) {
            return false;
        }
        let again = self.pages.take(pages.clone());
        let untouched = block.end.min(self.untouched.end).saturating_sub(block.start.max(self.untouched.start));
        // Far pages take addresses that the program may need, so a loop does not get to keep them.
        let regrettable = if self.far_start().is_some_and(|edge| block.start >= edge) { 0 } else { again };
        self.count_taken(block.len().saturating_sub(again.max(untouched)), regrettable);
        if block.len() >= HUGE_PAGE {
            self.pages.prepare_large(pages);
        }
        true
    }

    /// Counts a new block, of which `reused` bytes were being kept, and `again` had gone back to the system.
    #[inline]
    fn count_taken(&mut self, reused: usize, again: usize) {
        self.peak = self.peak.max(self.taken());
        let regretted = again.min(self.just_trimmed);
        (self.just_trimmed, self.regretted) = (self.just_trimmed - regretted, self.regretted + regretted);
        self.freed = self.freed.saturating_sub(reused);
    }

    /// Zeroes a new block, and returns whether its pages can be had.
    fn zero(&mut self, block: Range<usize>) -> bool {
        if !self.pages.commit(touched_pages(&block)) {
            return false;
        }
        self.pages.zero(block.start..block.end.min(self.untouched.start), KEPT_FREE_BYTES);
        self.pages.zero(block.start.max(self.untouched.end)..block.end, KEPT_FREE_BYTES);
        true
    }

    /// Gives back what was charged for a block that never came into use. A trim leaves the untouched range alone.
    fn give_back_charged(&mut self, block: Range<usize>) {
        self.pages.release(whole_pages(&block));
        self.trim();
    }

    fn count_freed(&mut self, len: usize, kept: usize) {
        self.freed += len;
        self.all_freed += len;
        if len >= HUGE_PAGE {
            self.idle &= len < self.freed / 8;
        }
        if self.freed > kept + self.regretted {
            self.just_trimmed = self.freed;
            self.trim();
        }
    }

    /// To be called now and then.
    pub fn trim_if_idle(&mut self) {
        // Small blocks may have gone elsewhere than into what was freed. That is made good once the frees have stopped.
        let has_stopped = self.all_freed - std::mem::replace(&mut self.all_freed_before, self.all_freed) < HUGE_PAGE;
        if std::mem::replace(&mut self.idle, true) {
            self.just_trimmed = 0;
            if self.freed > KEPT_FREE_BYTES || has_stopped && self.all_freed > KEPT_FREE_BYTES {
                self.regretted = 0;
                self.trim();
            }
        }
    }

    /// Gives all whole free pages back to the system.
    fn trim(&mut self) {
        (self.freed, self.all_freed, self.all_freed_before) = (0, 0, 0);
        for gap in self.allocator.new_gaps(HUGE_PAGE) {
            self.pages.release(whole_pages(&gap));
        }
        for depths in self.high.new_gaps(HUGE_PAGE).collect::<Vec<_>>() {
            self.pages.release(whole_pages(&self.at_depths(depths)));
        }
        let middle = whole_pages(&(self.allocator.top()..self.low_limit()));
        if middle.is_empty() {
            return;
        }
        // Once the ends have met, the untouched range is empty and may lie anywhere.
        let [low, high] =
            [self.untouched.start, self.untouched.end].map(|edge| (edge / HUGE_PAGE).clamp(middle.start, middle.end));
        let start = self.pages.release(middle.start..low).last().map_or(middle.start, |kept| kept.end);
        let end = self.pages.release(high..middle.end).first().map_or(middle.end, |kept| kept.start);
        self.untouched = bytes(&(start..end));
        self.pages.set_in_core_dumps(self.untouched.clone(), false);
    }
}

/// Whole cache lines, where that wastes little.
fn natural_alignment(len: usize) -> usize {
    if len >= 1024 || len.is_multiple_of(64) { 64 } else { GRAIN }
}

#[cfg(all(test, not(loom)))]
mod tests;
