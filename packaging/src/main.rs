//! `ferrite-packaging FOLDER` writes the generated part of an install tree's `share/`. Run it in the workspace.

#![forbid(unsafe_code)]

mod completions;
mod manual;
mod notices;
mod routines;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory, ValueHint};
use oshrun::compiler::Language;
use oshrun::options::{InfoOptions, Options};

/// A path below `share/`, and its contents.
type File = (String, Vec<u8>);

fn main() -> Result<()> {
    let share = PathBuf::from(std::env::args_os().nth(1).context("usage: ferrite-packaging FOLDER")?);
    let wrappers = [Language::C, Language::Cxx, Language::Fortran, Language::Coarrays].map(Language::command);
    let commands = [&[oshrun()], &wrappers[..], &[InfoOptions::command(), oshcheck::Options::command()]].concat();
    let mut files = manual::pages(&commands)?;
    files.extend(commands.iter().flat_map(completions::scripts));
    files.extend(routines::pages());
    files.push((format!("modulefiles/ferrite/{}", env!("CARGO_PKG_VERSION")), include_bytes!("../modulefile").into()));
    files.push(notices::of_what_is_linked()?);
    for (path, contents) in files {
        let path = share.join(path);
        fs::create_dir_all(path.parent().context("a file lies in a folder")?)?;
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// `--help` shows the program in its usage line alone, but pages and completions are made from the visible arguments.
fn oshrun() -> Command {
    let command = Options::command();
    // A page would show the help's last words under the heading EXTRA.
    let parts = [command.get_about(), command.get_after_help()].map(|part| part.cloned().unwrap_or_default());
    command.long_about(format!("{}. {}", parts[0], parts[1])).after_help(None::<&str>).mut_arg("command", |program| {
        let program = program.hide(false).help("The program and its own arguments");
        program.num_args(1..).trailing_var_arg(true).value_hint(ValueHint::CommandWithArguments)
    })
}
