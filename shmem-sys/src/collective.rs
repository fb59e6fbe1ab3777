//! Collectives on teams. They return 0, because misuse ends the job.

use std::ffi::c_int;

use shmem_core::operator::{Arithmetic, Operator};
use shmem_core::{Routine, Team};

use crate::arguments::symmetric;
use crate::{shmem_team_t, typed};

/// C: `shmem_barrier_all`
/// Skipped at exit.
pub unsafe fn barrier_all(r: Routine) {
    Team::world(r).guard(r).barrier();
}

/// C: `shmem_sync_all`
/// Skipped at exit.
pub unsafe fn sync_all(r: Routine) {
    Team::world(r).guard(r).sync();
}

/// C: `shmem_team_sync`
/// Skipped at exit.
pub unsafe fn sync(r: Routine, team: shmem_team_t) -> c_int {
    team.guard(r).sync();
    0
}

/// C: `shmem_{RMA}_broadcast`, `shmem_broadcast{MEM}`
/// C11: `shmem_broadcast`
#[inline(never)]
pub unsafe fn broadcast<T: 'static>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe_root: c_int,
) -> c_int {
    typed::broadcast(team.guard(r), symmetric(r, dest, nelems != 0), source, nelems, pe_root, true)
}

/// C: `shmem_{RMA}_collect`, `shmem_collect{MEM}`
/// C11: `shmem_collect`
#[inline(never)]
pub unsafe fn collect<T: 'static>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
) -> c_int {
    typed::collect(team.guard(r), symmetric(r, dest, nelems != 0), source, nelems)
}

/// C: `shmem_{RMA}_fcollect`, `shmem_fcollect{MEM}`
/// C11: `shmem_fcollect`
#[inline(never)]
pub unsafe fn fcollect<T: 'static>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
) -> c_int {
    typed::fcollect(team.guard(r), symmetric(r, dest, nelems != 0), source, nelems)
}

/// C: `shmem_{RMA}_alltoall`, `shmem_alltoall{MEM}`
/// C11: `shmem_alltoall`
#[inline(never)]
pub unsafe fn alltoall<T: 'static>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
) -> c_int {
    typed::alltoall(team.guard(r), symmetric(r, dest, nelems != 0), source, nelems)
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

/// C: `shmem_{ARITHMETIC}_sum_inscan`
/// C11: `shmem_sum_inscan`
#[inline(never)]
pub unsafe fn sum_inscan<T: Arithmetic>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
) -> c_int {
    typed::scan(team.guard(r), dest, source, nelems, Operator::sum::<T>(), true)
}

/// C: `shmem_{ARITHMETIC}_sum_exscan`
/// C11: `shmem_sum_exscan`
#[inline(never)]
pub unsafe fn sum_exscan<T: Arithmetic>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
) -> c_int {
    typed::scan(team.guard(r), dest, source, nelems, Operator::sum::<T>(), false)
}
