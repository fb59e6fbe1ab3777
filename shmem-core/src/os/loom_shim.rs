//! The atomics of the modelled protocols: loom's under `--cfg loom`, so that the models check the shipped code.

#[cfg(loom)]
pub use loom::sync::atomic::{AtomicU64, fence};
#[cfg(not(loom))]
pub use std::sync::atomic::{AtomicU64, fence};
