//! What is in no current standard, but in the programs that other libraries' users have.

use std::ffi::{CString, c_char, c_int, c_long, c_void};
use std::sync::LazyLock;
use std::time::Instant;

use shmem_core::atomic::Atomic;
use shmem_core::{Ctx, Routine, job};

/// Every object that has included `shmem.h` refers to it.
#[unsafe(export_name = "this_shmem_h_needs_ferrite_libshmem")]
static LIBRARY_MARK: c_char = 0;

/// Does nothing, since caches are coherent. Deprecated.
///
/// C: `shmem_set_cache_inv`, `shmem_clear_cache_inv`, `shmem_udcflush`
/// Fortran: `shmem_set_cache_inv`, `shmem_clear_cache_inv`, `shmem_udcflush`
pub fn manage_cache() {}

/// Does nothing, since caches are coherent. Deprecated.
///
/// C: `shmem_set_cache_line_inv`, `shmem_clear_cache_line_inv`, `shmem_udcflush_line`
/// Fortran: `shmem_set_cache_line_inv`, `shmem_clear_cache_line_inv`, `shmem_udcflush_line`
pub fn manage_cache_line(_dest: *mut c_void) {}

/// Deprecated: use shmem_global_exit.
///
/// C: `globalexit`
pub fn global_exit(r: Routine, status: c_int) -> ! {
    job::global_exit(r, status)
}

/// Returns the seconds since this PE's first call of it. The clock never goes back.
///
/// C: `shmemx_wtime`
/// Fortran: `shmemx_wtime`
pub fn wall_time() -> f64 {
    static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
    FIRST.elapsed().as_secs_f64()
}

/// Returns the name of this PE's host. The string is the library's.
///
/// C: `shmemx_nodename`
pub fn node_name() -> *mut c_char {
    static NAME: LazyLock<CString> = LazyLock::new(|| CString::new(job::inspect::host_name()).unwrap_or_default());
    NAME.as_ptr().cast_mut()
}

/// Deprecated: use shmem_long_atomic_swap. In C11 and C++ the name is a generic.
///
/// C: `shmem_swap`
pub unsafe fn swap(r: Routine, dest: *mut c_long, value: c_long, pe: c_int) -> c_long {
    Ctx::DEFAULT.fetch_atomic(r, Atomic::Swap(value), dest, pe)
}
