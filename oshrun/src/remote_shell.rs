//! The command that runs a program on another host.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::options::{LauncherKind, Reaching, command_words, shell_words};
use crate::scheduler::{Scheduler, variable};

/// No prompts, since many hosts would ask at once, and nothing that changes the bytes in the pipes.
const SSH_OPTIONS: [&str; 6] = ["-x", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=8"];

/// One task that has its whole host. `flux exec` would be lighter, but it cuts output at a zero byte.
const FLUX_OPTIONS: [&str; 8] = [
    "run",
    "--nodes=1",
    "--ntasks=1",
    "--exclusive",
    "--unbuffered",
    "--setopt=pmi=off",
    "--setopt=cpu-affinity=off",
    "--job-name=oshrun",
];

/// What starts the agents.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Launcher {
    Slurm,
    Shell(RemoteShell),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RemoteShell {
    /// The program and its options.
    words: Vec<OsString>,
    syntax: Syntax,
    /// What the command runs under on the other host.
    wrapper: Vec<OsString>,
    ports: BTreeMap<String, u16>,
    allows_tree: bool,
    /// Whether it reaches only the hosts of the allocation.
    is_schedulers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Syntax {
    /// The host, and then words for a shell there.
    Rsh,
    Flux,
    /// No host: everything runs on this one.
    Here,
}

impl Launcher {
    pub fn choose(options: &Reaching, scheduler: Option<Scheduler>) -> Result<Launcher> {
        let given = options.rsh.as_deref().map(given_shell).transpose().context("cannot read --rsh")?;
        let name = given.as_ref().and_then(|words| Path::new(&words[0]).file_name()?.to_str());
        let kind = match (name, options.launcher, scheduler) {
            (Some("blaunch"), ..) => LauncherKind::Lsf,
            (Some("qrsh"), ..) => LauncherKind::Sge,
            (Some("srun"), None | Some(LauncherKind::Slurm), Some(Scheduler::Slurm)) => LauncherKind::Slurm,
            (_, Some(LauncherKind::Slurm), _) if given.is_some() => LauncherKind::Ssh,
            (_, Some(kind), _) => kind,
            _ if given.is_some() => LauncherKind::Ssh,
            (.., Some(Scheduler::Slurm)) => LauncherKind::Slurm,
            (.., Some(Scheduler::Lsf)) => LauncherKind::Lsf,
            (.., Some(Scheduler::GridEngine)) => LauncherKind::Sge,
            (.., Some(Scheduler::Flux)) => LauncherKind::Flux,
            (.., Some(Scheduler::Pbs)) => LauncherKind::Pbs,
            _ => LauncherKind::Ssh,
        };
        if kind == LauncherKind::Slurm && scheduler == Some(Scheduler::Slurm) {
            return Ok(Launcher::Slurm);
        }
        let mut arguments = Vec::new();
        for text in &options.rsh_args {
            arguments.extend(shell_words(text).context("cannot read the remote shell's arguments")?);
        }
        let mut shell = RemoteShell::new(kind, given, arguments);
        shell.allows_tree &= !options.no_tree_spawn;
        Ok(Launcher::Shell(shell))
    }

    pub fn reaches_only_the_allocation(&self) -> bool {
        match self {
            Launcher::Slurm => true,
            Launcher::Shell(shell) => shell.is_schedulers,
        }
    }

    /// A scheduler's own launcher needs no port.
    pub fn with_ports(mut self, ports: BTreeMap<String, u16>) -> Launcher {
        if let Launcher::Shell(shell) = &mut self
            && !shell.is_schedulers
        {
            shell.ports = ports;
        }
        self
    }
}

/// Open MPI takes a list such as `ssh : rsh`, and uses the first that exists.
fn given_shell(text: &OsStr) -> Result<Vec<OsString>> {
    let words = command_words(text)?;
    let choices: Vec<&[OsString]> = words.split(|word| word == ":").filter(|words| !words.is_empty()).collect();
    ensure!(!choices.is_empty(), "{text:?} names no program");
    let exists = |words: &&[OsString]| Path::new(&words[0]).is_file() || find_program(&words[0]).is_some();
    Ok(choices.iter().copied().find(exists).unwrap_or(choices[0]).to_vec())
}

pub(crate) fn find_program(name: impl AsRef<Path>) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(&name)).find(|path| path.is_file())
}

/// A scheduler's command, in the folder that its variables name or else on the search path.
fn in_folder(folder: Option<String>, name: &str) -> OsString {
    let path = folder.map(|folder| Path::new(&folder).join(name)).filter(|path| path.is_file());
    path.map_or(name.into(), OsString::from)
}

impl RemoteShell {
    fn new(kind: LauncherKind, given: Option<Vec<OsString>>, arguments: Vec<OsString>) -> RemoteShell {
        let (program, options, syntax): (OsString, &[&str], _) = match kind {
            LauncherKind::Ssh | LauncherKind::Slurm | LauncherKind::Pbs => ("ssh".into(), &SSH_OPTIONS, Syntax::Rsh),
            LauncherKind::Rsh => ("rsh".into(), &[], Syntax::Rsh),
            // Open MPI and MPICH tell these two to pass no input on. An agent's orders come that way.
            LauncherKind::Lsf => (in_folder(variable("LSF_BINDIR"), "blaunch"), &[], Syntax::Rsh),
            LauncherKind::Sge => {
                let folder = variable("SGE_ROOT").zip(variable("ARC")).map(|(root, arch)| format!("{root}/bin/{arch}"));
                (in_folder(folder, "qrsh"), &["-inherit", "-V"], Syntax::Rsh)
            }
            LauncherKind::Flux => ("flux".into(), &FLUX_OPTIONS, Syntax::Flux),
            LauncherKind::Fork => ("env".into(), &[], Syntax::Here),
        };
        let is_schedulers = matches!(kind, LauncherKind::Lsf | LauncherKind::Sge | LauncherKind::Flux);
        let options = options.iter().map(OsString::from).collect();
        let words = match given {
            Some(words) if words.len() > 1 || !is_schedulers => [words, arguments].concat(),
            _ if is_schedulers => [given.unwrap_or(vec![program]), options, arguments].concat(),
            // ssh keeps the first value that it gets for a setting, so the user's come first.
            _ => [vec![program], arguments, options].concat(),
        };
        // PBS's own pbs_tmrsh passes no input on. This makes what ssh starts a part of the job. Torque lacks it.
        let attach = variable("PBS_JOBID").filter(|_| kind == LauncherKind::Pbs);
        let attach = attach.and_then(|job| Some(vec![find_program("pbs_attach")?.into(), "-j".into(), job.into()]));
        let wrapper = attach.unwrap_or_default();
        RemoteShell { words, syntax, wrapper, ports: BTreeMap::new(), allows_tree: !is_schedulers, is_schedulers }
    }

    /// The command that runs `words` on a host.
    pub fn command(&self, host: &str, words: &[&OsStr]) -> Result<Command> {
        let name = Path::new(&self.words[0]).file_name().unwrap_or_default();
        ensure!(
            name != "pbs_tmrsh" && name != "pbsdsh",
            "{} passes no input on, which an agent needs: give --launcher pbs, for ssh and pbs_attach",
            name.display()
        );
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        match self.syntax {
            Syntax::Here => command.args(words),
            Syntax::Flux => command.arg(format!("--requires=host:{host}")).args(words),
            Syntax::Rsh => {
                if let Some(port) = self.ports.get(host) {
                    command.arg("-p").arg(port.to_string());
                }
                command.arg(host);
                for word in self.wrapper.iter().map(OsString::as_os_str).chain(words.iter().copied()) {
                    command.arg(OsStr::from_bytes(&shlex::bytes::try_quote(word.as_bytes())?));
                }
                &mut command
            }
        };
        Ok(command)
    }

    /// Whether other hosts may use this shell too, to start further agents.
    pub fn allows_tree(&self) -> bool {
        self.allows_tree
    }
}
