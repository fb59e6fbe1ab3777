//! The OpenSHMEM C ABI.
//!
//! Each family of routines is one function here, which converts its arguments and calls `shmem-core`. The `C:` line
//! of its documentation tells `shmem-generator` which names to export and to declare in the headers. A function is
//! `#[inline(always)]` where a call would show in its time, and otherwise `#[inline(never)]` if many routines share it.
//!
//! # Safety
//! Every `unsafe fn` has the same contract: its arguments are as the OpenSHMEM specification demands of a C program.
//! The core's functions ask no more than that, so calls that pass the promise on do not each repeat it.

#![expect(unsafe_code, reason = "nearly every routine takes a pointer or a handle")]
#![allow(unsafe_op_in_unsafe_fn, non_camel_case_types, clippy::too_many_arguments)]

mod active_set;
mod alltoallv;
mod arguments;
mod array;
mod atomic;
mod channel;
mod collective;
#[forbid(unsafe_code)]
pub mod constants;
mod context;
mod customary;
mod fortran;
mod grid;
mod group;
mod job;
mod lock;
mod memory;
mod nonblocking;
mod private_reduction;
mod quad;
mod rma;
mod signal;
mod team;
mod tools;
mod typed;
mod wait;

pub use context::shmem_ctx_t;
pub use team::shmem_team_t;

const _: () = assert!(cfg!(target_pointer_width = "64"), "the table of types is for 64-bit Linux");

#[allow(clippy::unnecessary_cast, reason = "every integer that Fortran passes is cast")]
mod exports {
    use std::ffi::{c_char, c_int, c_long, c_void};

    use shmem_core::array::{Accumulable, Action};
    use shmem_core::atomic::Atomic;
    use shmem_core::long_double::LongDouble;
    use shmem_core::operator::{Complex, Operator};
    use shmem_core::{ActiveSet, Ctx, Routine, event};
    use shmem_tools::{Call, Operands, ReturnSlot};

    use crate::array::BLOCKING;
    use crate::channel::{shmemx_channel_t, shmemx_handler_t};
    use crate::constants::SHMEM_CTX_DEFAULT;
    use crate::context::{shmem_ctx_session_config_t, shmem_ctx_t};
    use crate::fortran::StringLength;
    use crate::grid::{shmemx_face_t, shmemx_grid_t, shmemx_halo_t};
    use crate::job::{shmemx_abort_t, shmemx_allgather_t};
    use crate::nonblocking::shmemx_request_t;
    use crate::private_reduction::shmemx_operator_t;
    use crate::quad::Quad;
    use crate::team::{shmem_team_config_t, shmem_team_t};
    use crate::tools::{self, Shown};

    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}
