//! The pages beneath an arena: which are huge, pinned or given back. Sets count in huge pages from the arena's
//! start, and hold ranges, so no cost grows with what is merely reserved.

use std::ffi::c_int;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use rangemap::{RangeMap, RangeSet};

use super::HUGE_PAGE;
use super::backing::{Backing, Refusal, shifted};
use super::huge::{AtTouch, Support};
use super::mapping::{self, Mapping};
use super::numa::{self, Turns};

pub struct Pages {
    mapping: Arc<Mapping>,
    /// The arena's address, which is aligned to a huge page.
    start: usize,
    huge: RangeSet<usize>,
    /// How many pages are huge, and up to how many a new block gets some at once, which commits them.
    huge_count: usize,
    huge_limit: usize,
    /// The pages of the last large block, unless any have been released since. A loop gets the same again.
    last_backed: Range<usize>,
    /// Pages that a network card has pinned, with the number of their pins. They are never given back or replaced.
    pinned: RangeMap<usize, usize>,
    /// Those of them that would otherwise have been given back.
    withheld: RangeSet<usize>,
    /// Pages that went back to the system, and that no large block has taken since.
    given_back: RangeSet<usize>,
    pub backing: Option<Backing>,
    /// Why the last commit failed.
    pub refusal: Option<Refusal>,
}

impl Pages {
    pub fn new(mapping: Arc<Mapping>, start: usize, huge_bytes: usize, backing: Option<Backing>) -> Self {
        let [huge, withheld, given_back] = Default::default();
        Self {
            mapping,
            start,
            huge,
            huge_count: 0,
            huge_limit: huge_bytes / HUGE_PAGE,
            last_backed: 0..0,
            pinned: RangeMap::new(),
            withheld,
            given_back,
            backing,
            refusal: None,
        }
    }

    /// Makes these pages huge, and keeps them in place.
    pub fn pin(&mut self, pages: Range<usize>) {
        if !self.is_from_pool() && Support::get().has_any() {
            for run in self.backing.as_ref().map_or_else(|| vec![pages.clone()], |backing| backing.usable(&pages)) {
                self.advise_huge(&run);
                self.make_huge(run, usize::MAX, Turns::for_certain());
            }
        }
        let unpinned = self.pinned.gaps(&pages).map(|run| (run, 0));
        for (run, pins) in Vec::from_iter(self.pins_in(&pages).chain(unpinned)) {
            self.pinned.insert(run, pins + 1);
        }
    }

    /// Brings these addresses into memory, on any kernel.
    pub fn populate(&self, addresses: Range<usize>) {
        addresses.step_by(rustix::param::page_size()).for_each(|address| self.mapping.touch(address));
    }

    /// Undoes one `pin`, and returns whether free pages have been waiting for that.
    pub fn unpin(&mut self, pages: Range<usize>) -> bool {
        let mut has_free_pages = false;
        for (run, pins) in Vec::from_iter(self.pins_in(&pages)) {
            if pins > 1 {
                self.pinned.insert(run, pins - 1);
            } else {
                has_free_pages |= remove(&mut self.withheld, &run) > 0;
                self.pinned.remove(run);
            }
        }
        has_free_pages
    }

    fn pins_in(&self, pages: &Range<usize>) -> impl Iterator<Item = (Range<usize>, usize)> {
        let (first, end) = (pages.start, pages.end);
        self.pinned.overlapping(first..end).map(move |(run, &pins)| (run.start.max(first)..run.end.min(end), pins))
    }

    /// Whether all pages come from hugetlbfs.
    fn is_from_pool(&self) -> bool {
        self.backing.as_ref().is_some_and(|backing| backing.charge == Some(Refusal::Pool))
    }

    /// Whether a large block had these pages a moment ago, so that they need nothing.
    #[inline]
    pub fn are_ready(&self, pages: &Range<usize>) -> bool {
        self.last_backed.start <= pages.start && pages.end <= self.last_backed.end
    }

    /// Makes sure that a touch of these pages cannot fail. If it might, the caller must release them.
    #[inline]
    pub fn commit(&mut self, pages: Range<usize>) -> bool {
        let Some(backing) = &mut self.backing else { return true };
        self.refusal = backing.commit(pages).err();
        self.refusal.is_none()
    }

    /// Notes that a large block has these pages, and returns how many of their bytes had been given back.
    pub fn take(&mut self, pages: Range<usize>) -> usize {
        remove(&mut self.given_back, &pages) * HUGE_PAGE
    }

    /// Gives a new large block its thread's NUMA policy, and huge pages. It gets them at once as far as the limit allows,
    /// unless it is for the first touch to choose their nodes.
    pub fn prepare_large(&mut self, pages: Range<usize>) {
        self.last_backed = pages.clone();
        numa::follow_policy(shifted(&pages, self.start));
        if self.huge_limit == 0 || self.is_from_pool() {
            return;
        }
        let (support, allowed) = (Support::get(), self.huge_limit.saturating_sub(self.huge_count));
        let is_within_limit = pages.len() <= self.huge_limit && allowed > 0;
        // A longer block may be sparse, so it waits for promotion if there is any.
        if is_within_limit || !support.can_collapse {
            self.advise_huge(&pages);
        }
        if is_within_limit
            && support.has_any()
            && let Some(turns) = Turns::of_this_thread()
        {
            self.make_huge(pages, allowed, turns);
        }
    }

    fn advise_huge(&self, pages: &Range<usize>) {
        if Support::get().at_touch == AtTouch::Advised {
            mapping::ask_for_huge_pages(shifted(pages, self.start));
        }
    }

    /// Makes at most so many of these pages huge, whether they are in use or not.
    fn make_huge(&mut self, pages: Range<usize>, most: usize, turns: Turns) {
        let may_collapse = |page: &usize| numa::prepare_collapse(self.start + page * HUGE_PAGE);
        let small = Vec::from_iter(self.huge.gaps(&pages).flatten().filter(may_collapse).take(most));
        for page in &small {
            // This brings a huge page, or else the small one without which the kernel collapses nothing.
            self.mapping.touch(turns.seed(self.start + page * HUGE_PAGE));
        }
        self.promote(small);
    }

    /// Collapses those of these pages that are small and not pinned.
    pub fn promote(&mut self, mut pages: Vec<usize>) {
        pages.retain(|page| !self.pinned.contains_key(page) && !self.huge.contains(page));
        if Support::get().can_collapse {
            mapping::collapse(pages.iter().map(|page| self.start / HUGE_PAGE + page));
        }
        self.huge.extend(pages.iter().map(|&page| page..page + 1));
        self.huge_count += pages.len();
    }

    /// The first of these pages that is still made of small ones.
    pub fn first_small(&self, pages: Range<usize>) -> Option<usize> {
        if pages.is_empty() || self.is_from_pool() { None } else { self.huge.gaps(&pages).next().map(|run| run.start) }
    }

    /// Zeroes a block that nobody has been given yet, and that is committed.
    pub fn zero(&mut self, block: Range<usize>, max_filled: usize) {
        let pages = whole_pages(&block);
        // Huge pages would only be made again, which is slower than filling them. Committed ones might not come back.
        if block.len() <= max_filled || self.first_small(pages.clone()).is_none() || self.backing.is_some() {
            return self.fill(block);
        }
        self.fill(block.start..pages.start * HUGE_PAGE);
        self.fill(pages.end * HUGE_PAGE..block.end);
        for kept in self.release(pages.clone()) {
            self.fill(bytes(&kept));
        }
        self.take(pages);
    }

    fn fill(&self, offsets: Range<usize>) {
        self.mapping.zero(self.start + offsets.start..self.start + offsets.end);
    }

    /// Gives free pages back, which zeroes them, and returns the runs that had to stay, in order.
    pub fn release(&mut self, pages: Range<usize>) -> Vec<Range<usize>> {
        if pages.is_empty() {
            return Vec::new();
        }
        self.last_backed = 0..0;
        let mut released = RangeSet::new();
        for run in self.pinned.gaps(&pages).collect::<Vec<_>>() {
            let has_gone = match &mut self.backing {
                Some(backing) => backing.release(&run),
                None => self.advise(bytes(&run), libc::MADV_REMOVE).is_ok(),
            };
            if has_gone {
                self.huge_count -= remove(&mut self.huge, &run);
                self.given_back.insert(run.clone());
                released.insert(run);
            }
        }
        let kept = Vec::from_iter(released.gaps(&pages));
        self.withheld.extend(kept.iter().cloned());
        kept
    }

    pub fn set_in_core_dumps(&self, offsets: Range<usize>, is_dumped: bool) {
        _ = self.advise(offsets, if is_dumped { libc::MADV_DODUMP } else { libc::MADV_DONTDUMP });
    }

    fn advise(&self, offsets: Range<usize>, advice: c_int) -> io::Result<()> {
        self.mapping.advise(self.start + offsets.start..self.start + offsets.end, advice)
    }

    #[cfg(all(test, not(loom)))]
    pub fn huge_count(&self) -> usize {
        self.huge_count
    }
}

/// Takes pages out of a set, and returns how many of them it held.
fn remove(set: &mut RangeSet<usize>, pages: &Range<usize>) -> usize {
    let held = count(set.overlapping(pages).map(|run| run.start.max(pages.start)..run.end.min(pages.end)));
    if held > 0 {
        set.remove(pages.clone());
    }
    held
}

pub fn count(runs: impl Iterator<Item = Range<usize>>) -> usize {
    runs.map(|run| run.len()).sum()
}

pub fn bytes(pages: &Range<usize>) -> Range<usize> {
    pages.start * HUGE_PAGE..pages.end * HUGE_PAGE
}

/// The huge pages that lie wholly in a range.
pub fn whole_pages(offsets: &Range<usize>) -> Range<usize> {
    offsets.start.div_ceil(HUGE_PAGE)..offsets.end / HUGE_PAGE
}

/// The huge pages that hold some of a range.
pub fn touched_pages(offsets: &Range<usize>) -> Range<usize> {
    offsets.start / HUGE_PAGE..offsets.end.div_ceil(HUGE_PAGE)
}
