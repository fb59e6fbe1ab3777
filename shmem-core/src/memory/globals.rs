//! Moves the executable's global variables onto the PE's segment, in place.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::fs::{MemfdFlags, OFlags};
use rustix::mm::MapFlags;

use super::huge::{AtTouch, Support};
use super::image::Image;
use super::mapping::{READ_WRITE, ask_for_huge_pages};
use super::segment::{self, Descriptor};
use super::{HUGE_PAGE, fork, limits, residency};
use crate::os::atomic_ref::AtomicRef;
use crate::os::{loader, standstill, threads};
use crate::settings::Environment;
use crate::tuning::MAX_UNSHARED_BYTES;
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
pub(super) static MOVED: AtomicRef<Moved> = AtomicRef::none();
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
    let is_allowed = Environment::default().share_globals() != Ok(Some(false));
    WANTED.store(is_allowed && (fork_is_wrapped || !has_own_c_library), Ordering::Relaxed);
    // Before `main`, any other threads are those that libraries have just started.
    share_if(|| loader::is_starting_program(c"pshmem_init") || disturbs_nobody());
}

/// Moves the variables if they are not on a segment, or if theirs has lost its descriptor. If they stay, requests serve
/// them.
pub fn share() {
    share_if(disturbs_nobody);
}

/// Whether the running program would not notice that its threads are held and its variables' pages replaced.
fn disturbs_nobody() -> bool {
    threads::others_are_idle() && !limits::has_pinned_pages()
}

fn share_if(may_hold_threads: impl FnOnce() -> bool) {
    if WANTED.load(Ordering::Relaxed) && segment().is_none() && (threads::count() == Some(1) || may_hold_threads()) {
        let _ = move_variables();
    }
}

fn move_variables() -> io::Result<()> {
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
    let pagemap = File::open("/proc/self/pagemap")?;
    // The record of a move that fails is leaked too: it is made now, as nothing may allocate while threads are held.
    let record = &*Box::leak(Box::new(Moved { segment: Descriptor::kept_for(segment.as_fd())?, image }));
    // SAFETY: no other thread runs.
    let moved = standstill::run(|| unsafe { copy_and_map(record, segment.as_fd(), &pagemap) });
    let mapped = moved.ok_or(io::ErrorKind::ResourceBusy)??;
    if let Err(error) = mapped {
        fail(Routine(&"start-up"), format_args!("cannot share the program's global variables: {error}"));
    }
    if would_have_huge_pages(image) && Support::get().at_touch == AtTouch::Advised {
        image.variables.iter().cloned().for_each(ask_for_huge_pages);
    }
    Ok(())
}

/// Whether the variables would get huge pages in private memory.
fn would_have_huge_pages(image: &Image) -> bool {
    image.span().len() >= HUGE_PAGE && Support::get().has_private
}

/// For a PE that has no neighbours: moves the variables back to private memory, if only there can they get huge pages.
pub fn unshare_if_faster() {
    let Some(Moved { segment, image }) = MOVED.load() else { return };
    // A thread that we have just started has yet to take its name, and a pool may still spin.
    let may_move = || {
        (0..10).any(|attempt| {
            std::thread::sleep(attempt * Duration::from_micros(500));
            disturbs_nobody()
        })
    };
    let is_faster = would_have_huge_pages(image) && !Support::get().has_any();
    if let Some(file) = segment.get().filter(|_| is_faster && segment.used_bytes() <= MAX_UNSHARED_BYTES)
        && may_move()
        && fork::unshare_variables()
    {
        let _ = rustix::fs::ftruncate(file, 0);
    }
}

/// After the outer error the variables are as they were, and after the inner one they may be half moved.
///
/// # Safety
/// No other thread runs.
unsafe fn copy_and_map(
    record: &'static Moved,
    segment: BorrowedFd,
    pagemap: &File,
) -> io::Result<rustix::io::Result<()>> {
    let (image, earlier) = (record.image, MOVED.load());
    let base = image.on_segment().start;
    // From the first copy to the last mapping nothing may write a global. In a static link that includes our own and
    // the C library's, so the loops make raw system calls and do not allocate.
    let copy = |run: Range<usize>| {
        // SAFETY: the pages are mapped, and the caller vouches for the threads.
        unsafe { write_memory(segment, run.clone(), run.start - base) }
    };
    for range in &image.variables {
        if let Some(earlier) = earlier {
            earlier.for_each_used_run(range, copy)?;
        } else {
            let zeroed = image.zeroed_from(range);
            copy(range.start..zeroed)?;
            residency::for_each_private_run(pagemap, zeroed..range.end, copy)?;
        }
    }
    let mapped = image.variables.iter().try_for_each(|range| {
        let (flags, offset) = (MapFlags::SHARED | MapFlags::FIXED, (range.start - base) as u64);
        // SAFETY: the new pages hold the same bytes as the old.
        unsafe { rustix::mm::mmap(range.start as *mut _, range.len(), READ_WRITE, flags, segment, offset) }.map(drop)
    });
    MOVED.store(Some(record));
    Ok(mapped)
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
