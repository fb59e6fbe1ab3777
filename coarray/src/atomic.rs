//! The atomic subroutines. Their variables have 4 bytes.

use shmem_core::atomic::Atomic;
use shmem_core::{Routine, fail};

use crate::coarray::{self, Coarray};
use crate::image::image;
use crate::status::{Status, compiler_fault};
use crate::team;

/// Applies `op`, and stores the old value unless `old` is null.
#[inline(always)]
unsafe fn apply(
    r: Routine,
    op: Atomic<i32>,
    token: *const Coarray,
    offset: usize,
    index: i32,
    old: *mut i32,
    stat: *mut i32,
) {
    let (image, coarray) = (image(), coarray::of(r, token));
    let Some(pe) = Status::of(stat).report(r, team::current().pe_or_own(index)) else { return };
    if !coarray.holds(offset, size_of::<i32>()) && coarray.place.contents == coarray::Contents::Records {
        compiler_fault(
            r,
            "passes no way to an atomic variable in an allocatable component",
            "make it a coarray of its own",
        );
    }
    let variable = coarray.address(r, offset, size_of::<i32>()).cast::<i32>();
    // An accessor may have been sent to set the same variable.
    image.requests.complete(r);
    if old.is_null() {
        image.ctx_to_write(pe).atomic(r, op, variable, pe);
    } else {
        old.write(image.ctx().fetch_atomic(r, op, variable, pe));
    }
}

entry! {
    "atomic_define" as r: fn atomic_define(token: *const Coarray, offset: usize, index: i32, value: *const i32, stat: *mut i32) {
        apply(r, Atomic::Swap(*value), token, offset, index, std::ptr::null_mut(), stat);
    }
}

entry! {
    "atomic_ref" as r: fn atomic_ref(token: *const Coarray, offset: usize, index: i32, value: *mut i32, stat: *mut i32) {
        apply(r, Atomic::Fetch, token, offset, index, value, stat);
        // A program waits for a flag by calling this in a loop.
        if LAST_READ.replace((token.addr() + offset, *value)) == (token.addr() + offset, *value) {
            shmem_core::wait::idle(r);
        }
    }
}

thread_local! {
    /// Which variable `atomic_ref` has read last, and its value.
    static LAST_READ: std::cell::Cell<(usize, i32)> = const { std::cell::Cell::new((0, 0)) };
}

entry! {
    "atomic_cas" as r: fn atomic_cas(
        token: *const Coarray, offset: usize, index: i32, old: *mut i32, expected: *const i32, new: *const i32, stat: *mut i32,
    ) {
        apply(r, Atomic::CompareSwap { expected: *expected, new: *new }, token, offset, index, old, stat);
    }
}

entry! {
    "atomic operation" as r: fn atomic_op(
        code: i32, token: *const Coarray, offset: usize, index: i32, value: *const i32, old: *mut i32, stat: *mut i32,
    ) {
        let op = match code {
            1 => Atomic::Add(*value),
            2 => Atomic::And(*value),
            3 => Atomic::Or(*value),
            4 => Atomic::Xor(*value),
            _ => fail(r, format_args!("the compiler asks for the unknown operation {code}: use gfortran 12 to 16")),
        };
        apply(r, op, token, offset, index, old, stat);
    }
}
