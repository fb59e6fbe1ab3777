//! All that is decided before any agent starts: what runs where, and how the hosts are reached.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::agent::binding::Request;
use crate::options::output::Style;
use crate::options::{Options, ProgramOptions};
use crate::placement::{Layout, Placement};
pub use crate::remote_shell::Launcher;
use crate::root::destinations::Destinations;
use crate::root::{environment, output};

pub type Variables = Vec<(OsString, OsString)>;

pub struct Plan {
    pub placement: Placement,
    pub launcher: Launcher,
    pub output: Style,
    pub destinations: Destinations,
    programs: Vec<Program>,
    /// For each of the placement's hosts.
    bindings: Vec<Request>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub command: Vec<OsString>,
    /// An absolute path.
    pub folder: OsString,
    variables: Variables,
    /// Its place on the command line.
    number: usize,
    /// The rank after that of its last PE.
    end: usize,
}

/// One host's part of the plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tasks {
    /// In ascending order. A PE's `index` is its place here.
    pub ranks: Vec<usize>,
    pub binding: Request,
    /// Those that run on this host, in order.
    programs: Vec<Program>,
    /// The PEs of the whole job.
    size: usize,
}

impl Plan {
    /// Also creates the files for the PEs' output, so that no PE starts if that fails. Call it before any thread starts.
    pub fn new(options: &Options) -> Result<Plan> {
        Plan::with_layout(options, Layout::new(options)?)
    }

    pub(crate) fn with_layout(options: &Options, layout: Layout) -> Result<Plan> {
        let Layout { placement, launcher, sizes, bindings } = layout;
        let mut programs: Vec<Program> = Vec::new();
        for (number, (given, size)) in options.programs().zip(sizes).enumerate() {
            let folder = environment::working_folder(given.wdir.as_deref())?;
            let own = vec![("PWD".into(), folder.clone().into())];
            let variables = [own, options.exports(given)?, options.tools.variables()?].concat();
            let end = programs.last().map_or(0, |program| program.end) + size;
            let command = command(given, &folder);
            if placement.size() > 1 {
                crate::mpi::check_program(&folder, &command[0])?;
            }
            programs.push(Program { command, folder: folder.into(), variables, number, end });
        }
        let output = options.output.style()?;
        let destinations = Destinations::create(&output, &placement)?;
        Ok(Plan { placement, launcher, output, destinations, programs, bindings })
    }

    /// In the order of the placement's hosts.
    pub fn tasks(&self) -> Vec<Tasks> {
        let tasks = |(ranks, binding): (Vec<usize>, &Request)| {
            let mut numbers: Vec<usize> = ranks.iter().map(|&rank| program_of(&self.programs, rank).number).collect();
            numbers.dedup();
            let programs = numbers.into_iter().map(|number| self.programs[number].clone()).collect();
            Tasks { ranks, binding: binding.clone(), programs, size: self.placement.size() }
        };
        self.placement.ranks_by_host().into_iter().zip(&self.bindings).map(tasks).collect()
    }

    /// The variables that the command line gives PE 0.
    pub fn exports(&self) -> &[(OsString, OsString)] {
        &self.programs[0].variables
    }

    pub fn first_program(&self) -> PathBuf {
        Path::new(&self.programs[0].folder).join(&self.programs[0].command[0])
    }

    /// Whether both of a PE's streams end in the same files.
    pub fn merges_streams(&self) -> bool {
        let Style { files: [out, err], copies, merges, .. } = &self.output;
        *merges || (out == err && ((out.is_some() && !copies) || output::streams_share_a_file()))
    }
}

/// The program and its arguments. Open MPI's `--path` names folders in which a bare name is looked for first.
fn command(given: &ProgramOptions, folder: &Path) -> Vec<OsString> {
    let mut command = given.command.clone();
    let is_bare = !command[0].as_encoded_bytes().contains(&b'/');
    let folders = given.path.iter().filter(|_| is_bare).flat_map(std::env::split_paths);
    if let Some(path) = folders.map(|place| folder.join(place).join(&given.command[0])).find(|path| path.is_file()) {
        command[0] = path.into();
    }
    command
}

fn program_of(programs: &[Program], rank: usize) -> &Program {
    &programs[programs.partition_point(|program| program.end <= rank)]
}

impl Tasks {
    pub fn program(&self, index: usize) -> &Program {
        program_of(&self.programs, self.ranks[index])
    }

    /// The place of a PE's program on the command line.
    pub fn appnum(&self, index: usize) -> usize {
        self.program(index).number
    }

    /// What a PE gets on top of all that it inherits. Wrapper scripts read the numbers, under either launcher's names.
    pub fn variables(&self, index: usize) -> Variables {
        let numbers = [
            ("MPI_LOCALRANKID", index),
            ("MPI_LOCALNRANKS", self.ranks.len()),
            ("OMPI_COMM_WORLD_RANK", self.ranks[index]),
            ("OMPI_COMM_WORLD_SIZE", self.size),
            ("OMPI_COMM_WORLD_LOCAL_RANK", index),
            ("OMPI_COMM_WORLD_LOCAL_SIZE", self.ranks.len()),
            ("OMPI_COMM_WORLD_NODE_RANK", index),
        ];
        let numbers = numbers.map(|(name, number)| (name.into(), number.to_string().into()));
        self.program(index).variables.iter().cloned().chain(numbers).collect()
    }
}
