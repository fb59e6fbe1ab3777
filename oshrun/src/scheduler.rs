//! The hosts that Slurm or PBS has allocated to the job.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::hosts::{self, Host, MAX_PES, parse_count};

pub fn inside_slurm() -> bool {
    env::var_os("SLURM_JOB_ID").is_some() && env::var_os("SLURM_JOB_NODELIST").is_some()
}

pub fn allocated_hosts() -> Result<Option<Vec<Host>>> {
    if inside_slurm() {
        return slurm_hosts().context("cannot read the Slurm allocation (--hosts overrides it)").map(Some);
    }
    env::var_os("PBS_NODEFILE").map(|path| hosts::read_hostfile(Path::new(&path))).transpose()
}

/// Slurm's names for the allocation's nodes.
pub fn slurm_nodes() -> Result<Vec<String>> {
    Ok(slurm_hosts()?.into_iter().map(|host| host.name).collect())
}

fn slurm_hosts() -> Result<Vec<Host>> {
    let mut names = env::var("SLURM_JOB_NODELIST")?;
    if names.contains('[') {
        let mut scontrol = Command::new("scontrol");
        let output = scontrol.args(["show", "hostnames", &names]).stderr(Stdio::inherit()).output();
        let output = output.context("cannot run scontrol")?;
        ensure!(output.status.success(), "scontrol cannot expand {names}");
        names = String::from_utf8(output.stdout)?;
    }
    let mut hosts = hosts::parse_list(&names)?;
    let counts = env::var("SLURM_TASKS_PER_NODE").context("SLURM_TASKS_PER_NODE")?;
    let mut slots = expand_counts(&counts).context("SLURM_TASKS_PER_NODE")?;
    // Inside a step, that variable describes the step alone.
    if slots.len() != hosts.len() {
        let counts = env::var("SLURM_JOB_CPUS_PER_NODE").context("SLURM_JOB_CPUS_PER_NODE")?;
        slots = expand_counts(&counts).context("SLURM_JOB_CPUS_PER_NODE")?;
    }
    ensure!(slots.len() == hosts.len(), "it has {} hosts but counts for {}", hosts.len(), slots.len());
    hosts.iter_mut().zip(slots).for_each(|(host, slots)| host.slots = slots);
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

#[cfg(test)]
mod tests {
    use super::expand_counts;

    #[test]
    fn repeated_counts_expand() {
        assert_eq!(expand_counts("2(x3),1").unwrap(), [2, 2, 2, 1]);
        for bad in ["", "2(x", "2(x0)", "x", "1(x1048576),1"] {
            assert!(expand_counts(bad).is_err(), "{bad}");
        }
    }
}
