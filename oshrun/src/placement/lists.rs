//! Reads everything that names hosts: the allocation, hostfiles, host lists and a rank file.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::names::Names;
use super::wishes::Wishes;
use crate::hosts::rank_file::{self, Place};
use crate::hosts::{self, Dialect, Entry};
use crate::options::policy::MapBy;
use crate::options::{Options, ProgramOptions};
use crate::scheduler::{self, Scheduler};

pub struct Lists {
    pub allocation: Vec<Entry>,
    /// The hosts, where nothing is allocated and a program names none.
    pub default: Vec<Entry>,
    pub programs: Vec<ProgramLists>,
    pub places: Option<Vec<Place>>,
    pub dialect: Dialect,
}

pub struct ProgramLists {
    pub file: Vec<Entry>,
    pub list: Vec<Entry>,
    pub pes: Option<usize>,
}

impl Lists {
    pub fn read(options: &Options, wishes: &Wishes, scheduler: Option<Scheduler>) -> Result<Lists> {
        let read = |program: &ProgramOptions| -> Result<ProgramLists> {
            let lines_file = wishes.mapping.file.as_ref().filter(|_| wishes.mapping.by == MapBy::Lines);
            let file = lines_file.or(program.hostfile.as_ref()).map(|path| hosts::read_hostfile(path)).transpose()?;
            let lists = program.hosts.iter().map(|list| hosts::parse_list(list).context("cannot read --hosts"));
            Ok(ProgramLists {
                file: file.unwrap_or_default(),
                list: lists.collect::<Result<Vec<_>>>()?.concat(),
                pes: program.pes,
            })
        };
        let programs: Vec<ProgramLists> = options.programs().map(read).collect::<Result<_>>()?;
        let names_hosts = programs.iter().any(|program| !program.file.is_empty() || !program.list.is_empty());

        let mut places = wishes.rank_file.as_deref().map(rank_file::read).transpose()?;
        for place in places.iter_mut().flatten() {
            let cpus = place.cpus.take().filter(|_| !wishes.forbids_binding());
            place.cpus = cpus.map(|cpus| cpus.numbered(wishes.rank_file_numbering));
        }
        // Like Open MPI, we follow LSF's choice of CPUs unless the user places the PEs.
        if scheduler == Some(Scheduler::Lsf)
            && wishes.are_none()
            && !names_hosts
            && let Some(path) = scheduler::variable("LSB_AFFINITY_HOSTFILE")
        {
            places = Some(rank_file::read_lsf_affinity(Path::new(&path))?).filter(|places| !places.is_empty());
        }

        let allocation = match scheduler.map(Scheduler::allocation) {
            Some(Err(error)) if !names_hosts => return Err(error),
            Some(Ok(entries)) => entries,
            _ => Vec::new(),
        };
        let default = options.placing.default_hostfile.as_deref().filter(|_| allocation.is_empty());
        let default = default.map(hosts::read_hostfile).transpose()?.unwrap_or_default();

        let in_files = || programs.iter().flat_map(|program| &program.file).chain(&default);
        let has_syntax_of = |dialect| in_files().any(|entry| entry.dialect == Some(dialect));
        let syntax = [Dialect::OpenMpi, Dialect::Mpich].into_iter().find(|&dialect| has_syntax_of(dialect));
        let dialect = options.spellings.order(syntax);
        let has_lines = in_files().next().is_some() || !allocation.is_empty() || names_hosts;
        ensure!(has_lines || wishes.mapping.by != MapBy::Lines, "--map-by seq needs a hostfile");
        Ok(Lists { allocation, default, programs, places, dialect })
    }

    pub fn names(&self) -> Result<Names> {
        let typed = self.programs.iter().flat_map(|program| program.file.iter().chain(&program.list));
        let named = typed.chain(&self.default).chain(self.places.iter().flatten().map(|place| &place.host));
        let allocated: Vec<&str> = self.allocation.iter().map(|entry| entry.name.as_str()).collect();
        Names::new(&allocated, &named.map(|entry| entry.name.as_str()).collect::<Vec<_>>())
    }

    /// Whether a name alone in this hostfile stands for all of the host's slots, as it does for Open MPI.
    pub fn bare_means_all(&self, file: &[Entry]) -> bool {
        self.dialect == Dialect::OpenMpi && file.iter().all(|entry| entry.dialect != Some(Dialect::Mpich))
    }
}
