//! The Slurm step in which the agents run.
//!
//! They share one step, the agent of this host too, because a Slingshot network joins only the tasks of a step, and
//! because `scancel --signal` reaches steps but not the batch script's own children.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::signalfd::siginfo;
use nix::unistd::Pid;

use crate::protocol::Legacy;
use crate::scheduler;

const OPTIONS: [&str; 12] = [
    // One task on each node, with all that the job has there, whatever other steps run.
    "--ntasks-per-node=1",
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
    /// Slurm's name for this host, if it is one of the job's. After `salloc` it may be a login node.
    pub own_node: Option<String>,
}

impl Allocation {
    /// `here` is the placement's name for this host.
    pub fn read(here: &str) -> Result<Allocation> {
        let names = [env::var("SLURMD_NODENAME").unwrap_or_default(), here.into()];
        Ok(Allocation { own_node: scheduler::slurm_nodes()?.into_iter().find(|node| names.contains(node)) })
    }
}

/// The command that starts a task on each of `nodes`, without the task's own words.
pub fn srun(nodes: &[String]) -> Command {
    let mut srun = Command::new("srun");
    srun.args(OPTIONS).args([format!("--nodes={}", nodes.len()), format!("--ntasks={}", nodes.len())]);
    let list = format!("--nodelist={}", nodes.join(","));
    // Without the list Slurm takes the allocation's first nodes, and their greetings show whether those are the right ones.
    if list.len() < MAX_ARGUMENT {
        srun.arg(list);
    }
    let of_our_step = env::vars_os().map(|(name, _)| name).filter(|name| name.as_bytes().starts_with(b"SLINGSHOT_"));
    for name in of_our_step.chain(WITHHELD.map(OsString::from)) {
        srun.env_remove(name);
    }
    srun
}

/// What the PEs get in place of the step's values.
pub fn job_variables() -> Vec<(OsString, Option<OsString>)> {
    WITHHELD.iter().chain(&OVERWRITTEN).map(|name| (name.into(), env::var_os(name))).collect()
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
    let has_srun =
        || env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join("srun").is_file());
    !inside_step() && !in_container && has_srun()
}

/// Whether a signal came from the daemon of a step that we run in. That signals every process, so the PEs have it already.
pub fn went_to_whole_step(origin: &siginfo) -> bool {
    // The daemon runs as root, and a site may hide root's processes.
    let is_daemon = match fs::read(format!("/proc/{}/comm", origin.ssi_pid)) {
        Ok(name) => name == b"slurmstepd\n",
        Err(_) => origin.ssi_uid == 0 && !rustix::process::getuid().is_root(),
    };
    inside_step() && is_daemon
}
