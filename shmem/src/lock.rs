//! Locks over the whole job.

use shmem_core::{Routine, lock};

use crate::mode::Locking;
use crate::{Error, Sym, Team};

/// A lock that one thread of one PE holds at a time. PEs get it in the order in which they ask.
///
/// ```
/// shmem::testing::run(4, |world| {
///     let (lock, total) = (shmem::Lock::new(world)?, world.value(0)?);
///     {
///         let _guard = lock.lock();
///         total.put(0, total.get(0) + 1);
///     }
///     world.barrier();
///     assert_eq!(total.get(0), 4);
///     Ok(())
/// });
/// ```
#[derive(Debug)]
pub struct Lock<'job>(Sym<'job, u64, Locking>);

impl<'job> Lock<'job> {
    /// Allocates a lock. Collective.
    ///
    /// # Panics
    /// Unless `world` is the team of all PEs, any of which may keep the lock's queue.
    #[track_caller]
    pub fn new(world: &mut Team<'job>) -> Result<Self, Error> {
        assert!(world.is_world(), "a lock needs the team that shmem::run gave");
        world.allocate(Routine(&"Lock::new"), 1, true).map(Self)
    }

    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) -> LockGuard<'_> {
        // SAFETY: every PE has the word, and uses it as a lock alone.
        unsafe { lock::acquire(Routine(&"Lock::lock"), self.0.as_ptr()) };
        LockGuard(self)
    }

    /// Takes the lock if it is free.
    pub fn try_lock(&self) -> Option<LockGuard<'_>> {
        // SAFETY: as in `lock`.
        unsafe { lock::try_acquire(Routine(&"Lock::try_lock"), self.0.as_ptr()) }.then(|| LockGuard(self))
    }

    /// Reclaims the lock, as [`Sym::free`] does. Collective.
    #[track_caller]
    pub fn free(self, world: &mut Team) {
        self.0.free(world);
    }
}

/// Holds a [`Lock`]. Dropping it completes this PE's puts and atomics, and passes the lock on.
#[derive(Debug)]
#[must_use = "the lock is released when the guard is dropped"]
pub struct LockGuard<'a>(&'a Lock<'a>);

impl Drop for LockGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: as in `Lock::lock`.
        unsafe { lock::release(Routine(&"LockGuard::drop"), self.0.0.as_ptr()) }
    }
}
