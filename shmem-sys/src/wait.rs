//! Waits and tests on this PE's variables.

use std::ffi::{c_int, c_long};

use shmem_core::watch::{Compare, Comparison, Values, Watch, Watched};
use shmem_core::{Routine, event, fail, rma};

use crate::arguments::{array, bytes, require};
use crate::constants::{SHMEM_CMP_EQ, SHMEM_CMP_GE, SHMEM_CMP_GT, SHMEM_CMP_LE, SHMEM_CMP_LT, SHMEM_CMP_NE};

/// What an `_any` routine returns when it has no index to give: C's `SIZE_MAX`.
const NO_INDEX: usize = usize::MAX;

#[inline]
fn comparison(r: Routine, cmp: c_int) -> Compare {
    match cmp {
        SHMEM_CMP_EQ => Compare::Equal,
        SHMEM_CMP_NE => Compare::NotEqual,
        SHMEM_CMP_GT => Compare::Greater,
        SHMEM_CMP_GE => Compare::GreaterOrEqual,
        SHMEM_CMP_LT => Compare::Less,
        SHMEM_CMP_LE => Compare::LessOrEqual,
        _ => fail(r, format_args!("{cmp} is not a comparison; pass one of the SHMEM_CMP_ constants")),
    }
}

/// Ends the job unless the variables can be loaded, and other PEs can reach them.
#[inline(always)]
pub unsafe fn variables<'a, T: Watched>(r: Routine, first: *const T, count: usize) -> &'a [T::Variable] {
    if count == 0 {
        return &[];
    }
    event::buffer(r, "the variable", first.addr(), bytes::<T>(r, count));
    rma::require_symmetric(r, first.cast(), bytes::<T>(r, count));
    if !first.is_aligned() {
        fail(r, format_args!("address {first:p} is misaligned; align the variable to {} bytes", align_of::<T>()));
    }
    std::slice::from_raw_parts(first.cast(), count)
}

#[inline(always)]
unsafe fn watch<'a, T: Watched>(
    r: Routine,
    ivars: *const T,
    nelems: usize,
    status: *const c_int,
    cmp: c_int,
    values: Values<'a, T>,
) -> Watch<'a, T, Comparison<'a, T>> {
    let excluded = (!status.is_null()).then(|| array(r, "status", status, nelems));
    let condition = Comparison { compare: comparison(r, cmp), values, excluded };
    Watch { routine: r, variables: variables(r, ivars, nelems), condition }
}

#[inline(always)]
pub unsafe fn watch_one<'a, T: Watched>(
    r: Routine,
    ivar: *const T,
    cmp: c_int,
    value: T,
) -> Watch<'a, T, Comparison<'a, T>> {
    watch(r, ivar, 1, std::ptr::null(), cmp, Values::Same(value))
}

unsafe fn each<'a, T>(r: Routine, cmp_values: *const T, nelems: usize) -> Values<'a, T> {
    Values::Each(array(r, "cmp_values", cmp_values, nelems))
}

/// Records what a `_some` routine finds. The array may be uninitialised, so it cannot be a slice.
unsafe fn record(r: Routine, indices: *mut usize, nelems: usize) -> impl FnMut(usize, usize) {
    if nelems > 0 {
        require(r, "indices", indices);
    }
    move |position, index| indices.add(position).write(index)
}

/// C: `shmem_{WAIT}_wait_until`
/// C11: `shmem_wait_until`
#[inline(never)]
pub unsafe fn wait_until<T: Watched>(r: Routine, ivar: *mut T, cmp: c_int, cmp_value: T) {
    watch_one(r, ivar, cmp, cmp_value).wait_at(0);
}

/// C: `shmem_{WAIT}_test`
/// C11: `shmem_test`
#[inline(never)]
pub unsafe fn test<T: Watched>(r: Routine, ivar: *mut T, cmp: c_int, cmp_value: T) -> c_int {
    watch_one(r, ivar, cmp, cmp_value).test_at(0).into()
}

/// C: `shmem_{WAIT}_wait_until_all`
/// C11: `shmem_wait_until_all`
#[inline(never)]
pub unsafe fn wait_until_all<T: Watched>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    status: *const c_int,
    cmp: c_int,
    cmp_value: T,
) {
    watch(r, ivars, nelems, status, cmp, Values::Same(cmp_value)).wait_all();
}

/// C: `shmem_{WAIT}_wait_until_all_vector`
/// C11: `shmem_wait_until_all_vector`
#[inline(never)]
pub unsafe fn wait_until_all_vector<T: Watched>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    status: *const c_int,
    cmp: c_int,
    cmp_values: *const T,
) {
    watch(r, ivars, nelems, status, cmp, each(r, cmp_values, nelems)).wait_all();
}

/// C: `shmem_{WAIT}_wait_until_any`
/// C11: `shmem_wait_until_any`
#[inline(never)]
pub unsafe fn wait_until_any<T: Watched>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    status: *const c_int,
    cmp: c_int,
    cmp_value: T,
) -> usize {
    watch(r, ivars, nelems, status, cmp, Values::Same(cmp_value)).wait_any().unwrap_or(NO_INDEX)
}

/// C: `shmem_{WAIT}_wait_until_any_vector`
/// C11: `shmem_wait_until_any_vector`
#[inline(never)]
pub unsafe fn wait_until_any_vector<T: Watched>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    status: *const c_int,
    cmp: c_int,
    cmp_values: *const T,
) -> usize {
    watch(r, ivars, nelems, status, cmp, each(r, cmp_values, nelems)).wait_any().unwrap_or(NO_INDEX)
}

/// C: `shmem_{WAIT}_wait_until_some`
/// C11: `shmem_wait_until_some`
#[inline(never)]
pub unsafe fn wait_until_some<T: Watched>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    indices: *mut usize,
    status: *const c_int,
    cmp: c_int,
    cmp_value: T,
) -> usize {
    watch(r, ivars, nelems, status, cmp, Values::Same(cmp_value)).wait_some(record(r, indices, nelems))
}

/// C: `shmem_{WAIT}_wait_until_some_vector`
/// C11: `shmem_wait_until_some_vector`
#[inline(never)]
pub unsafe fn wait_until_some_vector<T: Watched>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    indices: *mut usize,
    status: *const c_int,
    cmp: c_int,
    cmp_values: *const T,
) -> usize {
    watch(r, ivars, nelems, status, cmp, each(r, cmp_values, nelems)).wait_some(record(r, indices, nelems))
}

/// C: `shmem_{WAIT}_test_all`
/// C11: `shmem_test_all`
#[inline(never)]
pub unsafe fn test_all<T: Watched>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    status: *const c_int,
    cmp: c_int,
    cmp_value: T,
) -> c_int {
    watch(r, ivars, nelems, status, cmp, Values::Same(cmp_value)).test_all().into()
}

/// C: `shmem_{WAIT}_test_all_vector`
/// C11: `shmem_test_all_vector`
#[inline(never)]
pub unsafe fn test_all_vector<T: Watched>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    status: *const c_int,
    cmp: c_int,
    cmp_values: *const T,
) -> c_int {
    watch(r, ivars, nelems, status, cmp, each(r, cmp_values, nelems)).test_all().into()
}

/// C: `shmem_{WAIT}_test_any`
/// C11: `shmem_test_any`
#[inline(never)]
pub unsafe fn test_any<T: Watched>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    status: *const c_int,
    cmp: c_int,
    cmp_value: T,
) -> usize {
    watch(r, ivars, nelems, status, cmp, Values::Same(cmp_value)).test_any().unwrap_or(NO_INDEX)
}

/// C: `shmem_{WAIT}_test_any_vector`
/// C11: `shmem_test_any_vector`
#[inline(never)]
pub unsafe fn test_any_vector<T: Watched>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    status: *const c_int,
    cmp: c_int,
    cmp_values: *const T,
) -> usize {
    watch(r, ivars, nelems, status, cmp, each(r, cmp_values, nelems)).test_any().unwrap_or(NO_INDEX)
}

/// C: `shmem_{WAIT}_test_some`
/// C11: `shmem_test_some`
#[inline(never)]
pub unsafe fn test_some<T: Watched>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    indices: *mut usize,
    status: *const c_int,
    cmp: c_int,
    cmp_value: T,
) -> usize {
    watch(r, ivars, nelems, status, cmp, Values::Same(cmp_value)).test_some(record(r, indices, nelems))
}

/// C: `shmem_{WAIT}_test_some_vector`
/// C11: `shmem_test_some_vector`
#[inline(never)]
pub unsafe fn test_some_vector<T: Watched>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    indices: *mut usize,
    status: *const c_int,
    cmp: c_int,
    cmp_values: *const T,
) -> usize {
    watch(r, ivars, nelems, status, cmp, each(r, cmp_values, nelems)).test_some(record(r, indices, nelems))
}

/// Deprecated.
///
/// C: `shmem_{OLD_INTEGER}_wait`
pub unsafe fn old_wait<T: Watched>(r: Routine, ivar: *mut T, cmp_value: T) {
    wait_until(r, ivar, SHMEM_CMP_NE, cmp_value);
}

/// Deprecated.
///
/// C: `shmem_wait`
pub unsafe fn old_untyped_wait(r: Routine, ivar: *mut c_long, cmp_value: c_long) {
    old_wait(r, ivar, cmp_value);
}

/// Deprecated as a function. In C11 the name is a generic.
///
/// C: `shmem_wait_until`
pub unsafe fn old_untyped_wait_until(r: Routine, ivar: *mut c_long, cmp: c_int, cmp_value: c_long) {
    wait_until(r, ivar, cmp, cmp_value);
}
