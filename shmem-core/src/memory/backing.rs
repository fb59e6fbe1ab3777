//! For an arena whose pages may not be there when they are touched, which would be a crash. So they are *committed* when
//! they are allocated, and a failure is the allocation's.

use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeSet;
use rustix::io::Errno;

use super::limits::{self, Size};
use super::mapping::Mapping;
use super::pages::{bytes, count};
use super::segment::{self, Descriptor};
use super::{HUGE_PAGE, huge};
use crate::{Routine, report};

/// Other processes charge memory too, so the room is looked up again after this many huge pages.
const COMMIT_STEP: usize = 8;
/// What the heap leaves of `ulimit -v`, for stacks and small allocations.
const SPARE_ADDRESSES: usize = 32 << 20;

/// Why a block that had room in the arena could not have its pages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// The kernel refuses memory beyond its commit limit.
    CommitLimit,
    /// The pages come from the pool of hugetlbfs.
    Pool,
    AddressSpace,
    /// It starts where neighbours map the heap and ends where they do not. The arena then looks for another place.
    Straddles,
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::CommitLimit => {
                let (limit, room) = limits::commit_limit_and_room().unwrap_or_default();
                let (limit, room) = (Size(limit), Size(room));
                write!(
                    f,
                    "with vm.overcommit_memory=2, this host can spare only {room} of its commit limit of {limit}: "
                )?;
                write!(f, "use less memory on each host, or have vm.overcommit_ratio raised")
            }
            Self::Pool => {
                let pool = huge::pool().0;
                write!(f, "this host's PEs need more than its pool of hugetlbfs can give, which has {pool}: ")?;
                write!(f, "have vm.nr_hugepages raised, or unset SHMEM_HUGE_PAGES")
            }
            Self::AddressSpace | Self::Straddles => {
                let limit = Size(limits::address_space());
                write!(f, "ulimit -v ({limit}) leaves too few addresses beside the program's and its neighbours': ")?;
                write!(f, "raise it, or set SHMEM_SYMMETRIC_SIZE")
            }
        }
    }
}

/// Sets and ranges count in huge pages from the arena's start.
pub struct Backing {
    mapping: Arc<Mapping>,
    /// The arena's address, and its offset in the file.
    start: usize,
    file: &'static Descriptor,
    offset: usize,
    /// What the pages are charged against, if anything.
    pub charge: Option<Refusal>,
    committed: RangeSet<usize>,
    /// The pages that neighbours do not map, and this PE only while they are in use.
    pub far: Range<usize>,
    unmapped: RangeSet<usize>,
    /// Whether the user is still to be told of the first far block.
    pub will_warn: bool,
}

impl Backing {
    /// `None` if the pages are always there. `far` is in bytes.
    pub fn new(
        mapping: &Arc<Mapping>,
        start: usize,
        (file, offset): (&'static Descriptor, usize),
        is_from_pool: bool,
        far: &Range<usize>,
    ) -> Option<Self> {
        let charge =
            if is_from_pool { Some(Refusal::Pool) } else { limits::is_strict().then_some(Refusal::CommitLimit) };
        let far = far.start / HUGE_PAGE..far.end / HUGE_PAGE;
        let unmapped = RangeSet::from_iter(Some(far.clone()).filter(|far| !far.is_empty()));
        let (mapping, committed) = (mapping.clone(), RangeSet::new());
        (charge.is_some() || !far.is_empty()).then_some(Self {
            mapping,
            start,
            file,
            offset,
            charge,
            committed,
            far,
            unmapped,
            will_warn: false,
        })
    }

    /// Makes sure that a touch of these pages cannot fail. After an error the caller must release them.
    pub fn commit(&mut self, pages: Range<usize>) -> Result<(), Refusal> {
        if pages.start < self.far.start && self.far.start < pages.end {
            return Err(Refusal::Straddles);
        }
        if self.unmapped.overlaps(&pages) {
            self.map(&pages).ok_or(Refusal::AddressSpace)?;
        }
        let Some(charge) = self.charge else { return Ok(()) };
        let missing: Vec<_> = self.committed.gaps(&pages).collect();
        let mut left = count(missing.iter().cloned());
        for run in missing {
            for first in run.clone().step_by(COMMIT_STEP) {
                let step = first..run.end.min(first + COMMIT_STEP);
                let is_short = || limits::commit_limit_and_room().is_some_and(|(_, room)| room < left * HUGE_PAGE);
                if charge == Refusal::CommitLimit && is_short() || !self.allocate(&step) {
                    return Err(charge);
                }
                left -= step.len();
                self.committed.insert(step);
            }
        }
        Ok(())
    }

    fn allocate(&self, pages: &Range<usize>) -> bool {
        match self.file.get() {
            Some(file) => segment::commit(file, shifted(pages, self.offset)).is_ok(),
            None => match self.mapping.advise(shifted(pages, self.start), libc::MADV_POPULATE_WRITE) {
                // Before Linux 5.14 the advice is unknown, and the look at the room has to do.
                Err(error) => Errno::from_io_error(&error) == Some(Errno::INVAL) && self.charge != Some(Refusal::Pool),
                Ok(()) => true,
            },
        }
    }

    fn map(&mut self, pages: &Range<usize>) -> Option<()> {
        let _spare = Mapping::reserve(None, SPARE_ADDRESSES).ok()?;
        for run in Vec::from_iter(self.unmapped.overlapping(pages).map(|run| common(run, pages))) {
            let offset = shifted(&run, self.offset).start;
            self.mapping.fill_hole(shifted(&run, self.start), self.file.get()?, offset).ok()?;
            self.unmapped.remove(run);
        }
        if std::mem::take(&mut self.will_warn) {
            let (limit, near) = (Size(limits::address_space()), Size(self.far.start * HUGE_PAGE));
            let cause = format_args!("under ulimit -v ({limit}) neighbours map only {near} of each other's heaps");
            let cure = "raise it, or set SHMEM_SYMMETRIC_SIZE";
            report(Routine(&"heap"), format_args!("{cause}, and reach the rest slowly, with no pointers: {cure}"));
        }
        Some(())
    }

    /// The runs of these pages that can be touched.
    pub fn usable(&self, pages: &Range<usize>) -> Vec<Range<usize>> {
        match self.charge {
            Some(_) => self.committed.overlapping(pages).map(|run| common(run, pages)).collect(),
            None => self.unmapped.gaps(pages).collect(),
        }
    }

    /// Gives free pages back, and returns whether all have gone.
    pub fn release(&mut self, pages: &Range<usize>) -> bool {
        for run in Vec::from_iter(self.unmapped.gaps(pages)) {
            if self.mapping.advise(shifted(&run, self.start), libc::MADV_REMOVE).is_err() {
                return false;
            }
            let far = common(&run, &self.far);
            if !far.is_empty() {
                self.mapping.make_hole(shifted(&far, self.start));
                self.unmapped.insert(far);
            }
            self.committed.remove(run);
        }
        true
    }
}

fn common(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// The bytes of these pages, counted from `base`.
pub fn shifted(pages: &Range<usize>, base: usize) -> Range<usize> {
    base + bytes(pages).start..base + bytes(pages).end
}
