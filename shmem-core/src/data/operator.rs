//! The arithmetic of reductions and scans, behind one type so that each collective is compiled once.

use std::cmp::Ordering;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul};

use bytemuck::{Pod, Zeroable};
#[cfg(feature = "complex")]
pub use num_complex::Complex;

use super::buffer::{Dst, Src};
use crate::Element;

/// Each row gives a constructor and the bound of its `T`, the name that members compare, and the operation on elements.
macro_rules! operators {
    ($($function:ident($bound:path) $name:ident $text:literal: $element:ty => $op:expr $(, or $own:expr)?;)*) => {
        /// Which operator a call applies, as members compare it.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum OperatorName { None, $($name,)* Own }

        impl OperatorName {
            pub const ALL: [Self; [$($text),*].len() + 2] = [Self::None, $(Self::$name,)* Self::Own];

            pub fn text(self) -> Option<&'static str> {
                [None, $(Some($text),)* Some("the program's operator")][self as usize]
            }
        }

        impl Operator<'static> {$(
            #[inline]
            pub fn $function<T: Pod + $bound>() -> Self {
                let plain = Self::new(size_of::<$element>(), &|out, a, b| out.combine::<$element>(a, b, $op));
                Self { name: OperatorName::$name, element: Element::of::<T>(), ..None$(.or($own))?.unwrap_or(plain) }
            }
        )*}
    };
}

operators! {
    sum(Arithmetic) Sum "sum": T => sum, or T::SUM;
    prod(Arithmetic) Product "product": T => product;
    min(PartialOrd) Min "min": T => min;
    max(PartialOrd) Max "max": T => max;
    minloc(PartialOrd) MinLocated "minloc": Located<T> => |a, b| a.best(b, Ordering::Less);
    maxloc(PartialOrd) MaxLocated "maxloc": Located<T> => |a, b| a.best(b, Ordering::Greater);
    and(BitAnd<Output = T>) And "and": T => and;
    or(BitOr<Output = T>) Or "or": T => or;
    xor(BitXor<Output = T>) Xor "xor": T => xor;
}

/// An element-wise operation on arrays of one type.
#[derive(Clone, Copy)]
pub struct Operator<'a> {
    /// The size of an element in bytes.
    size: usize,
    pub(crate) name: OperatorName,
    pub(crate) element: Element,
    combine: &'a dyn Fn(Dst, Src, Src),
}

impl<'a> Operator<'a> {
    /// For elements of `size` bytes. `combine(out, a, b)` sets each of `out` from those of `a` and `b`, which are at least
    /// as long and have any alignment. In a correct program `out` is equal to or disjoint from each of the others.
    #[inline(always)]
    pub const fn new(size: usize, combine: &'a dyn Fn(Dst, Src, Src)) -> Self {
        assert!(size > 0, "an element has a size");
        Self { size, name: OperatorName::Own, element: Element::sized(size), combine }
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        self.size
    }

    #[inline(always)]
    pub(crate) fn apply(self, out: Dst, a: Src, b: Src) {
        (self.combine)(out, a, b);
    }

    /// Whether the terms give the same bits in any order and grouping.
    pub(crate) fn ignores_order(self) -> bool {
        self.element.is_integer() && self.name != OperatorName::Own
    }

    /// The length of as many elements as fit in `len` bytes, or of one if none does.
    pub(crate) fn whole_elements(self, len: usize) -> usize {
        (len / self.size).max(1) * self.size
    }
}

/// A type with sums and products. Integers wrap around.
pub trait Arithmetic: Pod {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;

    /// For a type whose own loop over arrays is quicker than one of `plus`.
    const SUM: Option<Operator<'static>> = None;
}

macro_rules! arithmetic {
    ($plus:ident, $times:ident: $($type:ty),*) => {$(
        impl Arithmetic for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.$times(other)
            }
        }
    )*};
}

arithmetic!(wrapping_add, wrapping_mul: i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
arithmetic!(add, mul: f32, f64);
#[cfg(feature = "complex")]
arithmetic!(add, mul: Complex<f32>, Complex<f64>);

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

/// The lesser, or `a` if they are equal or unordered, as the vector instructions have it.
#[inline(always)]
pub fn min<T: PartialOrd>(a: T, b: T) -> T {
    if b < a { b } else { a }
}

/// The greater, or `a` if they are equal or unordered.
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

/// A value, and where it was found. It is packed, since a buffer must not be given padding.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Located<T> {
    pub value: T,
    pub location: i64,
}

impl<T: PartialOrd + Copy> Located<T> {
    /// The one whose value compares as `wanted` with the other's. A NaN loses to a number, and among equals the lower
    /// location wins, so the order of the operands does not matter.
    #[inline(always)]
    fn best(self, other: Self, wanted: Ordering) -> Self {
        let (ours, theirs, is_number) = (self.value, other.value, |value: T| value.partial_cmp(&value).is_some());
        let other_wins = match theirs.partial_cmp(&ours) {
            Some(order) if order.is_ne() => order == wanted,
            None if is_number(ours) != is_number(theirs) => is_number(theirs),
            _ => other.location < self.location,
        };
        if other_wins { other } else { self }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// Applies the operator out of place and in place on either side, and returns the one result.
    fn apply<T: bytemuck::Pod + PartialEq + std::fmt::Debug>(operator: Operator, a: &[T], b: &[T]) -> Vec<T> {
        assert_eq!(operator.size, size_of::<T>());
        let (mut apart, mut left, mut right) = (a.to_vec(), a.to_vec(), b.to_vec());
        let (on_left, on_right) = (Dst::of(&mut left), Dst::of(&mut right));
        operator.apply(Dst::of(&mut apart), Src::of(a), Src::of(b));
        operator.apply(on_left, on_left.src(), Src::of(b));
        operator.apply(on_right, Src::of(a), on_right.src());
        assert_eq!(apart, left);
        assert_eq!(apart, right);
        apart
    }

    #[test]
    fn integers_match_a_plain_loop_at_every_length() {
        for count in 0..300 {
            let a: Vec<i8> = (0..count).map(|i| (i * 37 + 5) as i8).collect();
            let b: Vec<i8> = (0..count).map(|i| (i * 101 + 90) as i8).collect();
            let check = |operator, op: fn(i8, i8) -> i8| {
                let expected: Vec<i8> = a.iter().zip(&b).map(|(&a, &b)| op(a, b)).collect();
                assert_eq!(apply(operator, &a, &b), expected);
            };
            check(Operator::sum::<i8>(), i8::wrapping_add);
            check(Operator::prod::<i8>(), i8::wrapping_mul);
            check(Operator::min::<i8>(), i8::min);
            check(Operator::max::<i8>(), i8::max);
            check(Operator::and::<i8>(), |a, b| a & b);
            check(Operator::or::<i8>(), |a, b| a | b);
            check(Operator::xor::<i8>(), |a, b| a ^ b);
        }
    }

    #[test]
    #[cfg(feature = "complex")]
    fn complex_numbers_multiply_as_such() {
        let product = apply(Operator::prod::<Complex<f64>>(), &[Complex::new(1.0, 2.0)], &[Complex::new(3.0, 4.0)]);
        assert_eq!(product, [Complex::new(-5.0, 10.0)]);
    }
}
