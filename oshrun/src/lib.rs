//! Ferrite's launcher and compiler wrappers.
//!
//! The `oshrun` that the user starts is the *root*. It starts one *agent* per host and talks to each over a pair of
//! pipes. An agent starts its host's PEs, serves them PMI-1, and relays their output and their ends to the root,
//! which alone decides how the job ends.

pub mod agent;
#[expect(unsafe_code)]
mod children;
pub mod compiler;
mod events;
pub mod hosts;
mod link;
pub mod options;
mod placement;
pub mod plan;
mod protocol;
pub mod remote_shell;
pub mod root;
mod scheduler;
mod tools;

/// Prints an error of the launcher's own.
fn exit_status(outcome: anyhow::Result<u8>) -> u8 {
    outcome.unwrap_or_else(|error| {
        eprintln!("oshrun: {error:#}");
        1
    })
}
