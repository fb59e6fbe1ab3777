//! Tests that run real processes against an installed Ferrite: `target/stage`, or the tree that `FERRITE_PREFIX` names.
//!
//! ```no_run
//! use ferrite_tests::{Job, Layout, suite};
//!
//! Job::new(suite(), Layout::UNEVEN).arg("transfers").run().passes();
//! ```

mod compile;
mod hosts;
mod job;
mod needs;
mod outcome;
mod slurm;

use std::path::{Path, PathBuf};

pub use compile::{compile, compile_with, suite};
pub use hosts::{Hosts, is_root};
pub use job::{Job, Layout, Running};
pub use needs::{eventually, find_program, have};
pub use outcome::Outcome;
pub use slurm::Cluster;

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate lies in the workspace")
}

/// The installed tree under test.
pub fn prefix() -> PathBuf {
    std::env::var_os("FERRITE_PREFIX").map_or_else(|| repository().join("target/stage"), PathBuf::from)
}

/// An installed command, such as `oshrun`.
pub fn tool(name: &str) -> PathBuf {
    let path = prefix().join("bin").join(name);
    assert!(path.exists(), "{} is missing: run `make stage`, or set FERRITE_PREFIX", path.display());
    path
}

/// The strict double of libfabric, for `SHMEM_OFI_LIBRARY`. Cargo builds it beside each test, as a dependency.
pub fn strict_fabric() -> PathBuf {
    std::env::current_exe().expect("the test has a path").with_file_name("libstrict_fabric.so")
}
