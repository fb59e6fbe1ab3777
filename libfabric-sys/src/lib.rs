//! Bindings to libfabric, which is loaded at run time.
//!
//! The layouts are those of release 1.17. Later releases serve them through versioned symbols, so one binary works
//! with 1.17 to 2.x. [`Library`] holds the few exported functions; the rest go through each object's table of calls.

#![expect(unsafe_code)]

#[allow(non_camel_case_types, non_upper_case_globals, clippy::all, clippy::undocumented_unsafe_blocks)]
mod bindings;
mod inline;
mod library;
#[allow(non_camel_case_types)]
mod more;

pub use bindings::*;
pub use inline::*;
pub use library::{Library, LoadError};
pub use more::*;

/// The `FI_VERSION` macro.
pub const fn version(major: u32, minor: u32) -> u32 {
    major << 16 | minor
}
