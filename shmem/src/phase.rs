//! Phases: spans between two barriers in which every member has promised what it will not do to an array.

use bytemuck::Pod;
use shmem_core::{Routine, Signature, rma};

use crate::job::NoUnwinding;
use crate::mode::{Plain, ReadOnly};
use crate::sym::Name;
use crate::{Part, Sym, Team};

/// # Phases
/// These are collective. They start and end with a barrier, and the closure gets the team back for collectives and for
/// phases of other arrays.
///
/// ```
/// shmem::testing::run(3, |world| {
///     let me = world.me();
///     let (mut old, mut new) = (world.array::<usize>(4)?, world.array::<usize>(4)?);
///     old.exclusive(world, |mine, _| mine.fill(me));
///     old.frozen(world, |old, world| {
///         new.exclusive(world, |new, _| new[0] = old.mine()[0] + old.at(2).get(3));
///     });
///     assert_eq!(new.at(1).get(0), 3);
///     Ok(())
/// });
/// ```
///
/// # Panics
/// If `team` did not allocate the array.
impl<T: Pod, M> Sym<'_, T, M> {
    /// Lends each member its own part, which nobody else can reach meanwhile.
    #[inline]
    #[track_caller]
    pub fn exclusive<'job, R>(
        &mut self,
        team: &mut Team<'job>,
        work: impl FnOnce(&mut [T], &mut Team<'job>) -> R,
    ) -> R {
        let barriers = [Signature::enter_exclusive, Signature::leave_exclusive];
        self.name().between_barriers(team, Routine(&"Sym::exclusive"), barriers, |team| {
            // SAFETY: every member has completed its accesses and is in this phase, where it has no other way to the
            // array. Shared memory is always initialised, and any bytes are a `T`.
            work(unsafe { std::slice::from_raw_parts_mut(self.as_ptr(), self.len()) }, team)
        })
    }

    /// Lets every member read all parts, which nobody can write meanwhile.
    #[inline]
    #[track_caller]
    pub fn frozen<'job, R>(
        &mut self,
        team: &mut Team<'job>,
        work: impl FnOnce(Frozen<'_, T, M>, &mut Team<'job>) -> R,
    ) -> R {
        let barriers = [Signature::enter_frozen, Signature::leave_frozen];
        self.name().between_barriers(team, Routine(&"Sym::frozen"), barriers, |team| work(Frozen(self), team))
    }
}

impl Name {
    /// Runs `work` between two barriers that name this array.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn between_barriers<'job, R>(
        self,
        team: &mut Team<'job>,
        routine: Routine,
        barriers: [fn(usize) -> Signature; 2],
        work: impl FnOnce(&mut Team<'job>) -> R,
    ) -> R {
        self.require_team(team);
        let [enter, leave] = barriers.map(|barrier| barrier(self.address));
        // It covers the barriers too: a member that left one early could write into another's slice.
        let guard = NoUnwinding(routine);
        team.barrier_as(routine, enter);
        let result = work(team);
        // The closure may have swapped another team in.
        self.require_team(team);
        team.barrier_as(routine, leave);
        guard.end();
        result
    }
}

/// An array during a [frozen phase](Sym::frozen).
pub struct Frozen<'a, T, M = Plain>(&'a Sym<'a, T, M>);

impl<T, M> Clone for Frozen<'_, T, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, M> Copy for Frozen<'_, T, M> {}

impl<'a, T: Pod, M> Frozen<'a, T, M> {
    /// This PE's part.
    #[inline]
    pub fn mine(self) -> &'a [T] {
        // SAFETY: every member has completed its accesses and is in this phase, where it can only read.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr(), self.0.len()) }
    }

    /// A member's part, for gets.
    ///
    /// # Panics
    /// If there is no such member.
    #[inline(always)]
    #[track_caller]
    pub fn at(self, pe: usize) -> Part<'a, T, ReadOnly> {
        let part = self.0.at(pe);
        // SAFETY: whatever the array's mode, anyone may read it until the phase ends.
        unsafe { Part::new(part.span(0, 0), part.len(), part.pe, part.is_mine) }
    }

    /// A member's part as a slice, if the member is on this host.
    ///
    /// # Panics
    /// If there is no such member.
    #[inline]
    #[track_caller]
    pub fn mapped(self, pe: usize) -> Option<&'a [T]> {
        let part = self.at(pe);
        let start = rma::pointer(Routine(&"Frozen::mapped"), part.span(0, 0).cast(), part.pe).cast::<T>();
        // SAFETY: a neighbour's whole heap is mapped here, and nobody writes the part until the phase ends.
        (!start.is_null() && start.is_aligned()).then(|| unsafe { std::slice::from_raw_parts(start, part.len()) })
    }
}

impl<T, M> std::fmt::Debug for Frozen<'_, T, M> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Frozen").field("array", self.0).finish()
    }
}
