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
//! 7. `probe`, `failure`, `stdio`, `threads`, `loader` and [`settings`] serve all of these.
//!
//! Misuse is fatal here, with one line that names the PE and the [`Routine`].

#![deny(unsafe_code)]

#[allow(unsafe_code)]
pub mod array;
#[allow(unsafe_code)]
pub mod atomic;
#[allow(unsafe_code)]
pub mod blocks;
#[allow(unsafe_code)]
mod collective;
mod context;
#[allow(unsafe_code)]
mod copy;
#[allow(unsafe_code)]
mod cpu;
pub mod diagnostics;
#[allow(unsafe_code)]
pub mod exact;
#[allow(unsafe_code)]
pub mod fabric;
mod failure;
#[allow(unsafe_code)]
pub mod grid;
#[allow(unsafe_code)]
pub mod heap;
pub mod job;
#[allow(unsafe_code)]
mod loader;
#[allow(unsafe_code)]
pub mod lock;
mod memory;
#[allow(unsafe_code)]
pub mod operator;
#[allow(unsafe_code)]
mod pairwise;
mod pattern;
mod pieces;
mod placement;
mod presence;
mod probe;
#[allow(unsafe_code)]
mod remote;
#[allow(unsafe_code)]
pub mod rma;
mod runtime;
#[allow(unsafe_code)]
mod stdio;
mod sync;
#[allow(unsafe_code)]
mod team;
#[allow(unsafe_code)]
mod threads;
#[allow(unsafe_code)]
mod transport;
mod tree;
#[allow(unsafe_code)]
mod turn;
pub mod wait;
#[allow(unsafe_code)]
pub mod watch;

pub use collective::{BlockTooLong, Operation};
pub use context::{Context, Ctx};
pub use copy::Blocks;
pub use failure::{Routine, fail, report};
pub use memory::allocator;
pub use operator::Operator;
pub use pmi;
pub use shmem_settings as settings;
pub use team::{BadList, BadSplit, Team};
pub use turn::Turn;

/// The name that `shmem_info_get_name` reports.
pub const VENDOR: &str = "Ferrite";
