//! Symmetric arrays: their allocation and their end.

use std::fmt;
use std::marker::PhantomData;
use std::ptr::NonNull;

use bytemuck::Pod;
use shmem_core::{Operation, Routine, heap};

use crate::mode::{Allocated, Plain};
use crate::team::world_pe;
use crate::{Error, Part, Team};

/// A symmetric array: every member of a team holds a part of the same length, and can reach all parts.
///
/// Other PEs may write a part at any moment, so there is no reference to its elements: [`at`](Self::at) copies them in
/// and out, and phases ([`exclusive`](Self::exclusive), [`frozen`](Self::frozen)) lend slices while that is safe.
/// Elements are [`Pod`], so accesses that race can give a mixture of the values written, and nothing worse.
///
/// Dropping an array waits for nobody, and leaves it allocated until the job ends: [`free`](Self::free) reclaims it.
///
/// ```
/// #[derive(Clone, Copy, Debug, PartialEq, shmem::Pod, shmem::Zeroable)]
/// #[bytemuck(crate = "shmem::bytemuck")]
/// #[repr(C)]
/// struct Point {
///     x: f32,
///     y: f32,
/// }
///
/// shmem::testing::run(2, |world| {
///     let me = world.me();
///     let points = world.array_from_fn(8, |i| Point { x: me as f32, y: i as f32 })?;
///     assert_eq!(points.at(1).get(5), Point { x: 1.0, y: 5.0 });
///     points.free(world);
///     Ok(())
/// });
/// ```
pub struct Sym<'job, T, M = Plain> {
    /// The same address on every member.
    start: NonNull<T>,
    len: usize,
    team: &'job shmem_core::Team,
    mode: PhantomData<M>,
}

// SAFETY: the elements are plain data, which shared references reach only through the core's copies and atomics, on a
// context that any thread may use.
unsafe impl<T: Pod, M> Send for Sym<'_, T, M> {}
// SAFETY: as above.
unsafe impl<T: Pod, M> Sync for Sym<'_, T, M> {}

/// # Allocation
/// These are collective: members give the same length and element type. Only they can reach the array, and they name
/// each other by their numbers in this team.
impl<'job> Team<'job> {
    /// Allocates `len` elements on each member, all zero.
    #[inline]
    pub fn array<T: Pod>(&mut self, len: usize) -> Result<Sym<'job, T>, Error> {
        self.allocate(Routine(&"Team::array"), len, true)
    }

    /// As [`array`](Self::array) without the time to clear it: the elements hold what earlier arrays left there.
    #[inline]
    pub fn array_uncleared<T: Pod>(&mut self, len: usize) -> Result<Sym<'job, T>, Error> {
        self.allocate(Routine(&"Team::array_uncleared"), len, false)
    }

    /// Allocates `len` elements on each member, which makes its own from their indexes.
    pub fn array_from_fn<T: Pod>(
        &mut self,
        len: usize,
        mut element: impl FnMut(usize) -> T,
    ) -> Result<Sym<'job, T>, Error> {
        let mut array = self.array_uncleared(len)?;
        array.exclusive(self, |mine, _| mine.iter_mut().enumerate().for_each(|(i, slot)| *slot = element(i)));
        Ok(array)
    }

    #[inline]
    pub(crate) fn allocate<T: Pod, M: Allocated>(
        &mut self,
        routine: Routine,
        len: usize,
        zeroed: bool,
    ) -> Result<Sym<'job, T, M>, Error> {
        let bytes = len.saturating_mul(size_of::<T>());
        assert!(self.is_world());
        // SAFETY: the length and the alignment are compared, so every member's bounds checks hold for all parts.
        let start = unsafe {
            self.checked::<T, M, _>(routine, Operation::allocate(bytes), usize::from(!zeroed), |_| {
                // Even an empty array needs an address of its own, by which phases name it.
                heap::allocate(routine, bytes.max(1), align_of::<T>(), zeroed)
            })
        };
        let start = NonNull::new(start.cast()).ok_or(Error::OutOfMemory { bytes })?;
        self.arrays += 1;
        Ok(Sym { start, len, team: self.core(), mode: PhantomData })
    }
}

impl<T: Pod, M> Sym<'_, T, M> {
    /// The number of elements on each PE.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the parts have no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The part that a member of the array's team holds.
    ///
    /// # Panics
    /// If there is no such member.
    #[inline(always)]
    #[track_caller]
    pub fn at(&self, pe: usize) -> Part<'_, T, M> {
        // SAFETY: every member has these elements, and a phase or a free would need the array back first.
        unsafe { Part::new(self.as_ptr(), self.len, world_pe(self.team, pe)) }
    }

    /// This PE's part.
    #[inline(always)]
    pub fn mine(&self) -> Part<'_, T, M> {
        self.at(self.team.my_pe() as usize)
    }

    /// The symmetric address, for C code. Its accesses must respect the array's mode and phases.
    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.start.as_ptr()
    }

    /// Waits until every member has finished with the array, and reclaims it. Collective.
    ///
    /// # Panics
    /// If `team` did not allocate the array.
    #[inline]
    #[track_caller]
    pub fn free(self, team: &mut Team) {
        self.name().require_team(team);
        // SAFETY: the core waits until every member is here with this address, and so has given up its only handle.
        unsafe { heap::free(Routine(&"Sym::free"), self.as_ptr().cast()) };
        team.arrays -= 1;
    }

    #[inline]
    pub(crate) fn name(&self) -> Name {
        Name { address: self.start.addr().get(), team: self.team }
    }
}

/// Tells an array from every other that has not been freed.
#[derive(Clone, Copy)]
pub(crate) struct Name {
    pub address: usize,
    team: *const shmem_core::Team,
}

impl Name {
    /// A barrier of any other team would say nothing about some who can reach the array.
    #[inline]
    #[track_caller]
    pub fn require_team(self, team: &Team) {
        assert!(std::ptr::eq(self.team, team.core()), "this needs the team that allocated the array");
    }
}

impl<T, M> fmt::Debug for Sym<'_, T, M> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Sym").field("address", &self.start).field("len", &self.len).finish()
    }
}
