use std::process::ExitCode;

use oshrun::options::Options;
use oshrun::{agent, root, survey};

#[expect(unsafe_code)]
fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    ExitCode::from(if arguments == [agent::FLAG] {
        // SAFETY: no thread has been started.
        unsafe { agent::run(agent::Origin::Direct) }
    } else if arguments == [agent::STEP_FLAG] {
        // SAFETY: as above.
        unsafe { agent::run(agent::Origin::SlurmStep) }
    } else if arguments == [survey::ROOT_FLAG] {
        survey::run_root()
    } else if let [flag, question] = &arguments[..]
        && flag == survey::PE_FLAG
    {
        survey::run_pe(&question.to_string_lossy())
    } else {
        root::run(&Options::load(arguments).unwrap_or_else(|error| error.exit()))
    })
}
