use std::process::ExitCode;

use oshrun::options::Options;
use oshrun::{agent, root};

#[expect(unsafe_code)]
fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    ExitCode::from(if arguments == [agent::FLAG] {
        // SAFETY: no thread has been started.
        unsafe { agent::run() }
    } else {
        root::run(&Options::from_arguments(arguments).unwrap_or_else(|error| error.exit()))
    })
}
