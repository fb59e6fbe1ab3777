//! Moves the executable's global variables onto the PE's segment, in place.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_utils::atomic::AtomicCell;
use rustix::fs::{MemfdFlags, OFlags};
use rustix::mm::MapFlags;

use super::image::Image;
use super::mapping::READ_WRITE;
use super::segment::{self, Descriptor};
use super::{limits, residency};
use crate::os::loader;
use crate::{Routine, fail};

pub(super) struct Moved {
    segment: &'static Descriptor,
    pub image: &'static Image,
}

impl Moved {
    /// Visits runs of addresses that together hold all of a range's data. The rest of the range is zero.
    pub fn for_each_used_run(
        &self,
        variables: &Range<usize>,
        mut visit: impl FnMut(Range<usize>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (base, mut position) = (self.image.on_segment().start, variables.start);
        while position < variables.end {
            let Some(data) = self.segment.next_data(position - base) else {
                return residency::for_each_shared_run(position..variables.end, visit);
            };
            // Where the system gives shared memory huge pages, the segment has data around the variables too.
            let [start, end] = [data.start, data.end].map(|offset| base.saturating_add(offset).min(variables.end));
            visit(start..end)?;
            position = end;
        }
        Ok(())
    }
}

// These are statics because the variables move before `main`, and fork handlers read them.
pub(super) static MOVED: AtomicCell<Option<&Moved>> = AtomicCell::new(None);
/// Whether the variables are to be moved. Relaxed: it is set while the library loads.
static WANTED: AtomicBool = AtomicBool::new(false);

/// The segment whose start holds the variables, if they were moved and the program has left its descriptor alone.
pub fn segment() -> Option<BorrowedFd<'static>> {
    MOVED.load()?.segment.get()
}

pub fn new_segment() -> io::Result<OwnedFd> {
    let segment = rustix::fs::memfd_create("ferrite", MemfdFlags::CLOEXEC)?;
    // Otherwise each neighbour's `mmap` updates the time of access.
    let _ = rustix::fs::fcntl_setfl(&segment, OFlags::NOATIME);
    // A clone lies above the standard streams. With one of them closed, the program's output would land in its variables.
    segment.try_clone()
}

/// For a front end whose programs have symmetric variables, as the library loads: lets neighbours map them.
///
/// The variables of a fully static program include the C library's, which `fork` resets in the child before any handler
/// can give it a copy. So they stay where they are unless the link has routed `fork` through us.
pub fn share_variables(fork_is_wrapped: bool) {
    let has_own_c_library = loader::find_map(|executable| Some(executable.is_fully_static())) != Some(false);
    WANTED.store(fork_is_wrapped || !has_own_c_library, Ordering::Relaxed);
    share();
}

/// Moves the variables unless another thread could write to them meanwhile. If they stay, requests serve them. Variables
/// whose segment has lost its descriptor move again, to a new one.
pub fn share() {
    let alone = || std::fs::metadata("/proc/self/task").is_ok_and(|tasks| tasks.nlink() == 3);
    if !WANTED.load(Ordering::Relaxed) || segment().is_some() || !alone() {
        return;
    }
    if let Ok(record) = move_variables() {
        MOVED.store(Some(Box::leak(Box::new(record))));
    }
}

fn move_variables() -> io::Result<Moved> {
    let (image, segment) = (Image::of_executable(), new_segment()?);
    let span = image.on_segment();
    if span.len() > limits::file_size() {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    rustix::fs::ftruncate(&segment, span.len() as u64)?;
    if limits::is_strict() {
        for range in &image.variables {
            segment::commit(segment.as_fd(), range.start - span.start..range.end - span.start)?;
        }
    }
    let (pagemap, earlier) = (File::open("/proc/self/pagemap")?, MOVED.load());
    let record = Moved { segment: Descriptor::kept_for(segment.as_fd())?, image };
    // From the first copy to the last mapping nothing may write a global. In a static link that includes our own and
    // the C library's, so the loops make raw system calls and do not allocate.
    let copy = |run: Range<usize>| {
        // SAFETY: the pages are mapped, and no other thread exists.
        unsafe { write_memory(segment.as_fd(), run.clone(), run.start - span.start) }
    };
    for range in &image.variables {
        if let Some(earlier) = earlier {
            earlier.for_each_used_run(range, copy)?;
        } else {
            let zeroed = image.zeroed_from(range);
            copy(range.start..zeroed)?;
            residency::for_each_private_run(&pagemap, zeroed..range.end, copy)?;
        }
    }
    for range in &image.variables {
        let (flags, offset) = (MapFlags::SHARED | MapFlags::FIXED, (range.start - span.start) as u64);
        // SAFETY: the new pages hold the same bytes as the old, and this is the only thread.
        let mapped =
            unsafe { rustix::mm::mmap(range.start as *mut _, range.len(), READ_WRITE, flags, &segment, offset) };
        if let Err(error) = mapped {
            fail(Routine(&"start-up"), format_args!("cannot share the program's global variables: {error}"));
        }
    }
    Ok(record)
}

/// Copies bytes of the executable to a segment. The kernel reads them, as a sanitizer would object to its red zones.
///
/// # Safety
/// The addresses are readable, and no other thread writes to them.
pub(super) unsafe fn write_memory(
    segment: BorrowedFd,
    mut addresses: Range<usize>,
    mut offset: usize,
) -> io::Result<()> {
    while !addresses.is_empty() {
        // SAFETY: the caller's promise.
        let bytes = unsafe { std::slice::from_raw_parts(addresses.start as *const u8, addresses.len()) };
        let written = rustix::io::retry_on_intr(|| rustix::io::pwrite(segment, bytes, offset as u64))?;
        addresses.start += written;
        offset += written;
    }
    Ok(())
}
