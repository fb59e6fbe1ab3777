//! Creating teams and asking about them.

use std::ffi::{c_int, c_long};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use shmem_core::{BadSplit, CollectiveGuard, Routine, Team, fail, report};

use crate::arguments::{require, store};
use crate::constants::{SHMEM_TEAM_INVALID, SHMEM_TEAM_NUM_CONTEXTS, SHMEM_TEAM_SHARED, SHMEM_TEAM_WORLD};

/// A pointer in C: one of the constants, or the address of a `Team`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct shmem_team_t(pub(crate) usize);

#[repr(C)]
pub struct shmem_team_config_t {
    num_contexts: c_int,
}

impl shmem_team_t {
    pub(crate) fn new(r: Routine, team: NonNull<Team>) -> Self {
        if ptr::eq(team.as_ptr(), Team::world(r)) {
            SHMEM_TEAM_WORLD
        } else if ptr::eq(team.as_ptr(), Team::shared(r)) {
            SHMEM_TEAM_SHARED
        } else {
            shmem_team_t(team.as_ptr().expose_provenance())
        }
    }

    /// The team, for a routine that has an answer for `SHMEM_TEAM_INVALID`.
    #[inline]
    pub(crate) unsafe fn valid<'a>(self, r: Routine) -> Option<&'a Team> {
        match self {
            SHMEM_TEAM_WORLD => Some(Team::world(r)),
            SHMEM_TEAM_SHARED => Some(Team::shared(r)),
            _ => self.created().map(|team| team.as_ref()),
        }
    }

    /// The team, for a routine that needs one.
    #[inline]
    pub(crate) unsafe fn get<'a>(self, r: Routine) -> &'a Team {
        self.valid(r).unwrap_or_else(|| fail(r, "the team is SHMEM_TEAM_INVALID; call this only on a team's members"))
    }

    #[inline]
    pub(crate) unsafe fn guard<'a>(self, r: Routine) -> CollectiveGuard<'a> {
        self.get(r).guard(r)
    }

    /// For a handle that is not one of the two predefined teams.
    fn created(self) -> Option<NonNull<Team>> {
        NonNull::new(ptr::with_exposed_provenance_mut(self.0))
    }
}

/// Returns this PE's number in the team, or -1 for SHMEM_TEAM_INVALID.
///
/// C: `shmem_team_my_pe`
pub unsafe fn my_pe(r: Routine, team: shmem_team_t) -> c_int {
    team.valid(r).map_or(-1, Team::my_pe)
}

/// Returns the number of the team's members, or -1 for SHMEM_TEAM_INVALID.
///
/// C: `shmem_team_n_pes`
pub unsafe fn n_pes(r: Routine, team: shmem_team_t) -> c_int {
    team.valid(r).map_or(-1, Team::n_pes)
}

/// Returns the number in `dest_team` of a member of `src_team`, or -1 if it is not in both.
///
/// C: `shmem_team_translate_pe`
pub unsafe fn translate_pe(r: Routine, src_team: shmem_team_t, src_pe: c_int, dest_team: shmem_team_t) -> c_int {
    src_team.valid(r).zip(dest_team.valid(r)).and_then(|(from, to)| from.translate(src_pe, to)).unwrap_or(-1)
}

/// Gives the fields of a team's configuration that `config_mask` names. Returns 0, or for SHMEM_TEAM_INVALID 1.
///
/// C: `shmem_team_get_config`
pub unsafe fn get_config(
    r: Routine,
    team: shmem_team_t,
    config_mask: c_long,
    config: *mut shmem_team_config_t,
) -> c_int {
    let Some(team) = team.valid(r) else { return 1 };
    if config_mask & SHMEM_TEAM_NUM_CONTEXTS != 0 {
        store(r, "config", config, shmem_team_config_t { num_contexts: team.num_contexts() });
    }
    0
}

/// Makes a team of `size` members of the parent, from `start` on and `stride` apart. All the parent's members call it, and
/// those outside get SHMEM_TEAM_INVALID. `config` may be NULL if the mask is 0. Returns 0 on success.
///
/// C: `shmem_team_split_strided`
pub unsafe fn split_strided(
    r: Routine,
    parent_team: shmem_team_t,
    start: c_int,
    stride: c_int,
    size: c_int,
    config: *const shmem_team_config_t,
    config_mask: c_long,
    new_team: *mut shmem_team_t,
) -> c_int {
    let split =
        parent_team.valid(r).and_then(|parent| reported(r, parent, parent.guard(r).split_strided(start, stride, size)));
    let has_failed = split.is_none();
    store(r, "new_team", new_team, configured(r, split.flatten(), config, config_mask));
    has_failed.into()
}

/// Arranges the parent's members in rows of `xrange`, and gives each the teams of its row and of its column. All the
/// parent's members call it. Returns 0 on success.
///
/// C: `shmem_team_split_2d`
pub unsafe fn split_2d(
    r: Routine,
    parent_team: shmem_team_t,
    xrange: c_int,
    xaxis_config: *const shmem_team_config_t,
    xaxis_mask: c_long,
    xaxis_team: *mut shmem_team_t,
    yaxis_config: *const shmem_team_config_t,
    yaxis_mask: c_long,
    yaxis_team: *mut shmem_team_t,
) -> c_int {
    let split = parent_team.valid(r).and_then(|parent| reported(r, parent, parent.guard(r).split_2d(xrange)));
    let (has_failed, (row, column)) = (split.is_none(), split.unzip());
    store(r, "xaxis_team", xaxis_team, configured(r, row, xaxis_config, xaxis_mask));
    store(r, "yaxis_team", yaxis_team, configured(r, column, yaxis_config, yaxis_mask));
    has_failed.into()
}

/// A program can see for itself why a triplet is bad, but not that there was no room. So one member says that.
fn reported<T>(r: Routine, parent: &Team, split: Result<T, BadSplit>) -> Option<T> {
    if let (Err(BadSplit::NoRoom(cause)), 0) = (&split, parent.my_pe()) {
        report(r, cause);
    }
    split.ok()
}

/// The handle of a new team, if this PE is in one, with the masked fields of `config` applied.
unsafe fn configured(
    r: Routine,
    team: Option<Arc<Team>>,
    config: *const shmem_team_config_t,
    mask: c_long,
) -> shmem_team_t {
    let Some(team) = team else { return SHMEM_TEAM_INVALID };
    if mask & SHMEM_TEAM_NUM_CONTEXTS != 0 {
        require(r, "config", config);
        let count = (*config).num_contexts;
        if count < 0 {
            fail(r, format_args!("num_contexts is {count}; ask for 0 or more"));
        }
        team.set_num_contexts(count);
    }
    shmem_team_t::new(r, NonNull::from(&*team))
}

/// Frees a team and its contexts. All its members call it. SHMEM_TEAM_INVALID is ignored.
///
/// C: `shmem_team_destroy`
/// Skipped at exit.
pub unsafe fn destroy(r: Routine, team: shmem_team_t) {
    if let SHMEM_TEAM_WORLD | SHMEM_TEAM_SHARED = team {
        fail(r, "SHMEM_TEAM_WORLD and SHMEM_TEAM_SHARED cannot be destroyed; destroy only teams that a split made");
    }
    if let Some(team) = team.created() {
        Team::destroy(r, team.as_ptr());
    }
}
