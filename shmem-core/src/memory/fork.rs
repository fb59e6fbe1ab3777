//! Gives a forked child a private copy of the global variables, which it would otherwise share with its parent.

use std::cell::Cell;
use std::ptr::null_mut;

use rustix::fs::SeekFrom;
use rustix::mm::{MapFlags, MremapFlags};

use super::globals::{self, Moved, READ_WRITE, moved};
use crate::{Routine, fail};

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

extern "C" fn after_fork_in_parent() {
    let snapshot = SNAPSHOT.replace(null_mut());
    if let Some(moved) = moved().filter(|_| !snapshot.is_null()) {
        // SAFETY: `before_fork` mapped this, and only the child uses it.
        let _ = unsafe { rustix::mm::munmap(snapshot.cast(), moved.image.on_segment().len()) };
    }
}

/// Registered first, so it runs before any other child handler can write to the parent's variables.
extern "C" fn after_fork_in_child() {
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
    globals::forget();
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
