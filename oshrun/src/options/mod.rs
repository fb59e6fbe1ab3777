//! The command lines: `oshinfo`'s, and `oshrun`'s in our spelling and in those of Open MPI and MPICH.

mod defaults;
mod foreign;
mod intel;
mod line;
pub mod output;
pub mod policy;
mod program;
mod settings;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::error::ErrorKind;
use clap::{ArgAction, Args, Parser, ValueEnum};

use crate::agent::binding::CpuList;
use crate::hosts::parse_count;
use crate::tools::Tools;
pub use foreign::Spellings;
use line::Line;
use output::OutputOptions;
use policy::{Binding, Mapping, Ranking};
pub use program::ProgramOptions;

/// Prints Ferrite's version and settings, this host's networks, and the limits that matter.
#[derive(Parser)]
#[command(name = "oshinfo", version)]
pub struct InfoOptions {
    /// For an agent: prints only the adapter of each PE, given as its CPUs between commas.
    #[arg(long, hide = true, num_args = 1..)]
    pub adapters_for: Vec<String>,
}

/// Runs an OpenSHMEM program on this host, on the hosts given, or on those that a scheduler has allocated.
#[derive(Debug, Parser)]
#[command(name = "oshrun", version, args_override_self = true)]
#[command(override_usage = "oshrun [OPTIONS] PROGRAM [ARGUMENTS]... [: [OPTIONS] PROGRAM [ARGUMENTS]...]...")]
#[command(after_help = "Long options also take a single dash, and the usual Open MPI and MPICH spellings work.")]
pub struct Options {
    #[command(flatten)]
    pub first: ProgramOptions,

    /// The programs after each `:`.
    #[arg(skip)]
    others: Vec<ProgramOptions>,

    #[arg(skip)]
    pub spellings: Spellings,

    /// A file with a line of options, a program and its arguments for each program
    #[arg(long, alias = "configfile", value_name = "FILE")]
    app: Option<PathBuf>,

    /// Who reads standard input
    #[arg(long, value_name = "PE", default_value = "0")]
    pub stdin: Reader,

    #[arg(long, hide = true, num_args = 2, allow_hyphen_values = true)]
    genv: Vec<OsString>,

    #[arg(long, hide = true, value_delimiter = ',')]
    genvlist: Vec<OsString>,

    /// Prints each PE's host and CPUs
    #[arg(long, aliases = ["report-bindings", "display-map", "display-devel-map", "display-allocation"])]
    pub show_placement: bool,

    #[command(flatten)]
    pub placing: Placing,

    #[command(flatten)]
    pub reaching: Reaching,

    #[command(flatten)]
    pub output: OutputOptions,

    #[command(flatten)]
    pub tools: Tools,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Placement")]
pub struct Placing {
    /// PEs per host, in place of the hosts' slots
    #[arg(long, aliases = ["perhost", "grr"], value_name = "N", value_parser = parse_count)]
    pub ppn: Option<usize>,

    /// The same, but a job that does not fit is refused
    #[arg(short = 'N', long, value_name = "N", value_parser = parse_count)]
    pub npernode: Option<usize>,

    #[arg(long, hide = true, value_parser = parse_count)]
    pub npersocket: Option<usize>,

    /// slot, node, seq, a unit such as socket, or ppr:N:UNIT. Add :PE=N for N cores each
    #[arg(long, alias = "mapby", value_name = "ORDER")]
    pub map_by: Option<Mapping>,

    /// How the PEs are numbered: slot, node, fill, span or a unit
    #[arg(long, alias = "rankby", value_name = "ORDER")]
    pub rank_by: Option<Ranking>,

    /// share (the default), none, hwthread, core, l1cache, l2cache, l3cache, numa or socket
    #[arg(long, aliases = ["binding", "bindto"], value_name = "UNIT")]
    pub bind_to: Option<Binding>,

    /// Cores for each PE
    #[arg(long, alias = "cpus-per-rank", value_name = "N", value_parser = parse_count)]
    pub cpus_per_proc: Option<usize>,

    /// The cores that the job may use on each host, such as 0-3,8
    #[arg(long, value_name = "LIST")]
    pub cpu_set: Option<CpuList>,

    #[arg(long, hide = true)]
    pub cpu_list: Option<CpuList>,

    /// Counts hardware threads wherever cores are counted
    #[arg(long)]
    pub use_hwthread_cpus: bool,

    /// A file with a line such as `rank 0=host slot=0-3` for each PE
    #[arg(long, alias = "rf", value_name = "FILE")]
    pub rankfile: Option<PathBuf>,

    /// The rank file has the kernel's numbers.
    #[arg(long, hide = true)]
    pub physical_rankfile: bool,

    /// The hosts, where neither an option nor a scheduler names any.
    #[arg(long, hide = true)]
    pub default_hostfile: Option<PathBuf>,

    /// Starts no PE on this host
    #[arg(long, alias = "skip-launch-node")]
    pub nolocal: bool,

    /// Refuses more PEs than slots
    #[arg(long)]
    pub nooversubscribe: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Reaching other hosts")]
pub struct Reaching {
    /// The remote shell [default: the scheduler's own, or ssh]
    #[arg(long, aliases = ["launcher-exec", "bootstrap-exec"], value_name = "COMMAND")]
    pub rsh: Option<OsString>,

    /// Further arguments for the remote shell
    #[arg(long, value_name = "WORDS", action = ArgAction::Append)]
    pub rsh_args: Vec<OsString>,

    /// The kind of remote shell
    #[arg(long, alias = "bootstrap", value_name = "KIND")]
    pub launcher: Option<LauncherKind>,

    /// Starts every agent from this host
    #[arg(long)]
    pub no_tree_spawn: bool,

    /// The scheduler whose allocation counts. `user` means none.
    #[arg(long, hide = true, value_parser = ["user", "slurm", "pbs", "lsf", "sge", "flux", "cobalt", "ll"])]
    pub rmk: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LauncherKind {
    Ssh,
    Rsh,
    Slurm,
    Pbs,
    Lsf,
    Sge,
    Flux,
    Fork,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Reader {
    #[value(name = "0")]
    First,
    None,
}

impl Options {
    /// Reads the arguments after the program's name, and nothing else.
    pub fn from_arguments(arguments: Vec<OsString>) -> Result<Options, clap::Error> {
        Options::from_line(Line::read(arguments))
    }

    /// Also reads the file of programs that they name, and the variables of Open MPI and MPICH.
    pub fn load(arguments: Vec<OsString>) -> Result<Options, clap::Error> {
        Options::from_line(Line::read(arguments).and_then(Line::with_app_file).and_then(defaults::add))
    }

    fn from_line(line: Result<Line>) -> Result<Options, clap::Error> {
        let line = line.map_err(|error| clap::Error::raw(ErrorKind::InvalidValue, format!("{error:#}\n")))?;
        let (first, others) = line.standard_words();
        let mut options = Options::try_parse_from(first)?;
        options.others = others.into_iter().map(ProgramOptions::try_parse_from).collect::<Result<_, _>>()?;
        options.spellings = line.spellings;
        Ok(options)
    }

    pub fn programs(&self) -> impl Iterator<Item = &ProgramOptions> {
        [&self.first].into_iter().chain(&self.others)
    }

    /// The variables that the command line gives a program, without those that have no value anywhere.
    pub fn exports(&self, program: &ProgramOptions) -> Result<Vec<(OsString, OsString)>> {
        let pairs =
            |words: &[OsString]| -> Vec<_> { words.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect() };
        let named = |words: &[OsString]| -> Vec<_> {
            let export =
                |word: &OsString| split_at_equals(word).or_else(|| Some((word.clone(), std::env::var_os(word)?)));
            words.iter().filter_map(export).collect()
        };
        let exports = [
            named(&self.genvlist),
            pairs(&self.genv),
            named(&program.envlist),
            pairs(&program.env),
            named(&program.exports),
        ];
        let exports = exports.concat();
        match exports.iter().find(|(name, _)| name.is_empty() || name.as_bytes().contains(&b'=')) {
            Some((name, _)) => bail!("{name:?} is not the name of a variable"),
            None => Ok(exports),
        }
    }
}

fn split_at_equals(text: &OsStr) -> Option<(OsString, OsString)> {
    let bytes = text.as_bytes();
    let at = bytes.iter().position(|&byte| byte == b'=')?;
    Some((OsStr::from_bytes(&bytes[..at]).into(), OsStr::from_bytes(&bytes[at + 1..]).into()))
}

/// Splits text as a shell would.
pub fn shell_words(text: &OsStr) -> Result<Vec<OsString>> {
    let words = shlex::bytes::split(text.as_bytes()).with_context(|| format!("{text:?} has an unclosed quote"))?;
    Ok(words.into_iter().map(OsString::from_vec).collect())
}

/// Splits a command as a shell would, unless the whole of it names a file.
pub fn command_words(command: &OsStr) -> Result<Vec<OsString>> {
    if Path::new(command).is_file() {
        return Ok(vec![command.into()]);
    }
    let words = shell_words(command).ok().filter(|words| !words.is_empty());
    words.with_context(|| format!("{command:?} is empty or has an unclosed quote"))
}
