//! Copies, atomics, operators, patterns and exact sums, on bytes that are mapped here.

#[expect(unsafe_code)]
pub mod atomic;
#[expect(unsafe_code)]
pub mod buffer;
#[expect(unsafe_code)]
pub(crate) mod copy;
pub(crate) mod element;
pub mod exact;
#[cfg(feature = "long-double")]
#[expect(unsafe_code)]
pub mod long_double;
pub mod operator;
pub(crate) mod pattern;
pub(crate) mod pieces;
