//! Locks, and synchronisation with chosen PEs.

#[expect(unsafe_code)]
pub mod lock;
pub(crate) mod pairwise;
