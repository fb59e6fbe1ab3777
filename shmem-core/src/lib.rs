//! Ferrite's runtime: memory, transports, synchronisation, teams and collectives.
//!
//! Each folder is a layer, and uses only those below it in this list:
//!
//! 1. [`job`] starts and ends a PE.
//! 2. [`heap`], `sync`, [`grid`] and [`channel`] coordinate several PEs: allocation, locks and pairs, halos, messages.
//! 3. `team` has the teams and their collectives.
//! 4. [`rma`] is one PE's puts, gets, atomics and waits.
//! 5. `net` carries out what shared memory cannot, through `shmem-ofi` between hosts.
//! 6. `memory` maps the symmetric segments of a host's PEs.
//! 7. `topology` knows who is where.
//! 8. [`event`] is what the diagnostic tools observe.
//! 9. `data` moves and combines bytes that are mapped here.
//! 10. [`os`] wraps the processor, the loader and the kernel.
//!
//! `runtime` holds what a running PE has, and `tuning` every threshold. A file may use `unsafe` only where it, or its `mod`
//! line, is marked so.
//!
//! What a program may survive is a `Result`. Misuse ends the job, with one line that names the PE and the [`Routine`].

pub mod channel;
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
pub use error::{Routine, Words, fail, replace_words, report, speak_of_images, use_words};
pub use heap::blocks;
pub use memory::allocator;
pub use memory::huge::describe_huge_pages;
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
pub use team::{
    ActiveSet, BadList, BadSplit, CollectiveGuard, CollectiveRequest, Disagreement, NoRoomForTeam, Signature, Team,
};

/// The name that `shmem_info_get_name` reports.
pub const VENDOR: &str = "Ferrite";
