//! The factor of an accumulate, in a form that does not depend on the type of the elements.

use bytemuck::{Pod, Zeroable};

#[cfg(feature = "complex")]
use crate::data::operator::Complex;

/// A factor, and with it the type of the elements.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Scale {
    /// One of the classes below, plus the size of an element, or of one part of a complex one.
    pub(super) kind: u64,
    pub(super) bits: [u64; 2],
}

/// A type that can be accumulated. Integers wrap around.
pub trait Accumulable: Copy + 'static {
    fn scale(self) -> Scale;
}

pub(super) const INTEGER: u64 = 0;
pub(super) const FLOAT: u64 = 16;
#[cfg(feature = "complex")]
pub(super) const COMPLEX: u64 = 32;
#[cfg(feature = "long-double")]
pub(super) const LONG_DOUBLE: u64 = 48;

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Accumulable for $type {
            fn scale(self) -> Scale {
                Scale { kind: INTEGER + size_of::<Self>() as u64, bits: [self as u64, 0] }
            }
        }
    )*};
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Accumulable for $type {
            fn scale(self) -> Scale {
                Scale { kind: FLOAT + size_of::<Self>() as u64, bits: [self.to_bits().into(), 0] }
            }
        }

        #[cfg(feature = "complex")]
        impl Accumulable for Complex<$type> {
            /// A real factor scales the two parts separately, which is quicker and keeps infinities apart.
            fn scale(self) -> Scale {
                let bits = [self.re, self.im].map(|part| part.to_bits().into());
                if self.im == 0.0 { self.re.scale() } else { Scale { kind: COMPLEX + size_of::<$type>() as u64, bits } }
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
floats!(f32, f64);

#[cfg(feature = "long-double")]
impl Accumulable for crate::data::long_double::LongDouble {
    fn scale(self) -> Scale {
        Scale { kind: LONG_DOUBLE, bits: self.0 }
    }
}
