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
    let len = bytes::<T>(r, count);
    event::emit(r, || event::Event::Watch(first.addr()..first.addr().saturating_add(len)));
    rma::require_symmetric(r, first.cast(), len);
    if !first.is_aligned() {
        fail(r, format_args!("address {first:p} is misaligned; align the variable to {} bytes", align_of::<T>()));
    }
    std::slice::from_raw_parts(first.cast(), count)
}

/// What variables are compared with: one value, or in the `_vector` routines an array with one for each.
pub trait Operand<T> {
    unsafe fn values<'a>(self, r: Routine, nelems: usize) -> Values<'a, T>;
}

impl<T> Operand<T> for T {
    #[inline(always)]
    unsafe fn values<'a>(self, _: Routine, _: usize) -> Values<'a, T> {
        Values::Same(self)
    }
}

impl<T> Operand<T> for *const T {
    unsafe fn values<'a>(self, r: Routine, nelems: usize) -> Values<'a, T> {
        Values::Each(array(r, "cmp_values", self, nelems))
    }
}

type Watching<'a, T> = Watch<'a, T, Comparison<'a, T>>;

#[inline(always)]
unsafe fn watch<'a, T: Watched>(
    r: Routine,
    ivars: *const T,
    nelems: usize,
    status: *const c_int,
    cmp: c_int,
    operand: impl Operand<T>,
) -> Watching<'a, T> {
    let (values, excluded) =
        (operand.values(r, nelems), (!status.is_null()).then(|| array(r, "status", status, nelems)));
    let condition = Comparison { compare: comparison(r, cmp), values, excluded };
    Watch { routine: r, variables: variables(r, ivars, nelems), condition }
}

#[inline(always)]
pub unsafe fn watch_one<'a, T: Watched>(r: Routine, ivar: *const T, cmp: c_int, value: T) -> Watching<'a, T> {
    watch(r, ivar, 1, std::ptr::null(), cmp, value)
}

/// Waits until a symmetric variable of this PE compares with `cmp_value` as `cmp` says. `cmp` is one of the SHMEM_CMP_
/// constants.
///
/// C: `shmem_{WAIT}_wait_until`
/// C11: `shmem_wait_until`
/// Fortran: `shmem_{F_AMO}_wait_until`, `shmem_{F_DEFAULT}wait_until`
#[inline(never)]
pub unsafe fn wait_until<T: Watched>(r: Routine, ivar: *mut T, cmp: c_int, cmp_value: T) {
    watch_one(r, ivar, cmp, cmp_value).wait_at(0);
}

/// Returns 1 if a symmetric variable of this PE compares with `cmp_value` as `cmp` says, and else 0. `cmp` is one of the
/// SHMEM_CMP_ constants.
///
/// C: `shmem_{WAIT}_test`
/// C11: `shmem_test`
#[inline(never)]
pub unsafe fn test<T: Watched>(r: Routine, ivar: *mut T, cmp: c_int, cmp_value: T) -> c_int {
    watch_one(r, ivar, cmp, cmp_value).test_at(0).into()
}

/// Waits until each of `nelems` variables has met the condition of shmem_wait_until. A variable is left out if `status` is
/// not NULL and its element there is not 0. The _vector routines take a value for each variable.
///
/// C: `shmem_{WAIT}_wait_until_all(|_vector)`
/// C11: `shmem_wait_until_all()`
#[inline(never)]
pub unsafe fn wait_until_all<T: Watched>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    status: *const c_int,
    cmp: c_int,
    cmp_value: impl Operand<T>,
) {
    watch(r, ivars, nelems, status, cmp, cmp_value).wait_all();
}

/// Returns 1 if each of `nelems` variables meets the condition of shmem_test, and else 0. A variable is left out if
/// `status` is not NULL and its element there is not 0. The _vector routines take a value for each variable.
///
/// C: `shmem_{WAIT}_test_all(|_vector)`
/// C11: `shmem_test_all()`
#[inline(never)]
pub unsafe fn test_all<T: Watched>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    status: *const c_int,
    cmp: c_int,
    cmp_value: impl Operand<T>,
) -> c_int {
    watch(r, ivars, nelems, status, cmp, cmp_value).test_all().into()
}

/// Returns the index of one of `nelems` variables that meets the condition of shmem_test. The wait returns once there is
/// one, and the test at once. SIZE_MAX stands for none. A variable is left out if `status` is not NULL and its element
/// there is not 0. The _vector routines take a value for each variable.
///
/// C: `shmem_{WAIT}_(wait_until|test)_any(|_vector)`
/// C11: `shmem_()_any()`
#[inline(never)]
pub unsafe fn any<T: Watched, const TEST: bool>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    status: *const c_int,
    cmp: c_int,
    cmp_value: impl Operand<T>,
) -> usize {
    let watch = watch(r, ivars, nelems, status, cmp, cmp_value);
    if TEST { watch.test_any() } else { watch.wait_any() }.unwrap_or(NO_INDEX)
}

/// Lists in `indices` those of `nelems` variables that meet the condition of shmem_test, and returns how many. The wait
/// returns once there is one, or none can come, and the test at once. A variable is left out if `status` is not NULL and
/// its element there is not 0. The _vector routines take a value for each variable.
///
/// C: `shmem_{WAIT}_(wait_until|test)_some(|_vector)`
/// C11: `shmem_()_some()`
#[inline(never)]
pub unsafe fn some<T: Watched, const TEST: bool>(
    r: Routine,
    ivars: *mut T,
    nelems: usize,
    indices: *mut usize,
    status: *const c_int,
    cmp: c_int,
    cmp_value: impl Operand<T>,
) -> usize {
    let watch = watch(r, ivars, nelems, status, cmp, cmp_value);
    if nelems > 0 {
        require(r, "indices", indices);
    }
    // The array may be uninitialised, so it cannot be a slice.
    let record = |position, index| indices.add(position).write(index);
    if TEST { watch.test_some(record) } else { watch.wait_some(record) }
}

/// Deprecated: use shmem_wait_until with SHMEM_CMP_NE.
///
/// C: `shmem_{OLD_INTEGER}_wait`
/// Fortran: `shmem_{F_AMO}_wait`, `shmem_{F_DEFAULT}wait`
pub unsafe fn old_wait<T: Watched>(r: Routine, ivar: *mut T, cmp_value: T) {
    wait_until(r, ivar, SHMEM_CMP_NE, cmp_value);
}

/// Deprecated: use shmem_long_wait_until with SHMEM_CMP_NE.
///
/// C: `shmem_wait`
pub unsafe fn old_untyped_wait(r: Routine, ivar: *mut c_long, cmp_value: c_long) {
    old_wait(r, ivar, cmp_value);
}

/// Deprecated as a function: use shmem_long_wait_until. In C11 and C++ the name is a generic.
///
/// C: `shmem_wait_until`
pub unsafe fn old_untyped_wait_until(r: Routine, ivar: *mut c_long, cmp: c_int, cmp_value: c_long) {
    wait_until(r, ivar, cmp, cmp_value);
}
