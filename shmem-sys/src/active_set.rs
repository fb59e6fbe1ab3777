//! The deprecated collectives on active sets. Each set and `psync` stands for a team.

use std::ffi::{c_int, c_long};

use shmem_core::{ActiveSet, Operator, Routine, fail};

use crate::arguments::symmetric;
use crate::typed;

/// Deprecated.
///
/// C: `shmem_barrier`
/// Skipped at exit.
pub unsafe fn barrier(r: Routine, pe_start: c_int, log_pe_stride: c_int, pe_size: c_int, psync: *mut c_long) {
    ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast()).guard(r).barrier();
}

/// Deprecated.
///
/// C: `shmem_sync`
/// Skipped at exit.
pub unsafe fn sync(r: Routine, pe_start: c_int, log_pe_stride: c_int, pe_size: c_int, psync: *mut c_long) {
    ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast()).guard(r).sync();
}

/// Deprecated. Unlike a team's broadcast, this leaves the root's dest alone.
///
/// C: `shmem_broadcast{OLD_BITS}`
pub unsafe fn broadcast<T: 'static>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe_root: c_int,
    pe_start: c_int,
    log_pe_stride: c_int,
    pe_size: c_int,
    psync: *mut c_long,
) {
    let set = ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast());
    let dest = symmetric(r, dest, nelems != 0 && set.my_pe() != pe_root);
    typed::broadcast(set.guard(r), dest, source, nelems, pe_root, false);
}

/// Deprecated.
///
/// C: `shmem_collect{OLD_BITS}`
pub unsafe fn collect<T: 'static>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe_start: c_int,
    log_pe_stride: c_int,
    pe_size: c_int,
    psync: *mut c_long,
) {
    let set = ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast());
    typed::collect(set.guard(r), symmetric(r, dest, nelems != 0), source, nelems);
}

/// Deprecated.
///
/// C: `shmem_fcollect{OLD_BITS}`
pub unsafe fn fcollect<T: 'static>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe_start: c_int,
    log_pe_stride: c_int,
    pe_size: c_int,
    psync: *mut c_long,
) {
    let set = ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast());
    typed::fcollect(set.guard(r), symmetric(r, dest, nelems != 0), source, nelems);
}

/// Deprecated.
///
/// C: `shmem_alltoall{OLD_BITS}`
pub unsafe fn alltoall<T: 'static>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe_start: c_int,
    log_pe_stride: c_int,
    pe_size: c_int,
    psync: *mut c_long,
) {
    let set = ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast());
    typed::alltoall(set.guard(r), symmetric(r, dest, nelems != 0), source, nelems);
}

/// Deprecated.
///
/// C: `shmem_alltoalls{OLD_BITS}`
pub unsafe fn alltoalls<T: 'static>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    dst: isize,
    sst: isize,
    nelems: usize,
    pe_start: c_int,
    log_pe_stride: c_int,
    pe_size: c_int,
    psync: *mut c_long,
) {
    let set = ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast());
    typed::alltoalls(set.guard(r), dest, source, dst, sst, nelems);
}

/// Deprecated.
///
/// C: `shmem_{OLD_INTEGER}_(and|or|xor)_to_all`, `shmem_{OLD_ORDERED}_(max|min)_to_all`
/// C: `shmem_{OLD_ARITHMETIC}_(sum|prod)_to_all`
#[inline(never)]
pub unsafe fn to_all<T>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    nreduce: c_int,
    pe_start: c_int,
    log_pe_stride: c_int,
    pe_size: c_int,
    _pwrk: *mut T,
    psync: *mut c_long,
    op: Operator,
) {
    let set = ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast());
    let count =
        usize::try_from(nreduce).unwrap_or_else(|_| fail(r, format_args!("nreduce is {nreduce}; pass 0 or more")));
    typed::reduce(set.guard(r), dest, source, count, op);
}
