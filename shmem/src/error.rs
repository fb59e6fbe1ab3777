//! Failures that a program can handle.

/// Why a collective call did nothing. Every member gets an error, so all can go on together.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The symmetric heap is full.
    #[error("the symmetric heap has no room for {bytes} bytes: free an array, or raise SHMEM_SYMMETRIC_SIZE")]
    OutOfMemory {
        /// The most that a member asked for.
        bytes: usize,
    },
    /// A list of PEs, or a split, does not name distinct members of a team.
    #[error("a list of PEs must name at least one, each once, and only members of the team")]
    BadTeam,
    /// A grid does not fit its team, or a halo's faces do not match. The text says how.
    #[error("{0}")]
    BadGrid(String),
}
