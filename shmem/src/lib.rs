//! OpenSHMEM for safe Rust.
//!
//! A job is a number of processes, the *PEs*, that run one program. They allocate *symmetric* arrays together, of
//! which each PE holds a part, and then read and write each other's parts without the owner's help.
//!
//! ```
//! shmem::run(|world| {
//!     let (me, pes) = (world.me(), world.size());
//!     let ring = world.array::<usize>(1)?;
//!     ring.at((me + 1) % pes).put(0, me);
//!     world.barrier();
//!     assert_eq!(ring.mine().get(0), (me + pes - 1) % pes);
//!     Ok(())
//! });
//! ```
//!
//! Started plainly, that is a job of one PE. `oshrun -n 4 PROGRAM`, `srun` and `mpiexec` give more, and [`testing`]
//! gives more under `cargo test`.
//!
//! | To | See |
//! |---|---|
//! | Allocate | [`Team::array`], [`Team::atomics`], [`Team::value`], [`Team::uneven_array`], [`Team::sums`], [`Pool`] |
//! | Put, get, update and signal | [`Part`], [`Strides`], [`Section`] |
//! | Work on ordinary slices | [`Sym::exclusive`], [`Sym::frozen`] |
//! | Overlap transfers, and use threads | [`scope`], [`Pending`], [`Context`] |
//! | Order and wait | [`fence`], [`quiet`], [`Sym::wait_until`], [`Lock`], [`PlacedLocks`] |
//! | Broadcast, gather, reduce and split | [`Team`] |
//! | Send many small messages | [`Channel`], [`SliceChannel`] |
//! | Compute during a barrier, broadcast or reduction | [`PendingCollective`] |
//! | Run stencils | [`Grid`], [`Halo`] |
//!
//! # Collective calls
//! A call that takes `&mut Team` is *collective*: every member makes it, in the same order, with arguments that agree.
//! When members disagree the job ends with a line that says how. It never reaches
//! undefined behaviour, whatever the PEs do or [leak](std::mem::forget); [`forbidden`] lists what the compiler refuses.
//!
//! # Errors
//! What a program can recover from is an [`Error`]. An index or PE out of range panics, and a panic on any thread ends
//! the whole job with its message and the PE's number, unless that thread catches it outside our calls.

#![warn(missing_docs, missing_debug_implementations)]

#[cfg(feature = "c-abi")]
extern crate shmem_sys;

#[expect(unsafe_code)]
mod accumulate;
#[expect(unsafe_code)]
mod agreement;
#[expect(unsafe_code)]
mod allocate;
#[expect(unsafe_code)]
mod atomic;
mod channel;
#[expect(unsafe_code)]
mod collective;
#[expect(unsafe_code)]
mod context;
mod error;
pub mod forbidden;
#[expect(unsafe_code)]
mod grid;
#[expect(unsafe_code)]
mod halo;
#[expect(unsafe_code)]
mod job;
#[expect(unsafe_code)]
mod lock;
pub mod mode;
#[expect(unsafe_code)]
mod nonblocking;
pub mod op;
mod panics;
#[expect(unsafe_code)]
mod part;
#[expect(unsafe_code)]
mod pending;
#[expect(unsafe_code)]
mod phase;
mod pool;
#[expect(unsafe_code)]
mod reclaim;
#[expect(unsafe_code)]
mod reduce;
#[expect(unsafe_code)]
mod rooted;
#[expect(unsafe_code)]
mod scope;
#[expect(unsafe_code)]
mod section;
#[expect(unsafe_code)]
mod strided;
#[expect(unsafe_code)]
mod sym;
#[expect(unsafe_code)]
mod team;
pub mod testing;
mod tools;
mod update;
mod value;
#[expect(unsafe_code)]
mod wait;

pub use accumulate::{Number, SymSum};
pub use atomic::{Integer, SymAtomic, Word};
pub use bytemuck::{self, Pod, Zeroable};
pub use channel::{Channel, Sender, SliceChannel};
pub use context::{Context, SharedContext};
pub use error::Error;
pub use grid::Grid;
pub use halo::{Face, Halo};
pub use job::{JobResult, exit, fence, quiet, run, run_with};
pub use lock::{Lock, LockGuard, PlacedGuard, PlacedLocks};
pub use nonblocking::PendingCollective;
pub use panics::catch_unwind;
pub use part::Part;
pub use pending::Pending;
pub use phase::Frozen;
pub use pool::{Block, Pool};
pub use reduce::Float;
pub use scope::{Scope, scope};
pub use section::Section;
#[cfg(feature = "complex")]
pub use shmem_core::operator::Complex;
pub use strided::Strides;
pub use sym::Sym;
pub use team::Team;
pub use update::{Signal, Update};
pub use value::SymValue;

/// Keeps other crates from implementing our traits, and the core's traits out of our API.
mod sealed {
    pub trait Sealed {}

    macro_rules! hiding {
        ($($name:ident: $core:path;)*) => {$(
            pub trait $name: $core + Sealed {}
            impl<T: $core + Sealed> $name for T {}
        )*};
    }
    hiding! {
        Accumulable: shmem_core::array::Accumulable;
        Real: shmem_core::exact::Real;
        Watched: shmem_core::watch::Watched;
        Word: shmem_core::atomic::Word;
    }
}
