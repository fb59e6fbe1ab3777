//! Atomic operations, as the CPU carries them out.
#![expect(unsafe_code)]

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

/// A type of 4 or 8 bytes that atomics work on. Arithmetic wraps, and is meant for the integers.
pub trait Word: Copy + Default + 'static {
    #[doc(hidden)]
    fn to_word(self) -> u64;
    #[doc(hidden)]
    fn from_word(word: u64) -> Self;
}

macro_rules! words {
    ($($type:ty => $bits:ty),*) => {$(
        impl Word for $type {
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
words!(i32 => u32, u32 => u32, f32 => u32, i64 => u64, u64 => u64, isize => u64, usize => u64, f64 => u64);

/// An operation and its operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Atomic<T> {
    Fetch,
    Swap(T),
    Add(T),
    And(T),
    Or(T),
    Xor(T),
    CompareSwap { expected: T, new: T },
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
        }
    }

    #[inline(always)]
    pub(crate) fn to_words(self) -> Atomic<u64> {
        self.map(T::to_word)
    }
}

impl Atomic<u64> {
    /// The value to write or combine, and the value to compare with.
    #[inline(always)]
    pub(crate) fn operands(self) -> [u64; 2] {
        match self {
            Self::Fetch => [0, 0],
            Self::Swap(value) | Self::Add(value) | Self::And(value) | Self::Or(value) | Self::Xor(value) => [value, 0],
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
            ($atomic:ty, $bits:ty) => {{
                // SAFETY: the caller's promise.
                let word = unsafe { <$atomic>::from_ptr(target.cast()) };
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
                })
            }};
        }
        if !fetches && !matches!(self, Self::Swap(_)) {
            crate::os::cpu::prefetch_for_write(target);
        }
        if width == 4 { apply!(AtomicU32, u32) } else { apply!(AtomicU64, u64) }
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
