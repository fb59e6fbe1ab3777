//! A descriptor of this PE's segment that is kept while the program runs.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, MemfdFlags, SeekFrom};
use rustix::io::Errno;

use super::HUGE_PAGE;

/// A program may close descriptors that it did not open, and the number then goes to a file of its own. So every use
/// first checks that the number still names the segment.
pub struct Descriptor {
    fd: OwnedFd,
    identity: (u64, u64),
}

/// The variables' move and each attempt to map a file share one descriptor, which is never closed.
static KEPT: Mutex<Vec<&'static Descriptor>> = Mutex::new(Vec::new());

fn identity(fd: BorrowedFd) -> io::Result<(u64, u64)> {
    let status = rustix::fs::fstat(fd)?;
    Ok((status.st_dev, status.st_ino))
}

impl Descriptor {
    /// A descriptor of this segment, which is opened only if none is kept already.
    pub fn kept_for(segment: BorrowedFd) -> io::Result<&'static Self> {
        let (wanted, mut all) = (identity(segment)?, KEPT.lock());
        if let Some(kept) = all.iter().find(|kept| kept.identity == wanted && kept.get().is_some()) {
            return Ok(kept);
        }
        let fd = segment.try_clone_to_owned()?;
        all.push(Box::leak(Box::new(Self { fd, identity: wanted })));
        Ok(all[all.len() - 1])
    }

    /// The descriptor, unless the program has closed or replaced it.
    pub fn get(&self) -> Option<BorrowedFd<'_>> {
        Some(self.fd.as_fd()).filter(|&fd| identity(fd).is_ok_and(|found| found == self.identity))
    }

    /// How many bytes are in use, or 0 if that cannot be known.
    pub fn used_bytes(&self) -> usize {
        let status = rustix::fs::fstat(&self.fd).ok().filter(|file| (file.st_dev, file.st_ino) == self.identity);
        status.map_or(0, |file| file.st_blocks as usize * 512)
    }

    /// The first run of bytes from `offset` on that has ever been touched: empty and beyond any end if there is none,
    /// and `None` if that cannot be known.
    pub fn next_data(&self, offset: usize) -> Option<Range<usize>> {
        let start = self.next_data_start(offset)?;
        if start == usize::MAX {
            return Some(start..start);
        }
        Some(start..rustix::fs::seek(self.get()?, SeekFrom::Hole(start as u64)).ok()? as usize)
    }

    /// The start of `next_data`, in a time that does not grow with the run's length.
    pub fn next_data_start(&self, offset: usize) -> Option<usize> {
        match rustix::fs::seek(self.get()?, SeekFrom::Data(offset as u64)) {
            Ok(start) => Some(start as usize),
            Err(error) => (error == Errno::NXIO).then_some(usize::MAX),
        }
    }
}

/// A file in hugetlbfs, to take the place of a segment's heap.
pub fn new_pool() -> io::Result<OwnedFd> {
    // A clone lies above the standard streams.
    rustix::fs::memfd_create("ferrite-heap", MemfdFlags::CLOEXEC | MemfdFlags::HUGETLB | MemfdFlags::HUGE_2MB)?
        .try_clone()
}

/// Charges these bytes of a segment against the commit limit or the pool now, so that no later touch can fail.
pub fn commit(segment: BorrowedFd, offsets: Range<usize>) -> io::Result<()> {
    // A signal undoes the whole call, so a long one would never end under a profiler's timer.
    for start in offsets.clone().step_by(HUGE_PAGE) {
        let len = HUGE_PAGE.min(offsets.end - start) as u64;
        rustix::io::retry_on_intr(|| rustix::fs::fallocate(segment, FallocateFlags::empty(), start as u64, len))?;
    }
    Ok(())
}
