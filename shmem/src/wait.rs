//! Waiting for this PE's own atomics, which other PEs update.

use std::ops::RangeBounds;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use shmem_core::{Routine, wait};

use crate::part::resolve;
use crate::{Integer, SymAtomic, profile};

/// # Waiting
/// These look at this PE's part. When they see an update, they also see what its sender fenced before it.
///
/// ```
/// shmem::testing::run(4, |world| {
///     let arrived = world.atomics::<u32>(world.size())?;
///     arrived.at(0).store(world.me(), 1);
///     if world.me() == 0 {
///         assert_eq!(arrived.wait_any(1.., |pe, flag| pe == 2 && flag == 1), Some(2));
///         arrived.wait_all(.., |_, flag| flag == 1);
///     }
///     Ok(())
/// });
/// ```
///
/// # Panics
/// If an index lies outside the part.
impl<T: Integer> SymAtomic<'_, T> {
    /// Waits until an element is accepted, and returns the value that was.
    #[inline]
    #[track_caller]
    pub fn wait_until(&self, index: usize, mut accept: impl FnMut(T) -> bool) -> T {
        let mut seen = self.observe(index);
        let routine = Routine(&"Sym::wait_until");
        let _timed = profile::wait(routine);
        until(routine, || {
            seen = self.observe(index);
            accept(seen)
        });
        seen
    }

    /// Waits until each of some elements has been accepted. The closure gets an index and its value.
    #[track_caller]
    pub fn wait_all(&self, range: impl RangeBounds<usize>, mut accept: impl FnMut(usize, T) -> bool) {
        resolve(range, self.len()).for_each(|index| _ = self.wait_until(index, |value| accept(index, value)));
    }

    /// Waits until one of some elements is accepted, and returns the first such index. `None` for an empty range.
    #[track_caller]
    pub fn wait_any(&self, range: impl RangeBounds<usize>, mut accept: impl FnMut(usize, T) -> bool) -> Option<usize> {
        let (range, mut found) = (resolve(range, self.len()), None);
        let routine = Routine(&"Sym::wait_any");
        let _timed = profile::wait(routine);
        until(routine, || {
            found = range.clone().find(|&index| accept(index, self.observe(index)));
            found.is_some() || range.is_empty()
        });
        found
    }

    /// As [`wait_any`](Self::wait_any), but returns all the indexes that are accepted at that time.
    #[track_caller]
    pub fn wait_some(&self, range: impl RangeBounds<usize>, mut accept: impl FnMut(usize, T) -> bool) -> Vec<usize> {
        let range = resolve(range, self.len());
        let Some(first) = self.wait_any(range.clone(), &mut accept) else { return Vec::new() };
        (first..range.end).filter(|&index| index == first || accept(index, self.observe(index))).collect()
    }

    /// Returns an element without waiting. Meant for polling loops: it also lets the network and other PEs run.
    #[track_caller]
    pub fn poll(&self, index: usize) -> T {
        let routine = Routine(&"Sym::poll");
        let _timed = profile::brief(routine);
        wait::idle(routine);
        wait::chores::run();
        self.observe(index)
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn observe(&self, index: usize) -> T {
        if index >= self.len() {
            crate::part::outside(index, 1, self.len());
        }
        // SAFETY: the element is ours and aligned, and outside phases all its accesses are atomics of this type.
        unsafe { T::load(self.as_ptr().add(index)) }
    }
}

/// As the core's wait, for a condition of the program's. A panic ends the wait first, which has told the network's thread
/// to stand back and must undo that.
#[inline]
fn until(routine: Routine, mut condition: impl FnMut() -> bool) {
    let mut panic = None;
    wait::until(routine, || {
        catch_unwind(AssertUnwindSafe(&mut condition)).unwrap_or_else(|payload| {
            panic = Some(payload);
            true
        })
    });
    if let Some(payload) = panic {
        resume_unwind(payload);
    }
}

/// Passes on the result of a test that the program is likely to repeat until it holds, and so to wait.
#[inline]
pub(crate) fn polled(holds: bool) -> bool {
    if !holds {
        wait::chores::run();
    }
    holds
}
