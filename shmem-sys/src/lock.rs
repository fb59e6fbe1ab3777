//! Distributed locks.

use std::ffi::{c_int, c_long};

use shmem_core::{Routine, lock};

/// C: `shmem_set_lock`
pub unsafe fn set_lock(r: Routine, lock: *mut c_long) {
    lock::acquire(r, lock.cast());
}

/// Returns 0 if it took the lock.
///
/// C: `shmem_test_lock`
pub unsafe fn test_lock(r: Routine, lock: *mut c_long) -> c_int {
    (!lock::try_acquire(r, lock.cast())).into()
}

/// C: `shmem_clear_lock`
/// Skipped at exit.
pub unsafe fn clear_lock(r: Routine, lock: *mut c_long) {
    lock::release(r, lock.cast());
}

/// Takes the lock that is the word `lock` on `pe`, in order of arrival. The word starts as 0, and need exist on that PE
/// only. The same address on another PE is another lock.
///
/// C: `shmemx_set_lock_at`
pub unsafe fn set_lock_at(r: Routine, lock: *mut c_long, pe: c_int) {
    lock::acquire_at(r, lock.cast(), pe);
}

/// Returns 0 if it took the lock.
///
/// C: `shmemx_test_lock_at`
pub unsafe fn test_lock_at(r: Routine, lock: *mut c_long, pe: c_int) -> c_int {
    (!lock::try_acquire_at(r, lock.cast(), pe)).into()
}

/// Completes the default context first.
///
/// C: `shmemx_clear_lock_at`
/// Skipped at exit.
pub unsafe fn clear_lock_at(r: Routine, lock: *mut c_long, pe: c_int) {
    lock::release_at(r, lock.cast(), pe);
}
