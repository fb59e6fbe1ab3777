//! Puts and gets.

use std::ffi::c_int;

use shmem_core::Routine;
use shmem_core::array::Action;
use shmem_core::rma::Strides;

use crate::shmem_ctx_t;

/// Writes one value to a symmetric address on `pe`. It has arrived by the next quiet.
///
/// C: `shmem_{ctx_}{RMA}_p`
/// C11: `shmem_p`
#[inline(always)]
pub unsafe fn p<T: Copy + 'static>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, value: T, pe: c_int) {
    ctx.get(r).put_value(r, dest, value, pe);
}

/// Returns the value at a symmetric address on `pe`.
///
/// C: `shmem_{ctx_}{RMA}_g`
/// C11: `shmem_g`
#[inline(always)]
pub unsafe fn g<T: Copy + 'static>(r: Routine, ctx: shmem_ctx_t, source: *const T, pe: c_int) -> T {
    ctx.get(r).get_value(r, source, pe)
}

/// Copies `nelems` elements to or from a symmetric address on `pe`. The local side may be any memory. A put returns once
/// `source` may be reused, and has arrived by the next quiet. A get returns with the data. The _nbi routines return at
/// once, and their local side is in use until the next quiet.
///
/// C: `shmem_{ctx_}{RMA}_(put|get)(|_nbi)`, `shmem_{ctx_}(put|get){BITS}(|_nbi)`, `shmem_{ctx_}(put|get){MEM}(|_nbi)`
/// C11: `shmem_()()`
/// Fortran: `shmem_{F_RMA}_(put|get)(|_nbi)`, `shmem_(put|get){F_SIZES}(|_nbi)`
#[inline(always)]
pub unsafe fn contiguous<T: Copy + 'static, const GET: bool, const NBI: bool>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe: c_int,
) {
    match (GET, NBI) {
        (false, false) => ctx.get(r).put(r, dest, source, nelems, pe),
        (false, true) => ctx.get(r).put_nbi(r, dest, source, nelems, pe),
        (true, false) => ctx.get(r).get(r, dest, source, nelems, pe),
        (true, true) => ctx.get(r).get_nbi(r, dest, source, nelems, pe),
    }
}

/// Is like shmem_put or shmem_get, for `nelems` elements that lie `dst` elements apart in `dest` and `sst` in `source`.
///
/// C: `shmem_{ctx_}{RMA}_i(put|get)`, `shmem_{ctx_}i(put|get){BITS}`
/// C11: `shmem_i()`
/// Fortran: `shmem_{F_RMA}_i(put|get)`, `shmem_i(put|get){F_SIZES}`
#[inline(always)]
pub unsafe fn strided<T: Copy + 'static, const GET: bool>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    dst: isize,
    sst: isize,
    nelems: usize,
    pe: c_int,
) {
    blocks::<T, GET>(r, ctx, dest, source, dst, sst, 1, nelems, pe);
}

/// Is like shmem_put or shmem_get, for `nblocks` blocks of `bsize` elements. Their starts lie `dst` elements apart in
/// `dest` and `sst` in `source`.
///
/// C: `shmem_{ctx_}{RMA}_ib(put|get)`, `shmem_{ctx_}ib(put|get){BITS}`
/// C11: `shmem_ib()`
#[inline(never)]
pub unsafe fn blocks<T: Copy + 'static, const GET: bool>(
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
    let (dest, source) = ((dest.cast_const(), dst), (source, sst));
    let (action, remote, local) = if GET { (Action::Get, source, dest) } else { (Action::Put, dest, source) };
    let strides = Strides { remote: remote.1, local: local.1, block: bsize, count: nblocks };
    ctx.get(r).strided(r, action, remote.0, local.0, strides, pe);
}
