//! The deprecated collectives on active sets. Each set and `psync` stands for a team.

use std::ffi::c_int;

use shmem_core::{ActiveSet, Operator, Routine, fail};

use crate::arguments::symmetric;
use crate::typed;

/// Waits for the PEs of an active set. The barrier first completes the default context. The active set is `pe_size` PEs
/// from `pe_start` on, 2^`log_pe_stride` apart. All of them call this with the same `psync`, a symmetric array of
/// SHMEM_SYNC_SIZE. Deprecated: use shmem_team_sync.
///
/// C: `shmem_(barrier|sync)`
/// Fortran: `shmem_barrier`
/// Skipped at exit.
pub unsafe fn barrier<const SYNC: bool>(r: Routine, set: ActiveSet) {
    if SYNC { set.guard(r).sync() } else { set.guard(r).barrier() }
}

/// Copies `nelems` elements from one PE of an active set to the others. `pe_root` counts within the set, and its `dest` is
/// left alone. The active set is `pe_size` PEs from `pe_start` on, 2^`log_pe_stride` apart. All of them call this with the
/// same `psync`, a symmetric array of SHMEM_SYNC_SIZE. Deprecated: use a team's shmem_broadcast.
///
/// C: `shmem_broadcast{OLD_BITS}`
/// Fortran: `shmem_broadcast{F_WORDS}`
pub unsafe fn broadcast<T: 'static>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe_root: c_int,
    set: ActiveSet,
) {
    let dest = symmetric(r, dest, nelems != 0 && set.my_pe() != pe_root);
    typed::broadcast(set.guard(r), dest, source, nelems, pe_root, false);
}

/// Collects or exchanges blocks on an active set, as the teams' routines of these names do. The active set is `pe_size` PEs
/// from `pe_start` on, 2^`log_pe_stride` apart. All of them call this with the same `psync`, a symmetric array of
/// SHMEM_SYNC_SIZE. Deprecated.
///
/// C: `shmem_(collect|fcollect|alltoall){OLD_BITS}`
/// Fortran: `shmem_(collect|fcollect){F_WORDS}`, `shmem_(alltoall){OLD_BITS}`
pub unsafe fn exchange<T: 'static, const FCOLLECT: bool, const ALLTOALL: bool>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    set: ActiveSet,
) {
    typed::exchange::<T, FCOLLECT, ALLTOALL>(set.guard(r), symmetric(r, dest, nelems != 0), source, nelems);
}

/// Exchanges strided blocks on an active set, as a team's shmem_alltoalls does. The active set is `pe_size` PEs from
/// `pe_start` on, 2^`log_pe_stride` apart. All of them call this with the same `psync`, a symmetric array of
/// SHMEM_SYNC_SIZE. Deprecated.
///
/// C: `shmem_alltoalls{OLD_BITS}`
/// Fortran: `shmem_alltoalls{OLD_BITS}`
pub unsafe fn alltoalls<T: 'static>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    dst: isize,
    sst: isize,
    nelems: usize,
    set: ActiveSet,
) {
    typed::alltoalls(set.guard(r), dest, source, dst, sst, nelems);
}

/// Reduces `nreduce` elements over an active set, into `dest` on each of its PEs. `pwrk` is not used. The active set is
/// `pe_size` PEs from `pe_start` on, 2^`log_pe_stride` apart. All of them call this with the same `psync`, a symmetric
/// array of SHMEM_SYNC_SIZE. Deprecated: use a team's reductions.
///
/// C: `shmem_{OLD_INTEGER}_(and|or|xor)_to_all`, `shmem_{OLD_ORDERED}_(max|min)_to_all`
/// C: `shmem_{OLD_ARITHMETIC}_(sum|prod)_to_all`
/// Fortran: `shmem_{F_LOGIC}_(and|or|xor)_to_all`, `shmem_{F_COMPLEX_BITS}_(xor)_to_all`
/// Fortran: `shmem_{F_ORDERED}_(max|min)_to_all`, `shmem_{F_ARITHMETIC}_(sum|prod)_to_all`
#[inline(never)]
pub unsafe fn to_all<T>(r: Routine, dest: *mut T, source: *const T, nreduce: c_int, set: ActiveSet, op: Operator) {
    let count =
        usize::try_from(nreduce).unwrap_or_else(|_| fail(r, format_args!("nreduce is {nreduce}; pass 0 or more")));
    typed::reduce(set.guard(r), dest, source, count, op);
}
