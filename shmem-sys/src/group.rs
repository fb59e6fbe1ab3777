//! Extensions: teams of any members, and memory of teams, groups and single PEs.

use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use shmem_core::{CollectiveGuard, Routine, Team, blocks, fail, heap, job};

use crate::arguments::{array, array_mut, require, status};
use crate::constants::SHMEM_TEAM_INVALID;
use crate::memory::{ALIGNMENT, refuse};
use crate::shmem_team_t;

const NO_TEAM: &str = "the team is SHMEM_TEAM_INVALID: call this only on a team's members";

/// Stores the team that `make` gives, or `SHMEM_TEAM_INVALID`.
unsafe fn new_team(
    r: Routine,
    parent: shmem_team_t,
    team: *mut shmem_team_t,
    make: impl FnOnce(CollectiveGuard) -> Result<Option<Arc<Team>>, String>,
) -> c_int {
    require(r, "team", team);
    let made = parent.valid(r).ok_or_else(|| NO_TEAM.to_owned()).and_then(|parent| make(parent.guard(r)));
    team.write(if let Ok(Some(made)) = &made {
        shmem_team_t::new(r, NonNull::from(&**made))
    } else {
        SHMEM_TEAM_INVALID
    });
    status(r, made)
}

unsafe fn list<'a>(r: Routine, npes: c_int, pes: *const c_int) -> Result<&'a [c_int], String> {
    match usize::try_from(npes) {
        Err(_) => Err(format!("npes is {npes}: give the length of the list")),
        Ok(1..) if pes.is_null() => Err("pes is NULL: pass the list".to_owned()),
        Ok(len) => Ok(array(r, "pes", pes, len)),
    }
}

/// Makes a team of any of the parent's PEs, in the order of the list. Only they need call it; another PE gets
/// SHMEM_TEAM_INVALID. Returns 0 on success.
///
/// C: `shmemx_team_create`
pub unsafe fn team_create(
    r: Routine,
    parent: shmem_team_t,
    npes: c_int,
    pes: *const c_int,
    team: *mut shmem_team_t,
) -> c_int {
    new_team(r, parent, team, |parent| parent.create_from_list(list(r, npes, pes)?).map_err(|bad| bad.to_string()))
}

/// Makes a team for each color, in order of key and then of the parent. A PE with a negative color gets
/// SHMEM_TEAM_INVALID. Collective on the parent. Returns 0 on success.
///
/// C: `shmemx_team_split_color`
pub unsafe fn split_color(
    r: Routine,
    parent: shmem_team_t,
    color: c_int,
    key: c_int,
    team: *mut shmem_team_t,
) -> c_int {
    new_team(r, parent, team, |parent| {
        parent.split_color(color.try_into().ok(), key.into()).map_err(|full| full.to_string())
    })
}

/// Makes the team of the parent's first PE on each host. Other PEs get SHMEM_TEAM_INVALID. Collective on the parent.
/// Returns 0 on success.
///
/// C: `shmemx_team_split_leaders`
pub unsafe fn split_leaders(r: Routine, parent: shmem_team_t, team: *mut shmem_team_t) -> c_int {
    new_team(r, parent, team, |parent| parent.split_leaders().map_err(|full| full.to_string()))
}

/// The host of a PE, or -1 if there is no such PE. Hosts are numbered from 0, in order of their first PE.
///
/// C: `shmemx_host_of`
pub fn host_of(r: Routine, pe: c_int) -> c_int {
    job::host_of(r, pe).unwrap_or(-1)
}

/// Returns the number of hosts in the job.
///
/// C: `shmemx_n_hosts`
pub fn n_hosts(r: Routine) -> c_int {
    job::n_hosts(r)
}

/// Completes the default context, and waits until each listed PE of the team has named this one as often as this one
/// has named it. Returns 0 on success.
///
/// C: `shmemx_sync_pes`
/// Skipped at exit.
pub unsafe fn sync_pes(r: Routine, team: shmem_team_t, npes: c_int, pes: *const c_int) -> c_int {
    let Some(team) = team.valid(r) else { return status(r, Err::<(), _>(NO_TEAM)) };
    match list(r, npes, pes) {
        Ok(pes) => status(r, team.sync_with(r, pes, |departed| departed.end_job(r, None))),
        bad => status(r, bad),
    }
}

/// Gives each member a block of its own size. ptrs[i] is member i's, or NULL for size 0. If one member fails, all do.
/// Ends with a barrier of the team. Returns 0 on success.
///
/// C: `shmemx_group_malloc`
pub unsafe fn group_malloc(r: Routine, team: shmem_team_t, bytes: usize, ptrs: *mut *mut c_void) -> c_int {
    let Some(team) = team.valid(r) else { return status(r, Err::<(), _>(NO_TEAM)) };
    let allocated = team.guard(r).allocate_group(bytes, array_mut(r, "ptrs", ptrs.cast(), team.n_pes() as usize));
    allocated.map_err(|failure| refuse(r, failure, bytes, ALIGNMENT)).is_err().into()
}

/// Frees the blocks of a shmemx_group_malloc. It starts with a barrier of the team. Every member calls it, with NULL if it
/// has no block.
///
/// C: `shmemx_group_free`
/// Skipped at exit.
pub unsafe fn group_free(r: Routine, team: shmem_team_t, mine: *mut c_void) {
    owner(r, team, mine).inspect(|team| team.guard(r).free_group(mine.cast()));
}

/// A block at the same address on every member, or NULL on every member. Ends with a barrier of the team.
///
/// C: `shmemx_team_malloc`
pub unsafe fn team_malloc(r: Routine, team: shmem_team_t, bytes: usize) -> *mut c_void {
    let Some(team) = team.valid(r) else { return ptr::null_mut() };
    team.guard(r).allocate(bytes).map_or_else(|failure| refuse(r, failure, bytes, ALIGNMENT), <*mut u8>::cast)
}

/// Frees a block of shmemx_team_malloc. It starts with a barrier of the team.
///
/// C: `shmemx_team_free`
/// Skipped at exit.
pub unsafe fn team_free(r: Routine, team: shmem_team_t, ptr: *mut c_void) {
    owner(r, team, ptr).inspect(|team| team.guard(r).free(ptr.cast()));
}

/// A PE outside the team may go through the motions with no block.
unsafe fn owner<'a>(r: Routine, team: shmem_team_t, block: *mut c_void) -> Option<&'a Team> {
    team.valid(r).or_else(|| (!block.is_null()).then(|| fail(r, NO_TEAM)))
}

/// A block of this PE alone, or NULL. Any PE that is told the pointer can use it in operations aimed at this PE.
///
/// C: `shmemx_local_malloc`
pub fn local_malloc(r: Routine, bytes: usize) -> *mut c_void {
    blocks::allocate_local(r, bytes).map_or_else(|failure| refuse(r, failure, bytes, ALIGNMENT), <*mut u8>::cast)
}

/// Frees a block of shmemx_local_malloc.
///
/// C: `shmemx_local_free`
/// Skipped at exit.
pub unsafe fn local_free(r: Routine, ptr: *mut c_void) {
    heap::free_local(r, ptr.cast());
}
