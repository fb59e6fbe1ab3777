//! What a PE does by itself: puts, gets and atomics on other PEs' memory, their completion, and waits.
//!
//! A put, get or atomic first looks in the map of neighbours, which is inlined into its caller. If that misses, it takes
//! the general route: `route` checks the address and the PE, and says whether the memory is mapped here after all. If
//! it is not, `remote` sends the operation.
//!
//! # The contract of the `unsafe` methods of [`Ctx`](crate::Ctx)
//!
//! - A *local buffer* is valid for the whole length given: readable if it is a source, and writable if it is a
//!   destination. It stays so until the method returns or, for an `_nbi` method or with [`Return::Early`],
//!   until the context's next quiet.
//! - A *symmetric address* is checked, and ends the job if it is not symmetric. But the operation may happen at any time
//!   before it is complete, so no Rust reference to those bytes may exist on the target meanwhile, unless it is to
//!   atomics, or the operation only reads.
//! - Any bytes are a valid `T`.
#![allow(clippy::too_many_arguments)]

pub mod array;
mod atomics;
pub(crate) mod context;
mod events;
mod near;
mod nest;
pub(crate) mod remote;
pub mod requests;
pub(crate) mod route;
mod streaming;
mod transfer;
pub mod wait;

pub use self::array::Strides;
pub use self::atomics::Signal;
pub use self::near::{accumulate_if_near, is_near, near_pointer};
pub use self::remote::Return;
pub(crate) use self::route::{Access, Place};
pub use self::route::{is_accessible, is_pe_accessible, pointer, require_symmetric};
pub use crate::memory::globals::share_variables;
