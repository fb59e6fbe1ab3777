//! The Slurm step in which the agents run.
//!
//! They share one step, the agent of this host too, because a Slingshot network joins only the tasks of a step, and
//! because `scancel --signal` reaches steps but not the batch script's own children.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, iter};

use anyhow::Result;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signalfd::siginfo;
use nix::unistd::Pid;

use crate::protocol::Legacy;
use crate::remote_shell::find_program;
use crate::{agent, scheduler};

const OPTIONS: [&str; 11] = [
    // All that the job has on each node, whatever other steps run.
    "--whole",
    "--overlap",
    "--cpu-bind=none",
    "--mpi=none",
    // `sbatch --export=NONE` would otherwise hold for this step too.
    "--export=ALL",
    // The first task's standard streams are our link to it.
    "--input=0",
    "--unbuffered",
    // An agent that fails ends the step. One whose PEs have finished does not, whatever the site's `WaitTime`.
    "--kill-on-bad-exit=1",
    "--wait=0",
    "--quiet",
    "--job-name=oshrun",
];

/// Variables that `srun` reads as options. They are meant for the user's own tasks, and would give the agents only a part
/// of the job's CPUs, GPUs or memory, conflict with `OPTIONS`, or change the bytes of the link.
const WITHHELD: [&str; 38] = [
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_NTASKS_PER_SOCKET",
    "SLURM_NTASKS_PER_CORE",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_NTASKS_PER_TRES",
    "SLURM_DISTRIBUTION",
    "SLURM_HOSTFILE",
    "SLURM_ARBITRARY_NODELIST",
    "SLURM_CPUS_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SLURM_CPUS_PER_GPU",
    "SLURM_CPU_BIND",
    "SLURM_HINT",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_GPUS",
    "SLURM_GPUS_PER_NODE",
    "SLURM_GPUS_PER_SOCKET",
    "SLURM_GPUS_PER_TASK",
    "SLURM_GPU_BIND",
    "SLURM_GRES",
    "SLURM_STEP_GRES",
    "SLURM_TRES_BIND",
    "SLURM_TRES_PER_TASK",
    "SLURM_MEM_BIND",
    "SLURM_MEM_PER_CPU",
    "SLURM_MEM_PER_GPU",
    "SLURM_MEM_PER_NODE",
    "SLURM_DEBUG",
    "SLURM_LABELIO",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_STDERRMODE",
    "SRUN_INPUT",
    "SRUN_OUTPUT",
    "SRUN_ERROR",
];

/// Further variables that Slurm sets to describe the step of agents, where a PE expects to read of its job.
const OVERWRITTEN: [&str; 9] = [
    "SLURM_TASKS_PER_NODE",
    "SLURM_NNODES",
    "SLURM_JOB_NUM_NODES",
    "SLURM_NODELIST",
    "SLURM_JOB_NAME",
    "SLURM_CPU_BIND_TYPE",
    "SLURM_CPU_BIND_LIST",
    "SLURM_CPU_BIND_VERBOSE",
    "SLURM_MPI_TYPE",
];

/// The variables that belong to one step, and never pass from ours to the agents'.
const STEP_PREFIXES: [&str; 2] = ["SLURM", "SLINGSHOT_"];

/// Linux takes no longer argument.
const MAX_ARGUMENT: usize = 128 << 10;

pub struct Allocation {
    /// Slurm's names for the job's nodes.
    nodes: Vec<String>,
    /// This host's among them. After `salloc` this host may be a login node instead.
    pub own_node: Option<String>,
}

impl Allocation {
    /// `here` is the placement's name for this host.
    pub fn read(here: &str) -> Allocation {
        // An allocation that cannot be read has been reported already, unless the user named the hosts.
        let nodes = scheduler::slurm_nodes().unwrap_or_default();
        let names = [env::var("SLURMD_NODENAME").unwrap_or_default(), here.into()];
        Allocation { own_node: nodes.iter().find(|node| names.contains(node)).cloned(), nodes }
    }

    /// The command that starts an agent on each of `nodes`, without the agent's own words.
    pub fn srun(&self, nodes: &[String]) -> Result<Command> {
        let mut srun = Command::new("srun");
        let stale = env::vars_os().map(|(name, _)| name).filter(|name| name.as_bytes().starts_with(b"SLINGSHOT_"));
        for name in stale.chain(WITHHELD.map(OsString::from)) {
            srun.env_remove(name);
        }
        let fillers = self.fillers(nodes);
        let tasks: Vec<&str> = nodes.iter().map(String::as_str).chain(fillers.iter().copied()).collect();
        let node_count = tasks.iter().collect::<HashSet<_>>().len();
        srun.args(OPTIONS).env(agent::COUNT_VARIABLE, nodes.len().to_string());
        srun.args([format!("--nodes={node_count}"), format!("--ntasks={}", tasks.len()), node_list(&tasks)?]);
        if fillers.is_empty() {
            srun.arg("--ntasks-per-node=1");
        } else {
            // The tasks follow the list's order, so the agents are the first.
            srun.arg("--distribution=arbitrary");
        }
        srun.args(implied_gpus().map(|total| format!("--gpus={total}")));
        Ok(srun)
    }

    /// The nodes of further tasks, which exit at once. A step inherits its job's request for GPUs. If that is for each task,
    /// the step needs all the job's tasks to get all its GPUs, and if it is a total, the step needs all the job's nodes.
    fn fillers(&self, agents: &[String]) -> Vec<&str> {
        let is_set = |name| env::var_os(name).is_some();
        let is_per_task =
            is_set("SLURM_GPUS_PER_TASK") || env::var("SLURM_TRES_PER_TASK").is_ok_and(|list| list.contains("gres"));
        if !(is_per_task || is_set("SLURM_GPUS") || is_set("SLURM_NTASKS_PER_GPU")) {
            return Vec::new();
        }
        let counts = env::var("SLURM_TASKS_PER_NODE").ok().and_then(|counts| scheduler::expand_counts(&counts).ok());
        let counts = counts.filter(|counts| is_per_task && counts.len() == self.nodes.len());
        let agents: HashSet<_> = agents.iter().collect();
        let mut fillers = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let tasks = counts.as_ref().map_or(1, |counts| counts[index]);
            fillers.extend(iter::repeat_n(node.as_str(), tasks.saturating_sub(agents.contains(node).into())));
        }
        fillers
    }
}

/// The job's GPUs, if only `--ntasks-per-gpu` asked for them. A step does not inherit that request, and would get none.
fn implied_gpus() -> Option<usize> {
    let number = |name| env::var(name).ok()?.parse::<usize>().ok();
    let total = number("SLURM_NTASKS")?.checked_div(number("SLURM_NTASKS_PER_GPU")?);
    total.filter(|_| env::var_os("SLURM_GPUS").is_none())
}

/// The option that names the nodes. A long list goes into a file in memory, which lasts as long as this process.
fn node_list(nodes: &[&str]) -> Result<String> {
    let option = format!("--nodelist={}", nodes.join(","));
    if option.len() < MAX_ARGUMENT {
        return Ok(option);
    }
    let mut file = File::from(memfd_create("ferrite-nodes", MFdFlags::MFD_CLOEXEC)?);
    writeln!(file, "{}", nodes.join("\n"))?;
    Ok(format!("--nodelist=/proc/{}/fd/{}", std::process::id(), file.into_raw_fd()))
}

/// What the PEs get in place of the step's values.
pub fn job_variables() -> Vec<(OsString, Option<OsString>)> {
    WITHHELD
        .iter()
        .chain(&OVERWRITTEN)
        .chain([&agent::COUNT_VARIABLE])
        .map(|name| (name.into(), env::var_os(name)))
        .collect()
}

/// What keeps `taskset` or `CUDA_VISIBLE_DEVICES` before `oshrun` in force for this host's PEs.
pub fn legacy() -> Legacy {
    let is_of_step =
        |name: &OsString| STEP_PREFIXES.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()));
    let allowed = sched_getaffinity(Pid::this()).unwrap_or_default();
    Legacy {
        variables: env::vars_os().filter(|(name, _)| !is_of_step(name)).collect(),
        cpus: (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)).collect(),
    }
}

fn inside_step() -> bool {
    env::var_os("SLURM_STEP_ID").is_some()
}

/// Whether a job that has only this host should get a step. It needs none if we are in one. A step would also start
/// outside any container that we are in, and a container seldom has `srun`.
pub fn suits_own_host() -> bool {
    let in_container = ["APPTAINER_CONTAINER", "SINGULARITY_CONTAINER"].iter().any(|name| env::var_os(name).is_some());
    !inside_step() && !in_container && find_program("srun").is_some()
}

/// Whether a signal came from the daemon of a step that we run in. That signals all the processes that it tracks.
pub fn went_to_whole_step(origin: &siginfo) -> bool {
    // The daemon runs as root, and a site may hide root's processes.
    let is_daemon = match fs::read(format!("/proc/{}/comm", origin.ssi_pid)) {
        Ok(name) => name == b"slurmstepd\n",
        Err(_) => origin.ssi_uid == 0 && !rustix::process::getuid().is_root(),
    };
    inside_step() && is_daemon
}

/// Whether Slurm knows a step's processes only by their group. Each PE has a group of its own, so signals miss them.
/// This asks the controller, and so waits until a signal has come.
pub fn misses_pes() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(|| {
        let settings = Command::new("scontrol").args(["show", "config"]).output();
        settings.is_ok_and(|settings| String::from_utf8_lossy(&settings.stdout).contains("= proctrack/pgid"))
    });
    *ANSWER
}
