//! Collectives on teams. They return 0, because misuse ends the job.

use std::ffi::c_int;

use shmem_core::operator::{Arithmetic, Operator};
use shmem_core::{Element, Routine, Team};

use crate::arguments::{dst, require, src, symmetric};
use crate::{shmem_team_t, typed};

/// Waits until all PEs have called it. The barrier first completes the default context's operations. The sync only makes
/// this PE's own stores visible.
///
/// C: `shmem_(barrier|sync)_all`
/// Fortran: `shmem_barrier_all`
/// Skipped at exit.
pub unsafe fn barrier_all<const SYNC: bool>(r: Routine) {
    if SYNC { Team::world(r).guard(r).sync() } else { Team::world(r).guard(r).barrier() }
}

/// Waits until all members of the team have called it. It does not complete puts: call shmem_quiet first for that. Returns
/// 0. In C11 and C++, shmem_sync(team) is the same.
///
/// C: `shmem_team_sync`
/// Skipped at exit.
pub unsafe fn sync(r: Routine, team: shmem_team_t) -> c_int {
    team.guard(r).sync();
    0
}

/// Copies `nelems` elements from `source` on the member `pe_root` to `dest` on every member, the root included. `dest` is
/// symmetric. Returns 0.
///
/// C: `shmem_{RMA}_broadcast`, `shmem_broadcast{MEM}`
/// C11: `shmem_broadcast`
///
/// Is like shmem_broadcastmem, and takes any memory, at any address on each PE.
/// C: `shmemx_broadcast{MEM}`
#[inline(never)]
pub unsafe fn broadcast<T: 'static, const SHMEMX: bool>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe_root: c_int,
) -> c_int {
    typed::broadcast(team.guard(r), symmetric(r, dest, !SHMEMX && nelems != 0), source, nelems, pe_root, true)
}

/// Gathers or exchanges blocks of `nelems` elements among a team's members. The collects put all members' blocks in every
/// `dest`, in the team's order; fcollect needs the same `nelems` on all. In an alltoall, block j of member i's `source`
/// becomes block i of member j's `dest`. `dest` is symmetric. Returns 0.
///
/// C: `shmem_{RMA}_(collect|fcollect|alltoall)`, `shmem_(collect|fcollect|alltoall){MEM}`
/// C11: `shmem_()`
///
/// Are like their shmem_ namesakes, and take any memory, at any address on each PE.
/// C: `shmemx_(collect|fcollect|alltoall){MEM}`
#[inline(never)]
pub unsafe fn exchange<T: 'static, const FCOLLECT: bool, const ALLTOALL: bool, const SHMEMX: bool>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
) -> c_int {
    typed::exchange::<T, FCOLLECT, ALLTOALL>(team.guard(r), symmetric(r, dest, !SHMEMX && nelems != 0), source, nelems)
}

/// A gather puts every member's `nelems` elements in `dest` on the member `pe_root`, in the team's order. A scatter deals such
/// blocks of that member's `source` out to every `dest`. The buffers may be any memory, and must not overlap. The one that only
/// the root uses may be NULL on the others. Returns 0.
///
/// C: `shmemx_{RMA}_(gather|scatter)`, `shmemx_(gather|scatter){MEM}`
/// C11: `shmemx_()`
#[inline(never)]
pub unsafe fn gather<T: 'static, const GATHER: bool>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe_root: c_int,
) -> c_int {
    let (team, element) = (team.guard(r), Element::of::<T>());
    let all = if team.my_pe() == pe_root { nelems.saturating_mul(team.n_pes() as usize) } else { 0 };
    let (written, read) = if GATHER { (all, nelems) } else { (nelems, all) };
    for (name, first, count) in [("dest", dest.cast_const(), written), ("source", source, read)] {
        if count > 0 {
            require(r, name, first);
        }
    }
    let (dest, source) = (dst(r, dest, written), src(r, source, read));
    if GATHER {
        team.gather_to(element, dest, source, pe_root)
    } else {
        team.scatter_from(element, dest, source, pe_root)
    }
    0
}

/// Is like shmem_alltoall, with elements that lie `dst` apart in `dest` and `sst` apart in `source`. Returns 0.
///
/// C: `shmem_{RMA}_alltoalls`, `shmem_alltoalls{MEM}`
/// C11: `shmem_alltoalls`
#[inline(never)]
pub unsafe fn alltoalls<T: 'static>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    dst: isize,
    sst: isize,
    nelems: usize,
) -> c_int {
    typed::alltoalls(team.guard(r), dest, source, dst, sst, nelems)
}

/// Combines the members' arrays element by element, into `dest` on every member. `dest` is symmetric, and may be `source`.
/// The result has the same bits on every member, and on every run with the same layout. Returns 0.
///
/// C: `shmem_{LOGIC}_(and|or|xor)_reduce`, `shmem_{RMA}_(max|min)_reduce`, `shmem_{ARITHMETIC}_(sum|prod)_reduce`
/// C11: `shmem_()_reduce`
#[inline(never)]
pub unsafe fn reduce<T>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nreduce: usize,
    op: Operator,
) -> c_int {
    typed::reduce(team.guard(r), dest, source, nreduce, op)
}

/// Gives each member the sums of the arrays of the members before it. The inscan includes its own; the exscan gives the
/// first member zeros. `dest` is symmetric, and may be `source`. Returns 0.
///
/// C: `shmem_{ARITHMETIC}_sum_(inscan|exscan)`
/// C11: `shmem_sum_()`
#[inline(never)]
pub unsafe fn scan<T: Arithmetic, const INSCAN: bool>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
) -> c_int {
    let (team, dest) = (team.guard(r), symmetric(r, dest, nelems != 0));
    team.scan(dst(r, dest, nelems), src(r, source, nelems), Operator::sum::<T>(), INSCAN);
    0
}
