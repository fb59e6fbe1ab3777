//! Keeps a forked child from writing to its parent's memory. It gets a copy of the global variables, and a
//! copy-on-write view of the heap, which costs the same whatever the heap's size.

use std::cell::Cell;
use std::io;
use std::ops::Range;
use std::ptr::null_mut;

use rustix::mm::{Advice, MapFlags, MprotectFlags, MremapFlags, ProtFlags};

use super::HUGE_PAGE;
use super::globals::{MOVED, Moved};
use super::mapping::{READ_WRITE, resident};
use super::segment::Descriptor;
use super::space::Space;
use crate::os::atomic_ref::AtomicRef;
use crate::os::standstill;
use crate::{Routine, fail};

/// How a child gets its view of the heap.
pub enum PrivateHeap {
    /// The address of the first page of a copy-on-write mapping. It can grow into the whole mapping when the segment's
    /// descriptor is long gone, and until then takes no addresses to speak of.
    FirstPage(usize),
    /// For a heap from hugetlbfs, whose mappings cannot grow, or one with holes, which is mapped a step at a time.
    File { file: &'static Descriptor, offset: usize, has_holes: bool },
}

impl PrivateHeap {
    pub fn new((file, offset): (&'static Descriptor, usize), is_from_pool: bool, has_holes: bool) -> io::Result<Self> {
        let Some(segment) = file.get().filter(|_| !is_from_pool && !has_holes) else {
            return Ok(Self::File { file, offset, has_holes });
        };
        let (page, flags) = (rustix::param::page_size(), MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: a new mapping disturbs nothing.
        unsafe {
            let start = rustix::mm::mmap(null_mut(), page, ProtFlags::READ, flags, segment, offset as u64)?;
            rustix::mm::madvise(start, page, Advice::LinuxDontDump)?;
            Ok(Self::FirstPage(start.addr()))
        }
    }

    /// Takes the place of the shared mapping at `heap`, and lets the process write to the parts `in_use`.
    ///
    /// # Safety
    /// `heap` maps the file from the offset on. The process has one thread, and does not call this again.
    unsafe fn replace(&self, heap: Range<usize>, in_use: [Range<usize>; 2]) -> io::Result<()> {
        let is_mapped = |address: usize| resident(address..address + 1, &mut [0]).is_some();
        // SAFETY: the same bytes come back at the same addresses.
        unsafe {
            match *self {
                Self::FirstPage(page) => {
                    // Both mappings at once might exceed `ulimit -v`.
                    rustix::mm::munmap(heap.start as *mut _, heap.len())?;
                    let (len, flags) = (rustix::param::page_size(), MremapFlags::MAYMOVE);
                    rustix::mm::mremap_fixed(page as *mut _, len, heap.len(), flags, heap.start as *mut _)?;
                    for part in in_use {
                        // A strict kernel may refuse the charge. A child that only calls `exec` must not fail for that.
                        let _ = rustix::mm::mprotect(
                            part.start as _,
                            part.len(),
                            MprotectFlags::READ | MprotectFlags::WRITE,
                        );
                    }
                }
                Self::File { file, offset, has_holes } => {
                    let (file, step) = (file.get(), if has_holes { HUGE_PAGE } else { heap.len() });
                    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED;
                    for start in heap.clone().step_by(step).filter(|&start| is_mapped(start)) {
                        let (offset, start) = ((offset + start - heap.start) as u64, start as *mut _);
                        // What cannot be mapped again is missing in the child, which may only want to call `exec`.
                        match file.map(|file| rustix::mm::mmap(start, step, READ_WRITE, flags, file, offset)) {
                            Some(Ok(_)) => rustix::mm::madvise(start, step, Advice::LinuxDontDump)?,
                            _ => rustix::mm::munmap(start, step)?,
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// The space whose heap this process shares. A static, because fork handlers have no argument.
static SPACE: AtomicRef<Space> = AtomicRef::none();

/// From now on a forked child gets its own view of this space's heap.
pub fn guard_heap(space: &'static Space) {
    SPACE.store(Some(space));
}

/// For before the program registers handlers of its own.
pub fn register_handlers() {
    // SAFETY: the handlers are plain functions of a library that is never unloaded.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork_in_parent), Some(after_fork_in_child)) };
}

thread_local! {
    /// The private copy for the child of the fork that this thread is in.
    static SNAPSHOT: Cell<*mut u8> = const { Cell::new(null_mut()) };
}

/// Registered first, so it runs after every other prepare handler.
extern "C" fn before_fork() {
    let Some(moved @ Moved { image, .. }) = MOVED.load() else { return };
    let Some(snapshot) = new_snapshot(image.on_segment().len()) else { return };
    let base = image.on_segment().start;
    for range in &image.variables {
        // Holes are skipped, so untouched pages stay untouched in both processes.
        let copied = moved.for_each_used_run(range, |run| {
            // SAFETY: the bytes are variables, and the snapshot is as long as their span.
            unsafe { crate::data::copy::bytes(snapshot.add(run.start - base), run.start as _, run.len()) };
            Ok(())
        });
        copied.expect("only a visit can fail");
    }
    SNAPSHOT.set(snapshot);
}

/// Memory that starts a huge page, as large variables do on their segment. So a huge page that a copy brings covers the
/// same variables as it would have without us, and stays whole when it moves into their place.
fn new_snapshot(len: usize) -> Option<*mut u8> {
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
    // SAFETY: a new mapping disturbs nothing, and only its own ends are cut off.
    unsafe {
        let room = rustix::mm::mmap_anonymous(null_mut(), len + HUGE_PAGE, READ_WRITE, flags).ok()?;
        let before = room.addr().next_multiple_of(HUGE_PAGE) - room.addr();
        let _ = rustix::mm::munmap(room, before);
        let _ = rustix::mm::munmap(room.byte_add(before + len), HUGE_PAGE - before);
        Some(room.byte_add(before).cast())
    }
}

extern "C" fn after_fork_in_parent() {
    let snapshot = SNAPSHOT.replace(null_mut());
    if let Some(moved) = MOVED.load().filter(|_| !snapshot.is_null()) {
        // SAFETY: `before_fork` mapped this, and only the child uses it.
        let _ = unsafe { rustix::mm::munmap(snapshot.cast(), moved.image.on_segment().len()) };
    }
}

/// Registered first, so it runs before any other child handler can write to the parent's variables.
extern "C" fn after_fork_in_child() {
    // In a static link our own statics are among the variables, so those come first.
    take_own_variables();
    take_own_heap();
}

fn take_own_heap() {
    let Some(space) = SPACE.take() else { return };
    // A thread that held the lock at the fork does not exist here, and may have left the records half written.
    let in_use = match space.heap.is_locked() {
        true => [space.heap_range(), 0..0],
        // SAFETY: the child has one thread.
        false => unsafe { &*space.heap.data_ptr() }.ends(),
    };
    // SAFETY: the child has one thread, and has forgotten the space.
    if let Err(error) = unsafe { space.private_heap.replace(space.heap_range(), in_use) } {
        fail(Routine(&"fork"), format_args!("cannot give the child its own view of the heap: {error}"));
    }
}

fn take_own_variables() {
    let Some(Moved { image, .. }) = MOVED.load() else { return };
    let snapshot = SNAPSHOT.replace(null_mut());
    for range in &image.variables {
        let (from, len) = (snapshot.wrapping_add(range.start - image.on_segment().start).cast(), range.len());
        // SAFETY: no other thread has run since the snapshot of the variables was taken.
        let swap = || unsafe { rustix::mm::mremap_fixed(from, len, len, MremapFlags::MAYMOVE, range.start as *mut _) };
        if snapshot.is_null() || swap().is_err() {
            fail(Routine(&"fork"), "no memory for the child's copy of the global variables");
        }
    }
    MOVED.store(None);
}

/// Moves the variables back to private memory, as if this process were its own child. Returns whether it has.
pub(super) fn unshare_variables() -> bool {
    let swap = || {
        before_fork();
        let has_snapshot = !SNAPSHOT.get().is_null();
        if has_snapshot {
            take_own_variables();
        }
        has_snapshot
    };
    standstill::run(swap) == Some(true)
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
