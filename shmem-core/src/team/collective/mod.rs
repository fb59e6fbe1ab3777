//! Collectives: a board and direct copies within a host, in levels if it has many members, and messages between the hosts'
//! leaders.
//!
//! Buffers may be any memory, and nobody touches a PE's buffers before it has entered or after it has returned. Long
//! ones pass through working space in pieces, so the memory that a call needs does not grow with them.

pub(super) mod agreement;
pub(super) mod alltoall;
pub(super) mod alltoallv;
pub(super) mod broadcast;
mod by_node;
pub(super) mod call;
pub(super) mod collect;
pub(super) mod exchange;
pub(super) mod fold_levels;
pub(super) mod gather;
mod long_copies;
mod mismatch;
pub(super) mod observed;
pub(super) mod reduce;
pub(super) mod rooted;
pub(super) mod scan;
mod signature;
mod staging;
mod steps;
pub(super) mod try_sync;

pub use self::agreement::Disagreement;
pub use self::signature::Signature;
