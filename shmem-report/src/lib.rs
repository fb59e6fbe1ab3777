//! Turns what the PEs say about themselves into reports for people. Both `shmem-tools` and `oshrun` use it.

pub mod hang;
mod pes;
pub mod profile;
mod sites;
mod variables;

pub use pes::PeSet;
pub use sites::{Frame, Sites};
pub use variables::{Variable, own_variables};

/// Text from the user's program, made fit for one line of a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "?")
}
