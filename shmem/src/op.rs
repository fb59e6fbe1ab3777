//! The usual operators of [reductions](crate::Team::reduce).

use shmem_core::operator;
pub use shmem_core::operator::{and, max, min, or, xor};

use crate::Pod;

/// A type with sums and products. Integers wrap around.
pub trait Arithmetic: Pod {
    /// The sum.
    fn plus(self, other: Self) -> Self;
    /// The product.
    fn times(self, other: Self) -> Self;
}

macro_rules! arithmetic {
    ($($type:ty),*) => {$(
        impl Arithmetic for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                operator::sum(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                operator::product(self, other)
            }
        }
    )*};
}
arithmetic!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64);
#[cfg(feature = "complex")]
arithmetic!(crate::Complex<f32>, crate::Complex<f64>);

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

/// What tells one operator from another within this process, cheaply. Equal operators may have different ones.
#[derive(Clone, Copy)]
pub(crate) enum OperatorId {
    Type(&'static str),
    /// A function pointer's value.
    Pointer(usize),
}

impl PartialEq for OperatorId {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Type(a), Self::Type(b)) => std::ptr::eq(a, b),
            (Self::Pointer(a), Self::Pointer(b)) => a == b,
            _ => false,
        }
    }
}

impl OperatorId {
    #[inline(always)]
    #[expect(unsafe_code)]
    pub fn of<F>(op: &F) -> Self {
        let name = std::any::type_name::<F>();
        if name.starts_with("fn(") && size_of::<F>() == size_of::<usize>() {
            // SAFETY: no path starts as a function pointer's name does, and such a pointer has no padding.
            Self::Pointer(unsafe { std::mem::transmute_copy(op) })
        } else if name.starts_with("&fn(") && size_of::<F>() == size_of::<usize>() {
            // SAFETY: as above, for the reference to such a pointer that a loop over a table of operators gives.
            Self::Pointer(unsafe { *std::mem::transmute_copy::<F, *const usize>(op) })
        } else {
            Self::Type(name)
        }
    }

    /// What members compare: the last part of a function's path, so that `op::max` and `u64::max` agree. Closures have
    /// no names, and two that are written alike must agree, so they all count as one.
    pub fn name(self) -> String {
        let path = match self {
            // Without the tools a pointer has no name, and it must agree with the function that it points to.
            _ if !cfg!(feature = "tools") => String::new(),
            Self::Type(name) => name.into(),
            Self::Pointer(address) => crate::tools::function_at(address).unwrap_or_default(),
        };
        let mut depth = 0;
        let outside_brackets = |&c: &char| {
            depth += i32::from(c == '<') - i32::from(c == '>');
            depth == 0 && c != '>'
        };
        let bare: String = path.chars().filter(outside_brackets).collect();
        let is_name = |last: &&str| last.chars().all(|c| c.is_alphanumeric() || c == '_') && *last != "call_once";
        let last = bare.rsplit("::").find(|part| !part.is_empty()).filter(|_| !path.contains("dyn "));
        last.filter(is_name).unwrap_or("a closure").into()
    }
}

#[cfg(all(test, feature = "tools"))]
#[test]
fn operators_are_named_alike_however_they_are_held() {
    fn name(op: impl Fn(u64, u64) -> u64) -> String {
        OperatorId::of(&op).name()
    }
    let pointers: [fn(u64, u64) -> u64; 3] = [sum, xor, |a, b| a - b];
    assert_eq!(pointers.map(name), ["sum", "xor", "a closure"]);
    assert_eq!([name(sum), name(max), name(u64::max), name(u64::wrapping_add)], ["sum", "max", "max", "wrapping_add"]);
    let boxed: Box<dyn Fn(u64, u64) -> u64> = Box::new(sum);
    assert_eq!([name(|a, b| a + b), name(&boxed), name(boxed)], ["a closure"; 3]);
}
