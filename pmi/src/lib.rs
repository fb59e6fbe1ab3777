//! How a process learns about its job: PMI-1, PMIx or callbacks.

mod callbacks;
mod detect;
#[expect(unsafe_code)]
mod mpi;
mod pmi1;
#[expect(unsafe_code)]
mod pmix;
pub mod wire;

pub use callbacks::{Allgather, Callbacks, from_callbacks};
pub use detect::{connect, rank_hint};

/// Why the launcher could not be used, in one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl Error {
    pub fn new(message: impl Into<String>) -> Error {
        Error(message.into())
    }

    fn missing(rank: usize, key: &str) -> Error {
        Error(format!("PE {rank} published no `{key}`: check that all PEs run the same version of the library"))
    }
}

/// A process's connection to whatever started its job.
pub trait Launcher: Send {
    fn rank(&self) -> usize;

    fn size(&self) -> usize;

    /// Publishes any bytes under a short key of `[a-z0-9-]`, once per rank. They are readable after the next fence.
    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error>;

    /// Waits for every rank.
    fn fence(&mut self) -> Result<(), Error>;

    fn get(&mut self, rank: usize, key: &str) -> Result<Vec<u8>, Error>;

    /// Fixes the job's exit status, if the launcher is `oshrun`, which then gives the PEs 0.7 s to leave.
    /// Returns whether it did.
    fn announce_exit(&mut self, _status: i32) -> bool {
        false
    }

    /// Tells `oshrun` whether the other PEs can go on without this one: true after the last `shmem_finalize`,
    /// false after a later `shmem_init`. This covers a process that leaves without running its exit handlers.
    fn set_finished(&mut self, _finished: bool) {}

    /// Ends the job. The caller has printed the cause. May return.
    fn abort(&mut self, status: i32);

    /// Says goodbye, once, at process exit after a clean end.
    fn finalize(&mut self) {}
}
