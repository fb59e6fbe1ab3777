//! Waiting for this PE's own atomics, which other PEs update.

use std::cell::RefCell;
use std::ops::RangeBounds;

use shmem_core::watch::{Condition, Watch};
use shmem_core::{Routine, wait};

use crate::part::resolve;
use crate::tools::Call;
use crate::{Integer, SymAtomic};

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
        let (routine, _call) = self.enter_wait(&"Sym::wait_until", index, 1);
        self.watch(routine, index, 1, |_, value| accept(value)).wait_at(0)
    }

    /// Waits until each of some elements has been accepted. The closure gets an index and its value.
    #[track_caller]
    pub fn wait_all(&self, range: impl RangeBounds<usize>, mut accept: impl FnMut(usize, T) -> bool) {
        resolve(range, self.len()).for_each(|index| _ = self.wait_until(index, |value| accept(index, value)));
    }

    /// Waits until one of some elements is accepted, and returns the first such index. `None` for an empty range.
    #[track_caller]
    pub fn wait_any(&self, range: impl RangeBounds<usize>, accept: impl FnMut(usize, T) -> bool) -> Option<usize> {
        let range = resolve(range, self.len());
        let (routine, _call) = self.enter_wait(&"Sym::wait_any", range.start, range.len());
        Some(range.start + self.watch(routine, range.start, range.len(), accept).wait_first()?)
    }

    /// As [`wait_any`](Self::wait_any), but returns all the indexes that are accepted at that time.
    #[track_caller]
    pub fn wait_some(&self, range: impl RangeBounds<usize>, accept: impl FnMut(usize, T) -> bool) -> Vec<usize> {
        let (range, mut found) = (resolve(range, self.len()), Vec::new());
        let (routine, _call) = self.enter_wait(&"Sym::wait_some", range.start, range.len());
        self.watch(routine, range.start, range.len(), accept).wait_some(|_, index| found.push(range.start + index));
        found
    }

    /// Returns an element without waiting. Meant for polling loops: it also lets the network and other PEs run.
    #[track_caller]
    pub fn poll(&self, index: usize) -> T {
        let (routine, _call) = self.enter_wait(&"Sym::poll", index, 1);
        wait::idle(routine);
        self.observe(index)
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn observe(&self, index: usize) -> T {
        T::load(&self.variables(index, 1)[0])
    }

    /// As `enter`, for a routine that waits for some elements.
    #[inline(always)]
    #[track_caller]
    fn enter_wait(&self, name: &'static &'static str, first: usize, count: usize) -> (Routine, Call) {
        let element = |index: usize| self.as_ptr().addr() + index.min(self.len()) * size_of::<T>();
        let bytes = || element(first)..element(first.saturating_add(count));
        (Routine(name), Call::of_waiter(Routine(name), bytes))
    }

    #[inline(always)]
    #[track_caller]
    fn watch<F: FnMut(usize, T) -> bool>(
        &self,
        routine: Routine,
        first: usize,
        count: usize,
        accept: F,
    ) -> Watch<'_, T, Closure<F>> {
        Watch {
            routine,
            variables: self.variables(first, count),
            condition: Closure { first, accept: RefCell::new(accept) },
        }
    }

    #[inline(always)]
    #[track_caller]
    fn variables(&self, first: usize, count: usize) -> &[T::Variable] {
        if count > self.len() || first > self.len() - count {
            crate::part::outside(first, count, self.len());
        }
        // SAFETY: the elements are ours and aligned, and outside phases all their accesses are atomics of this type.
        unsafe { std::slice::from_raw_parts(self.as_ptr().add(first).cast(), count) }
    }
}

/// A condition of the program's, on the elements from `first` on.
struct Closure<F> {
    first: usize,
    accept: RefCell<F>,
}

impl<T, F: FnMut(usize, T) -> bool> Condition<T> for Closure<F> {
    #[inline(always)]
    fn accepts(&self, index: usize, value: T) -> bool {
        self.accept.borrow_mut()(self.first + index, value)
    }

    /// The closure is not asked, as it may have effects that the program counts on.
    fn awaited(&self, _: usize, _: T) -> Option<String> {
        Some("a value that the closure accepts".to_owned())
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
