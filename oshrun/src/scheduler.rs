//! The scheduler that the job runs under, and the hosts that it has allocated.

use std::env;
use std::fmt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::hosts::ranges::{self, parse_range};
use crate::hosts::{self, Entry, MAX_PES, Slots, parse_count};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduler {
    Flux,
    Slurm,
    Lsf,
    GridEngine,
    Pbs,
    Cobalt,
    LoadLeveler,
}

/// Each scheduler with MPICH's name for it, and the variables of which its jobs have one. Flux is first, because its
/// instances run inside the others' jobs. Slurm is next, because it can set the others' variables for old scripts.
const SIGNS: [(Scheduler, &str, &[&str]); 7] = [
    (Scheduler::Flux, "flux", &["FLUX_URI"]),
    (Scheduler::Slurm, "slurm", &["SLURM_JOB_NODELIST"]),
    (Scheduler::Lsf, "lsf", &["LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "LSB_HOSTS"]),
    (Scheduler::GridEngine, "sge", &["PE_HOSTFILE"]),
    (Scheduler::Pbs, "pbs", &["PBS_NODEFILE"]),
    (Scheduler::Cobalt, "cobalt", &["COBALT_NODEFILE"]),
    (Scheduler::LoadLeveler, "ll", &["LOADL_HOSTFILE"]),
];

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

impl fmt::Display for Scheduler {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Scheduler::Lsf => formatter.write_str("LSF"),
            Scheduler::GridEngine => formatter.write_str("Grid Engine"),
            Scheduler::Pbs => formatter.write_str("PBS"),
            _ => write!(formatter, "{self:?}"),
        }
    }
}

impl Scheduler {
    /// `only` is MPICH's name for the one scheduler to look for.
    pub fn detect(only: Option<&str>) -> Option<Scheduler> {
        let is_running = |&&(scheduler, name, signs): &&(Scheduler, &str, &[&str])| {
            only.is_none_or(|only| only == name)
                && signs.iter().any(|sign| variable(sign).is_some())
                && (scheduler != Scheduler::Slurm || variable("SLURM_JOB_ID").is_some())
        };
        SIGNS.iter().find(is_running).map(|(scheduler, ..)| *scheduler)
    }

    /// The name of Open MPI's component for it.
    pub fn component(self) -> &'static str {
        match self {
            Scheduler::Flux => "flux",
            Scheduler::Slurm => "slurm",
            Scheduler::Lsf => "lsf",
            Scheduler::GridEngine => "gridengine",
            Scheduler::Pbs => "tm",
            Scheduler::Cobalt => "cobalt",
            Scheduler::LoadLeveler => "loadleveler",
        }
    }

    /// The entries, each with a count of slots.
    pub fn allocation(self) -> Result<Vec<Entry>> {
        let entries = match self {
            Scheduler::Flux => flux_hosts(),
            Scheduler::Slurm => slurm_hosts(),
            Scheduler::Lsf => lsf_hosts(),
            Scheduler::GridEngine => file_in("PE_HOSTFILE"),
            Scheduler::Pbs => file_in("PBS_NODEFILE"),
            Scheduler::Cobalt => file_in("COBALT_NODEFILE"),
            Scheduler::LoadLeveler => file_in("LOADL_HOSTFILE"),
        };
        let mut entries =
            entries.with_context(|| format!("cannot read the {self} allocation (--hosts overrides it)"))?;
        for entry in entries.iter_mut().filter(|entry| entry.slots == Slots::Unstated) {
            entry.slots = Slots::Count(1);
        }
        Ok(entries)
    }
}

fn file_in(name: &str) -> Result<Vec<Entry>> {
    hosts::read_hostfile(Path::new(&env::var_os(name).unwrap_or_default())).context(name.to_owned())
}

fn lsf_hosts() -> Result<Vec<Entry>> {
    if let Some(pairs) = variable("LSB_MCPU_HOSTS") {
        let words: Vec<&str> = pairs.split_whitespace().collect();
        let entry = |pair: &[&str]| {
            let [name, slots] = pair else { bail!("{} has no count of slots", pair[0]) };
            hosts::check_name(name)?;
            Ok(Entry::new(name, hosts::parse_number(slots, 0)?))
        };
        return words.chunks(2).map(entry).collect::<Result<_>>().context("LSB_MCPU_HOSTS");
    }
    match variable("LSB_DJOB_HOSTFILE") {
        Some(_) => file_in("LSB_DJOB_HOSTFILE"),
        None => hosts::parse_list(&variable("LSB_HOSTS").unwrap_or_default()).context("LSB_HOSTS"),
    }
}

/// Slurm's names for the allocation's nodes.
pub fn slurm_nodes() -> Result<Vec<String>> {
    Ok(slurm_hosts()?.into_iter().map(|host| host.name).collect())
}

fn slurm_hosts() -> Result<Vec<Entry>> {
    let mut hosts = hosts::parse_list(&env::var("SLURM_JOB_NODELIST")?).context("SLURM_JOB_NODELIST")?;
    let counts = |name: &'static str| variable(name).map(|counts| expand_counts(&counts).context(name)).transpose();
    // Inside a step, the first variable describes the step alone.
    let slots = match counts("SLURM_TASKS_PER_NODE")?.filter(|slots| slots.len() == hosts.len()) {
        Some(slots) => slots,
        None => counts("SLURM_JOB_CPUS_PER_NODE")?.context("SLURM_JOB_CPUS_PER_NODE is not set")?,
    };
    ensure!(slots.len() == hosts.len(), "it has {} hosts but counts for {}", hosts.len(), slots.len());
    hosts.iter_mut().zip(slots).for_each(|(host, slots)| host.slots = Slots::Count(slots));
    Ok(hosts)
}

/// Expands `2(x3),1` to 2, 2, 2, 1.
pub fn expand_counts(text: &str) -> Result<Vec<usize>> {
    let mut counts = Vec::new();
    for item in text.split(',') {
        let (count, repeats) = item.strip_suffix(')').and_then(|item| item.split_once("(x")).unwrap_or((item, "1"));
        counts.extend(std::iter::repeat_n(parse_count(count)?, parse_count(repeats)?));
        ensure!(counts.len() <= MAX_PES, "more than {MAX_PES} hosts");
    }
    Ok(counts)
}

/// The hosts of the instance that `flux batch` or `flux alloc` has started, with a slot for each core.
fn flux_hosts() -> Result<Vec<Entry>> {
    // A task of `flux run` is connected to the instance round its job, whose other hosts are not its own.
    if variable("FLUX_JOB_ID").is_some() {
        let is_alone = variable("FLUX_JOB_NNODES").is_none_or(|hosts| hosts == "1");
        ensure!(is_alone, "oshrun is a task of `flux run`: start it from `flux batch` or `flux alloc` instead");
        return Ok(vec![Entry::new("localhost", std::thread::available_parallelism()?.get())]);
    }
    let names = hosts::parse_list(&ask_flux(&["getattr", "hostlist"])?)?;
    let resources = ask_flux(&["resource", "list", "--states=up", "--no-header", "--format={rlist}"])?;
    let mut cores = flux_cores(&resources, names.len()).with_context(|| format!("cannot read {resources:?}"))?;
    cores.sort_unstable();
    Ok(cores.into_iter().map(|(rank, cores)| Entry::new(&names[rank].name, cores)).collect())
}

/// Reads `rank[0-1]/core[0-3],gpu0 rank2/core0` as pairs of a broker's rank and its cores.
fn flux_cores(resources: &str, brokers: usize) -> Result<Vec<(usize, usize)>> {
    let numbers = |set: &str| -> Result<Vec<_>> { set.trim_matches(['[', ']']).split(',').map(parse_range).collect() };
    let mut cores = Vec::new();
    for group in resources.split_whitespace() {
        let parts = group.strip_prefix("rank").and_then(|group| group.split_once('/'));
        let (ranks, children) = parts.context("expected rank[0-1]/core[0-3]")?;
        let set = ranges::split_list(children).find_map(|child| child.strip_prefix("core"));
        let count = set.map(numbers).transpose()?.into_iter().flatten().map(Iterator::count).sum();
        for rank in numbers(ranks)?.into_iter().flatten() {
            ensure!(rank < brokers, "rank {rank} has no host");
            cores.push((rank, count));
        }
    }
    ensure!(!cores.is_empty(), "no host is up");
    Ok(cores)
}

fn ask_flux(arguments: &[&str]) -> Result<String> {
    let output = Command::new("flux").args(arguments).output().context("cannot run flux")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`flux {}` failed: {}", arguments.join(" "), complaint.trim());
    Ok(String::from_utf8(output.stdout)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_counts_expand() {
        assert_eq!(expand_counts("2(x3),1").unwrap(), [2, 2, 2, 1]);
        for bad in ["", "2(x", "2(x0)", "x", "1(x1048576),1"] {
            assert!(expand_counts(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn fluxs_resources_give_each_brokers_cores() {
        let cores = flux_cores("rank[0,2-3]/core[0-3,8],gpu[1,3] rank1/core7\n", 4).unwrap();
        assert_eq!(cores, [(0, 5), (2, 5), (3, 5), (1, 1)]);
        for bad in ["", "rank4/core0", "node0/core0", "rank[0-4000000000]/core0"] {
            assert!(flux_cores(bad, 4).is_err(), "{bad}");
        }
    }
}
