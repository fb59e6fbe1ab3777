//! Locks: over the whole job, and on a chosen PE.

use std::marker::PhantomData;

use shmem_core::{Routine, fail, lock};

use crate::allocate::LINE;
use crate::mode::{Locking, PlacedLocking};
use crate::tools::enter;
use crate::wait::polled;
use crate::{Error, Sym, Team};

const WORDS_IN_LINE: usize = LINE / size_of::<u64>();

#[cold]
fn end_job(routine: Routine, error: lock::Error) -> ! {
    let message = match error {
        lock::Error::Departed(departed) => departed.end_job(routine, None),
        lock::Error::NotHeld(address, _) => format!("the lock at {address:#x} was overwritten while a guard held it"),
        lock::Error::HeldAlready(address, home) => {
            format!("this thread holds the lock at {address:#x} on PE {home} already: drop its guard first")
        }
        lock::Error::TooMany(limit) => {
            format!("this PE holds {limit} locks, which is the limit: drop some guards first")
        }
    };
    fail(routine, message)
}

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
#[must_use = "its memory stays allocated until a later allocation reclaims it"]
pub struct Lock<'job>(Sym<'job, u64, Locking>);

impl<'job> Lock<'job> {
    /// Allocates a lock. Collective.
    ///
    /// # Panics
    /// Unless `world` is the team of all PEs, any of which may keep the lock's queue.
    #[track_caller]
    pub fn new(world: &mut Team<'job>) -> Result<Self, Error> {
        assert!(world.is_world(), "a lock needs the team that shmem::run gave");
        world.allocate(Routine(&"Lock::new"), WORDS_IN_LINE, true).map(Self)
    }

    /// The core spreads the queues over the PEs by the addresses of their words, so each lock takes another of its line.
    #[inline]
    fn word(&self) -> *mut u64 {
        self.0.as_ptr().wrapping_add(self.0.as_ptr().addr() / LINE % WORDS_IN_LINE)
    }

    /// Waits for the lock.
    #[inline]
    #[track_caller]
    pub fn lock(&self) -> LockGuard<'_> {
        let (routine, _call) = enter(&"Lock::lock");
        // SAFETY: every PE has the word, and uses it as a lock alone.
        unsafe { lock::Lock::new(routine, self.word()) }.set().unwrap_or_else(|error| end_job(routine, error));
        LockGuard(self)
    }

    /// Takes the lock if it is free.
    #[track_caller]
    pub fn try_lock(&self) -> Option<LockGuard<'_>> {
        let (routine, _call) = enter(&"Lock::try_lock");
        // SAFETY: as in `lock`.
        polled(unsafe { lock::Lock::new(routine, self.word()) }.try_set()).then(|| LockGuard(self))
    }

    /// Reclaims the lock, as [`Sym::free`] does. Collective.
    #[track_caller]
    pub fn free(self, world: &mut Team) {
        self.0.free(world);
    }
}

/// Holds a [`Lock`]. Dropping it completes puts and atomics as [`quiet`](crate::quiet) does, and passes the lock on.
#[derive(Debug)]
#[must_use = "the lock is released when the guard is dropped"]
pub struct LockGuard<'a>(&'a Lock<'a>);

impl Drop for LockGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        let (routine, _call) = enter(&"LockGuard::drop");
        // SAFETY: as in `Lock::lock`.
        unsafe { lock::Lock::new(routine, self.0.word()) }.clear().unwrap_or_else(|error| end_job(routine, error));
    }
}

/// Locks that each lie on a chosen member, beside the data that they guard. Otherwise each is like a [`Lock`].
///
/// ```
/// shmem::testing::run(3, |world| {
///     let (buckets, locks) = (world.array::<u32>(8)?, world.locks(8)?);
///     {
///         let _guard = locks.lock(2, 5);
///         buckets.at(2).put(5, buckets.at(2).get(5) + 1);
///     }
///     world.barrier();
///     assert_eq!(buckets.at(2).get(5), 3);
///     Ok(())
/// });
/// ```
#[derive(Debug)]
#[must_use = "its memory stays allocated until a later allocation reclaims it"]
pub struct PlacedLocks<'job>(Sym<'job, u64, PlacedLocking>);

impl<'job> Team<'job> {
    /// Allocates `len` locks on each member. Collective.
    #[track_caller]
    pub fn locks(&mut self, len: usize) -> Result<PlacedLocks<'job>, Error> {
        self.allocate(Routine(&"Team::locks"), len, true).map(PlacedLocks)
    }
}

impl PlacedLocks<'_> {
    /// Waits for the lock `index` of the member `pe`. If this thread holds it already, the job ends.
    ///
    /// # Panics
    /// If there is no such member or lock.
    #[track_caller]
    pub fn lock(&self, pe: usize, index: usize) -> PlacedGuard<'_> {
        let (word, pe) = self.place(pe, index);
        let (routine, _call) = enter(&"PlacedLocks::lock");
        // SAFETY: the PE has the word, and all use it as a placed lock alone.
        unsafe { lock::PlacedLock::new(routine, word, pe) }.set().unwrap_or_else(|error| end_job(routine, error));
        PlacedGuard { word, pe, locks: PhantomData }
    }

    /// Takes that lock if it is free.
    #[track_caller]
    pub fn try_lock(&self, pe: usize, index: usize) -> Option<PlacedGuard<'_>> {
        let (word, pe) = self.place(pe, index);
        let (routine, _call) = enter(&"PlacedLocks::try_lock");
        // SAFETY: as in `lock`.
        let is_taken = unsafe { lock::PlacedLock::new(routine, word, pe) }
            .try_set()
            .unwrap_or_else(|error| end_job(routine, error));
        polled(is_taken).then(|| PlacedGuard { word, pe, locks: PhantomData })
    }

    /// Reclaims the locks, as [`Sym::free`] does. Collective.
    #[track_caller]
    pub fn free(self, team: &mut Team) {
        let words = self.0.as_ptr().addr()..self.0.mine().span(self.0.len(), 0).addr();
        self.0.name().require_team(team);
        lock::freeing(words, team.core(), || self.0.free(team));
    }

    #[track_caller]
    fn place(&self, pe: usize, index: usize) -> (*mut u64, i32) {
        let part = self.0.at(pe);
        (part.element(index), part.pe)
    }
}

/// Holds one of some [`PlacedLocks`], on this thread. Dropping it does as for a [`LockGuard`].
#[derive(Debug)]
#[must_use = "the lock is released when the guard is dropped"]
pub struct PlacedGuard<'a> {
    word: *mut u64,
    pe: i32,
    locks: PhantomData<&'a PlacedLocks<'a>>,
}

impl Drop for PlacedGuard<'_> {
    fn drop(&mut self) {
        let (routine, _call) = enter(&"PlacedGuard::drop");
        // SAFETY: as in `PlacedLocks::lock`; the locks are still borrowed.
        unsafe { lock::PlacedLock::new(routine, self.word, self.pe) }
            .clear()
            .unwrap_or_else(|error| end_job(routine, error));
    }
}
