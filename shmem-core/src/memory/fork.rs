//! Keeps a forked child from writing to its parent's memory. It gets a copy of the global variables, and a
//! copy-on-write view of the heap, which costs the same whatever the heap's size.

use std::cell::Cell;
use std::ptr::null_mut;

use crossbeam_utils::atomic::AtomicCell;
use rustix::mm::{MapFlags, MremapFlags};

use super::globals::{MOVED, Moved};
use super::mapping::READ_WRITE;
use super::space::Space;
use crate::{Routine, fail};

/// The space whose heap this process shares. A static, because fork handlers have no argument.
static SPACE: AtomicCell<Option<&Space>> = AtomicCell::new(None);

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
    let (len, flags) = (image.on_segment().len(), MapFlags::PRIVATE | MapFlags::NORESERVE);
    // SAFETY: a new mapping disturbs nothing.
    let Ok(snapshot) = (unsafe { rustix::mm::mmap_anonymous(null_mut(), len, READ_WRITE, flags) }) else { return };
    let base = image.on_segment().start;
    for range in &image.variables {
        // Holes are skipped, so untouched pages stay untouched in both processes.
        let copied = moved.for_each_used_run(range, |run| {
            // SAFETY: the bytes are variables, and the snapshot is as long as their span.
            unsafe { crate::data::copy::bytes(snapshot.cast::<u8>().add(run.start - base), run.start as _, run.len()) };
            Ok(())
        });
        copied.expect("only a visit can fail");
    }
    SNAPSHOT.set(snapshot.cast());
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
        // SAFETY: the child has one thread, and the snapshot holds the variables as they were at the fork.
        let swap = || unsafe { rustix::mm::mremap_fixed(from, len, len, MremapFlags::MAYMOVE, range.start as *mut _) };
        if snapshot.is_null() || swap().is_err() {
            fail(Routine(&"fork"), "no memory for the child's copy of the global variables");
        }
    }
    MOVED.store(None);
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
