//! The deprecated collectives on active sets. Each set and `psync` stands for a team.

use std::ffi::{c_int, c_long};
use std::ops::{BitAnd, BitOr, BitXor};

use shmem_core::operator::{Arithmetic, Operator};
use shmem_core::{ActiveSet, AnyBitPattern, Routine, fail};

use crate::arguments::symmetric;
use crate::typed;

fn count(r: Routine, nreduce: c_int) -> usize {
    usize::try_from(nreduce).unwrap_or_else(|_| fail(r, format_args!("nreduce is {nreduce}; pass 0 or more")))
}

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
    typed::broadcast(
        set.guard(r),
        symmetric(r, dest, nelems != 0 && set.my_pe() != pe_root),
        source,
        nelems,
        pe_root,
        false,
    );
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
    typed::collect(
        ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast()).guard(r),
        symmetric(r, dest, nelems != 0),
        source,
        nelems,
    );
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
    typed::fcollect(
        ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast()).guard(r),
        symmetric(r, dest, nelems != 0),
        source,
        nelems,
    );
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
    typed::alltoall(
        ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast()).guard(r),
        symmetric(r, dest, nelems != 0),
        source,
        nelems,
    );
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
    typed::alltoalls(
        ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast()).guard(r),
        dest,
        source,
        dst,
        sst,
        nelems,
    );
}

/// Deprecated.
///
/// C: `shmem_{OLD_INTEGER}_and_to_all`
pub unsafe fn and_to_all<T: BitAnd<Output = T> + AnyBitPattern>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    nreduce: c_int,
    pe_start: c_int,
    log_pe_stride: c_int,
    pe_size: c_int,
    _pwrk: *mut T,
    psync: *mut c_long,
) {
    typed::reduce(
        ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast()).guard(r),
        dest,
        source,
        count(r, nreduce),
        Operator::and::<T>(),
    );
}

/// Deprecated.
///
/// C: `shmem_{OLD_INTEGER}_or_to_all`
pub unsafe fn or_to_all<T: BitOr<Output = T> + AnyBitPattern>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    nreduce: c_int,
    pe_start: c_int,
    log_pe_stride: c_int,
    pe_size: c_int,
    _pwrk: *mut T,
    psync: *mut c_long,
) {
    typed::reduce(
        ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast()).guard(r),
        dest,
        source,
        count(r, nreduce),
        Operator::or::<T>(),
    );
}

/// Deprecated.
///
/// C: `shmem_{OLD_INTEGER}_xor_to_all`
pub unsafe fn xor_to_all<T: BitXor<Output = T> + AnyBitPattern>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    nreduce: c_int,
    pe_start: c_int,
    log_pe_stride: c_int,
    pe_size: c_int,
    _pwrk: *mut T,
    psync: *mut c_long,
) {
    typed::reduce(
        ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast()).guard(r),
        dest,
        source,
        count(r, nreduce),
        Operator::xor::<T>(),
    );
}

/// Deprecated.
///
/// C: `shmem_{OLD_ORDERED}_max_to_all`
pub unsafe fn max_to_all<T: PartialOrd + AnyBitPattern>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    nreduce: c_int,
    pe_start: c_int,
    log_pe_stride: c_int,
    pe_size: c_int,
    _pwrk: *mut T,
    psync: *mut c_long,
) {
    typed::reduce(
        ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast()).guard(r),
        dest,
        source,
        count(r, nreduce),
        Operator::max::<T>(),
    );
}

/// Deprecated.
///
/// C: `shmem_{OLD_ORDERED}_min_to_all`
pub unsafe fn min_to_all<T: PartialOrd + AnyBitPattern>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    nreduce: c_int,
    pe_start: c_int,
    log_pe_stride: c_int,
    pe_size: c_int,
    _pwrk: *mut T,
    psync: *mut c_long,
) {
    typed::reduce(
        ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast()).guard(r),
        dest,
        source,
        count(r, nreduce),
        Operator::min::<T>(),
    );
}

/// Deprecated.
///
/// C: `shmem_{OLD_ARITHMETIC}_sum_to_all`
pub unsafe fn sum_to_all<T: Arithmetic>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    nreduce: c_int,
    pe_start: c_int,
    log_pe_stride: c_int,
    pe_size: c_int,
    _pwrk: *mut T,
    psync: *mut c_long,
) {
    typed::reduce(
        ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast()).guard(r),
        dest,
        source,
        count(r, nreduce),
        Operator::sum::<T>(),
    );
}

/// Deprecated.
///
/// C: `shmem_{OLD_ARITHMETIC}_prod_to_all`
pub unsafe fn prod_to_all<T: Arithmetic>(
    r: Routine,
    dest: *mut T,
    source: *const T,
    nreduce: c_int,
    pe_start: c_int,
    log_pe_stride: c_int,
    pe_size: c_int,
    _pwrk: *mut T,
    psync: *mut c_long,
) {
    typed::reduce(
        ActiveSet::new(r, pe_start, log_pe_stride, pe_size, psync.cast()).guard(r),
        dest,
        source,
        count(r, nreduce),
        Operator::prod::<T>(),
    );
}
