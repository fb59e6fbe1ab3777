//! Reads the source of `shmem-sys`, and expands it into the exported functions and the C headers.
//!
//! A function is exported when its documentation has a `C:` line. This one makes 60 routines, their profiling names
//! and a C11 generic:
//!
//! ```text
//! /// C: `shmem_{ctx_}{RMA}_put`, `shmem_{ctx_}put{BITS}`, `shmem_{ctx_}put{MEM}`
//! /// C11: `shmem_put`
//! pub unsafe fn put<T: Copy>(r: Routine, ctx: shmem_ctx_t, dest: *mut T, source: *const T, nelems: usize, pe: c_int)
//! ```
//!
//! - `{RMA}` names a set in `types.rs`: there is a routine for each member, with `T` as that type.
//! - `{ctx_}` makes two routines. One without `ctx` in its name passes the default context as `ctx`.
//! - A parameter of type `Routine` is not seen from C: it gets the routine's name.
//! - `(max|min)` makes a routine for each choice, for which `()` stands in the `C11:` name. The choice is passed as the
//!   parameter of type `Operator`, `Action` or `Update`. Of `(|_nb)`, the first routine passes `BLOCKING` as its request.
//! - A const parameter is true in the routines whose names contain it, as `NBI` is in `shmem_put_nbi`.
//! - Some types stand for other parameters in C, as an `ActiveSet` does for four: see `Routine::in_c`.
//! - Text after the names starts another list of them, such as the deprecated ones.
//! - `C11:` names a generic that selects among the routines of the first name, by the first pointer to `T`.
//! - `Fortran:` names get a final underscore, and take their numbers by reference, as default integers.
//! - Names that start with `shmemx_` go to `shmemx.h`. The text goes to the header and the manual page.
//! - Each routine gets a detour for the diagnostic tools: see `detour.rs`.
//! - A line `Skipped at exit.` marks a routine that only meets other PEs or releases something. It does nothing in an exit
//!   handler that runs after `shmem_global_exit`.
//! - The constants of `constants.rs` become macros.
//!
//! A mistake in an annotation is a panic, which fails the build.

#![forbid(unsafe_code)]

mod by_value;
mod cxx;
mod detour;
mod exports;
mod fortran;
mod headers;
mod pages;
mod source;
mod types;

pub use pages::Page;
use source::{Constant, Family};

/// All that C sees of the library.
pub struct Interface {
    constants: Vec<Constant>,
    families: Vec<Family>,
}

/// The text of the one routine that is written in C, as it is variadic.
pub const PCONTROL: &str =
    "Pauses this PE's profile if level is 0 or less, and else resumes it. A profiler may replace it.";
