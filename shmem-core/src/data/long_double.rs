//! C's `long double`, which Rust can only carry: `long_double.c` does its arithmetic.
#![expect(unsafe_code)]

use std::cmp::Ordering;
use std::ffi::c_int;

use crate::data::operator::{Arithmetic, Operator};

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct LongDouble(pub(crate) [u64; 2]);

unsafe extern "C" {
    safe fn ferrite_long_double_plus(a: LongDouble, b: LongDouble) -> LongDouble;
    fn ferrite_long_double_sums(out: *mut u8, a: *const u8, b: *const u8, count: usize);
    safe fn ferrite_long_double_times(a: LongDouble, b: LongDouble) -> LongDouble;
    safe fn ferrite_long_double_compare(a: LongDouble, b: LongDouble) -> c_int;
}

impl Arithmetic for LongDouble {
    const SUM: Option<Operator<'static>> = Some(Operator::new(size_of::<Self>(), &|out, a, b| {
        let [a, b] = [a, b].map(|terms| terms.part(0, out.len()).ptr());
        // SAFETY: each has that many elements.
        unsafe { ferrite_long_double_sums(out.ptr(), a, b, out.len() / size_of::<Self>()) }
    }));

    fn plus(self, other: Self) -> Self {
        ferrite_long_double_plus(self, other)
    }

    fn times(self, other: Self) -> Self {
        ferrite_long_double_times(self, other)
    }
}

impl PartialOrd for LongDouble {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let sign = ferrite_long_double_compare(*self, *other);
        (-1..=1).contains(&sign).then(|| sign.cmp(&0))
    }
}

impl PartialEq for LongDouble {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}
