//! Ferrite's launcher and compiler wrappers.
//!
//! The `oshrun` that the user starts is the *root*. Each host gets one *agent*, which starts the host's PEs, serves them
//! PMI-1, and reports their output and their ends to the root, which alone decides how the job ends. The agents form a
//! tree. One that has others below it is a *relay*.

pub mod agent;
mod attempt;
#[expect(unsafe_code)]
mod children;
pub mod compiler;
mod events;
pub mod framing;
mod gfortran;
pub mod hosts;
mod lines;
mod link;
mod mpi;
pub mod options;
mod placement;
pub mod plan;
pub mod protocol;
pub mod remote_shell;
pub mod root;
mod scheduler;
mod tools;
mod tree;

pub use placement::survey;

/// Prints an error of the launcher's own.
fn exit_status(outcome: anyhow::Result<u8>) -> u8 {
    outcome.unwrap_or_else(|error| {
        eprintln!("oshrun: {error:#}");
        1
    })
}
