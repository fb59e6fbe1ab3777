//! Ranges of addresses into which segments are mapped, and the system calls on their pages.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;

use rangemap::RangeSet;
use rustix::mm::{MapFlags, ProtFlags};

use super::HUGE_PAGE;
use super::image::holds;

pub const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

const MADV_COLLAPSE: libc::c_int = 25;

/// A range of addresses that is unmapped on drop. Other processes write to it, so its bytes are reached only through raw
/// pointers and atomics.
pub struct Mapping(Range<usize>, Kind);

#[derive(PartialEq)]
enum Kind {
    Whole,
    /// Other mappings hold its ends, and what is between them is mapped only while it is in use.
    Sparse,
}

impl Mapping {
    /// The sparse mapping from one to the other, which lie far from where the kernel puts mappings by itself.
    pub fn spanning(first: &Self, last: &Self) -> Self {
        Self(first.0.start..last.0.end, Kind::Sparse)
    }

    /// Maps a part of a sparse mapping, unless something is there.
    pub fn fill_hole(&self, addresses: Range<usize>, segment: BorrowedFd, offset: usize) -> io::Result<()> {
        assert!(self.1 == Kind::Sparse && holds(&self.0, addresses.start, addresses.len()));
        let mut part = Self::reserve(Some(addresses.start), addresses.len())?;
        part.fill(addresses.start, addresses.len(), segment, offset)?;
        std::mem::forget(part);
        Ok(())
    }

    /// Unmaps what `fill_hole` has mapped.
    pub fn make_hole(&self, addresses: Range<usize>) {
        assert!(self.1 == Kind::Sparse && holds(&self.0, addresses.start, addresses.len()));
        drop(Self(addresses, Kind::Whole));
    }

    /// Reserves addresses at `start`, or anywhere.
    pub fn reserve(start: Option<usize>, len: usize) -> io::Result<Self> {
        let place = if start.is_some() { MapFlags::FIXED_NOREPLACE } else { MapFlags::empty() };
        let (hint, flags) =
            (start.map_or(null_mut(), |start| start as *mut _), MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: no existing mapping is replaced.
        let actual = unsafe { rustix::mm::mmap_anonymous(hint, len, ProtFlags::empty(), flags | place) }? as usize;
        let mapping = Self(actual..actual + len, Kind::Whole);
        // Old kernels and valgrind take the address as a hint.
        if start.is_some_and(|start| start != actual) { Err(io::ErrorKind::AddrInUse.into()) } else { Ok(mapping) }
    }

    /// Maps `len` bytes of each segment, one after another from an address that suits huge pages, and returns that too.
    pub fn side_by_side(segments: &[BorrowedFd], len: usize) -> io::Result<(Self, usize)> {
        let reserve = || {
            let total = len.checked_mul(segments.len()).ok_or(io::ErrorKind::OutOfMemory)?;
            let room = Self::reserve(None, total + HUGE_PAGE)?;
            let start = room.0.start.next_multiple_of(HUGE_PAGE);
            io::Result::Ok((room, start))
        };
        // Mapping into free addresses takes a third less time than splitting a reservation, and a host does it for every
        // pair of PEs. So the first reservation only finds room, which another thread may then take.
        let start = reserve()?.1;
        let mut mapping = Self(start..start, Kind::Whole);
        if segments.iter().all(|&segment| mapping.extend(segment, len)) {
            return Ok((mapping, start));
        }
        drop(mapping);
        let (mut mapping, start) = reserve()?;
        for (index, &segment) in segments.iter().enumerate() {
            mapping.fill(start + index * len, len, segment, 0)?;
        }
        Ok((mapping, start))
    }

    /// Maps `len` bytes from `offset` of each segment, one after another, where they share their page tables.
    pub fn packed(segments: &[BorrowedFd], offset: usize, len: usize) -> io::Result<Self> {
        let mut mapping = Self::reserve(None, len * segments.len())?;
        for (start, &segment) in mapping.addresses().step_by(len).zip(segments) {
            mapping.fill(start, len, segment, offset)?;
        }
        mapping.leave_out_of_core_dumps()?;
        Ok(mapping)
    }

    /// Maps a segment at the end, if those addresses are free.
    fn extend(&mut self, segment: BorrowedFd, len: usize) -> bool {
        // SAFETY: the address is only a hint, so no existing mapping is replaced.
        let mapped = unsafe { rustix::mm::mmap(self.0.end as *mut _, len, READ_WRITE, MapFlags::SHARED, segment, 0) };
        match mapped.map(|start| start.addr()) {
            Ok(start) if start == self.0.end => {
                self.0.end += len;
                return true;
            }
            Ok(elsewhere) => drop(Self(elsewhere..elsewhere + len, Kind::Whole)),
            Err(_) => {}
        }
        false
    }

    pub fn addresses(&self) -> Range<usize> {
        self.0.clone()
    }

    /// Fills a part of the reservation from `segment`.
    pub fn fill(&mut self, start: usize, len: usize, segment: BorrowedFd, offset: usize) -> io::Result<()> {
        assert!(holds(&self.0, start, len));
        // A file in hugetlbfs would otherwise claim all its pages at once.
        let flags = MapFlags::SHARED | MapFlags::FIXED | MapFlags::NORESERVE;
        // SAFETY: the range is reserved and not yet in use.
        unsafe { rustix::mm::mmap(start as *mut _, len, READ_WRITE, flags, segment, offset as u64) }?;
        Ok(())
    }

    /// A dump would read every page, which would make it real.
    pub fn leave_out_of_core_dumps(&self) -> io::Result<()> {
        self.advise(self.addresses(), libc::MADV_DONTDUMP)
    }

    pub fn advise(&self, addresses: Range<usize>, advice: libc::c_int) -> io::Result<()> {
        assert!(addresses.is_empty() || holds(&self.0, addresses.start, addresses.len()));
        // SAFETY: the range is ours, and no reference depends on its bytes.
        match unsafe { libc::madvise(addresses.start as *mut _, addresses.len(), advice) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Brings the page at `address` into memory, on any kernel.
    pub fn touch(&self, address: usize) {
        assert!(self.0.contains(&address));
        // SAFETY: the range is ours, and the value is not used.
        unsafe { (address as *const u8).read_volatile() };
    }

    pub fn zero(&self, addresses: Range<usize>) {
        // Even an empty fill is slow at an address that has no page.
        if !addresses.is_empty() {
            assert!(holds(&self.0, addresses.start, addresses.len()));
            // SAFETY: as in `advise`.
            unsafe { (addresses.start as *mut u8).write_bytes(0, addresses.len()) };
        }
    }
}

/// Gives advice that changes no byte, and returns whether it was taken.
fn hint(addresses: Range<usize>, advice: libc::c_int) -> bool {
    // SAFETY: the callers below pass only such advice.
    unsafe { libc::madvise(addresses.start as *mut _, addresses.len(), advice) == 0 }
}

/// The kernel checks that it knows the advice before it finds the range empty.
pub fn knows_collapse() -> bool {
    hint(0..0, MADV_COLLAPSE)
}

/// Makes these huge pages, each numbered by its address, out of their small ones, where they have any and the kernel can.
/// Each call of the kernel drains lists on all of the machine's cores, so one covers a whole run.
pub fn collapse(pages: impl Iterator<Item = usize>) {
    for run in RangeSet::from_iter(pages.map(|page| page..page + 1)) {
        // The kernel may give up on a run at one page, as Linux 6.1 does at one that only a neighbour has touched, or
        // find a page busy. Each then gets a try of its own.
        if !hint(run.start * HUGE_PAGE..run.end * HUGE_PAGE, MADV_COLLAPSE) {
            run.for_each(|page| _ = hint(page * HUGE_PAGE..(page + 1) * HUGE_PAGE, MADV_COLLAPSE));
        }
    }
}

/// Asks that the first touch of these addresses bring a huge page.
pub fn ask_for_huge_pages(addresses: Range<usize>) {
    hint(addresses, libc::MADV_HUGEPAGE);
}

/// Brings the page at `address` into memory, from Linux 5.14 on.
pub fn populate(address: usize) {
    hint(address..address + 1, libc::MADV_POPULATE_READ);
}

/// For each page, a byte of `flags` that is odd if the page is in memory.
pub fn resident(pages: Range<usize>, flags: &mut [u8]) -> Option<&[u8]> {
    let flags = &mut flags[..pages.len().div_ceil(rustix::param::page_size())];
    // SAFETY: there is a byte for each page of the range.
    (unsafe { libc::mincore(pages.start as *mut _, pages.len(), flags.as_mut_ptr()) } == 0).then_some(flags)
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.1 == Kind::Whole {
            // SAFETY: the mapping is ours, and whoever used it is gone.
            let _ = unsafe { rustix::mm::munmap(self.0.start as *mut _, self.0.len()) };
        }
    }
}

#[cfg(all(test, not(loom)))]
#[test]
fn a_mapping_is_not_extended_over_another() {
    use std::os::fd::AsFd;
    let segment = super::globals::new_segment().unwrap();
    rustix::fs::ftruncate(&segment, HUGE_PAGE as u64).unwrap();
    let (other, start) = Mapping::side_by_side(&[segment.as_fd(); 2], HUGE_PAGE).unwrap();
    other.zero(start..start + HUGE_PAGE);
    assert!(start.is_multiple_of(HUGE_PAGE) && super::residency::is_full(start + HUGE_PAGE));

    let mut empty = Mapping(start..start, Kind::Whole);
    assert!(!empty.extend(super::globals::new_segment().unwrap().as_fd(), HUGE_PAGE));
    assert!(empty.addresses().is_empty() && super::residency::is_full(start));
}
