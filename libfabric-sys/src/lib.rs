//! Bindings to libfabric, which is loaded at run time.
//!
//! The layouts are those of release 1.17. Later releases serve them through versioned symbols, so one binary works
//! with 1.17 to 2.x. [`Library`] holds the few exported functions; the rest go through each object's table of calls.

#![expect(unsafe_code)]

#[allow(non_camel_case_types, non_upper_case_globals, clippy::all, clippy::undocumented_unsafe_blocks)]
mod bindings;
mod inline;
mod library;

pub use bindings::*;
pub use inline::*;
pub use library::{Library, LoadError};

/// The `FI_VERSION` macro.
pub const fn version(major: u32, minor: u32) -> u32 {
    major << 16 | minor
}

/// An endpoint option of later releases; earlier ones answer `-FI_ENOPROTOOPT`.
pub const FI_OPT_MAX_MSG_SIZE: u32 = 12;
/// An endpoint option of later releases; earlier ones answer `-FI_ENOPROTOOPT`.
pub const FI_OPT_MAX_RMA_SIZE: u32 = 14;
/// An endpoint option of `efa` from release 1.18 on, in rdma/fi_ext.h: a `bool` that says whether writes are software.
pub const FI_OPT_EFA_EMULATED_WRITE: u32 = (2 - (0xefa << 16)) as u32;

/// The capability of reaching endpoints on the same host.
pub const FI_LOCAL_COMM: u64 = 1 << 51;
/// The capability of reaching endpoints on other hosts.
pub const FI_REMOTE_COMM: u64 = 1 << 52;
