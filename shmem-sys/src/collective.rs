//! Collectives on teams. They return 0, because misuse ends the job.

use std::ffi::c_int;
use std::ops::{BitAnd, BitOr, BitXor};

use shmem_core::operator::{Arithmetic, Operator};
use shmem_core::{Element, Routine, Team};

use crate::arguments::{bytes, symmetric};
use crate::shmem_team_t;

/// C: `shmem_barrier_all`
pub unsafe fn barrier_all(r: Routine) {
    Team::world(r).barrier(r);
}

/// C: `shmem_sync_all`
pub unsafe fn sync_all(r: Routine) {
    Team::world(r).sync(r);
}

/// C: `shmem_team_sync`
pub unsafe fn sync(r: Routine, team: shmem_team_t) -> c_int {
    team.get(r).sync(r);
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
    team.get(r).broadcast(
        r,
        Element::of::<T>(),
        symmetric(r, dest, nelems != 0),
        source.cast(),
        bytes::<T>(r, nelems),
        pe_root,
        true,
    );
    0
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
    let dest = symmetric(r, dest, nelems != 0);
    team.get(r).collect(r, Element::of::<T>(), |_| dest, source.cast(), bytes::<T>(r, nelems));
    0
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
    team.get(r).fcollect(r, Element::of::<T>(), symmetric(r, dest, nelems != 0), source.cast(), bytes::<T>(r, nelems));
    0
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
    team.get(r).alltoall(r, Element::of::<T>(), symmetric(r, dest, nelems != 0), source.cast(), bytes::<T>(r, nelems));
    0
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
    team.get(r).alltoall_strided(
        r,
        Element::of::<T>(),
        symmetric(r, dest, nelems != 0),
        source.cast(),
        dst,
        sst,
        nelems,
        size_of::<T>(),
    );
    0
}

/// C: `shmem_{LOGIC}_and_reduce`
/// C11: `shmem_and_reduce`
#[inline(never)]
pub unsafe fn and_reduce<T: BitAnd<Output = T> + Copy + 'static>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nreduce: usize,
) -> c_int {
    team.get(r).reduce(r, symmetric(r, dest, nreduce != 0), source.cast(), nreduce, Operator::and::<T>());
    0
}

/// C: `shmem_{LOGIC}_or_reduce`
/// C11: `shmem_or_reduce`
#[inline(never)]
pub unsafe fn or_reduce<T: BitOr<Output = T> + Copy + 'static>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nreduce: usize,
) -> c_int {
    team.get(r).reduce(r, symmetric(r, dest, nreduce != 0), source.cast(), nreduce, Operator::or::<T>());
    0
}

/// C: `shmem_{LOGIC}_xor_reduce`
/// C11: `shmem_xor_reduce`
#[inline(never)]
pub unsafe fn xor_reduce<T: BitXor<Output = T> + Copy + 'static>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nreduce: usize,
) -> c_int {
    team.get(r).reduce(r, symmetric(r, dest, nreduce != 0), source.cast(), nreduce, Operator::xor::<T>());
    0
}

/// C: `shmem_{RMA}_max_reduce`
/// C11: `shmem_max_reduce`
#[inline(never)]
pub unsafe fn max_reduce<T: PartialOrd + Copy + 'static>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nreduce: usize,
) -> c_int {
    team.get(r).reduce(r, symmetric(r, dest, nreduce != 0), source.cast(), nreduce, Operator::max::<T>());
    0
}

/// C: `shmem_{RMA}_min_reduce`
/// C11: `shmem_min_reduce`
#[inline(never)]
pub unsafe fn min_reduce<T: PartialOrd + Copy + 'static>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nreduce: usize,
) -> c_int {
    team.get(r).reduce(r, symmetric(r, dest, nreduce != 0), source.cast(), nreduce, Operator::min::<T>());
    0
}

/// C: `shmem_{ARITHMETIC}_sum_reduce`
/// C11: `shmem_sum_reduce`
#[inline(never)]
pub unsafe fn sum_reduce<T: Arithmetic>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nreduce: usize,
) -> c_int {
    team.get(r).reduce(r, symmetric(r, dest, nreduce != 0), source.cast(), nreduce, Operator::sum::<T>());
    0
}

/// C: `shmem_{ARITHMETIC}_prod_reduce`
/// C11: `shmem_prod_reduce`
#[inline(never)]
pub unsafe fn prod_reduce<T: Arithmetic>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nreduce: usize,
) -> c_int {
    team.get(r).reduce(r, symmetric(r, dest, nreduce != 0), source.cast(), nreduce, Operator::prod::<T>());
    0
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
    team.get(r).scan(r, symmetric(r, dest, nelems != 0), source.cast(), nelems, Operator::sum::<T>(), true);
    0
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
    team.get(r).scan(r, symmetric(r, dest, nelems != 0), source.cast(), nelems, Operator::sum::<T>(), false);
    0
}
