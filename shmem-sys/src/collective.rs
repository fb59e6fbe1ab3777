//! Collectives on teams. They return 0, because misuse ends the job.

use std::ffi::c_int;

use shmem_core::operator::{Arithmetic, Operator};
use shmem_core::{Routine, Team};

use crate::arguments::{dst, src, symmetric};
use crate::{shmem_team_t, typed};

/// C: `shmem_(barrier|sync)_all`
/// Fortran: `shmem_barrier_all`
/// Skipped at exit.
pub unsafe fn barrier_all<const SYNC: bool>(r: Routine) {
    if SYNC { Team::world(r).guard(r).sync() } else { Team::world(r).guard(r).barrier() }
}

/// C: `shmem_team_sync`
/// Skipped at exit.
pub unsafe fn sync(r: Routine, team: shmem_team_t) -> c_int {
    team.guard(r).sync();
    0
}

/// C: `shmem_{RMA}_broadcast`, `shmem_broadcast{MEM}`
/// C11: `shmem_broadcast`
///
/// Like its shmem_ namesake, and takes any memory, at any address on each PE.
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

/// C: `shmem_{RMA}_(collect|fcollect|alltoall)`, `shmem_(collect|fcollect|alltoall){MEM}`
/// C11: `shmem_()`
///
/// These three are like their shmem_ namesakes, and take any memory, at any address on each PE.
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
