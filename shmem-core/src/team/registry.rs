//! Owns the teams of a session, so that the last finalize can release them.

use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::draft::{Draft, NoRoomForTeam};
use super::{Members, Team, audit, id};
use crate::runtime::Runtime;
use crate::{Routine, fail};

/// Stores release and loads acquire, for threads that were started before init.
static WORLD: AtomicPtr<Team> = AtomicPtr::new(null_mut());
static SHARED: AtomicPtr<Team> = AtomicPtr::new(null_mut());
/// Every team, by its address.
static TEAMS: Mutex<FxHashMap<usize, Owned>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
/// Destroyed teams whose boards this PE holds for other members.
static RETIRED: Mutex<Vec<Owned>> = Mutex::new(Vec::new());

struct Owned(NonNull<Team>);

// SAFETY: a team is `Send`.
unsafe impl Send for Owned {}

impl Owned {
    fn team(&self) -> &Team {
        // SAFETY: the team lives until this is dropped.
        unsafe { self.0.as_ref() }
    }

    /// Frees the team, or if this PE holds its board leaves that to `reclaim_boards`.
    fn retire(self) {
        let team = self.team();
        team.free_contexts();
        audit::note_destruction(team);
        if team.block.is_some() {
            RETIRED.lock().push(self);
        } else if team.board.is_some() {
            // Release pairs with `reclaim_boards`.
            self.finished().fetch_add(1, Ordering::Release);
        }
    }

    /// How many members have finished with the team's board.
    fn finished(&self) -> &AtomicU64 {
        assert!(self.team().board.is_some());
        // SAFETY: a board's block starts with the count, and its holder keeps it until the count is full.
        unsafe { AtomicU64::from_ptr(self.team().block_start.cast()) }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: `insert` leaked this box.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

pub(super) fn insert(team: Team) -> NonNull<Team> {
    let team = NonNull::from(Box::leak(Box::new(team)));
    TEAMS.lock().insert(team.addr().get(), Owned(team));
    team
}

impl Team {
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
        owned.team().quiet_contexts(routine);
        owned.retire();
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
        TEAMS.lock().values().for_each(|owned| owned.team().quiet_contexts(routine));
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
        let mut draft = Draft::new(runtime, Members::new(pes));
        // The last session's boards fill the room until the other PEs have left it too.
        if !draft.reserve_board() {
            runtime.wait(|| draft.reserve_board() || RETIRED.lock().is_empty());
        }
        if !draft.reserve_board() {
            fail(routine, NoRoomForTeam);
        }
        team.store(draft.finish(routine, id).as_ptr(), Ordering::Release);
    }
}

/// Frees every team and context.
///
/// # Safety
/// Nobody uses them afterwards.
pub unsafe fn close_session() {
    super::active_set::forget_all();
    let teams = std::mem::take(&mut *TEAMS.lock());
    teams.into_values().for_each(Owned::retire);
}

/// Visits the teams that exist, and those whose boards still do.
pub(super) fn for_each_team(mut visit: impl FnMut(&Team)) {
    TEAMS.lock().values().for_each(|owned| visit(owned.team()));
    RETIRED.lock().iter().for_each(|owned| visit(owned.team()));
}

/// For a thread that must not wait for one which has the list while it waits for the network.
pub(super) fn for_each_live_team_unless_busy(mut visit: impl FnMut(&Team)) {
    if let Some(teams) = TEAMS.try_lock() {
        teams.values().for_each(|owned| visit(owned.team()));
    }
}

/// Checks and frees the retired boards that all members have finished with.
pub(super) fn reclaim_boards() {
    // Acquire pairs with the increments in `retire`.
    let is_done =
        |owned: &mut Owned| owned.finished().load(Ordering::Acquire) as usize == owned.team().hosts.locals.len() - 1;
    // The lock is held until the memory is free, so that whoever finds the list short finds the room too.
    RETIRED.lock().extract_if(.., is_done).for_each(|owned| audit::check_board(owned.team()));
}
