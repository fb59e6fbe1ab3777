//! Ferrite's runtime: memory, transports, synchronisation, teams and collectives.
//!
//! Calls go one way, down this list:
//!
//! 1. [`job`] starts and ends a PE.
//! 2. [`diagnostics`] makes hang reports and profiles.
//! 3. [`heap`], [`blocks`], [`exact`], `pairwise`, [`grid`] and [`lock`] coordinate several PEs.
//! 4. `turn`, `collective` and `team` run collectives.
//! 5. [`rma`], [`array`](mod@array), [`watch`] and [`wait`] are one PE's puts, gets, atomics and waits.
//! 6. `remote` and `transport` carry out what shared memory cannot, through [`fabric`] between hosts.
//! 7. `pattern`, `copy`, [`atomic`] and [`operator`] move and combine bytes that are mapped here.
//! 8. `memory` maps the symmetric segments of a host's PEs.
//! 9. `probe`, `failure`, `stdio`, `threads` and `loader` serve all of these.
//!
//! `runtime` holds what a running PE has. A file may use `unsafe` only where it, or its `mod` line, is marked so.
//!
//! Misuse is fatal here, with one line that names the PE and the [`Routine`].

#[expect(unsafe_code)]
pub mod array;
#[expect(unsafe_code)]
pub mod atomic;
pub mod blocks;
mod collective;
mod context;
#[expect(unsafe_code)]
mod copy;
#[expect(unsafe_code)]
mod cpu;
mod descriptors;
pub mod diagnostics;
pub mod exact;
pub mod fabric;
mod failure;
pub mod grid;
#[expect(unsafe_code)]
pub mod heap;
pub mod job;
#[expect(unsafe_code)]
mod loader;
#[expect(unsafe_code)]
pub mod lock;
#[cfg(feature = "long-double")]
#[expect(unsafe_code)]
pub mod long_double;
mod memory;
#[expect(unsafe_code)]
pub mod operator;
mod pairwise;
mod pattern;
mod pieces;
mod placement;
mod presence;
mod probe;
#[expect(unsafe_code)]
mod remote;
pub mod rma;
mod runtime;
#[expect(unsafe_code)]
mod stdio;
mod sync;
mod team;
mod threads;
mod transport;
mod tree;
#[expect(unsafe_code)]
mod turn;
pub mod wait;
#[expect(unsafe_code)]
pub mod watch;

pub use collective::{Element, Operation};
pub use context::{Context, Ctx};
pub use copy::Blocks;
pub use failure::{Routine, fail, report};
pub use memory::allocator;
pub use operator::Operator;
pub use pmi;
pub use shmem_settings as settings;
pub use team::{ActiveSet, BadList, BadSplit, NoRoomForTeam, Team};
#[cfg(fuzzing)]
pub use transport::fuzzing;
pub use turn::Turn;

/// The name that `shmem_info_get_name` reports.
pub const VENDOR: &str = "Ferrite";
