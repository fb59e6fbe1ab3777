//! Failures that a program can handle.

/// Why a call did nothing. After a collective one every member has an error, so all can go on together.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The symmetric heap is full.
    #[error("the symmetric heap has no room for {bytes} bytes: free an array, or raise SHMEM_SYMMETRIC_SIZE")]
    OutOfMemory {
        /// The most that a member asked for.
        bytes: usize,
    },
    /// An alignment is more than the whole heap's.
    #[error("the symmetric heap cannot align an array to {align} bytes: ask for less")]
    BadAlignment {
        /// The alignment that was asked for.
        align: usize,
    },
    /// This PE's part of a [`Pool`](crate::Pool) is full.
    #[error("this PE's part of the pool has no room for {len} elements: free a block, or give the pool a larger array")]
    PoolFull {
        /// The number of elements that were asked for.
        len: usize,
    },
    /// A list of PEs, or a split, does not name distinct members of a team.
    #[error("a list of PEs must name at least one, each once, and only members of the team")]
    BadTeam,
    /// A member's host has no room for the memory that a new team needs.
    #[error("this host's working space has no room for another team: drop some teams, or run fewer PEs on a host")]
    NoRoomForTeam,
    /// A grid does not fit its team, or a halo's faces do not match. The text says how.
    #[error("{0}")]
    BadGrid(String),
}

impl Error {
    pub(crate) fn of_grid(error: shmem_core::grid::BadGrid) -> Self {
        match error {
            // A grid's list of members is always good.
            shmem_core::grid::BadGrid::Team(_) => Self::NoRoomForTeam,
            _ => Self::BadGrid(error.to_string()),
        }
    }
}
