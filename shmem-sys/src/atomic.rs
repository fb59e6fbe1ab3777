//! Atomic operations.

use std::ffi::c_int;

use shmem_core::Routine;
use shmem_core::atomic::{Atomic, Word};

use crate::shmem_ctx_t;

/// Makes the operation from its operand.
type Update<T> = fn(T) -> Atomic<T>;

/// Returns the value of a symmetric variable on `pe`. It is atomic with respect to other atomics of the same type.
///
/// C: `shmem_{ctx_}{EXTENDED}_atomic_fetch`
/// C11: `shmem_atomic_fetch`
///
/// Deprecated: use shmem_atomic_fetch.
/// C: `shmem_{OLD_EXTENDED}_fetch`
/// C11: `shmem_fetch`
/// Fortran: `shmem_{F_EXTENDED}_fetch`
#[inline(always)]
pub unsafe fn fetch<T: Word>(r: Routine, ctx: shmem_ctx_t, source: *const T, pe: c_int) -> T {
    ctx.get(r).fetch_atomic(r, Atomic::Fetch, source.cast_mut(), pe)
}

/// Starts to read a symmetric variable on `pe` atomically. Its value is in `fetch` after the next quiet.
///
/// C: `shmem_{ctx_}{EXTENDED}_atomic_fetch_nbi`
/// C11: `shmem_atomic_fetch_nbi`
#[inline(always)]
pub unsafe fn fetch_nbi<T: Word>(r: Routine, ctx: shmem_ctx_t, fetch: *mut T, source: *const T, pe: c_int) {
    ctx.get(r).fetch_atomic_nbi(r, Atomic::Fetch, fetch, source.cast_mut(), pe);
}

/// Stores `value` in a symmetric variable on `pe`, by the next quiet. It is atomic with respect to other atomics of the
/// same type.
///
/// C: `shmem_{ctx_}{EXTENDED}_atomic_set`
/// C11: `shmem_atomic_set`
///
/// Deprecated: use shmem_atomic_set.
/// C: `shmem_{OLD_EXTENDED}_set`
/// C11: `shmem_set`
/// Fortran: `shmem_{F_EXTENDED}_set`
#[inline(always)]
pub unsafe fn set<T: Word>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, value: T, pe: c_int) {
    ctx.get(r).atomic(r, Atomic::Swap(value), dest, pe);
}

/// Stores `value` in a symmetric variable on `pe` if it holds `cond`. Returns what it held. It is atomic with respect to
/// other atomics of the same type.
///
/// C: `shmem_{ctx_}{AMO}_atomic_compare_swap`
/// C11: `shmem_atomic_compare_swap`
///
/// Deprecated: use shmem_atomic_compare_swap.
/// C: `shmem_{OLD_AMO}_cswap`
/// C11: `shmem_cswap`
/// Fortran: `shmem_{F_AMO}_cswap`
#[inline(always)]
pub unsafe fn compare_swap<T: Word>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, cond: T, value: T, pe: c_int) -> T {
    ctx.get(r).fetch_atomic(r, Atomic::CompareSwap { expected: cond, new: value }, dest, pe)
}

/// Starts a shmem_atomic_compare_swap. What the variable held is in `fetch` after the next quiet.
///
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

/// Adds 1 to a symmetric variable on `pe`, by the next quiet. It is atomic with respect to other atomics of the same type.
///
/// C: `shmem_{ctx_}{AMO}_atomic_inc`
/// C11: `shmem_atomic_inc`
///
/// Deprecated: use shmem_atomic_inc.
/// C: `shmem_{OLD_AMO}_inc`
/// C11: `shmem_inc`
/// Fortran: `shmem_{F_AMO}_inc`
#[inline(always)]
pub unsafe fn inc<T: Word + From<u8>>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, pe: c_int) {
    ctx.get(r).atomic(r, Atomic::Add(T::from(1)), dest, pe);
}

/// Adds 1 to a symmetric variable on `pe`, and returns what it held. It is atomic with respect to other atomics of the same
/// type.
///
/// C: `shmem_{ctx_}{AMO}_atomic_fetch_inc`
/// C11: `shmem_atomic_fetch_inc`
///
/// Deprecated: use shmem_atomic_fetch_inc.
/// C: `shmem_{OLD_AMO}_finc`
/// C11: `shmem_finc`
/// Fortran: `shmem_{F_AMO}_finc`
#[inline(always)]
pub unsafe fn fetch_inc<T: Word + From<u8>>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, pe: c_int) -> T {
    ctx.get(r).fetch_atomic(r, Atomic::Add(T::from(1)), dest, pe)
}

/// Starts a shmem_atomic_fetch_inc. What the variable held is in `fetch` after the next quiet.
///
/// C: `shmem_{ctx_}{AMO}_atomic_fetch_inc_nbi`
/// C11: `shmem_atomic_fetch_inc_nbi`
#[inline(always)]
pub unsafe fn fetch_inc_nbi<T: Word + From<u8>>(r: Routine, ctx: shmem_ctx_t, fetch: *mut T, dest: *mut T, pe: c_int) {
    ctx.get(r).fetch_atomic_nbi(r, Atomic::Add(T::from(1)), fetch, dest, pe);
}

/// Combines `value` into a symmetric variable on `pe`, by the next quiet. It is atomic with respect to other atomics of the
/// same type. Between hosts these travel in batches, so they are far quicker than those that fetch.
///
/// C: `shmem_{ctx_}{AMO}_atomic_(add)`, `shmem_{ctx_}{BITWISE}_atomic_(and|or|xor)`
/// C11: `shmem_atomic_()`
///
/// Deprecated: use shmem_atomic_add.
/// C: `shmem_{OLD_AMO}_(add)`
/// C11: `shmem_()`
/// Fortran: `shmem_{F_AMO}_(add)`
///
/// Lowers or raises a symmetric variable on `pe` to `value`, or adds `value` to a floating-point one, by the next quiet. It
/// is atomic with respect to other atomics of the same type, and between hosts it travels in batches.
/// Among floating-point numbers -0 is below +0, a NaN as `value` changes nothing, and a NaN in the variable lies beyond the
/// infinity of its sign.
/// C: `shmemx_{ctx_}{EXTENDED}_atomic_(min|max)`, `shmemx_{ctx_}{REAL}_atomic_(add)`
/// C11: `shmemx_atomic_()`
#[inline(always)]
pub unsafe fn update<T: Word>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, value: T, pe: c_int, op: Update<T>) {
    ctx.get(r).atomic(r, op(value), dest, pe);
}

/// Combines `value` into a symmetric variable on `pe`, and returns what it held. It is atomic with respect to other atomics
/// of the same type.
///
/// C: `shmem_{ctx_}{AMO}_atomic_fetch_(add)`, `shmem_{ctx_}{BITWISE}_atomic_fetch_(and|or|xor)`
/// C11: `shmem_atomic_fetch_()`
///
/// Stores `value` in a symmetric variable on `pe`, and returns what it held. It is atomic with respect to other atomics of
/// the same type.
/// C: `shmem_{ctx_}{EXTENDED}_atomic_(swap)`
/// C11: `shmem_atomic_()`
///
/// Deprecated: use shmem_atomic_swap.
/// C: `shmem_{OLD_EXTENDED}_(swap)`
/// C11: `shmem_()`
/// Fortran: `shmem_{F_EXTENDED}_(swap)`, `shmem_{F_DEFAULT}(swap)`
///
/// Deprecated: use shmem_atomic_fetch_add.
/// C: `shmem_{OLD_AMO}_f(add)`
/// C11: `shmem_f()`
/// Fortran: `shmem_{F_AMO}_f(add)`
///
/// Is like shmemx_atomic_min, shmemx_atomic_max or shmemx_atomic_add, and returns what the variable held.
/// C: `shmemx_{ctx_}{EXTENDED}_atomic_fetch_(min|max)`, `shmemx_{ctx_}{REAL}_atomic_fetch_(add)`
/// C11: `shmemx_atomic_fetch_()`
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

/// Starts to combine `value` into a symmetric variable on `pe`, atomically. What it held is in `fetch` after the next
/// quiet.
///
/// C: `shmem_{ctx_}{AMO}_atomic_fetch_(add)_nbi`, `shmem_{ctx_}{BITWISE}_atomic_fetch_(and|or|xor)_nbi`
/// C11: `shmem_atomic_fetch_()_nbi`
///
/// Starts a shmem_atomic_swap. What the variable held is in `fetch` after the next quiet.
/// C: `shmem_{ctx_}{EXTENDED}_atomic_(swap)_nbi`
/// C11: `shmem_atomic_()_nbi`
///
/// Starts a shmemx_atomic_min, shmemx_atomic_max or shmemx_atomic_add. What the variable held is in `fetch` after the next
/// quiet.
/// C: `shmemx_{ctx_}{EXTENDED}_atomic_fetch_(min|max)_nbi`, `shmemx_{ctx_}{REAL}_atomic_fetch_(add)_nbi`
/// C11: `shmemx_atomic_fetch_()_nbi`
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
