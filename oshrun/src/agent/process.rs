//! Starts a PE, and makes sure that nothing it starts outlives the job.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::binding::{self, Cpus};
use crate::events::{self, FileLimit};
use crate::protocol::{End, Setup};

/// fcntl(2)'s command, which the libc crate lacks.
const F_SETSIG: libc::c_int = 10;

/// An outer launcher's variables would give a PE a second identity.
const FOREIGN_PREFIXES: [&str; 3] = ["PMI_", "PMIX_", "OMPI_COMM_WORLD_"];

/// What all PEs of the host start from.
pub struct Template<'a> {
    setup: &'a Setup,
    environment: Vec<(OsString, OsString)>,
    file_limit: FileLimit,
}

pub struct Process {
    /// Also the number of its process group.
    pub pid: Pid,
    pub pmi: File,
    pub stdin: Option<File>,
    pub stdout: File,
    pub stderr: Option<File>,
    /// When this closes, even by the agent's sudden death, the kernel kills the PE's process group.
    pub lifeline: PipeWriter,
}

impl<'a> Template<'a> {
    pub fn new(setup: &'a Setup) -> io::Result<Template<'a>> {
        let is_foreign =
            |name: &OsStr| FOREIGN_PREFIXES.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()));
        let all = std::env::vars_os().chain(setup.variables.iter().cloned());
        let environment = all.filter(|(name, _)| !is_foreign(name)).collect();
        Ok(Template { setup, environment, file_limit: FileLimit::lift()? })
    }

    /// Starts the host's PE number `index`. As with other launchers, a bare name may be a file in the working folder.
    pub fn spawn(&self, index: usize, cpus: Option<&Cpus>) -> io::Result<Process> {
        let program = Path::new(&self.setup.command[0]);
        match self.spawn_program(program, index, cpus) {
            Err(error) if error.kind() == ErrorKind::NotFound && program.is_file() => {
                self.spawn_program(&Path::new(".").join(program), index, cpus)
            }
            outcome => outcome,
        }
    }

    fn spawn_program(&self, program: &Path, index: usize, cpus: Option<&Cpus>) -> io::Result<Process> {
        let setup = self.setup;
        let rank = setup.ranks[index];
        let (pmi, their_pmi) = UnixStream::pair()?;
        let (their_lifeline, lifeline) = io::pipe()?;
        let (stdout, their_stdout) = io::pipe()?;

        let mut command = Command::new(program);
        command.args(&setup.command[1..]).env_clear().envs(self.environment.iter().map(|(name, value)| (name, value)));
        command.env("PMI_FD", their_pmi.as_raw_fd().to_string());
        let numbers = [
            ("PMI_RANK", rank),
            ("PMI_SIZE", setup.size),
            ("MPI_LOCALRANKID", index),
            ("MPI_LOCALNRANKS", setup.ranks.len()),
        ];
        command.envs(numbers.map(|(name, number)| (name, number.to_string())));
        command.stdin(if rank == 0 && setup.forward_input { Stdio::piped() } else { Stdio::null() });
        command.stderr(if setup.merge_streams { their_stdout.try_clone()?.into() } else { Stdio::piped() });
        command.stdout(their_stdout);

        events::isolate(&mut command, self.file_limit);
        let (pmi_fd, lifeline_fd, mask) = (their_pmi.as_raw_fd(), their_lifeline.as_raw_fd(), cpus.map(binding::mask));
        // SAFETY: `prepare_child` makes only system calls, on descriptors that stay open until `spawn` returns.
        unsafe { command.pre_exec(move || prepare_child(pmi_fd, lifeline_fd, mask.as_deref())) };

        let mut child = command.spawn()?;
        Ok(Process {
            pid: Pid::from_raw(child.id().cast_signed()),
            pmi: events::nonblocking(pmi)?,
            stdin: child.stdin.take().map(events::nonblocking).transpose()?,
            stdout: events::nonblocking(stdout)?,
            stderr: child.stderr.take().map(events::nonblocking).transpose()?,
            lifeline,
        })
    }
}

/// Runs between fork and exec.
fn prepare_child(pmi: RawFd, lifeline: RawFd, mask: Option<&[libc::c_ulong]>) -> io::Result<()> {
    // This covers a program that closes the descriptors that it does not know.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    // SAFETY: the calls take integers, and a mask with its true length.
    unsafe {
        // The child holds the lifeline's other end until exec, so an earlier death of the agent is not missed.
        Errno::result(libc::fcntl(lifeline, libc::F_SETOWN, -libc::getpid()))?;
        Errno::result(libc::fcntl(lifeline, F_SETSIG, libc::SIGKILL))?;
        Errno::result(libc::fcntl(lifeline, libc::F_SETFL, libc::O_ASYNC))?;
        for inherited in [pmi, lifeline] {
            Errno::result(libc::fcntl(inherited, libc::F_SETFD, 0))?;
        }
        if let Some(mask) = mask {
            Errno::result(libc::sched_setaffinity(0, size_of_val(mask), mask.as_ptr().cast()))?;
        }
    }
    Ok(())
}

pub enum Reaped {
    Child(Pid, End),
    StillRunning,
    NoChildren,
}

pub fn reap() -> Reaped {
    let mut status = 0;
    // SAFETY: `status` is writable. nix's wrapper would lose a child that died of a real-time signal.
    match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
        0 => Reaped::StillRunning,
        ..0 => Reaped::NoChildren,
        pid if libc::WIFSIGNALED(status) => Reaped::Child(Pid::from_raw(pid), End::Signal(libc::WTERMSIG(status))),
        pid => Reaped::Child(Pid::from_raw(pid), End::Status(libc::WEXITSTATUS(status) as u8)),
    }
}

/// Kills this process's children. As the agent adopts orphans, doing so after each death reaches every descendant.
pub fn kill_children() {
    let me = std::process::id().to_string();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        let stat = fs::read(entry.path().join("stat")).unwrap_or_default();
        // The parent is the second field after the command's name, which may itself hold any byte.
        let after_name = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
        if after_name.split(|&byte| byte == b' ').nth(2) == Some(me.as_bytes()) {
            // An unreaped child keeps its number, so this cannot hit a stranger.
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
    }
}
