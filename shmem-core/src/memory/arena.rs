//! An allocator together with the pages beneath it: huge pages for large blocks, and freed pages given back.

use std::ffi::c_int;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::HUGE_PAGE;
use super::allocator::{Allocator, GRAIN};

/// Freed memory that is kept for reuse, because faulting it in again costs more than most uses of it.
const KEPT: usize = 32 << 20;
const MADV_COLLAPSE: c_int = 25;

pub struct Arena {
    /// Its start is aligned to a huge page.
    addresses: Range<usize>,
    allocator: Allocator,
    /// Offsets from here up hold zeros, cost no memory and are left out of core dumps.
    untouched: usize,
    freed: usize,
    /// The huge pages that we committed, by index, and how many we may.
    huge: FxHashSet<usize>,
    huge_limit: usize,
    /// Huge pages, by index, that a network card has pinned. They are never given back or replaced.
    pinned: FxHashSet<usize>,
}

impl Arena {
    pub fn new(addresses: Range<usize>, huge_bytes: usize) -> Self {
        let (huge, pinned) = Default::default();
        let huge_limit = huge_bytes / HUGE_PAGE;
        Self { addresses, allocator: Allocator::default(), untouched: 0, freed: 0, huge, huge_limit, pinned }
    }

    /// The address of a new block. `align` is a power of two.
    pub fn allocate(&mut self, len: usize, align: usize, zeroed: bool) -> Option<usize> {
        // Whole cache lines, where that wastes little.
        let natural = if len >= 1024 || len.is_multiple_of(64) { 64 } else { GRAIN };
        if !self.addresses.start.is_multiple_of(align) {
            return None;
        }
        let start = self.allocator.allocate(len, align.max(natural), self.addresses.len())?;
        if zeroed {
            self.zero(start..(start + len).min(self.untouched));
        }
        self.back(start..start + len);
        Some(self.addresses.start + start)
    }

    /// The length of the block at `address`, if one starts there.
    pub fn len_of(&self, address: usize) -> Option<usize> {
        self.allocator.len_of(address.wrapping_sub(self.addresses.start))
    }

    /// Changes a block's length where it is, if there is room.
    pub fn resize(&mut self, address: usize, len: usize) -> Option<()> {
        let (start, old) = (address - self.addresses.start, self.len_of(address)?);
        self.allocator.resize(start, len, self.addresses.len())?;
        if len > old {
            self.back(start + old..start + len);
        } else {
            self.count_freed(old - len);
        }
        Some(())
    }

    pub fn free(&mut self, address: usize) {
        let len = self.allocator.free(address - self.addresses.start).expect("the block is live");
        self.count_freed(len);
    }

    /// Frees every block.
    pub fn clear(&mut self) {
        self.allocator = Allocator::default();
        self.trim();
    }

    /// Promises that the pages of these addresses stay as they are.
    pub fn pin(&mut self, addresses: Range<usize>) {
        let offset = |address: usize| address.clamp(self.addresses.start, self.addresses.end) - self.addresses.start;
        self.pinned.extend(offset(addresses.start) / HUGE_PAGE..offset(addresses.end).div_ceil(HUGE_PAGE));
    }

    /// Prepares the pages of a block that has just been handed out.
    fn back(&mut self, block: Range<usize>) {
        self.freed = self.freed.saturating_sub(block.len());
        let pages = block.start / HUGE_PAGE..block.end.div_ceil(HUGE_PAGE);
        if block.end > self.untouched {
            self.advise(self.untouched..pages.end * HUGE_PAGE, libc::MADV_DODUMP);
            self.untouched = pages.end * HUGE_PAGE;
        }
        if block.len() < HUGE_PAGE || pages.len() > self.huge_limit {
            return;
        }
        let small: Vec<usize> = pages.filter(|page| !self.huge.contains(page) && !self.pinned.contains(page)).collect();
        if self.huge.len() + small.len() <= self.huge_limit {
            for page in small {
                // The kernel collapses only a range that has a page. Where it cannot, small pages serve.
                self.advise(page * HUGE_PAGE..page * HUGE_PAGE + 1, libc::MADV_POPULATE_READ);
                self.advise(page * HUGE_PAGE..(page + 1) * HUGE_PAGE, MADV_COLLAPSE);
                self.huge.insert(page);
            }
        }
    }

    fn zero(&mut self, block: Range<usize>) {
        let base = self.addresses.start;
        // SAFETY: the ranges below lie in a block that nobody has been given yet.
        let fill = |range: Range<usize>| unsafe { ((base + range.start) as *mut u8).write_bytes(0, range.len()) };
        let pages = whole_pages(&block);
        if block.len() <= KEPT {
            return fill(block);
        }
        fill(block.start..pages.start * HUGE_PAGE);
        fill(pages.end * HUGE_PAGE..block.end);
        for page in self.release(pages) {
            fill(page * HUGE_PAGE..(page + 1) * HUGE_PAGE);
        }
    }

    fn count_freed(&mut self, len: usize) {
        self.freed += len;
        if self.freed > KEPT {
            self.trim();
        }
    }

    /// Gives all whole free pages back to the system.
    fn trim(&mut self) {
        self.freed = 0;
        for pages in self.allocator.gaps().map(|gap| whole_pages(&gap)).filter(|p| !p.is_empty()).collect::<Vec<_>>() {
            self.release(pages);
        }
        let top = whole_pages(&(self.allocator.top()..self.untouched));
        let untouched = self.release(top.clone()).last().map_or(top.start, |kept| kept + 1) * HUGE_PAGE;
        self.advise(untouched..self.untouched, libc::MADV_DONTDUMP);
        self.untouched = untouched;
    }

    /// Gives pages back, which zeroes them, and returns those that had to stay.
    fn release(&mut self, pages: Range<usize>) -> Vec<usize> {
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

fn whole_pages(offsets: &Range<usize>) -> Range<usize> {
    offsets.start.div_ceil(HUGE_PAGE)..offsets.end / HUGE_PAGE
}
