//! Symmetric arrays.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;

use crate::mode::Plain;
use crate::reclaim::{self, Allocation};
use crate::team::world_pe;
use crate::{Part, Team};

/// A symmetric array: every member of a team holds a part, and can reach all parts.
///
/// Other PEs may write a part at any moment, so there is no reference to its elements: [`at`](Self::at) copies them in
/// and out, and phases ([`exclusive`](Self::exclusive), [`frozen`](Self::frozen)) lend slices while that is safe.
/// Elements are [`Pod`], so accesses that race can give a mixture of the values written, and nothing worse.
///
/// Dropping an array waits for nobody. Once every member has dropped it, a later allocation reclaims it, at the latest when
/// the team would otherwise find no room. [`free`](Self::free) reclaims it at once.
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
#[must_use = "its memory stays allocated until a later allocation reclaims it"]
pub struct Sym<'job, T, M = Plain> {
    mine: Extent<T>,
    pub(crate) origin: Origin<T>,
    pub(crate) allocation: Allocation,
    team: &'job shmem_core::Team,
    mode: PhantomData<M>,
}

/// Where a member's part is, on that member.
#[derive(Clone, Copy)]
pub(crate) struct Extent<T> {
    pub start: *mut T,
    len: usize,
}

impl<T> Extent<T> {
    #[inline]
    pub fn within(block: *mut u8, len: usize, align: usize) -> Self {
        Self { start: block.map_addr(|address| address.next_multiple_of(align)).cast(), len }
    }
}

pub(crate) enum Origin<T> {
    /// Every member's part is where ours is, at a multiple of `align`.
    Even {
        align: usize,
    },
    Uneven(Box<[Extent<T>]>),
}

// SAFETY: the elements are plain data, which shared references reach only through the core's copies and atomics, on a
// context that any thread may use.
unsafe impl<T: Pod, M> Send for Sym<'_, T, M> {}
// SAFETY: as above.
unsafe impl<T: Pod, M> Sync for Sym<'_, T, M> {}

impl<'job, T: Pod, M> Sym<'job, T, M> {
    /// # Safety
    /// Every member has just allocated the part that the arguments describe, and makes one handle of this mode.
    #[inline]
    pub(crate) unsafe fn new(
        team: &mut Team<'job>,
        mine: Extent<T>,
        allocation: Allocation,
        origin: Origin<T>,
    ) -> Self {
        team.count_in(allocation);
        Self { mine, origin, allocation, team: team.core(), mode: PhantomData }
    }

    /// The number of elements on this PE.
    #[inline]
    pub fn len(&self) -> usize {
        self.mine.len
    }

    /// Whether this PE has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The part that a member of the array's team holds.
    ///
    /// # Panics
    /// If there is no such member.
    #[inline(always)]
    #[track_caller]
    pub fn at(&self, pe: usize) -> Part<'_, T, M> {
        let (world_pe, extent) = (world_pe(self.team, pe), self.extent(pe));
        // SAFETY: the member has these elements, and a phase or a free would need the array back first.
        unsafe { Part::new(extent.start, extent.len, world_pe, pe == self.me()) }
    }

    /// This PE's part.
    #[inline(always)]
    pub fn mine(&self) -> Part<'_, T, M> {
        self.at(self.me())
    }

    #[inline(always)]
    pub(crate) fn me(&self) -> usize {
        self.team.my_pe() as usize
    }

    /// The address of this PE's part, for C code. Its accesses must respect the array's mode and phases, and end before
    /// the array is dropped.
    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.mine.start
    }

    #[inline(always)]
    fn extent(&self, pe: usize) -> Extent<T> {
        match &self.origin {
            Origin::Even { .. } => self.mine,
            Origin::Uneven(parts) => parts[pe],
        }
    }

    #[inline]
    pub(crate) fn name(&self) -> Name {
        Name { address: self.allocation.name, team: self.team }
    }
}

impl<T, M> Drop for Sym<'_, T, M> {
    fn drop(&mut self) {
        // SAFETY: this is the array's only handle.
        unsafe { reclaim::note_array(self.team, self.allocation) };
    }
}

/// Tells an array from every other of its team that has not been freed. The same on all members.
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
        f.debug_struct("Sym").field("address", &self.mine.start).field("len", &self.mine.len).finish()
    }
}
