//! Groups, which are teams. The part that calls MPI gives each its communicator.

use std::ffi::c_int;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shmem_core::{BadList, CollectiveGuard, Routine, Team, fail};

use crate::arguments::{array, length};
use crate::session::Session;

/// What an `ARMCI_Group` holds of ours. Programs copy those by value, so it is a number that is never used again.
pub type Group = usize;

/// What a rank gets that is not a member.
const NO_GROUP: Group = 0;
pub const WORLD: Group = 1;

/// The last number given. It outlasts the session, so that an earlier session's group is known to be gone.
static LAST: Mutex<Group> = Mutex::new(WORLD);

/// The groups that the program has created.
#[derive(Default)]
pub struct Groups(Mutex<FxHashMap<Group, Arc<Team>>>);

impl Groups {
    fn insert(&self, team: Option<Arc<Team>>) -> Group {
        let Some(team) = team else { return NO_GROUP };
        let mut last = LAST.lock();
        *last += 1;
        self.0.lock().insert(*last, team);
        *last
    }

    /// The team lasts until the program frees the group.
    #[inline]
    pub unsafe fn team(&self, r: Routine, group: Group) -> &Team {
        if group == WORLD {
            return Team::world(r);
        }
        let team = self.0.lock().get(&group).map(Arc::as_ptr);
        &*team.unwrap_or_else(|| no_such_group(r, group))
    }

    pub unsafe fn destroy_all(&self, r: Routine) {
        for team in std::mem::take(&mut *self.0.lock()).into_values() {
            Team::destroy(r, Arc::as_ptr(&team));
        }
    }
}

#[cold]
fn no_such_group(r: Routine, group: Group) -> ! {
    match group {
        NO_GROUP => fail(r, "this rank is not in the group, or has freed it: call this only on a group's members"),
        _ => fail(r, "the group was freed, or never created: use one from ARMCI_Group_create, until ARMCI_Group_free"),
    }
}

/// Runs collectives on a group.
#[inline]
pub unsafe fn together<R>(r: Routine, group: Group, work: impl FnOnce(CollectiveGuard) -> R) -> R {
    let session = Session::get(r);
    session.together(r, session.groups.team(r, group), work)
}

/// The group of these ranks of `parent`. Only they need call this.
pub unsafe fn create(r: Routine, count: c_int, ranks: *const c_int, parent: Group) -> Group {
    let ranks = array(r, "the list of ranks", ranks, length(r, "the group's size", count));
    let team = match together(r, parent, |parent| parent.create_from_list(ranks)) {
        Ok(team) => team,
        Err(BadList::Empty) => None,
        Err(BadList::Unknown { pe, pes }) => fail(
            r,
            format_args!("rank {pe} is out of range: the parent group has {pes} ranks, so use 0 to {}", pes - 1),
        ),
        Err(BadList::Repeated(rank)) => fail(r, format_args!("rank {rank} is in the list twice: name each rank once")),
        Err(BadList::NoRoom(cause)) => fail(r, cause),
    };
    Session::get(r).groups.insert(team)
}

/// The group of the members with the caller's `color`, in order of `key` and then of `parent`. A negative colour gives none.
pub unsafe fn split(r: Routine, parent: Group, color: c_int, key: c_int) -> Group {
    let team = together(r, parent, |parent| parent.split_color(color.try_into().ok(), key.into()));
    Session::get(r).groups.insert(team.unwrap_or_else(|cause| fail(r, cause)))
}

pub unsafe fn free(r: Routine, group: Group) {
    if group == WORLD {
        fail(r, "the world group cannot be freed: free only the groups that the program has created");
    } else if group != NO_GROUP {
        let team = Session::get(r).groups.0.lock().remove(&group);
        Team::destroy(r, Arc::as_ptr(&team.unwrap_or_else(|| no_such_group(r, group))));
    }
}

pub unsafe fn world_rank(r: Routine, group: Group, rank: c_int) -> c_int {
    let team = Session::get(r).groups.team(r, group);
    team.world_pe(rank).unwrap_or_else(|| {
        let size = team.n_pes();
        fail(r, format_args!("rank {rank} is out of range: the group has {size} ranks, so use 0 to {}", size - 1))
    })
}

/// The rank in `team` of the world's rank `proc`.
pub fn rank_in(r: Routine, team: &Team, proc: c_int) -> c_int {
    let rank = Team::world(r).translate(proc, team);
    rank.unwrap_or_else(|| fail(r, format_args!("rank {proc} is not in the group: give a member's rank in the world")))
}

/// Stores the members' ranks in the world, unless `ranks` is null, and returns how many they are.
pub unsafe fn members(r: Routine, group: Group, ranks: *mut c_int) -> c_int {
    let size = Session::get(r).groups.team(r, group).n_pes();
    if !ranks.is_null() {
        (0..size).for_each(|rank| ranks.add(rank as usize).write(world_rank(r, group, rank)));
    }
    size
}
