//! Atomic operations.

use std::ffi::c_int;

use shmem_core::Routine;
use shmem_core::atomic::{Atomic, Word};

use crate::constants::SHMEM_CTX_DEFAULT;
use crate::shmem_ctx_t;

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

/// C: `shmem_{ctx_}{AMO}_atomic_add`
/// C11: `shmem_atomic_add`
#[inline(always)]
pub unsafe fn add<T: Word>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, value: T, pe: c_int) {
    ctx.get(r).atomic(r, Atomic::Add(value), dest, pe);
}

/// C: `shmem_{ctx_}{AMO}_atomic_fetch_add`
/// C11: `shmem_atomic_fetch_add`
#[inline(always)]
pub unsafe fn fetch_add<T: Word>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, value: T, pe: c_int) -> T {
    ctx.get(r).fetch_atomic(r, Atomic::Add(value), dest, pe)
}

/// C: `shmem_{ctx_}{AMO}_atomic_fetch_add_nbi`
/// C11: `shmem_atomic_fetch_add_nbi`
#[inline(always)]
pub unsafe fn fetch_add_nbi<T: Word>(r: Routine, ctx: shmem_ctx_t, fetch: *mut T, dest: *mut T, value: T, pe: c_int) {
    ctx.get(r).fetch_atomic_nbi(r, Atomic::Add(value), fetch, dest, pe);
}

/// C: `shmem_{ctx_}{BITWISE}_atomic_and`
/// C11: `shmem_atomic_and`
#[inline(always)]
pub unsafe fn and<T: Word>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, value: T, pe: c_int) {
    ctx.get(r).atomic(r, Atomic::And(value), dest, pe);
}

/// C: `shmem_{ctx_}{BITWISE}_atomic_fetch_and`
/// C11: `shmem_atomic_fetch_and`
#[inline(always)]
pub unsafe fn fetch_and<T: Word>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, value: T, pe: c_int) -> T {
    ctx.get(r).fetch_atomic(r, Atomic::And(value), dest, pe)
}

/// C: `shmem_{ctx_}{BITWISE}_atomic_fetch_and_nbi`
/// C11: `shmem_atomic_fetch_and_nbi`
#[inline(always)]
pub unsafe fn fetch_and_nbi<T: Word>(r: Routine, ctx: shmem_ctx_t, fetch: *mut T, dest: *mut T, value: T, pe: c_int) {
    ctx.get(r).fetch_atomic_nbi(r, Atomic::And(value), fetch, dest, pe);
}

/// C: `shmem_{ctx_}{BITWISE}_atomic_or`
/// C11: `shmem_atomic_or`
#[inline(always)]
pub unsafe fn or<T: Word>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, value: T, pe: c_int) {
    ctx.get(r).atomic(r, Atomic::Or(value), dest, pe);
}

/// C: `shmem_{ctx_}{BITWISE}_atomic_fetch_or`
/// C11: `shmem_atomic_fetch_or`
#[inline(always)]
pub unsafe fn fetch_or<T: Word>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, value: T, pe: c_int) -> T {
    ctx.get(r).fetch_atomic(r, Atomic::Or(value), dest, pe)
}

/// C: `shmem_{ctx_}{BITWISE}_atomic_fetch_or_nbi`
/// C11: `shmem_atomic_fetch_or_nbi`
#[inline(always)]
pub unsafe fn fetch_or_nbi<T: Word>(r: Routine, ctx: shmem_ctx_t, fetch: *mut T, dest: *mut T, value: T, pe: c_int) {
    ctx.get(r).fetch_atomic_nbi(r, Atomic::Or(value), fetch, dest, pe);
}

/// C: `shmem_{ctx_}{BITWISE}_atomic_xor`
/// C11: `shmem_atomic_xor`
#[inline(always)]
pub unsafe fn xor<T: Word>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, value: T, pe: c_int) {
    ctx.get(r).atomic(r, Atomic::Xor(value), dest, pe);
}

/// C: `shmem_{ctx_}{BITWISE}_atomic_fetch_xor`
/// C11: `shmem_atomic_fetch_xor`
#[inline(always)]
pub unsafe fn fetch_xor<T: Word>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, value: T, pe: c_int) -> T {
    ctx.get(r).fetch_atomic(r, Atomic::Xor(value), dest, pe)
}

/// C: `shmem_{ctx_}{BITWISE}_atomic_fetch_xor_nbi`
/// C11: `shmem_atomic_fetch_xor_nbi`
#[inline(always)]
pub unsafe fn fetch_xor_nbi<T: Word>(r: Routine, ctx: shmem_ctx_t, fetch: *mut T, dest: *mut T, value: T, pe: c_int) {
    ctx.get(r).fetch_atomic_nbi(r, Atomic::Xor(value), fetch, dest, pe);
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
    add(r, SHMEM_CTX_DEFAULT, dest, value, pe);
}

/// Deprecated.
///
/// C: `shmem_{OLD_AMO}_fadd`
/// C11: `shmem_fadd`
#[inline(always)]
pub unsafe fn old_fadd<T: Word>(r: Routine, dest: *mut T, value: T, pe: c_int) -> T {
    fetch_add(r, SHMEM_CTX_DEFAULT, dest, value, pe)
}
