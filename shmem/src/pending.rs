//! Gets that own their buffers, and so can be awaited one by one.

use std::marker::PhantomData;

use bytemuck::Pod;
use shmem_core::Routine;
use shmem_core::array::{Action, Completion, Request};

use crate::mode::Readable;
use crate::tools::enter;
use crate::{Part, Section};

/// A get that is on its way. Unlike those of a [`scope`](crate::scope), it can be used while others are still open.
///
/// ```
/// shmem::testing::run(3, |world| {
///     let me = world.me();
///     let rows = world.array_from_fn(2, |_| me)?;
///     let (mut coming, mut total) = (rows.at(0).start_read(), 0);
///     for next in [1, 2, 0] {
///         let row = std::mem::replace(&mut coming, rows.at(next).start_read()).wait();
///         total += row.iter().sum::<usize>();
///     }
///     assert_eq!(total, 6);
///     Ok(())
/// });
/// ```
#[must_use = "dropping it waits for the elements, and throws them away"]
pub struct Pending<'a, T> {
    request: Request,
    /// Leaking the get leaks these too, so they outlive it. The next quiet of its context then completes it.
    elements: Vec<T>,
    part: PhantomData<Part<'a, T>>,
}

impl<'a, T: Pod, M: Readable> Part<'a, T, M> {
    /// Starts to get all the elements.
    #[track_caller]
    pub fn start_read(self) -> Pending<'a, T> {
        self.start_read_section(&Section { first: 0, counts: [self.len()], strides: [1] })
    }

    /// Starts to get a section, whose elements arrive [packed](Section::packed).
    ///
    /// # Panics
    /// If the section reaches outside the part.
    #[track_caller]
    pub fn start_read_section<const N: usize>(self, from: &Section<N>) -> Pending<'a, T> {
        // A section that is wrong may also be too large to allocate.
        self.start_of(from);
        let to = from.packed();
        let len = if to.counts.contains(&0) { 0 } else { to.counts.iter().product() };
        let mut elements = vec![T::zeroed(); len];
        let local = std::ptr::slice_from_raw_parts_mut(elements.as_mut_ptr(), len);
        let routine = Routine(&"Part::start_read");
        // SAFETY: the sections lie in the part and the vector, which is neither used nor freed before the request ends.
        let request = unsafe { self.move_section(routine, Action::Get, from, local, &to, Completion::ByRequest) };
        Pending { request, elements, part: PhantomData }
    }
}

impl<T> Pending<'_, T> {
    /// Whether [`wait`](Self::wait) would return at once. It also lets the network run.
    #[track_caller]
    pub fn test(&self) -> bool {
        let (routine, _call) = enter(&"Pending::test");
        self.request.test(routine)
    }

    /// Waits for the elements.
    #[track_caller]
    pub fn wait(mut self) -> Vec<T> {
        let (routine, _call) = enter(&"Pending::wait");
        self.request.wait(routine);
        std::mem::take(&mut self.elements)
    }
}

impl<T> Drop for Pending<'_, T> {
    fn drop(&mut self) {
        self.request.wait(Routine(&"Pending::drop"));
    }
}

impl<T> std::fmt::Debug for Pending<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Pending").field("len", &self.elements.len()).finish_non_exhaustive()
    }
}
