//! What an atomic or a signal does to its word.

use shmem_core::atomic::Atomic;
use shmem_core::rma;

/// An atomic operation with its operands, for [`Scope::fetch`](crate::Scope::fetch).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Update<T> {
    /// Changes nothing.
    Fetch,
    /// Stores the value.
    Swap(T),
    /// Adds the value. Integers wrap around.
    Add(T),
    /// Clears the bits that are clear in the value.
    And(T),
    /// Sets the bits that are set in the value.
    Or(T),
    /// Flips the bits that are set in the value.
    Xor(T),
    /// Stores a value if the element has the expected bits.
    CompareSwap {
        /// What the element must hold.
        expected: T,
        /// What it then gets.
        new: T,
    },
    /// Keeps the lesser. Among floats -0 is below +0, a NaN as the operand changes nothing, and one in the element lies
    /// beyond the infinity of its sign.
    Min(T),
    /// Keeps the greater, in the order of `Min`.
    Max(T),
}

impl<T> Update<T> {
    #[inline(always)]
    pub(crate) fn into_core(self) -> Atomic<T> {
        match self {
            Self::Fetch => Atomic::Fetch,
            Self::Swap(value) => Atomic::Swap(value),
            Self::Add(value) => Atomic::Add(value),
            Self::And(value) => Atomic::And(value),
            Self::Or(value) => Atomic::Or(value),
            Self::Xor(value) => Atomic::Xor(value),
            Self::CompareSwap { expected, new } => Atomic::CompareSwap { expected, new },
            Self::Min(value) => Atomic::Min(value),
            Self::Max(value) => Atomic::Max(value),
        }
    }
}

/// How the flag behind a write changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    /// It becomes this value.
    Set(u64),
    /// It grows by this value.
    Add(u64),
}

impl Signal {
    #[inline(always)]
    pub(crate) fn into_core(self) -> rma::Signal {
        match self {
            Self::Set(value) => rma::Signal::Set(value),
            Self::Add(value) => rma::Signal::Add(value),
        }
    }
}
