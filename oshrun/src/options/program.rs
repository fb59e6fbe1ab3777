//! The options that each program of `a : b` has for itself.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Parser;

use crate::hosts::parse_count;

#[derive(Debug, Parser)]
#[command(name = "oshrun", args_override_self = true)]
pub struct ProgramOptions {
    /// Number of PEs [default: one per slot]
    #[arg(short = 'n', short_alias = 'c', long = "np", alias = "n", value_name = "N", value_parser = parse_count)]
    pub pes: Option<usize>,

    /// Hosts and their slots, such as a:4,b:4 or n[01-16]:4
    #[arg(short = 'H', long, aliases = ["host", "hostlist", "machine", "machines", "machinelist"], value_name = "LIST")]
    pub hosts: Vec<String>,

    /// A file of hosts, in the form of Open MPI, MPICH or a scheduler
    #[arg(short = 'f', long, alias = "machinefile", value_name = "FILE")]
    pub hostfile: Option<PathBuf>,

    /// Sets a variable for the PEs, or passes ours on
    #[arg(short = 'x', value_name = "NAME[=VALUE]")]
    pub(super) exports: Vec<OsString>,

    /// The PEs' working folder [default: the current one]
    #[arg(long, alias = "wd", value_name = "FOLDER")]
    pub wdir: Option<PathBuf>,

    /// Folders in which to look for the program before `PATH`.
    #[arg(long, hide = true)]
    pub path: Option<OsString>,

    #[arg(long, hide = true, num_args = 2, allow_hyphen_values = true)]
    pub(super) env: Vec<OsString>,

    #[arg(long, hide = true, value_delimiter = ',')]
    pub(super) envlist: Vec<OsString>,

    #[arg(required = true, hide = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,
}
