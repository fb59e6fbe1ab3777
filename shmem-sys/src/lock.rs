//! Distributed locks.

use std::ffi::{c_int, c_long};

use shmem_core::Routine;
use shmem_core::lock::{Lock, PlacedLock};

/// C: `shmem_set_lock`
pub unsafe fn set_lock(r: Routine, lock: *mut c_long) {
    Lock::new(r, lock.cast()).set().unwrap_or_else(|error| error.end_job(r));
}

/// Returns 0 if it took the lock.
///
/// C: `shmem_test_lock`
pub unsafe fn test_lock(r: Routine, lock: *mut c_long) -> c_int {
    (!Lock::new(r, lock.cast()).try_set()).into()
}

/// C: `shmem_clear_lock`
/// Skipped at exit.
pub unsafe fn clear_lock(r: Routine, lock: *mut c_long) {
    Lock::new(r, lock.cast()).clear().unwrap_or_else(|error| error.end_job(r));
}

/// Takes the lock that is the word `lock` on `pe`, in order of arrival. The word starts as 0, and need exist on that PE
/// only. The same address on another PE is another lock.
///
/// C: `shmemx_set_lock_at`
pub unsafe fn set_lock_at(r: Routine, lock: *mut c_long, pe: c_int) {
    PlacedLock::new(r, lock.cast(), pe).set().unwrap_or_else(|error| error.end_job(r));
}

/// Returns 0 if it took the lock.
///
/// C: `shmemx_test_lock_at`
pub unsafe fn test_lock_at(r: Routine, lock: *mut c_long, pe: c_int) -> c_int {
    (!PlacedLock::new(r, lock.cast(), pe).try_set().unwrap_or_else(|error| error.end_job(r))).into()
}

/// Completes the default context first.
///
/// C: `shmemx_clear_lock_at`
/// Skipped at exit.
pub unsafe fn clear_lock_at(r: Routine, lock: *mut c_long, pe: c_int) {
    PlacedLock::new(r, lock.cast(), pe).clear().unwrap_or_else(|error| error.end_job(r));
}
