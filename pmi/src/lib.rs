//! How a process learns about its job: PMI-1, PMI-2, PMIx or callbacks.

mod callbacks;
mod compression;
mod detect;
#[expect(unsafe_code)]
mod inheritance;
#[expect(unsafe_code)]
mod libraries;
#[expect(unsafe_code)]
mod mpi;
mod pmi1;
#[expect(unsafe_code)]
mod pmi2;
#[expect(unsafe_code)]
mod pmix;
pub mod pool;
mod relay;
mod same_job;
#[expect(unsafe_code)]
mod signal_mask;
#[expect(unsafe_code)]
mod socket;
pub mod store;
pub mod text;
pub mod wire;

use std::ops::Range;

pub use callbacks::{Allgather, Callbacks, from_callbacks};
pub use detect::{connect, rank_hint};
pub use inheritance::{claim_place, note_inheritance};
pub use same_job::{check_mpi, watch_mpi};
pub use signal_mask::{SignalMask, SignalsBlocked};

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

    pub fn unreadable() -> Error {
        Error::new("cannot read what the other PEs published: run the same version of the library on all PEs")
    }
}

/// The ranks that have something to say in an all-gather.
#[derive(Clone, Debug)]
pub enum Speakers<'a> {
    /// These, in order. Every rank gives the same list.
    Known(&'a [usize]),
    /// Nobody has the list. The ranks form runs, of which this is the caller's, and only the first of a run may speak.
    Unknown { run: Range<usize> },
}

/// One rank's part in an all-gather.
#[derive(Clone, Debug)]
pub struct Gather<'a> {
    /// Tells this all-gather from the job's others.
    pub round: usize,
    pub speakers: Speakers<'a>,
    /// What this rank says, if it is a speaker.
    pub mine: Option<&'a [u8]>,
    /// Whether this rank wants to hear the speakers.
    pub listens: bool,
}

impl Gather<'_> {
    /// Only waits.
    pub const SILENT: Self = Gather { round: 0, speakers: Speakers::Known(&[]), mine: None, listens: false };
}

/// A process's connection to whatever started its job.
pub trait Launcher: Send {
    fn rank(&self) -> usize;

    fn size(&self) -> usize;

    /// Waits for every rank. A listener gets what the speakers said, in rank order, and any other rank gets nothing.
    fn all_gather(&mut self, gather: &Gather) -> Result<Vec<Vec<u8>>, Error>;

    /// Waits for every rank, after start-up.
    fn fence(&mut self) -> Result<(), Error> {
        self.all_gather(&Gather::SILENT).map(drop)
    }

    /// Fixes the job's exit status, if the launcher is `oshrun`, which then lets the PEs end by themselves.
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
