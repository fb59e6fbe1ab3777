//! The processor, the loader, threads and the standard streams.

#[expect(unsafe_code)]
pub(crate) mod cpu;
pub(crate) mod descriptors;
pub(crate) mod dormancy;
#[expect(unsafe_code)]
pub(crate) mod loader;
pub(crate) mod loom_shim;
#[expect(unsafe_code)]
pub(crate) mod process;
#[expect(unsafe_code)]
pub(crate) mod signals;
#[expect(unsafe_code)]
pub(crate) mod stdio;
pub(crate) mod threads;
