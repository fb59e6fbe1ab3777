//! Ferrite's runtime: memory, transports, synchronisation, teams and collectives.
//!
//! Calls go one way, down this list:
//!
//! 1. [`job`] starts and ends a PE.
//! 2. [`diagnostics`] makes hang reports and profiles.
//! 3. [`heap`], [`blocks`], [`exact`], `pairwise`, [`grid`] and [`lock`] coordinate several PEs.
//! 4. `turn`, `collective` and `team` run collectives.
//! 5. [`rma`], [`array`](mod@array), [`watch`] and [`wait`] are one PE's puts, gets, atomics and waits.
//! 6. `remote` and `net` carry out what shared memory cannot, through `shmem-ofi` between hosts.
//! 7. `pattern`, `copy`, [`atomic`] and [`operator`] move and combine bytes that are mapped here.
//! 8. `memory` maps the symmetric segments of a host's PEs.
//! 9. `probe`, `failure`, `stdio`, `threads` and `loader` serve all of these.
//!
//! `runtime` holds what a running PE has. A file may use `unsafe` only where it, or its `mod` line, is marked so.
//!
//! Misuse is fatal here, with one line that names the PE and the [`Routine`].

mod data;
mod error;
pub mod event;
pub mod grid;
#[expect(unsafe_code)]
pub mod heap;
pub mod job;
mod memory;
mod net;
pub mod os;
pub mod rma;
mod runtime;
mod sync;
mod team;
mod topology;
mod tuning;

pub use bytemuck::AnyBitPattern;
pub use data::atomic;
pub use data::buffer::{Dst, Src, Strided};
pub use data::element::Element;
pub use data::exact;
#[cfg(feature = "long-double")]
pub use data::long_double;
pub use data::operator;
pub use data::operator::Operator;
pub use error::{Routine, Words, fail, report, use_words};
pub use heap::blocks;
pub use memory::allocator;
pub use net::Sharing;
#[cfg(fuzzing)]
pub use net::fuzzing;
pub use pmi;
pub use rma::array;
pub use rma::context::{Context, Ctx};
pub use rma::wait;
pub use rma::wait::watch;
pub use shmem_settings as settings;
pub use sync::lock;
pub use team::{ActiveSet, BadList, BadSplit, CollectiveGuard, Disagreement, NoRoomForTeam, Operation, Team};

/// The name that `shmem_info_get_name` reports.
pub const VENDOR: &str = "Ferrite";
