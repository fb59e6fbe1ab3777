//! Puts and gets.

use std::ffi::c_int;

use shmem_core::Routine;
use shmem_core::array::Action;
use shmem_core::rma::Strides;

use crate::shmem_ctx_t;

/// C: `shmem_{ctx_}{RMA}_p`
/// C11: `shmem_p`
#[inline(always)]
pub unsafe fn p<T: Copy + 'static>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, value: T, pe: c_int) {
    ctx.get(r).put_value(r, dest, value, pe);
}

/// C: `shmem_{ctx_}{RMA}_g`
/// C11: `shmem_g`
#[inline(always)]
pub unsafe fn g<T: Copy + 'static>(r: Routine, ctx: shmem_ctx_t, source: *const T, pe: c_int) -> T {
    ctx.get(r).get_value(r, source, pe)
}

/// C: `shmem_{ctx_}{RMA}_put`, `shmem_{ctx_}put{BITS}`, `shmem_{ctx_}put{MEM}`
/// C11: `shmem_put`
#[inline(always)]
pub unsafe fn put<T: Copy + 'static>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe: c_int,
) {
    ctx.get(r).put(r, dest, source, nelems, pe);
}

/// C: `shmem_{ctx_}{RMA}_get`, `shmem_{ctx_}get{BITS}`, `shmem_{ctx_}get{MEM}`
/// C11: `shmem_get`
#[inline(always)]
pub unsafe fn get<T: Copy + 'static>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe: c_int,
) {
    ctx.get(r).get(r, dest, source, nelems, pe);
}

/// C: `shmem_{ctx_}{RMA}_put_nbi`, `shmem_{ctx_}put{BITS}_nbi`, `shmem_{ctx_}put{MEM}_nbi`
/// C11: `shmem_put_nbi`
#[inline(always)]
pub unsafe fn put_nbi<T: Copy + 'static>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe: c_int,
) {
    ctx.get(r).put_nbi(r, dest, source, nelems, pe);
}

/// C: `shmem_{ctx_}{RMA}_get_nbi`, `shmem_{ctx_}get{BITS}_nbi`, `shmem_{ctx_}get{MEM}_nbi`
/// C11: `shmem_get_nbi`
#[inline(always)]
pub unsafe fn get_nbi<T: Copy + 'static>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe: c_int,
) {
    ctx.get(r).get_nbi(r, dest, source, nelems, pe);
}

/// C: `shmem_{ctx_}{RMA}_iput`, `shmem_{ctx_}iput{BITS}`
/// C11: `shmem_iput`
#[inline(always)]
pub unsafe fn iput<T: Copy + 'static>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    dst: isize,
    sst: isize,
    nelems: usize,
    pe: c_int,
) {
    ibput(r, ctx, dest, source, dst, sst, 1, nelems, pe);
}

/// C: `shmem_{ctx_}{RMA}_iget`, `shmem_{ctx_}iget{BITS}`
/// C11: `shmem_iget`
#[inline(always)]
pub unsafe fn iget<T: Copy + 'static>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    dst: isize,
    sst: isize,
    nelems: usize,
    pe: c_int,
) {
    ibget(r, ctx, dest, source, dst, sst, 1, nelems, pe);
}

/// C: `shmem_{ctx_}{RMA}_ibput`, `shmem_{ctx_}ibput{BITS}`
/// C11: `shmem_ibput`
#[inline(never)]
pub unsafe fn ibput<T: Copy + 'static>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    dst: isize,
    sst: isize,
    bsize: usize,
    nblocks: usize,
    pe: c_int,
) {
    let strides = Strides { remote: dst, local: sst, block: bsize, count: nblocks };
    ctx.get(r).strided(r, Action::Put, dest, source, strides, pe);
}

/// C: `shmem_{ctx_}{RMA}_ibget`, `shmem_{ctx_}ibget{BITS}`
/// C11: `shmem_ibget`
#[inline(never)]
pub unsafe fn ibget<T: Copy + 'static>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    dst: isize,
    sst: isize,
    bsize: usize,
    nblocks: usize,
    pe: c_int,
) {
    let strides = Strides { remote: sst, local: dst, block: bsize, count: nblocks };
    ctx.get(r).strided(r, Action::Get, source, dest, strides, pe);
}
