//! Failures that a program can handle.

/// Why a collective call did nothing. Every member gets the same error, so all can go on together.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The symmetric heap is full.
    #[error("the symmetric heap has no room for {bytes} bytes: free an array, or raise SHMEM_SYMMETRIC_SIZE")]
    OutOfMemory {
        /// What each PE asked for.
        bytes: usize,
    },
    /// A new team's description does not name distinct members of its parent.
    #[error("a new team needs at least one PE, all distinct and all members of its parent")]
    BadTeam,
}
