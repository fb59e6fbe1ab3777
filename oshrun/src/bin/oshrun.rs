use std::process::ExitCode;

use oshrun::options::Options;
use oshrun::{agent, root};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let outcome = if arguments == [agent::FLAG] {
        agent::run().map(|()| 0)
    } else {
        root::run(&Options::from_arguments(arguments).unwrap_or_else(|error| error.exit()))
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        eprintln!("oshrun: {error:#}");
        1
    }))
}
