//! The pages beneath an arena: which are huge, pinned, charged or given back. Sets count in huge pages from the arena's
//! start, and hold ranges, so no cost grows with what is merely reserved.

use std::ffi::c_int;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeSet;

use super::mapping::{Mapping, collapse};
use super::segment::{self, Descriptor};
use super::{HUGE_PAGE, limits};

/// Other processes charge memory too, so the room is looked up again after this many huge pages.
const COMMIT_STEP: usize = 8;

/// For a kernel that refuses memory beyond its commit limit.
pub struct Strict {
    pub segment: &'static Descriptor,
    /// Of the arena in the segment.
    pub offset: usize,
}

pub struct Pages {
    mapping: Arc<Mapping>,
    /// The arena's address, which is aligned to a huge page.
    start: usize,
    huge: RangeSet<usize>,
    /// How many pages are huge, and up to how many a new block gets some at once, which commits them.
    huge_count: usize,
    huge_limit: usize,
    /// The pages of the last block that got huge ones, unless any have been released since. A loop gets the same again.
    last_backed: Range<usize>,
    /// Pages that a network card has pinned. They are never given back or replaced.
    pinned: RangeSet<usize>,
    /// Pages that went back to the system, and that no large block has taken since.
    given_back: RangeSet<usize>,
    strict: Option<Strict>,
    committed: RangeSet<usize>,
}

impl Pages {
    pub fn new(mapping: Arc<Mapping>, start: usize, huge_bytes: usize, strict: Option<Strict>) -> Self {
        let [huge, pinned, given_back, committed] = Default::default();
        let huge_limit = huge_bytes / HUGE_PAGE;
        Self {
            mapping,
            start,
            huge,
            huge_count: 0,
            huge_limit,
            last_backed: 0..0,
            pinned,
            given_back,
            strict,
            committed,
        }
    }

    pub fn set_pinned(&mut self, pages: Range<usize>, is_pinned: bool) {
        match is_pinned {
            _ if pages.is_empty() => {}
            true => self.pinned.insert(pages),
            false => self.pinned.remove(pages),
        }
    }

    /// Whether a large block had these pages a moment ago, so that they need nothing.
    #[inline]
    pub fn are_ready(&self, pages: &Range<usize>) -> bool {
        self.last_backed.start <= pages.start && pages.end <= self.last_backed.end
    }

    /// Makes sure that a touch of these pages cannot fail. If it might, the caller must release them.
    #[inline]
    pub fn commit(&mut self, pages: Range<usize>) -> bool {
        self.strict.is_none() || self.commit_strictly(pages).is_ok()
    }

    fn commit_strictly(&mut self, pages: Range<usize>) -> io::Result<()> {
        let missing: Vec<_> = self.committed.gaps(&pages).collect();
        let mut left = count(missing.iter().cloned());
        for run in missing {
            for first in run.clone().step_by(COMMIT_STEP) {
                if limits::commit_limit_and_room().is_some_and(|(_, room)| room < left * HUGE_PAGE) {
                    return Err(io::ErrorKind::OutOfMemory.into());
                }
                let step = first..run.end.min(first + COMMIT_STEP);
                self.charge(bytes(&step))?;
                left -= step.len();
                self.committed.insert(step);
            }
        }
        Ok(())
    }

    fn charge(&self, offsets: Range<usize>) -> io::Result<()> {
        let Some(Strict { segment, offset }) = self.strict else { return Ok(()) };
        match segment.get() {
            Some(fd) => segment::commit(fd, offset + offsets.start..offset + offsets.end),
            None => match self.advise(offsets, libc::MADV_POPULATE_WRITE) {
                // Before Linux 5.14 the advice is unknown, and the look at the room has to do.
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
                result => result,
            },
        }
    }

    /// Notes that a large block has these pages, and returns how many of their bytes had been given back.
    pub fn take(&mut self, pages: Range<usize>) -> usize {
        remove(&mut self.given_back, &pages) * HUGE_PAGE
    }

    /// Gives huge pages to a new block, as far as the limit allows.
    pub fn make_huge(&mut self, pages: Range<usize>) {
        if pages.len() > self.huge_limit || self.huge_count >= self.huge_limit {
            return;
        }
        let small: Vec<usize> = self.huge.gaps(&pages).flatten().filter(|page| !self.pinned.contains(page)).collect();
        for page in small.into_iter().take(self.huge_limit - self.huge_count) {
            // The kernel collapses only a range that has a page. Where it cannot, small pages serve.
            _ = self.advise(page * HUGE_PAGE..page * HUGE_PAGE + 1, libc::MADV_POPULATE_READ);
            self.promote(page);
        }
        self.last_backed = pages;
    }

    pub fn promote(&mut self, page: usize) {
        if !self.pinned.contains(&page) && !self.huge.contains(&page) {
            collapse(self.start + page * HUGE_PAGE);
            self.huge.insert(page..page + 1);
            self.huge_count += 1;
        }
    }

    /// The first of these pages that is still made of small ones.
    pub fn first_small(&self, pages: Range<usize>) -> Option<usize> {
        if pages.is_empty() { None } else { self.huge.gaps(&pages).next().map(|run| run.start) }
    }

    /// Zeroes a block that nobody has been given yet, and that is committed.
    pub fn zero(&mut self, block: Range<usize>, max_filled: usize) {
        let pages = whole_pages(&block);
        // Huge pages would only be made again, which is slower than filling them. Committed ones might not come back.
        if block.len() <= max_filled || self.first_small(pages.clone()).is_none() || self.strict.is_some() {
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
            if self.advise(bytes(&run), libc::MADV_REMOVE).is_ok() {
                self.huge_count -= remove(&mut self.huge, &run);
                remove(&mut self.committed, &run);
                self.given_back.insert(run.clone());
                released.insert(run);
            }
        }
        released.gaps(&pages).collect()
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

fn count(runs: impl Iterator<Item = Range<usize>>) -> usize {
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
