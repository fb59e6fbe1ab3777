//! Ranges of addresses into which segments are mapped, and the system calls on their pages.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;

use rustix::mm::{MapFlags, MprotectFlags, MremapFlags, ProtFlags};

use super::HUGE_PAGE;
use super::image::holds;

pub const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

const MADV_COLLAPSE: libc::c_int = 25;

/// A range of addresses that is unmapped on drop. Other processes write to it, so its bytes are reached only through raw
/// pointers and atomics.
pub struct Mapping(Range<usize>);

impl Mapping {
    /// Reserves addresses at `start`, or anywhere.
    pub fn reserve(start: Option<usize>, len: usize) -> io::Result<Self> {
        let place = if start.is_some() { MapFlags::FIXED_NOREPLACE } else { MapFlags::empty() };
        let (hint, flags) =
            (start.map_or(null_mut(), |start| start as *mut _), MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: no existing mapping is replaced.
        let actual = unsafe { rustix::mm::mmap_anonymous(hint, len, ProtFlags::empty(), flags | place) }? as usize;
        let mapping = Self(actual..actual + len);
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
        let mut mapping = Self(start..start);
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
            Ok(elsewhere) => drop(Self(elsewhere..elsewhere + len)),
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
        let flags = MapFlags::SHARED | MapFlags::FIXED;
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

    pub fn zero(&self, addresses: Range<usize>) {
        // Even an empty fill is slow at an address that has no page.
        if !addresses.is_empty() {
            assert!(holds(&self.0, addresses.start, addresses.len()));
            // SAFETY: as in `advise`.
            unsafe { (addresses.start as *mut u8).write_bytes(0, addresses.len()) };
        }
    }
}

/// Replaces the pages at this aligned address by one that holds the same bytes, where the kernel can.
pub fn collapse(address: usize) {
    // SAFETY: it changes no bytes.
    unsafe { libc::madvise(address as *mut _, HUGE_PAGE, MADV_COLLAPSE) };
}

/// For each page, a byte of `flags` that is odd if the page is in memory.
pub fn resident(pages: Range<usize>, flags: &mut [u8]) -> Option<&[u8]> {
    let flags = &mut flags[..pages.len().div_ceil(rustix::param::page_size())];
    // SAFETY: there is a byte for each page of the range.
    (unsafe { libc::mincore(pages.start as *mut _, pages.len(), flags.as_mut_ptr()) } == 0).then_some(flags)
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and whoever used it is gone.
        let _ = unsafe { rustix::mm::munmap(self.0.start as *mut _, self.0.len()) };
    }
}

/// The first page of a copy-on-write mapping of a segment. It can grow into the whole mapping when the segment's
/// descriptor is long gone, and until then takes no addresses to speak of.
pub struct PrivateView(Mapping);

impl PrivateView {
    pub fn new(segment: BorrowedFd, offset: usize) -> io::Result<Self> {
        let (page, flags) = (rustix::param::page_size(), MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: a new mapping disturbs nothing.
        let start = unsafe { rustix::mm::mmap(null_mut(), page, ProtFlags::READ, flags, segment, offset as u64) }?;
        let mapping = Mapping(start.addr()..start.addr() + page);
        mapping.leave_out_of_core_dumps()?;
        Ok(Self(mapping))
    }

    /// Takes the place of the shared mapping at `addresses`, and lets the process write to the parts `in_use`.
    ///
    /// # Safety
    /// `addresses` map the segment from the view's offset on. The process has one thread, and neither calls this again
    /// nor drops the view.
    pub unsafe fn replace(&self, addresses: Range<usize>, in_use: [Range<usize>; 2]) -> io::Result<()> {
        let (Mapping(page), start) = (&self.0, addresses.start as *mut _);
        // SAFETY: the same bytes come back at the same addresses.
        unsafe {
            // Both mappings at once might exceed `ulimit -v`.
            rustix::mm::munmap(start, addresses.len())?;
            rustix::mm::mremap_fixed(page.start as *mut _, page.len(), addresses.len(), MremapFlags::MAYMOVE, start)?;
            for part in in_use {
                // A strict kernel may refuse the charge. A child that only calls `exec` must not fail for that.
                let _ =
                    rustix::mm::mprotect(part.start as *mut _, part.len(), MprotectFlags::READ | MprotectFlags::WRITE);
            }
        }
        Ok(())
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

    let mut empty = Mapping(start..start);
    assert!(!empty.extend(super::globals::new_segment().unwrap().as_fd(), HUGE_PAGE));
    assert!(empty.addresses().is_empty() && super::residency::is_full(start));
}
