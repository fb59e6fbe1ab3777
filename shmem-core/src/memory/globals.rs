//! Moves the executable's global variables onto the PE's segment, in place, and gives a forked child its own.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};

use rustix::fs::{MemfdFlags, SeekFrom};
use rustix::mm::{MapFlags, MremapFlags, ProtFlags};

use super::image::Image;
use crate::{Routine, fail};

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

struct Moved {
    segment: OwnedFd,
    image: &'static Image,
}

/// Stores release and loads acquire, so that a thread that forks sees the record whole.
static MOVED: AtomicPtr<Moved> = AtomicPtr::new(null_mut());

fn moved() -> Option<&'static Moved> {
    // SAFETY: the record is leaked.
    unsafe { MOVED.load(Ordering::Acquire).as_ref() }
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
    static FORK_HANDLERS: Once = Once::new();
    // SAFETY: the handlers are plain functions of a library that is never unloaded.
    FORK_HANDLERS.call_once(|| unsafe {
        libc::pthread_atfork(Some(before_fork), Some(after_fork_in_parent), Some(after_fork_in_child));
    });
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

thread_local! {
    /// The private copy for the child of the fork that this thread is in.
    static SNAPSHOT: Cell<*mut u8> = const { Cell::new(null_mut()) };
}

/// Registered first, so it runs after every other prepare handler.
pub extern "C" fn before_fork() {
    let Some(Moved { segment, image }) = moved() else { return };
    let (len, flags) = (image.on_segment().len(), MapFlags::PRIVATE | MapFlags::NORESERVE);
    // SAFETY: a new mapping disturbs nothing.
    let Ok(snapshot) = (unsafe { rustix::mm::mmap_anonymous(null_mut(), len, READ_WRITE, flags) }) else { return };
    let base = image.on_segment().start;
    // Where the system gives shared memory huge pages, the segment has data around the variables too.
    for range in &image.variables {
        let (mut position, end) = ((range.start - base) as u64, (range.end - base) as u64);
        // Holes are skipped, so untouched pages stay untouched in both processes.
        while let Ok(start) = rustix::fs::seek(segment, SeekFrom::Data(position))
            && start < end
        {
            position = rustix::fs::seek(segment, SeekFrom::Hole(start)).map_or(end, |hole| hole.min(end));
            let (start, len) = (start as usize, (position - start) as usize);
            // SAFETY: the bytes are variables, and the snapshot is as long as their span.
            unsafe { crate::copy::bytes(snapshot.cast::<u8>().add(start), (base + start) as _, len) };
        }
    }
    SNAPSHOT.set(snapshot.cast());
}

pub extern "C" fn after_fork_in_parent() {
    let snapshot = SNAPSHOT.replace(null_mut());
    if let Some(moved) = moved().filter(|_| !snapshot.is_null()) {
        // SAFETY: `before_fork` mapped this, and only the child uses it.
        let _ = unsafe { rustix::mm::munmap(snapshot.cast(), moved.image.on_segment().len()) };
    }
}

/// Registered first, so it runs before any other child handler can write to the parent's variables.
pub extern "C" fn after_fork_in_child() {
    let Some(Moved { image, .. }) = moved() else { return };
    let snapshot = SNAPSHOT.replace(null_mut());
    for range in &image.variables {
        let (from, len) = (snapshot.wrapping_add(range.start - image.on_segment().start).cast(), range.len());
        // SAFETY: the child has one thread, and the snapshot holds the variables as they were at the fork.
        let swap = || unsafe { rustix::mm::mremap_fixed(from, len, len, MremapFlags::MAYMOVE, range.start as *mut _) };
        if snapshot.is_null() || swap().is_err() {
            fail(Routine(&"fork"), "no memory for the child's copy of the global variables");
        }
    }
    MOVED.store(null_mut(), Ordering::Release);
}

/// In a fully static program the C library's variables are shared too, and its `fork` resets them in the child before
/// any handler runs. There `oshcc` routes the system call through here, so that the child has its copy by then.
#[unsafe(no_mangle)]
extern "C" fn ferrite_fork_with_own_variables(fork: extern "C" fn() -> libc::pid_t) -> libc::pid_t {
    // The handler's snapshot is from before the C library took its locks.
    after_fork_in_parent();
    before_fork();
    let child = fork();
    if child == 0 {
        after_fork_in_child()
    } else {
        after_fork_in_parent()
    }
    child
}
