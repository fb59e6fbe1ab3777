//! Moves the executable's global variables onto the PE's segment, in place.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use rustix::fs::MemfdFlags;
use rustix::mm::{MapFlags, ProtFlags};

use super::image::Image;
use crate::{Routine, fail};

pub(super) const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub(super) struct Moved {
    pub segment: OwnedFd,
    pub image: &'static Image,
}

/// Stores release and loads acquire, so that a thread that forks sees the record whole.
static MOVED: AtomicPtr<Moved> = AtomicPtr::new(null_mut());

pub(super) fn moved() -> Option<&'static Moved> {
    // SAFETY: the record is leaked.
    unsafe { MOVED.load(Ordering::Acquire).as_ref() }
}

/// For a forked child, once the variables are its own again.
pub(super) fn forget() {
    MOVED.store(null_mut(), Ordering::Release);
}

/// The segment whose start holds the variables, if they were moved.
pub fn segment() -> Option<BorrowedFd<'static>> {
    moved().map(|moved| moved.segment.as_fd())
}

pub fn new_segment() -> io::Result<OwnedFd> {
    let segment = rustix::fs::memfd_create("ferrite", MemfdFlags::CLOEXEC)?;
    // With a standard stream closed, the program's output would otherwise land in its variables.
    Ok(rustix::io::fcntl_dupfd_cloexec(segment, 3)?)
}

/// Moves the variables unless another thread could write to them meanwhile. If they stay, requests serve them.
pub fn share() {
    let alone = || std::fs::metadata("/proc/self/task").is_ok_and(|tasks| tasks.nlink() == 3);
    if moved().is_some() || !alone() {
        return;
    }
    if let Ok(record) = move_variables() {
        MOVED.store(Box::into_raw(Box::new(record)), Ordering::Release);
    }
}

fn move_variables() -> io::Result<Moved> {
    let (image, segment) = (Image::of_executable(), new_segment()?);
    let span = image.on_segment();
    if span.len() > super::limits::file_size() {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    rustix::fs::ftruncate(&segment, span.len() as u64)?;
    let pagemap = File::open("/proc/self/pagemap")?;
    // From the first copy to the last mapping nothing may write a global. In a static link that includes our own and
    // the C library's, so the loop makes raw system calls and does not allocate.
    for range in &image.variables {
        let file_offset = |address: usize| (address - span.start) as u64;
        let zeroed = image.zeroed_from(range);
        write_pages(&segment, range.start..zeroed, file_offset(range.start))?;
        for_each_used_run(&pagemap, zeroed..range.end, |run| {
            write_pages(&segment, run.clone(), file_offset(run.start))
        })?;
        let flags = MapFlags::SHARED | MapFlags::FIXED;
        // SAFETY: the new pages hold the same bytes as the old, and this is the only thread.
        let mapped = unsafe {
            rustix::mm::mmap(range.start as *mut _, range.len(), READ_WRITE, flags, &segment, file_offset(range.start))
        };
        if let Err(error) = mapped {
            fail(Routine(&"start-up"), format_args!("cannot share the program's global variables: {error}"));
        }
    }
    Ok(Moved { segment, image })
}

fn write_pages(segment: &OwnedFd, mut pages: Range<usize>, mut offset: u64) -> io::Result<()> {
    while !pages.is_empty() {
        // SAFETY: the pages are mapped, and no other thread exists.
        let bytes = unsafe { std::slice::from_raw_parts(pages.start as *const u8, pages.len()) };
        let written = rustix::io::retry_on_intr(|| rustix::io::pwrite(segment, bytes, offset))?;
        pages.start += written;
        offset += written as u64;
    }
    Ok(())
}

/// Visits the runs of pages that are in memory or in swap. The others were never touched, and are zero.
fn for_each_used_run(
    pagemap: &File,
    pages: Range<usize>,
    mut visit: impl FnMut(Range<usize>) -> io::Result<()>,
) -> io::Result<()> {
    const ENTRIES: usize = 2048;
    let is_used = |entry: &u64| entry >> 62 != 0;
    let page = rustix::param::page_size();
    let mut entries = [0u64; ENTRIES];
    for mut address in pages.clone().step_by(ENTRIES * page) {
        let entries = &mut entries[..ENTRIES.min((pages.end - address) / page)];
        pagemap.read_exact_at(bytemuck::cast_slice_mut(entries), (address / page * 8) as u64)?;
        for run in entries.chunk_by(|a, b| is_used(a) == is_used(b)) {
            if is_used(&run[0]) {
                visit(address..address + run.len() * page)?;
            }
            address += run.len() * page;
        }
    }
    Ok(())
}
