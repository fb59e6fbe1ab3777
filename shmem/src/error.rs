//! Failures that a program can handle.

use shmem_core::BadList;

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
    /// A list of PEs is empty, or a split's width is 0.
    #[error("a team needs at least one member: give a list that is not empty, or a width above 0")]
    BadTeam,
    /// A list names a PE that its team does not have.
    #[error("PE {pe} is out of range: the team has {size} PEs, so use 0 to {}", size - 1)]
    NoSuchMember {
        /// The first such number in the list.
        pe: usize,
        /// The size of the team.
        size: usize,
    },
    /// A list names a PE twice.
    #[error("PE {pe} is repeated in the list: name each PE once")]
    RepeatedMember {
        /// Its number in the team.
        pe: usize,
    },
    /// A member's host has no room for the memory that a new team needs.
    #[error("this host's working space has no room for another team: drop some teams, or run fewer PEs on a host")]
    NoRoomForTeam,
    /// A grid does not fit its team, or a halo's faces do not match. The text says how.
    #[error("{0}")]
    BadGrid(String),
}

impl Error {
    /// `pes` is the list as the program gave it, since the core's numbers are narrower.
    pub(crate) fn of_list(error: BadList, pes: &[usize], size: usize) -> Self {
        match error {
            BadList::Empty => Self::BadTeam,
            BadList::Unknown { .. } => {
                Self::NoSuchMember { pe: *pes.iter().find(|&&pe| pe >= size).expect("the core found one"), size }
            }
            BadList::Repeated(pe) => Self::RepeatedMember { pe: pe as usize },
            BadList::NoRoom(_) => Self::NoRoomForTeam,
        }
    }

    pub(crate) fn of_grid(error: shmem_core::grid::BadGrid) -> Self {
        match error {
            // A grid's list of members is always good.
            shmem_core::grid::BadGrid::Team(_) => Self::NoRoomForTeam,
            _ => Self::BadGrid(error.to_string()),
        }
    }
}
