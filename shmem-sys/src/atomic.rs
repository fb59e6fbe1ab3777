//! Atomic operations.

use std::ffi::c_int;

use shmem_core::Routine;
use shmem_core::atomic::{Atomic, Word};

use crate::constants::SHMEM_CTX_DEFAULT;
use crate::shmem_ctx_t;

/// Makes the operation from its operand.
type Update<T> = fn(T) -> Atomic<T>;

/// C: `shmem_{ctx_}{EXTENDED}_atomic_fetch`
/// C11: `shmem_atomic_fetch`
#[inline(always)]
pub unsafe fn fetch<T: Word>(r: Routine, ctx: shmem_ctx_t, source: *const T, pe: c_int) -> T {
    ctx.get(r).fetch_atomic(r, Atomic::Fetch, source.cast_mut(), pe)
}

/// C: `shmem_{ctx_}{EXTENDED}_atomic_fetch_nbi`
/// C11: `shmem_atomic_fetch_nbi`
#[inline(always)]
pub unsafe fn fetch_nbi<T: Word>(r: Routine, ctx: shmem_ctx_t, fetch: *mut T, source: *const T, pe: c_int) {
    ctx.get(r).fetch_atomic_nbi(r, Atomic::Fetch, fetch, source.cast_mut(), pe);
}

/// C: `shmem_{ctx_}{EXTENDED}_atomic_set`
/// C11: `shmem_atomic_set`
#[inline(always)]
pub unsafe fn set<T: Word>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, value: T, pe: c_int) {
    ctx.get(r).atomic(r, Atomic::Swap(value), dest, pe);
}

/// C: `shmem_{ctx_}{EXTENDED}_atomic_swap`
/// C11: `shmem_atomic_swap`
#[inline(always)]
pub unsafe fn swap<T: Word>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, value: T, pe: c_int) -> T {
    ctx.get(r).fetch_atomic(r, Atomic::Swap(value), dest, pe)
}

/// C: `shmem_{ctx_}{EXTENDED}_atomic_swap_nbi`
/// C11: `shmem_atomic_swap_nbi`
#[inline(always)]
pub unsafe fn swap_nbi<T: Word>(r: Routine, ctx: shmem_ctx_t, fetch: *mut T, dest: *mut T, value: T, pe: c_int) {
    ctx.get(r).fetch_atomic_nbi(r, Atomic::Swap(value), fetch, dest, pe);
}

/// C: `shmem_{ctx_}{AMO}_atomic_compare_swap`
/// C11: `shmem_atomic_compare_swap`
#[inline(always)]
pub unsafe fn compare_swap<T: Word>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, cond: T, value: T, pe: c_int) -> T {
    ctx.get(r).fetch_atomic(r, Atomic::CompareSwap { expected: cond, new: value }, dest, pe)
}

/// C: `shmem_{ctx_}{AMO}_atomic_compare_swap_nbi`
/// C11: `shmem_atomic_compare_swap_nbi`
#[inline(always)]
pub unsafe fn compare_swap_nbi<T: Word>(
    r: Routine,
    ctx: shmem_ctx_t,
    fetch: *mut T,
    dest: *mut T,
    cond: T,
    value: T,
    pe: c_int,
) {
    ctx.get(r).fetch_atomic_nbi(r, Atomic::CompareSwap { expected: cond, new: value }, fetch, dest, pe);
}

/// C: `shmem_{ctx_}{AMO}_atomic_inc`
/// C11: `shmem_atomic_inc`
#[inline(always)]
pub unsafe fn inc<T: Word + From<u8>>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, pe: c_int) {
    ctx.get(r).atomic(r, Atomic::Add(T::from(1)), dest, pe);
}

/// C: `shmem_{ctx_}{AMO}_atomic_fetch_inc`
/// C11: `shmem_atomic_fetch_inc`
#[inline(always)]
pub unsafe fn fetch_inc<T: Word + From<u8>>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, pe: c_int) -> T {
    ctx.get(r).fetch_atomic(r, Atomic::Add(T::from(1)), dest, pe)
}

/// C: `shmem_{ctx_}{AMO}_atomic_fetch_inc_nbi`
/// C11: `shmem_atomic_fetch_inc_nbi`
#[inline(always)]
pub unsafe fn fetch_inc_nbi<T: Word + From<u8>>(r: Routine, ctx: shmem_ctx_t, fetch: *mut T, dest: *mut T, pe: c_int) {
    ctx.get(r).fetch_atomic_nbi(r, Atomic::Add(T::from(1)), fetch, dest, pe);
}

/// C: `shmem_{ctx_}{AMO}_atomic_(add)`, `shmem_{ctx_}{BITWISE}_atomic_(and|or|xor)`
/// C11: `shmem_atomic_()`
#[inline(always)]
pub unsafe fn update<T: Word>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, value: T, pe: c_int, op: Update<T>) {
    ctx.get(r).atomic(r, op(value), dest, pe);
}

/// C: `shmem_{ctx_}{AMO}_atomic_fetch_(add)`, `shmem_{ctx_}{BITWISE}_atomic_fetch_(and|or|xor)`
/// C11: `shmem_atomic_fetch_()`
#[inline(always)]
pub unsafe fn fetch_update<T: Word>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    value: T,
    pe: c_int,
    op: Update<T>,
) -> T {
    ctx.get(r).fetch_atomic(r, op(value), dest, pe)
}

/// C: `shmem_{ctx_}{AMO}_atomic_fetch_(add)_nbi`, `shmem_{ctx_}{BITWISE}_atomic_fetch_(and|or|xor)_nbi`
/// C11: `shmem_atomic_fetch_()_nbi`
#[inline(always)]
pub unsafe fn fetch_update_nbi<T: Word>(
    r: Routine,
    ctx: shmem_ctx_t,
    fetch: *mut T,
    dest: *mut T,
    value: T,
    pe: c_int,
    op: Update<T>,
) {
    ctx.get(r).fetch_atomic_nbi(r, op(value), fetch, dest, pe);
}

/// Deprecated.
///
/// C: `shmem_{OLD_EXTENDED}_fetch`
/// C11: `shmem_fetch`
#[inline(always)]
pub unsafe fn old_fetch<T: Word>(r: Routine, source: *const T, pe: c_int) -> T {
    fetch(r, SHMEM_CTX_DEFAULT, source, pe)
}

/// Deprecated.
///
/// C: `shmem_{OLD_EXTENDED}_set`
/// C11: `shmem_set`
#[inline(always)]
pub unsafe fn old_set<T: Word>(r: Routine, dest: *mut T, value: T, pe: c_int) {
    set(r, SHMEM_CTX_DEFAULT, dest, value, pe);
}

/// Deprecated.
///
/// C: `shmem_{OLD_EXTENDED}_swap`
/// C11: `shmem_swap`
#[inline(always)]
pub unsafe fn old_swap<T: Word>(r: Routine, dest: *mut T, value: T, pe: c_int) -> T {
    swap(r, SHMEM_CTX_DEFAULT, dest, value, pe)
}

/// Deprecated.
///
/// C: `shmem_{OLD_AMO}_cswap`
/// C11: `shmem_cswap`
#[inline(always)]
pub unsafe fn old_cswap<T: Word>(r: Routine, dest: *mut T, cond: T, value: T, pe: c_int) -> T {
    compare_swap(r, SHMEM_CTX_DEFAULT, dest, cond, value, pe)
}

/// Deprecated.
///
/// C: `shmem_{OLD_AMO}_inc`
/// C11: `shmem_inc`
#[inline(always)]
pub unsafe fn old_inc<T: Word + From<u8>>(r: Routine, dest: *mut T, pe: c_int) {
    inc(r, SHMEM_CTX_DEFAULT, dest, pe);
}

/// Deprecated.
///
/// C: `shmem_{OLD_AMO}_finc`
/// C11: `shmem_finc`
#[inline(always)]
pub unsafe fn old_finc<T: Word + From<u8>>(r: Routine, dest: *mut T, pe: c_int) -> T {
    fetch_inc(r, SHMEM_CTX_DEFAULT, dest, pe)
}

/// Deprecated.
///
/// C: `shmem_{OLD_AMO}_add`
/// C11: `shmem_add`
#[inline(always)]
pub unsafe fn old_add<T: Word>(r: Routine, dest: *mut T, value: T, pe: c_int) {
    update(r, SHMEM_CTX_DEFAULT, dest, value, pe, Atomic::Add);
}

/// Deprecated.
///
/// C: `shmem_{OLD_AMO}_fadd`
/// C11: `shmem_fadd`
#[inline(always)]
pub unsafe fn old_fadd<T: Word>(r: Routine, dest: *mut T, value: T, pe: c_int) -> T {
    fetch_update(r, SHMEM_CTX_DEFAULT, dest, value, pe, Atomic::Add)
}
