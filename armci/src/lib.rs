//! ARMCI, the one-sided library beneath Global Arrays, with the binary layouts of ARMCI-MPI 0.4.
//!
//! This crate is the part that does not depend on an MPI, and lies in `libshmem`. The C in `../mpi` is built once for each
//! MPI, as `libarmci`. That holds the names that programs call, makes the communicators, and jumps to [`exports`].
//!
//! A rank of ARMCI's world is the PE of that number.
//!
//! # Safety
//! Every `unsafe fn` has the same contract: its arguments are as ARMCI demands of a C program. The core's functions ask no
//! more than that, so calls that pass the promise on do not each repeat it.

#![expect(unsafe_code, reason = "nearly every routine takes a pointer")]
#![allow(unsafe_op_in_unsafe_fn, clippy::too_many_arguments)]

mod arguments;
mod collective;
mod completion;
mod exports;
mod group;
mod memory;
mod mutex;
mod node;
mod session;
mod strided;
mod transfer;
mod vector;
