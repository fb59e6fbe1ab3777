//! Ferrite's runtime: memory, transports, synchronisation, teams and collectives.
//!
//! Calls go one way, down this list:
//!
//! 1. [`job`] starts and ends a PE.
//! 2. [`diagnostics`] makes hang reports and profiles.
//! 3. [`heap`], [`blocks`], `collective`, `team`, `pairwise`, [`grid`] and [`lock`] involve several PEs.
//! 4. [`rma`], [`array`](mod@array), [`watch`] and [`wait`] are one PE's puts, gets, atomics and waits.
//! 5. `transport` carries out what shared memory cannot, through [`fabric`] between hosts.
//! 6. `memory` maps the symmetric segments of a host's PEs.
//! 7. `probe`, `failure`, `threads`, `loader` and [`settings`] serve all of these.
//!
//! Misuse is fatal here, with one line that names the PE and the [`Routine`].

pub mod array;
pub mod atomic;
pub mod blocks;
mod collective;
mod context;
mod copy;
mod cpu;
pub mod diagnostics;
pub mod exact;
pub mod fabric;
mod failure;
pub mod grid;
pub mod heap;
pub mod job;
mod loader;
pub mod lock;
mod memory;
pub mod operator;
mod pairwise;
mod placement;
mod presence;
mod probe;
mod remote;
pub mod rma;
mod runtime;
pub mod settings;
mod sync;
mod team;
mod threads;
mod transport;
mod tree;
pub mod wait;
pub mod watch;

pub use collective::{BlockTooLong, Operation};
pub use context::{Context, Ctx};
pub use copy::Blocks;
pub use failure::{Routine, fail, report};
pub use memory::allocator;
pub use operator::Operator;
pub use pmi;
pub use team::{BadList, BadSplit, Team};

/// The name that `shmem_info_get_name` reports.
pub const VENDOR: &str = "Ferrite";
