//! The type of a collective's elements, as a small number that members compare.

use std::any::TypeId;

/// The type of a call's elements. C types with one representation, such as `long` and `int64_t`, are one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Element(pub(crate) u8);

macro_rules! c_types {
    ($($(#[$only:meta])? $number:literal $type:ty => $name:literal,)*) => {
        impl Element {
            /// Any other type than C's own counts by its size.
            #[inline(always)]
            pub fn of<T: 'static>() -> Self {
                $($(#[$only])? if TypeId::of::<T>() == TypeId::of::<$type>() {
                    return Self($number);
                })*
                Self::sized(size_of::<T>())
            }

            fn c_name(self) -> Option<&'static str> {
                [$(($number, $name)),*].into_iter().find(|&(number, _)| number == self.0).map(|(_, name)| name)
            }
        }
    };
}

c_types! {
    1 i8 => "int8",
    2 i16 => "int16",
    3 i32 => "int32",
    4 i64 => "int64",
    5 u8 => "uint8",
    6 u16 => "uint16",
    7 u32 => "uint32",
    8 u64 => "uint64",
    9 f32 => "float",
    10 f64 => "double",
    #[cfg(feature = "long-double")]
    11 crate::data::long_double::LongDouble => "long double",
    #[cfg(feature = "complex")]
    12 num_complex::Complex<f32> => "float complex",
    #[cfg(feature = "complex")]
    13 num_complex::Complex<f64> => "double complex",
}

impl Element {
    pub(crate) const BITS: u32 = 7;
    pub const NONE: Self = Self(0);
    /// How many types a team can number for itself.
    pub const NUMBERS: usize = 64;
    const FIRST_NUMBER: u8 = 14;
    const FIRST_SIZE: u8 = Self::FIRST_NUMBER + Self::NUMBERS as u8;
    const LARGEST_SIZE: usize = (1 << Self::BITS) - 1 - Self::FIRST_SIZE as usize;

    /// A type that the members have compared in full, and given this number.
    #[inline(always)]
    pub fn numbered(number: usize) -> Self {
        assert!(number < Self::NUMBERS);
        Self(Self::FIRST_NUMBER + number as u8)
    }

    /// A type of which only the size is known. Large ones are not told apart.
    #[inline(always)]
    pub const fn sized(size: usize) -> Self {
        Self(Self::FIRST_SIZE + if size < Self::LARGEST_SIZE { size } else { Self::LARGEST_SIZE } as u8)
    }

    /// Whether it is one of C's integer types.
    pub(crate) fn is_integer(self) -> bool {
        (Self::of::<i8>().0..=Self::of::<u64>().0).contains(&self.0)
    }

    /// `numbered` has the names of the team's own types.
    pub(crate) fn name(self, numbered: &[String]) -> Option<String> {
        if let Some(size) = self.0.checked_sub(Self::FIRST_SIZE) {
            let more = if usize::from(size) == Self::LARGEST_SIZE { " or more" } else { "" };
            return Some(format!("elements of {size}{more} bytes"));
        }
        match self.0.checked_sub(Self::FIRST_NUMBER) {
            Some(number) => numbered.get(usize::from(number)).cloned(),
            None => self.c_name().map(String::from),
        }
    }
}
