//! Copies, atomics, operators, patterns and exact sums, on bytes that are mapped here.

pub mod atomic;
pub mod buffer;
pub(crate) mod copy;
pub(crate) mod element;
pub mod exact;
#[cfg(feature = "long-double")]
pub mod long_double;
pub mod operator;
pub(crate) mod pattern;
pub(crate) mod pieces;
