//! The processor, the loader, threads and the standard streams.

pub(crate) mod asymmetric_fence;
#[expect(unsafe_code)]
pub(crate) mod atomic_ref;
#[expect(unsafe_code)]
pub(crate) mod cpu;
pub(crate) mod descriptors;
pub(crate) mod dormancy;
#[expect(unsafe_code)]
pub mod loader;
pub(crate) mod loom_shim;
#[expect(unsafe_code)]
pub(crate) mod numa;
#[expect(unsafe_code)]
pub(crate) mod process;
#[expect(unsafe_code)]
pub mod sanitizers;
#[expect(unsafe_code)]
pub mod signals;
#[expect(unsafe_code)]
pub mod stack;
#[expect(unsafe_code)]
pub(crate) mod standstill;
#[expect(unsafe_code)]
pub mod stdio;
pub mod threads;
