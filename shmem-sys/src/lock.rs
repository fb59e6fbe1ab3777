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
pub unsafe fn clear_lock(r: Routine, lock: *mut c_long) {
    lock::release(r, lock.cast());
}
