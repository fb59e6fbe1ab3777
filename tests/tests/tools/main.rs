//! The diagnostic tools, on the programs in `tests/c/tools`.

mod check;
mod crashes;
mod hangs;
mod info;
mod planted;
mod profile;
mod races;
mod reorder;
mod sanitizers;

use std::path::PathBuf;
use std::process::Command;

use ferrite_tests::{Job, Outcome, compile_with, tool};

fn program() -> PathBuf {
    compile_with("tools", &["-g", "-O1"])
}

/// A scenario under `oshrun` with these flags.
fn oshrun(flags: &[&str], pes: usize, scenario: &str) -> Job {
    Job::command(Command::new(tool("oshrun"))).args(flags).args(["-n", &pes.to_string()]).arg(program()).arg(scenario)
}

/// The same under a launcher that knows nothing of the tools.
fn hydra(pes: usize, scenario: &str) -> Job {
    Job::command(Command::new("mpiexec.hydra")).args(["-n", &pes.to_string()]).arg(program()).arg(scenario)
}

/// The places that the program printed with `AT`, as the tools write them.
fn places(outcome: &Outcome) -> Vec<String> {
    let places = outcome.stdout.lines().filter(|line| line.starts_with("at ")).map(|line| format!("{line} ("));
    let places: Vec<String> = places.collect();
    assert!(!places.is_empty(), "no place was printed: {outcome}");
    places
}
