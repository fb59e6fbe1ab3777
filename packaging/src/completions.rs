//! Completion scripts, at the paths where each shell looks for them.

use clap::{Arg, Command};
use clap_complete::Shell;
use shmem_settings::SETTINGS;

use crate::File;

const UNITS: [&str; 8] = ["hwthread", "core", "l1cache", "l2cache", "l3cache", "numa", "socket", "package"];

pub fn scripts(command: &Command) -> [File; 3] {
    let name = command.get_name();
    let settings = SETTINGS.iter().map(|setting| setting.name);
    let offering_values = command.clone().mut_args(|argument| match argument.get_id().as_str() {
        "exports" => argument.value_parser(settings.clone().collect::<Vec<_>>()),
        "bind_to" => argument.value_parser([&["share", "none"][..], &UNITS].concat()),
        "map_by" | "rank_by" => argument.value_parser([&["slot", "node"][..], &UNITS].concat()),
        _ => argument,
    });
    let paths = [
        (Shell::Bash, format!("bash-completion/completions/{name}")),
        (Shell::Zsh, format!("zsh/site-functions/_{name}")),
        (Shell::Fish, format!("fish/vendor_completions.d/{name}.fish")),
    ];
    paths.map(|(shell, path)| {
        let (mut command, mut script) = (offering_values.clone(), Vec::new());
        if shell == Shell::Zsh {
            command = command.mut_args(escape_colons);
        }
        clap_complete::generate(shell, &mut command, name, &mut script);
        (path, script)
    })
}

/// zsh takes a plain colon for the end of an option's name.
fn escape_colons(argument: Arg) -> Arg {
    match argument.get_long().map(|long| long.replace(':', r"\:")) {
        Some(long) => argument.long(long),
        None => argument,
    }
}
