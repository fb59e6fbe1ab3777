//! The command lines: `oshinfo`'s, and `oshrun`'s in our spelling and in those of Open MPI and MPICH.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ArgAction, CommandFactory, Parser, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::hosts::parse_count;
use crate::tools::Tools;

/// Prints Ferrite's version and settings, this host's networks, and the limits that matter.
#[derive(Parser)]
#[command(name = "oshinfo", version)]
pub struct InfoOptions;

/// Runs an OpenSHMEM program on this host, on the hosts given, or on those of a Slurm or PBS allocation.
#[derive(Debug, Parser)]
#[command(name = "oshrun", version, args_override_self = true)]
#[command(override_usage = "oshrun [OPTIONS] PROGRAM [ARGUMENTS]...")]
#[command(after_help = "Long options also take a single dash, and the usual Open MPI and MPICH spellings work.")]
pub struct Options {
    /// Number of PEs [default: one per slot]
    #[arg(short = 'n', short_alias = 'c', long = "np", alias = "n", value_name = "N", value_parser = parse_count)]
    pub pes: Option<usize>,

    /// PEs per host, in place of the hosts' slots
    #[arg(short = 'N', long, aliases = ["npernode", "perhost"], value_name = "N", value_parser = parse_count)]
    ppn: Option<usize>,

    /// Hosts and their slots, such as a:4,b:4
    #[arg(short = 'H', long, alias = "host", value_name = "LIST")]
    pub hosts: Vec<String>,

    /// A file of hosts, in the form of Open MPI, MPICH or PBS
    #[arg(short = 'f', long, alias = "machinefile", value_name = "FILE")]
    pub hostfile: Option<PathBuf>,

    /// The remote shell [default: ssh, or srun inside a Slurm allocation]
    #[arg(long, aliases = ["launcher-exec", "bootstrap-exec"], value_name = "COMMAND")]
    rsh: Option<OsString>,

    /// Sets a variable for the PEs, or passes ours on
    #[arg(short = 'x', value_name = "NAME[=VALUE]")]
    exports: Vec<OsString>,

    /// The PEs' working folder [default: the current one]
    #[arg(long, alias = "wd", value_name = "FOLDER")]
    pub wdir: Option<PathBuf>,

    /// `slot` gives a host consecutive PEs, `node` deals them round the hosts, `ppr:N:node` is --ppn N
    #[arg(long, value_name = "ORDER", default_value = "slot", value_parser = parse_mapping)]
    pub map_by: Mapping,

    /// What each PE may run on
    #[arg(long, value_name = "UNIT", default_value = "share", ignore_case = true)]
    bind_to: Binding,

    /// Prints each PE's host and CPUs
    #[arg(long, aliases = ["report-bindings", "display-map"])]
    pub show_placement: bool,

    /// Starts each line of output with its PE's number
    #[arg(long, short_alias = 'l', alias = "prepend-rank")]
    pub tag_output: bool,

    /// Who reads standard input
    #[arg(long, value_name = "PE", default_value = "0")]
    pub stdin: Reader,

    #[arg(long, hide = true)]
    pernode: bool,

    #[arg(long, alias = "env", hide = true, num_args = 2, allow_hyphen_values = true)]
    genv: Vec<OsString>,

    #[arg(long, alias = "envlist", hide = true, value_delimiter = ',')]
    genvlist: Vec<OsString>,

    /// Open MPI's own settings, of which only the remote shell means anything here.
    #[arg(long, aliases = ["gmca", "prtemca"], hide = true, num_args = 2, allow_hyphen_values = true)]
    mca: Vec<OsString>,

    /// Switches for what we do anyway.
    #[arg(long, hide = true, action = ArgAction::Count, short_alias = 'q')]
    #[arg(aliases = ["allow-run-as-root", "genvall", "envall", "use-hwthread-cpus", "quiet", "noprefix"])]
    oversubscribe: u8,

    /// Where Open MPI is on the other hosts. Our agents start by our own path.
    #[arg(long, hide = true)]
    prefix: Option<PathBuf>,

    #[arg(long, alias = "bootstrap", hide = true, value_parser = ["ssh", "slurm"])]
    launcher: Option<String>,

    #[arg(required = true, hide = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,

    #[command(flatten)]
    pub tools: Tools,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Binding {
    /// An equal share of the allowed cores, when there are enough
    Share,
    Core,
    Hwthread,
    Numa,
    #[value(alias = "socket")]
    Package,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Reader {
    #[value(name = "0")]
    First,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    pub round_robin: bool,
    per_host: Option<usize>,
    /// Open MPI's `PE=N`, which asks for several cores each.
    wide: bool,
}

fn parse_mapping(text: &str) -> Result<Mapping> {
    let text = text.to_ascii_lowercase();
    let mut words = text.split([':', ',']);
    let mut mapping = Mapping::default();
    match words.next().unwrap_or_default() {
        "node" => mapping.round_robin = true,
        // Within a host, binding always spreads the PEs evenly over all of these.
        "" | "slot" | "core" | "hwthread" | "l1cache" | "l2cache" | "l3cache" | "numa" | "socket" | "package" => {}
        "ppr" => {
            mapping.per_host = Some(parse_count(words.next().unwrap_or_default())?);
            ensure!(words.next() == Some("node"), "ppr counts per `node` only");
        }
        _ => bail!("expected slot, node or ppr:N:node"),
    }
    for modifier in words {
        match modifier.strip_prefix("pe=") {
            Some(cores) => mapping.wide = parse_count(cores)? > 1,
            None => ensure!(["oversubscribe", "span"].contains(&modifier), "`{modifier}` is not supported"),
        }
    }
    Ok(mapping)
}

impl Options {
    /// Reads the arguments after the program's name.
    pub fn from_arguments(arguments: Vec<OsString>) -> Result<Options, clap::Error> {
        Options::try_parse_from(standard_spelling(arguments))
    }

    pub fn per_host(&self) -> Option<usize> {
        self.ppn.or(self.map_by.per_host).or(self.pernode.then_some(1))
    }

    pub fn binding(&self) -> Binding {
        if self.map_by.wide && self.bind_to == Binding::Core { Binding::Share } else { self.bind_to }
    }

    /// The remote shell that the user chose, if any.
    pub fn remote_shell(&self) -> Result<Option<Vec<OsString>>> {
        let names_shell = |name: &OsString| ["plm_rsh_agent", "plm_ssh_agent"].iter().any(|known| name == known);
        let from_mca = self.mca.chunks(2).rfind(|pair| names_shell(&pair[0])).map(|pair| &pair[1]);
        self.rsh.as_ref().or(from_mca).map(|command| command_words(command).context("cannot read --rsh")).transpose()
    }

    pub fn insists_on_ssh(&self) -> bool {
        self.launcher.as_deref() == Some("ssh")
    }

    /// The variables named on the command line, without those that have no value anywhere.
    pub fn exports(&self) -> Result<Vec<(OsString, OsString)>> {
        let named =
            self.exports.iter().chain(&self.genvlist).filter_map(|export| {
                split_at_equals(export).or_else(|| Some((export.clone(), std::env::var_os(export)?)))
            });
        let exports: Vec<_> = self.genv.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())).chain(named).collect();
        for (name, _) in &exports {
            ensure!(!name.is_empty() && !name.as_bytes().contains(&b'='), "{name:?} is not the name of a variable");
        }
        Ok(exports)
    }
}

fn split_at_equals(text: &OsStr) -> Option<(OsString, OsString)> {
    let bytes = text.as_bytes();
    let at = bytes.iter().position(|&byte| byte == b'=')?;
    Some((OsStr::from_bytes(&bytes[..at]).into(), OsStr::from_bytes(&bytes[at + 1..]).into()))
}

/// Open MPI's, which scripts still use.
const OLD_SWITCHES: [(&str, &str); 5] = [
    ("bynode", "--map-by=node"),
    ("byslot", "--map-by=slot"),
    ("bycore", "--map-by=core"),
    ("bind-to-core", "--bind-to=core"),
    ("bind-to-socket", "--bind-to=socket"),
];

/// Rewrites what clap cannot read (`-np`, `-genv A=B`), and puts `--` before the program so that its own arguments
/// are left alone.
fn standard_spelling(arguments: Vec<OsString>) -> Vec<OsString> {
    let mut command = Options::command();
    command.build();
    let mut standard = vec![OsString::from("oshrun")];
    let mut rest = arguments.into_iter().peekable();
    while let Some(word) = rest.next_if(|word| word.as_bytes().starts_with(b"-") && word != "--") {
        let (flag, attached) = split_at_equals(&word).map_or((word.clone(), None), |(flag, value)| (flag, Some(value)));
        let flag = flag.to_string_lossy();
        if let Some((_, modern)) = OLD_SWITCHES.iter().find(|(old, _)| *old == flag.trim_start_matches('-')) {
            standard.push(modern.into());
            continue;
        }
        let Some(option) = command.get_arguments().find(|option| is_spelled(option, flag.trim_start_matches('-')))
        else {
            // `-n4`, or a mistake for clap to explain.
            standard.push(word);
            continue;
        };
        let wanted = option.get_num_args().map_or(0, |range| range.min_values());
        if wanted == 0 && attached.is_some() {
            // `--check=1`, whose value would be taken for the program.
            standard.push(word);
            continue;
        }
        standard.push(match option.get_long() {
            Some(long) => format!("--{long}").into(),
            None => flag.as_ref().into(),
        });
        let first = attached.or_else(|| if wanted > 0 { rest.next() } else { None });
        match first.as_deref().and_then(split_at_equals).filter(|_| wanted == 2) {
            Some((name, value)) => standard.extend([name, value]),
            None => standard.extend(first.into_iter().chain(rest.by_ref().take(wanted.saturating_sub(1)))),
        }
    }
    rest.next_if(|word| word == "--");
    standard.push("--".into());
    standard.extend(rest);
    standard
}

fn is_spelled(option: &Arg, name: &str) -> bool {
    let longs = option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default());
    let shorts = option.get_short().into_iter().chain(option.get_all_short_aliases().unwrap_or_default());
    longs.map(str::to_owned).chain(shorts.map(String::from)).any(|spelling| spelling == name)
}

/// Splits a command as a shell would, unless the whole of it names a file.
pub fn command_words(command: &OsStr) -> Result<Vec<OsString>> {
    if Path::new(command).is_file() {
        return Ok(vec![command.into()]);
    }
    let words = shlex::bytes::split(command.as_bytes()).filter(|words| !words.is_empty());
    let words = words.with_context(|| format!("{command:?} is empty or has an unclosed quote"))?;
    Ok(words.into_iter().map(OsString::from_vec).collect())
}
