//! Distributed locks.

use std::ffi::{c_int, c_long};

use shmem_core::lock::{Error, Lock, PlacedLock};
use shmem_core::{Routine, fail};

#[cold]
fn end_job(r: Routine, error: Error) -> ! {
    let message = match error {
        Error::Departed(departed) => departed.end_job(r, None),
        Error::NotHeld(address, home) => {
            let home = home.map_or(String::new(), |pe| format!(" on PE {pe}"));
            format!("this PE does not hold the lock at {address:#x}{home}: set it first")
        }
        Error::HeldAlready(address, home) => {
            format!("this thread holds the lock at {address:#x} on PE {home} already: clear it first")
        }
        Error::TooMany(limit) => format!("this PE holds {limit} locks, which is the limit: clear some first"),
    };
    fail(r, message)
}

/// Takes a lock, in order of arrival. `lock` is symmetric, and starts as 0 on every PE.
///
/// C: `shmem_set_lock`
pub unsafe fn set_lock(r: Routine, lock: *mut c_long) {
    Lock::new(r, lock.cast()).set().unwrap_or_else(|error| end_job(r, error));
}

/// Takes a lock if it is free. Returns 0 if it took the lock, and else 1.
///
/// C: `shmem_test_lock`
pub unsafe fn test_lock(r: Routine, lock: *mut c_long) -> c_int {
    (!Lock::new(r, lock.cast()).try_set()).into()
}

/// Completes the default context, and releases a lock that this PE holds.
///
/// C: `shmem_clear_lock`
/// Skipped at exit.
pub unsafe fn clear_lock(r: Routine, lock: *mut c_long) {
    Lock::new(r, lock.cast()).clear().unwrap_or_else(|error| end_job(r, error));
}

/// Takes the lock that is the word `lock` on `pe`, in order of arrival. The word starts as 0, and need exist on that PE
/// only. The same address on another PE is another lock.
///
/// C: `shmemx_set_lock_at`
pub unsafe fn set_lock_at(r: Routine, lock: *mut c_long, pe: c_int) {
    PlacedLock::new(r, lock.cast(), pe).set().unwrap_or_else(|error| end_job(r, error));
}

/// Takes the lock of shmemx_set_lock_at if it is free. Returns 0 if it took the lock, and else 1.
///
/// C: `shmemx_test_lock_at`
pub unsafe fn test_lock_at(r: Routine, lock: *mut c_long, pe: c_int) -> c_int {
    (!PlacedLock::new(r, lock.cast(), pe).try_set().unwrap_or_else(|error| end_job(r, error))).into()
}

/// Completes the default context, and releases the lock of shmemx_set_lock_at.
///
/// C: `shmemx_clear_lock_at`
/// Skipped at exit.
pub unsafe fn clear_lock_at(r: Routine, lock: *mut c_long, pe: c_int) {
    PlacedLock::new(r, lock.cast(), pe).clear().unwrap_or_else(|error| end_job(r, error));
}
