//! Fortran's `real(16)`, which Rust can only carry: `shim.c` does its arithmetic. On x86-64 it is not C's `long double`.

use std::cmp::Ordering;
use std::ffi::c_int;

use shmem_core::operator::Arithmetic;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Quad([u64; 2]);

unsafe extern "C" {
    safe fn ferrite_quad_plus(a: Quad, b: Quad) -> Quad;
    safe fn ferrite_quad_times(a: Quad, b: Quad) -> Quad;
    safe fn ferrite_quad_less(a: Quad, b: Quad) -> c_int;
}

impl Arithmetic for Quad {
    fn plus(self, other: Self) -> Self {
        ferrite_quad_plus(self, other)
    }

    fn times(self, other: Self) -> Self {
        ferrite_quad_times(self, other)
    }
}

/// It serves `min` and `max`, which treat unordered values as equal ones.
impl PartialOrd for Quad {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(ferrite_quad_less(*other, *self).cmp(&ferrite_quad_less(*self, *other)))
    }
}

impl PartialEq for Quad {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}
