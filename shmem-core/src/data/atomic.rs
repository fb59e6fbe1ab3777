//! Atomic operations, as the CPU carries them out.
#![expect(unsafe_code)]

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

/// A type of 4 or 8 bytes that atomics work on. Integers wrap around.
pub trait Word: Copy + Default + PartialOrd + 'static {
    #[doc(hidden)]
    const NUMBERS: Numbers;
    #[doc(hidden)]
    fn to_word(self) -> u64;
    #[doc(hidden)]
    fn from_word(word: u64) -> Self;
}

/// What a word's bits stand for.
#[derive(Clone, Copy)]
pub enum Numbers {
    Unsigned,
    Signed,
    Floating,
}

macro_rules! words {
    ($numbers:ident: $($type:ty => $bits:ty),*) => {$(
        impl Word for $type {
            const NUMBERS: Numbers = Numbers::$numbers;
            #[inline(always)]
            fn to_word(self) -> u64 {
                bytemuck::cast::<Self, $bits>(self).into()
            }
            #[inline(always)]
            fn from_word(word: u64) -> Self {
                bytemuck::cast(word as $bits)
            }
        }
    )*};
}
words!(Unsigned: u32 => u32, u64 => u64, usize => u64);
words!(Signed: i32 => u32, i64 => u64, isize => u64);
words!(Floating: f32 => u32, f64 => u64);

/// An operation and its operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Atomic<T> {
    Fetch,
    Swap(T),
    Add(T),
    And(T),
    Or(T),
    Xor(T),
    CompareSwap {
        expected: T,
        new: T,
    },
    /// Among floats -0 is below +0, a NaN as the operand changes nothing, and one in the word lies beyond the infinity of
    /// its sign.
    Min(T),
    /// With the order of `Min`.
    Max(T),
    // Once an operation is on unsigned words, these tell what the bits stand for.
    #[doc(hidden)]
    SignedMin(T),
    #[doc(hidden)]
    SignedMax(T),
    #[doc(hidden)]
    FloatAdd(T),
}

impl<T: Word> Atomic<T> {
    /// The same operation, on converted operands.
    #[inline(always)]
    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Atomic<U> {
        match self {
            Self::Fetch => Atomic::Fetch,
            Self::Swap(value) => Atomic::Swap(convert(value)),
            Self::Add(value) => Atomic::Add(convert(value)),
            Self::And(value) => Atomic::And(convert(value)),
            Self::Or(value) => Atomic::Or(convert(value)),
            Self::Xor(value) => Atomic::Xor(convert(value)),
            Self::CompareSwap { expected, new } => {
                Atomic::CompareSwap { expected: convert(expected), new: convert(new) }
            }
            Self::Min(value) => Atomic::Min(convert(value)),
            Self::Max(value) => Atomic::Max(convert(value)),
            Self::SignedMin(value) => Atomic::SignedMin(convert(value)),
            Self::SignedMax(value) => Atomic::SignedMax(convert(value)),
            Self::FloatAdd(value) => Atomic::FloatAdd(convert(value)),
        }
    }

    /// The operation that does the same to an unsigned word of the same bits.
    ///
    /// The extremes of floats become those of integers, which every provider carries out alike. As signed integers, the bits
    /// of any float compare with those of a positive one as the floats do. As unsigned ones, they compare with those of a
    /// negative one in reverse.
    #[inline(always)]
    pub(crate) fn to_words(self) -> Atomic<u64> {
        let is_nan = |value: T| value.partial_cmp(&value).is_none();
        let is_negative = |value: T| value.to_word() >> (8 * size_of::<T>() - 1) != 0;
        let on_bits = match (T::NUMBERS, self) {
            (Numbers::Floating, Self::Add(value)) => Self::FloatAdd(value),
            (Numbers::Floating, Self::Min(value) | Self::Max(value)) if is_nan(value) => Self::Max(T::from_word(0)),
            (Numbers::Floating, Self::Min(value)) if is_negative(value) => Self::Max(value),
            (Numbers::Floating, Self::Max(value)) if is_negative(value) => Self::Min(value),
            (Numbers::Floating | Numbers::Signed, Self::Min(value)) => Self::SignedMin(value),
            (Numbers::Floating | Numbers::Signed, Self::Max(value)) => Self::SignedMax(value),
            _ => self,
        };
        on_bits.map(T::to_word)
    }
}

impl Atomic<u64> {
    /// The value to write or combine, and the value to compare with.
    #[inline(always)]
    pub(crate) fn operands(self) -> [u64; 2] {
        match self {
            Self::Fetch => [0, 0],
            Self::Swap(value) | Self::Add(value) | Self::And(value) | Self::Or(value) | Self::Xor(value) => [value, 0],
            Self::Min(value) | Self::Max(value) | Self::SignedMin(value) | Self::SignedMax(value) => [value, 0],
            Self::FloatAdd(value) => [value, 0],
            Self::CompareSwap { expected, new } => [new, expected],
        }
    }

    /// Applies the operation to the `width` bytes at `target`. The result is the old value if `fetches`.
    ///
    /// # Safety
    /// `target` is valid and aligned, and `width` is 4 or 8.
    #[inline(always)]
    pub(crate) unsafe fn apply(self, target: *mut u8, width: usize, fetches: bool) -> u64 {
        use Ordering::{AcqRel, Acquire, Release};
        // Each write releases and each read acquires, pairing with other atomics and with the waits on this word.
        macro_rules! apply {
            ($atomic:ty, $bits:ty, $signed:ty, $float:ty) => {{
                // SAFETY: the caller's promise.
                let word = unsafe { <$atomic>::from_ptr(target.cast()) };
                // An extreme that changes nothing writes nothing, so the cache line stays shared.
                macro_rules! replace_if {
                    ($value:ident $beats:tt $numbers:ty) => {{
                        let update = |old| (($value as $numbers) $beats (old as $numbers)).then_some($value as $bits);
                        let (Ok(old) | Err(old)) = word.fetch_update(AcqRel, Acquire, update);
                        old
                    }};
                }
                u64::from(match self {
                    Self::Fetch => word.load(Acquire),
                    Self::Swap(value) if !fetches => {
                        word.store(value as $bits, Release);
                        0
                    }
                    Self::Swap(value) => word.swap(value as $bits, AcqRel),
                    Self::Add(value) => word.fetch_add(value as $bits, AcqRel),
                    Self::And(value) => word.fetch_and(value as $bits, AcqRel),
                    Self::Or(value) => word.fetch_or(value as $bits, AcqRel),
                    Self::Xor(value) => word.fetch_xor(value as $bits, AcqRel),
                    Self::CompareSwap { expected, new } => {
                        let (Ok(old) | Err(old)) =
                            word.compare_exchange(expected as $bits, new as $bits, AcqRel, Acquire);
                        old
                    }
                    Self::Min(value) => replace_if!(value < $bits),
                    Self::Max(value) => replace_if!(value > $bits),
                    Self::SignedMin(value) => replace_if!(value < $signed),
                    Self::SignedMax(value) => replace_if!(value > $signed),
                    Self::FloatAdd(value) => {
                        let sum = |old| Some((<$float>::from_bits(old) + <$float>::from_word(value)).to_bits());
                        let (Ok(old) | Err(old)) = word.fetch_update(AcqRel, Acquire, sum);
                        old
                    }
                })
            }};
        }
        let is_extreme = matches!(self, Self::Min(_) | Self::Max(_) | Self::SignedMin(_) | Self::SignedMax(_));
        if !fetches && !is_extreme && !matches!(self, Self::Swap(_)) {
            crate::os::cpu::prefetch_for_write(target);
        }
        if width == 4 { apply!(AtomicU32, u32, i32, f32) } else { apply!(AtomicU64, u64, i64, f64) }
    }
}

/// Stores the low `width` bytes of a fetched word.
///
/// # Safety
/// `result` has room for `width` bytes, 4 or 8.
#[inline]
pub(crate) unsafe fn deliver(result: *mut u8, width: usize, word: u64) {
    // SAFETY: the caller's promise.
    unsafe {
        if width == 4 {
            crate::data::copy::write(result.cast(), word as u32)
        } else {
            crate::data::copy::write(result.cast(), word)
        }
    }
}
