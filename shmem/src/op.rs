//! The usual operators of [reductions](crate::Team::reduce).

use std::ops::{BitAnd, BitOr, BitXor};

pub use shmem_core::operator::Arithmetic;

/// Adds. Integers wrap around.
#[inline(always)]
pub fn sum<T: Arithmetic>(a: T, b: T) -> T {
    a.plus(b)
}

/// Multiplies. Integers wrap around.
#[inline(always)]
pub fn product<T: Arithmetic>(a: T, b: T) -> T {
    a.times(b)
}

/// The lesser, or `a` if they are unordered.
#[inline(always)]
pub fn min<T: PartialOrd>(a: T, b: T) -> T {
    if b < a { b } else { a }
}

/// The greater, or `a` if they are unordered.
#[inline(always)]
pub fn max<T: PartialOrd>(a: T, b: T) -> T {
    if b > a { b } else { a }
}

/// Bitwise and.
#[inline(always)]
pub fn and<T: BitAnd<Output = T>>(a: T, b: T) -> T {
    a & b
}

/// Bitwise or.
#[inline(always)]
pub fn or<T: BitOr<Output = T>>(a: T, b: T) -> T {
    a | b
}

/// Bitwise exclusive or.
#[inline(always)]
pub fn xor<T: BitXor<Output = T>>(a: T, b: T) -> T {
    a ^ b
}
