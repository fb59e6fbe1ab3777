//! The arithmetic of reductions and scans, behind one type so that each collective is compiled once.

use std::cmp::Ordering;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul};

pub use num_complex::Complex;

use crate::{Element, Operation};

macro_rules! operator_names {
    ($($name:ident $text:expr,)*) => {
        /// Which operator a call applies, as members compare it.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum OperatorName { $($name),* }

        impl OperatorName {
            pub const ALL: [Self; [$(Self::$name),*].len()] = [$(Self::$name),*];

            pub fn text(self) -> Option<&'static str> {
                match self { $(Self::$name => $text),* }
            }
        }
    };
}

operator_names! {
    None None,
    Sum Some("sum"),
    Product Some("product"),
    Min Some("min"),
    Max Some("max"),
    MinLocated Some("minloc"),
    MaxLocated Some("maxloc"),
    And Some("and"),
    Or Some("or"),
    Xor Some("xor"),
    Own Some("the program's operator"),
}

/// An element-wise operation on arrays of one type.
#[derive(Clone, Copy)]
pub struct Operator<'a> {
    /// The size of an element in bytes.
    pub(crate) size: usize,
    name: OperatorName,
    element: Element,
    /// `combine(out, a, b, count)` sets `out[i] = a[i] op b[i]`. Its callers keep the promise of [`Operator::new`].
    pub(crate) combine: &'a dyn Fn(*mut u8, *const u8, *const u8, usize),
}

impl<'a> Operator<'a> {
    /// For elements of `size` bytes. Only collectives call `combine`: with `out`, `a`, `b` and a count of elements, for
    /// which each pointer is valid, at any alignment. `out` is equal to or disjoint from each of the others.
    #[inline(always)]
    pub const fn new(size: usize, combine: &'a dyn Fn(*mut u8, *const u8, *const u8, usize)) -> Self {
        Self { size, name: OperatorName::Own, element: Element::sized(size), combine }
    }

    pub fn size(self) -> usize {
        self.size
    }

    /// The call of this `kind` that applies it to `count` elements.
    #[inline(always)]
    pub(crate) fn in_call(self, kind: fn(usize) -> Operation, count: usize) -> Operation {
        kind(count * self.size).by(self.name).of(self.element)
    }

    #[inline(always)]
    fn named<T: 'static>(self, name: OperatorName) -> Self {
        Self { name, element: Element::of::<T>(), ..self }
    }
}

/// The path of the function at an address, by which members compare operators that they hold as pointers.
pub fn function_at(address: usize) -> Option<String> {
    shmem_report::Sites::default().function(&crate::probe::stack::frame(address + 1))
}

/// A type with sums and products. Integers wrap around.
pub trait Arithmetic: Copy + 'static {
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
arithmetic!(add, mul: f32, f64, Complex<f32>, Complex<f64>);

/// A value, and where it was found.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Located<T> {
    pub value: T,
    pub location: i64,
}

impl<T: PartialOrd> Located<T> {
    /// The one whose value compares as `wanted` with the other's. A NaN loses to a number, and among equals the lower
    /// location wins, so the order of the operands does not matter.
    #[inline(always)]
    fn best(self, other: Self, wanted: Ordering) -> Self {
        let is_number = |value: &T| value.partial_cmp(value).is_some();
        let other_wins = match other.value.partial_cmp(&self.value) {
            Some(order) if order.is_ne() => order == wanted,
            None if is_number(&self.value) != is_number(&other.value) => is_number(&other.value),
            _ => other.location < self.location,
        };
        if other_wins { other } else { self }
    }
}

macro_rules! operator {
    ($type:ty, $op:expr) => {
        // SAFETY: `Operator::new` asks of its callers what `combine` needs.
        Operator::new(size_of::<$type>(), &|out, a, b, count| unsafe {
            match count {
                1 => each::<$type>(out.cast(), a.cast(), b.cast(), 1, $op),
                _ => combine::<$type>(out.cast(), a.cast(), b.cast(), count, $op),
            }
        })
    };
}

impl Operator<'static> {
    #[inline]
    pub fn sum<T: Arithmetic>() -> Self {
        T::SUM.unwrap_or(operator!(T, T::plus)).named::<T>(OperatorName::Sum)
    }

    #[inline]
    pub fn prod<T: Arithmetic>() -> Self {
        operator!(T, T::times).named::<T>(OperatorName::Product)
    }

    /// Keeps the left operand when the two are equal or unordered, as the vector instructions do.
    #[inline]
    pub fn min<T: PartialOrd + Copy + 'static>() -> Self {
        operator!(T, |a, b| if b < a { b } else { a }).named::<T>(OperatorName::Min)
    }

    /// Keeps the left operand when the two are equal or unordered, as the vector instructions do.
    #[inline]
    pub fn max<T: PartialOrd + Copy + 'static>() -> Self {
        operator!(T, |a, b| if b > a { b } else { a }).named::<T>(OperatorName::Max)
    }

    /// Its elements are [`Located`].
    #[inline]
    pub fn min_located<T: PartialOrd + Copy + 'static>() -> Self {
        operator!(Located<T>, |a, b| a.best(b, Ordering::Less)).named::<T>(OperatorName::MinLocated)
    }

    /// Its elements are [`Located`].
    #[inline]
    pub fn max_located<T: PartialOrd + Copy + 'static>() -> Self {
        operator!(Located<T>, |a, b| a.best(b, Ordering::Greater)).named::<T>(OperatorName::MaxLocated)
    }

    #[inline]
    pub fn and<T: BitAnd<Output = T> + Copy + 'static>() -> Self {
        operator!(T, T::bitand).named::<T>(OperatorName::And)
    }

    #[inline]
    pub fn or<T: BitOr<Output = T> + Copy + 'static>() -> Self {
        operator!(T, T::bitor).named::<T>(OperatorName::Or)
    }

    #[inline]
    pub fn xor<T: BitXor<Output = T> + Copy + 'static>() -> Self {
        operator!(T, T::bitxor).named::<T>(OperatorName::Xor)
    }
}

crate::os::cpu::vectorised!(
    512,
    /// Sets `out[i] = op(a[i], b[i])` with the vector instructions that this CPU has.
    ///
    /// # Safety
    /// Each pointer is valid for `count` elements. `out` is equal to or disjoint from each of `a` and `b`.
    pub unsafe fn combine<T: Copy>(out: *mut T, a: *const T, b: *const T, count: usize, op: impl Fn(T, T) -> T) {
        // The compiler guards a vectorised loop with a test for overlap, which equal pointers fail. It needs no such
        // test between a pointer and itself, so the in-place cases get loops of their own.
        // SAFETY: the caller's promise, with equal pointers substituted.
        unsafe {
            if out.cast_const() == a {
                each(out, out, b, count, op);
            } else if out.cast_const() == b {
                each(out, a, out, count, op);
            } else {
                each(out, a, b, count, op);
            }
        }
    }
);

#[inline(always)]
unsafe fn each<T: Copy>(out: *mut T, a: *const T, b: *const T, count: usize, op: impl Fn(T, T) -> T) {
    for i in 0..count {
        // SAFETY: `i` is within the `count` elements for which the caller vouches.
        unsafe { out.add(i).write_unaligned(op(a.add(i).read_unaligned(), b.add(i).read_unaligned())) };
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// Applies the operator out of place and in place on either side, and returns the one result.
    fn apply<T: Copy + PartialEq + std::fmt::Debug>(operator: Operator, a: &[T], b: &[T]) -> Vec<T> {
        assert_eq!(operator.size, size_of::<T>());
        let (mut apart, mut left, mut right) = (a.to_vec(), a.to_vec(), b.to_vec());
        let (on_left, on_right) = (left.as_mut_ptr().cast(), right.as_mut_ptr().cast());
        (operator.combine)(apart.as_mut_ptr().cast(), a.as_ptr().cast(), b.as_ptr().cast(), a.len());
        (operator.combine)(on_left, on_left, b.as_ptr().cast(), a.len());
        (operator.combine)(on_right, a.as_ptr().cast(), on_right, a.len());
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
    fn complex_numbers_multiply_as_such() {
        let product = apply(Operator::prod::<Complex<f64>>(), &[Complex::new(1.0, 2.0)], &[Complex::new(3.0, 4.0)]);
        assert_eq!(product, [Complex::new(-5.0, 10.0)]);
    }
}
