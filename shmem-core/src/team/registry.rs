//! Owns the teams of a session, so that the last finalize can release them.

use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Members, Team, id};
use crate::memory::space::Scratch;
use crate::runtime::Runtime;
use crate::{Routine, fail};

/// Stores release and loads acquire, for threads that were started before init.
static WORLD: AtomicPtr<Team> = AtomicPtr::new(null_mut());
static SHARED: AtomicPtr<Team> = AtomicPtr::new(null_mut());
/// Every team, by its address.
static TEAMS: Mutex<FxHashMap<usize, Owned>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
/// The boards of destroyed teams, each with the number of other members that must finish with it.
static RETIRED: Mutex<Vec<(Scratch, u64)>> = Mutex::new(Vec::new());

struct Owned(NonNull<Team>);

// SAFETY: a team is `Send`.
unsafe impl Send for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: `create` leaked this box.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl Team {
    /// See `form`.
    pub(crate) fn create(routine: Routine, runtime: &'static Runtime, members: Members, id: u64) -> NonNull<Team> {
        let team = NonNull::from(Box::leak(Box::new(Self::form(routine, runtime, members, id))));
        TEAMS.lock().insert(team.addr().get(), Owned(team));
        team
    }

    /// Completes and frees the team's contexts, and frees the team. It waits for no other member.
    ///
    /// # Safety
    /// Nobody uses the team or its contexts afterwards.
    pub unsafe fn destroy(routine: Routine, team: NonNull<Team>) {
        if [Self::world(routine), Self::shared(routine)].map(NonNull::from).contains(&team) {
            fail(routine, "a predefined team cannot be destroyed: destroy only teams that you created");
        }
        let owned = TEAMS.lock().remove(&team.addr().get());
        let Some(owned) = owned else {
            fail(routine, format_args!("team {team:p} does not exist: destroy each team once"))
        };
        // SAFETY: it was in the registry.
        unsafe { owned.0.as_ref() }.quiet_contexts(routine);
    }

    /// All PEs. Valid until the last finalize.
    #[inline]
    pub fn world(routine: Routine) -> &'static Team {
        predefined(routine, &WORLD)
    }

    /// The PEs of this host. Valid until the last finalize.
    #[inline]
    pub fn shared(routine: Routine) -> &'static Team {
        predefined(routine, &SHARED)
    }

    /// Completes the operations of every context of every team.
    pub(crate) fn quiet_all_contexts(routine: Routine) {
        // SAFETY: the teams are live while they are in the registry.
        TEAMS.lock().values().for_each(|team| unsafe { team.0.as_ref() }.quiet_contexts(routine));
    }
}

#[inline]
fn predefined(routine: Routine, team: &AtomicPtr<Team>) -> &'static Team {
    Runtime::get(routine);
    // SAFETY: during a session the predefined teams exist.
    unsafe { &*team.load(Ordering::Acquire) }
}

/// Creates the predefined teams.
pub fn open_session(routine: Routine, runtime: &'static Runtime) {
    let (placement, session) = (runtime.placement, runtime.session.load(Ordering::Relaxed));
    let everyone = (0..placement.pes() as u32).collect();
    let neighbours = placement.neighbours.iter().map(|&pe| pe as u32).collect();
    let [world, shared] = id::predefined(runtime, session);
    for (team, id, pes) in [(&WORLD, world, everyone), (&SHARED, shared, neighbours)] {
        team.store(Team::create(routine, runtime, Members::new(pes), id).as_ptr(), Ordering::Release);
    }
}

/// Frees every team and context.
///
/// # Safety
/// Nobody uses them afterwards.
pub unsafe fn close_session() {
    super::active_set::forget_all();
    let teams = std::mem::take(&mut *TEAMS.lock());
    drop(teams);
}

pub fn count() -> usize {
    TEAMS.lock().len()
}

pub fn retire_board(block: Scratch, others: u64) {
    RETIRED.lock().push((block, others));
}

/// Frees the retired boards that all members have finished with.
pub fn reclaim_boards() {
    // SAFETY: the block starts with the count. Acquire pairs with the increments in `Team::drop`.
    let finished = |block: &Scratch| unsafe { AtomicU64::from_ptr(block.ptr().cast()) }.load(Ordering::Acquire);
    RETIRED.lock().retain(|(block, others)| finished(block) < *others);
}
