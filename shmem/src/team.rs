//! Teams, and the ways to make them.

use std::fmt;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use shmem_core::{BadSplit, CollectiveGuard, Routine, Signature, fail, job};

use crate::Error;
use crate::agreement::Compared;
use crate::job::without_unwinding;
use crate::reclaim::{self, Load};
use crate::tools::{Call, enter};

/// Relaxed, as it guards nothing.
static IS_AFTER_A_RUN: AtomicBool = AtomicBool::new(false);

/// Whether a run has ended and no other has begun. The process keeps that run's job.
pub(crate) fn is_after_a_run() -> bool {
    IS_AFTER_A_RUN.load(Relaxed)
}

/// An ordered set of PEs, numbered from 0, that allocate and run collectives together.
///
/// A team has one handle on each member, and collectives borrow it mutably, so threads cannot interleave them. Threads
/// that need collectives at once each get a [`duplicate`](Self::duplicate). Dropping a team waits for nobody.
///
/// ```
/// shmem::testing::run(4, |world| {
///     let mut half = world.split(world.me() % 2);
///     assert_eq!(half.world_pe(1), world.me() % 2 + 2);
///     assert_eq!(half.reduce_value(1, shmem::op::sum), 2);
///     Ok(())
/// });
/// ```
pub struct Team<'job> {
    core: NonNull<shmem_core::Team>,
    pub(crate) compared: Compared,
    /// Arrays that have not been reclaimed, and a grid. They refer to the core's team, and so keep it alive.
    pub(crate) dependents: usize,
    pub(crate) load: Load,
    is_world: bool,
    job: PhantomData<&'job ()>,
}

// SAFETY: the core's team is not tied to a thread.
unsafe impl Send for Team<'_> {}
// SAFETY: shared references only read the list of members, which never changes.
unsafe impl Sync for Team<'_> {}

impl<'job> Team<'job> {
    /// # Safety
    /// There is no other handle of the world, and the lifetime ends before the runtime is finalized.
    pub(crate) unsafe fn world(routine: Routine) -> Self {
        IS_AFTER_A_RUN.store(false, Relaxed);
        Self::new(shmem_core::Team::world(routine), Load::of_world(), true)
    }

    /// # Safety
    /// The team is new, and has no other handle.
    pub(crate) unsafe fn adopt(core: &shmem_core::Team) -> Self {
        Self::new(core, Load::of_new_team(), false)
    }

    fn new(core: &shmem_core::Team, load: Load, is_world: bool) -> Self {
        Self { core: core.into(), compared: Compared::default(), dependents: 0, load, is_world, job: PhantomData }
    }

    /// The core's team, which lives as long as this handle or any of its arrays.
    #[inline(always)]
    pub(crate) fn core(&self) -> &'job shmem_core::Team {
        // SAFETY: it is freed only when both have gone, or at the end of the job.
        unsafe { self.core.as_ref() }
    }

    #[inline(always)]
    pub(crate) fn guard(&mut self, routine: Routine) -> CollectiveGuard<'_> {
        // SAFETY: we have the team's only handle, which does not outlive the session.
        unsafe { self.core().guard(routine) }
    }

    /// Whether this is the team that [`run`](crate::run) gave.
    pub fn is_world(&self) -> bool {
        self.is_world
    }

    /// This PE's number in the team.
    #[inline]
    pub fn me(&self) -> usize {
        self.core().my_pe() as usize
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> usize {
        self.core().n_pes() as usize
    }

    /// A member's number in the world.
    ///
    /// # Panics
    /// If there is no such member.
    #[track_caller]
    pub fn world_pe(&self, pe: usize) -> usize {
        world_pe(self.core(), pe) as usize
    }

    /// The host that a member is on. The job's hosts are numbered from 0, in order of their first PE.
    ///
    /// # Panics
    /// If there is no such member.
    #[track_caller]
    pub fn host_of(&self, pe: usize) -> usize {
        job::host_of(Routine(&"Team::host_of"), world_pe(self.core(), pe)).expect("a member is in the job") as usize
    }

    /// A member's number in another team, if it is in both.
    pub fn translate(&self, pe: usize, other: &Team) -> Option<usize> {
        self.core().translate(pe.try_into().ok()?, other.core()).map(|pe| pe as usize)
    }

    /// Makes a team of the given members, numbered in the order given. Only they need call it; others get `None`.
    ///
    /// ```
    /// shmem::testing::run(4, |world| {
    ///     let odd = world.select((1..4).step_by(2).rev())?;
    ///     assert_eq!(odd.map(|team| team.me()), [None, Some(1), None, Some(0)][world.me()]);
    ///     Ok(())
    /// });
    /// ```
    #[track_caller]
    pub fn select(&mut self, members: impl IntoIterator<Item = usize>) -> Result<Option<Team<'job>>, Error> {
        // One more than the team has is enough to tell that an endless list is bad.
        let members: Vec<usize> = members.into_iter().take(self.size() + 1).collect();
        let (routine, _call) = enter(&"Team::select");
        let team = self.guard(routine).create_from_list(&numbers(&members));
        let team = team.map_err(|error| Error::of_list(error, &members, self.size()))?;
        // SAFETY: the core has just made the team.
        Ok(team.map(|team| unsafe { Team::adopt(&team) }))
    }

    /// Makes a team of the members that give the same `color` as this PE, in their present order. Collective.
    ///
    /// If a host has no room for the team, the job ends. [`select`](Self::select) returns an error instead.
    #[track_caller]
    pub fn split(&mut self, color: usize) -> Team<'job> {
        self.split_by_key(color, 0)
    }

    /// As [`split`](Self::split), in order of the members' `key`, and among equal keys in their present order.
    #[track_caller]
    pub fn split_by_key(&mut self, color: usize, key: usize) -> Team<'job> {
        let routine = Routine(&"Team::split");
        let team = self.split_with(routine, |team| team.split_color(Some(color as u64), key as i128));
        let team = team.unwrap_or_else(|error| fail(routine, error)).expect("this PE has a color");
        // SAFETY: the core has just made the team.
        unsafe { Team::adopt(&team) }
    }

    /// Runs one of the core's splits, which fails on all members or on none. In a loop of splits a new team may lack
    /// members of the last one, so it is the parent that reclaims teams that were dropped with their arrays.
    #[track_caller]
    fn split_with<T, E>(&mut self, routine: Routine, split: impl Fn(CollectiveGuard) -> Result<T, E>) -> Result<T, E> {
        let call = Call::of_caller(routine);
        let first_try = without_unwinding(routine, || split(self.guard(routine)));
        drop(call);
        self.sweep();
        first_try.or_else(|_| without_unwinding(routine, || split(self.guard(routine))))
    }

    /// Makes a team of the members on this PE's host, which share memory. Collective.
    #[track_caller]
    pub fn split_by_host(&mut self) -> Team<'job> {
        self.split(self.host_of(self.me()))
    }

    /// Makes a team of the first member on each host. Only they need call it; others get `None`.
    #[track_caller]
    pub fn select_leaders(&mut self) -> Option<Team<'job>> {
        let leaders = self.core().leaders();
        self.select(leaders).unwrap_or_else(|error| fail(Routine(&"Team::select_leaders"), error))
    }

    /// Lays the members out in rows of `width`, and makes the teams of this PE's row and column. Collective.
    #[track_caller]
    pub fn split_2d(&mut self, width: usize) -> Result<(Team<'job>, Team<'job>), Error> {
        let (routine, width) = (Routine(&"Team::split_2d"), width.try_into().unwrap_or(i32::MAX));
        match self.split_with(routine, |team| team.split_2d(width)) {
            // SAFETY: the core has just made the teams.
            Ok((row, column)) => Ok(unsafe { (Team::adopt(&row), Team::adopt(&column)) }),
            Err(BadSplit::NoRoom(_)) => Err(Error::NoRoomForTeam),
            Err(BadSplit::NoSuchMembers) => Err(Error::BadTeam),
        }
    }

    /// Makes another team of the same members. Collective.
    #[track_caller]
    pub fn duplicate(&mut self) -> Team<'job> {
        self.split(0)
    }

    /// Waits for every member. Each one's earlier puts and atomics have then taken effect.
    #[inline]
    #[track_caller]
    pub fn barrier(&mut self) {
        let (routine, _call) = enter(&"Team::barrier");
        self.guard(routine).barrier()
    }

    /// Waits for every member, but not for puts and atomics that are still on their way.
    #[inline]
    #[track_caller]
    pub fn sync(&mut self) {
        let (routine, _call) = enter(&"Team::sync");
        self.guard(routine).sync()
    }

    /// As [`barrier`](Self::barrier) between this PE and each of `pes`, which name this PE in turn.
    ///
    /// # Panics
    /// Unless this is the world. Pairs are counted for the whole PE, so one handle must serve them all.
    #[track_caller]
    pub fn sync_with(&mut self, pes: &[usize]) -> Result<(), Error> {
        assert!(self.is_world, "this needs the team that shmem::run gave");
        let (routine, _call) = enter(&"Team::sync_with");
        self.core()
            .sync_with(routine, &numbers(pes), |departed| departed.end_job(routine, None))
            .map_err(|error| Error::of_list(error, pes, self.size()))
    }

    /// A barrier that nobody leaves unless all members give the same signature.
    #[inline]
    #[track_caller]
    pub(crate) fn barrier_as(&mut self, routine: Routine, signature: Signature) {
        let _call = Call::of_caller(routine);
        // SAFETY: the signatures of phases label only barriers.
        without_unwinding(routine, || unsafe { self.guard(routine).labelled(&signature) }.barrier());
    }
}

/// The core's form of a list of PEs. A number that does not fit becomes one that no PE has.
fn numbers(pes: &[usize]) -> Vec<i32> {
    pes.iter().map(|&pe| pe.try_into().unwrap_or(-1)).collect()
}

/// The world number of a member that the user named.
#[inline(always)]
#[track_caller]
pub(crate) fn world_pe(team: &shmem_core::Team, pe: usize) -> i32 {
    match i32::try_from(pe).ok().and_then(|pe| team.world_pe(pe)) {
        Some(pe) => pe,
        None => no_such_pe(pe, team.n_pes() as usize),
    }
}

#[cold]
#[track_caller]
pub(crate) fn no_such_pe(pe: usize, size: usize) -> ! {
    panic!("PE {pe} is out of range for a team of {size}")
}

impl Drop for Team<'_> {
    fn drop(&mut self) {
        // SAFETY: this is the only handle, and the team is destroyed only if no array refers to it.
        unsafe {
            match self.dependents {
                _ if self.is_world => IS_AFTER_A_RUN.store(true, Relaxed),
                0 => shmem_core::Team::destroy(Routine(&"Team::drop"), self.core.as_ptr()),
                dependents => reclaim::note_team(self.core, dependents),
            }
        }
    }
}

impl fmt::Debug for Team<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Team").field("me", &self.me()).field("size", &self.size()).finish()
    }
}
