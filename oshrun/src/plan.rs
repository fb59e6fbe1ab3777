//! All that is decided before any agent starts: what runs where, and how the hosts are reached.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::agent::binding;
use crate::options::Options;
use crate::placement::Placement;
use crate::remote_shell::RemoteShell;
use crate::root::{environment, output};
use crate::scheduler;

pub type Variables = Vec<(OsString, OsString)>;

pub struct Plan {
    pub placement: Placement,
    pub launcher: Launcher,
    pub tags_output: bool,
    program: Program,
    binding: binding::Request,
}

/// What starts the agents.
#[derive(Clone, Debug)]
pub enum Launcher {
    Slurm,
    Shell(RemoteShell),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub command: Vec<OsString>,
    /// An absolute path.
    pub folder: OsString,
    variables: Variables,
}

/// One host's part of the plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tasks {
    /// In ascending order. A PE's `index` is its place here.
    pub ranks: Vec<usize>,
    pub binding: binding::Request,
    program: Program,
}

impl Plan {
    pub fn new(options: &Options) -> Result<Plan> {
        let folder = environment::working_folder(options.wdir.as_deref())?.into_os_string();
        let variables = [vec![("PWD".into(), folder.clone())], options.exports()?, options.tools.variables()?].concat();
        let launcher = match options.remote_shell()? {
            None if scheduler::inside_slurm() && !options.insists_on_ssh() => Launcher::Slurm,
            words => Launcher::Shell(RemoteShell::new(words)),
        };
        Ok(Plan {
            placement: Placement::new(options)?,
            launcher,
            tags_output: options.tag_output,
            program: Program { command: options.command.clone(), folder, variables },
            binding: binding::Request(options.binding()),
        })
    }

    /// In the order of the placement's hosts.
    pub fn tasks(&self) -> Vec<Tasks> {
        let tasks = |ranks| Tasks { ranks, binding: self.binding.clone(), program: self.program.clone() };
        self.placement.ranks_by_host().into_iter().map(tasks).collect()
    }

    /// The variables that the command line gives PE 0.
    pub fn exports(&self) -> &[(OsString, OsString)] {
        &self.program.variables
    }

    pub fn first_program(&self) -> PathBuf {
        Path::new(&self.program.folder).join(&self.program.command[0])
    }

    /// The variables that go to other hosts unasked.
    pub fn inherited_variables(&self) -> Variables {
        environment::portable_variables()
    }

    /// Whether both of a PE's streams end in one file.
    pub fn merges_streams(&self) -> bool {
        output::streams_share_a_file()
    }
}

impl Tasks {
    pub fn program(&self, _index: usize) -> &Program {
        &self.program
    }

    /// The place of a PE's program on the command line.
    pub fn appnum(&self, _index: usize) -> usize {
        0
    }

    /// What a PE gets on top of all that it inherits.
    pub fn variables(&self, index: usize) -> Variables {
        let numbers = [("MPI_LOCALRANKID", index), ("MPI_LOCALNRANKS", self.ranks.len())];
        let numbers = numbers.map(|(name, number)| (name.into(), number.to_string().into()));
        self.program.variables.iter().cloned().chain(numbers).collect()
    }
}
