//! Conversions of C arguments that several kinds of routine share.

use std::ffi::c_int;
use std::fmt::Display;
use std::slice;

use shmem_core::array::MAX_DIMS;
use shmem_core::{Dst, Routine, Src, event, fail, report};

/// Ends the job if the parameter called `name` is null.
pub fn require<T>(r: Routine, name: &str, pointer: *const T) {
    if pointer.is_null() {
        fail(r, format_args!("{name} is NULL; pass the address of an object"));
    }
}

/// Returns a result through the parameter called `name`.
pub unsafe fn store<T>(r: Routine, name: &str, pointer: *mut T, value: T) {
    require(r, name, pointer);
    pointer.write(value);
}

/// A local array, which may be null if it is empty.
pub unsafe fn array<'a, T>(r: Routine, name: &str, first: *const T, count: usize) -> &'a [T] {
    if bytes::<T>(r, count) == 0 {
        return &[];
    }
    require(r, name, first);
    slice::from_raw_parts(first, count)
}

/// As `array`, for results.
pub unsafe fn array_mut<'a, T>(r: Routine, name: &str, first: *mut T, count: usize) -> &'a mut [T] {
    if array(r, name, first, count).is_empty() { &mut [] } else { slice::from_raw_parts_mut(first, count) }
}

/// Shows the tools arrays of `count` elements that a collective reads or writes here, where the core does not see them.
#[inline]
pub fn show_arrays<T, const N: usize>(r: Routine, arrays: [(&str, *const T); N], count: usize) {
    for (name, first) in arrays {
        event::buffer(r, name, first.addr(), count.saturating_mul(size_of::<T>()));
    }
}

/// 0 for success. For an error 1, after a line that names its cause.
pub fn status<T>(r: Routine, result: Result<T, impl Display>) -> c_int {
    result.inspect_err(|error| report(r, error)).is_err().into()
}

/// The number of dimensions of a section.
#[inline]
pub fn dimensions(r: Routine, ndims: c_int) -> usize {
    if ndims as usize > MAX_DIMS {
        fail(r, format_args!("ndims is {ndims}; use 0 to {MAX_DIMS}"));
    }
    ndims as usize
}

/// The size of `count` elements.
#[inline]
pub fn bytes<T>(r: Routine, count: usize) -> usize {
    if count > isize::MAX as usize / size_of::<T>() {
        fail(r, format_args!("{count} elements are more than memory holds; check the count"));
    }
    count * size_of::<T>()
}

/// A collective's source of `count` elements.
#[inline]
pub unsafe fn src<'a, T>(r: Routine, first: *const T, count: usize) -> Src<'a> {
    Src::new(first, bytes::<T>(r, count))
}

/// A collective's destination of `count` elements.
#[inline]
pub unsafe fn dst<'a, T>(r: Routine, first: *mut T, count: usize) -> Dst<'a> {
    Dst::new(first, bytes::<T>(r, count))
}

/// The `dest` of a standard collective, which must be symmetric if it `is_used`. The core would take any memory, but
/// a program that relied on that would fail elsewhere. Private sources are common, and pass.
#[inline]
pub fn symmetric<T>(r: Routine, dest: *mut T, is_used: bool) -> *mut T {
    shmem_core::rma::require_symmetric(r, dest.cast(), is_used.into());
    dest
}
