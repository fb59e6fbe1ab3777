//! The command that starts an agent on another host.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::options::Options;
use crate::{agent, scheduler};

/// No prompts, since many hosts would ask at once, and nothing that changes the bytes in the pipes.
const SSH: [&str; 7] = ["ssh", "-x", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=8"];

/// One task that has all that the job has on its node, and whose output is not held back.
const SRUN: [&str; 11] = [
    "srun",
    "--nodes=1",
    "--ntasks=1",
    "--ntasks-per-node=1",
    "--whole",
    "--overlap",
    "--cpu-bind=none",
    "--mpi=none",
    "--unbuffered",
    "--quiet",
    "--job-name=oshrun",
];

/// Settings of srun's that would give the agent less than the node, or change its output.
const SRUN_VARIABLES: [&str; 5] =
    ["SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_LABELIO", "SLURM_DISTRIBUTION"];

pub struct Shell {
    /// This program, which other hosts have at the same path.
    oshrun: PathBuf,
    /// None means srun.
    words: Option<Vec<OsString>>,
}

impl Shell {
    pub fn new(options: &Options) -> Result<Shell> {
        let oshrun = std::env::current_exe().context("cannot find this program's own path")?;
        let use_ssh = options.insists_on_ssh() || !scheduler::inside_slurm();
        let words = options.remote_shell()?.or_else(|| use_ssh.then(|| SSH.map(OsString::from).into()));
        Ok(Shell { oshrun, words })
    }

    /// Everything about the job goes through the pipe, so the command line holds nothing of the user's.
    pub fn remote(&self, host: &str) -> Result<Command> {
        let mut command;
        if let Some(words) = &self.words {
            command = Command::new(&words[0]);
            let quoted = shlex::bytes::try_quote(self.oshrun.as_os_str().as_bytes())?;
            command.args(&words[1..]).arg(host).arg(OsStr::from_bytes(&quoted));
        } else {
            command = Command::new(SRUN[0]);
            command.args(&SRUN[1..]).arg(format!("--nodelist={host}")).arg(&self.oshrun);
            for name in SRUN_VARIABLES {
                command.env_remove(name);
            }
        }
        command.arg(agent::FLAG);
        Ok(command)
    }
}
