//! Finds the sanitizers that run in this process, and keeps the library's own work from ThreadSanitizer.
//!
//! The library is not instrumented. ThreadSanitizer sees its calls of `malloc`, `free` and `memcpy`, but not the atomics
//! and futexes that order them, and would report each as a race.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::sync::LazyLock;

/// The function of a sanitizer's interface with this name, if the program has it.
///
/// # Safety
/// `F` is the type of a pointer to that function.
pub unsafe fn function<F: Copy>(name: &CStr) -> Option<F> {
    const { assert!(size_of::<Option<F>>() == size_of::<*mut c_void>()) };
    // SAFETY: the caller's promise, and a null pointer is `None`.
    unsafe { std::mem::transmute_copy(&libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())) }
}

/// Whether valgrind's default tool runs this process. Its profilers must see the library as it is without tools.
pub fn is_under_memcheck() -> bool {
    std::env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("vgpreload_memcheck"))
}

/// Whether this process has AddressSanitizer, ThreadSanitizer or memcheck.
pub fn is_any_present() -> bool {
    // SAFETY: the function is not called.
    let has_asan = unsafe { function::<extern "C" fn()>(c"__asan_poison_memory_region") }.is_some();
    has_asan || IGNORING.is_some() || is_under_memcheck()
}

/// The functions with which a thread begins and ends being ignored.
static IGNORING: LazyLock<Option<(extern "C" fn(), extern "C" fn())>> = LazyLock::new(|| {
    // SAFETY: neither takes or returns anything.
    unsafe { function(c"__tsan_ignore_thread_begin").zip(function(c"__tsan_ignore_thread_end")) }
});

thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

/// Has ThreadSanitizer ignore this thread's accesses until [`unhide_thread`]. The pairs nest.
pub fn hide_thread() {
    if let Some((begin, _)) = *IGNORING {
        DEPTH.set(DEPTH.get() + 1);
        begin();
    }
}

pub fn unhide_thread() {
    if DEPTH.get() > 0
        && let Some((_, end)) = *IGNORING
    {
        DEPTH.set(DEPTH.get() - 1);
        end();
    }
}

/// Runs `work` between the two.
pub fn hidden<R>(work: impl FnOnce() -> R) -> R {
    hide_thread();
    let result = work();
    unhide_thread();
    result
}

/// For a thread that ends the process. If it were still hidden, ThreadSanitizer would complain and change the status.
pub(crate) fn prepare_exit() {
    (0..DEPTH.get()).for_each(|_| unhide_thread());
}
