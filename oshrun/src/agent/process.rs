//! Starts a PE.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::errno::Errno;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout};
use shmem_report::profile::ledger;
use shmem_settings::SOCKET_VARIABLE;

use super::binding::{self, Cpus};
use super::status::Status;
use crate::children::{self, FileLimit};
use crate::events;
use crate::plan::Tasks;
use crate::protocol::{Host, Setup};

/// fcntl(2)'s command, which the libc crate lacks.
const F_SETSIG: libc::c_int = 10;

/// An outer launcher's variables would give a PE a second identity.
const FOREIGN_PREFIXES: [&str; 3] = ["PMI_", "PMIX_", "OMPI_COMM_WORLD_"];

/// The PSM libraries that come with libfabric take over the fatal signals while they load, and turn a death by one
/// into status 1 and a file. The library undoes that afterwards, but cannot safely set these in time.
const SWITCHED_ON: [&str; 2] = ["IPATH_NO_BACKTRACE", "HFI_NO_BACKTRACE"];

/// A file that stays open in a PE, and the variable that tells its library so.
type Lent<'a> = (&'static str, BorrowedFd<'a>);

/// Starts the host's PEs, all at once.
pub struct Spawner<'a> {
    setup: &'a Setup,
    tasks: &'a Tasks,
    environment: BTreeMap<OsString, OsString>,
    file_limit: FileLimit,
    /// A child that cannot exec writes its error's number and its index here. An exec closes the child's end.
    failures: (PipeReader, PipeWriter),
}

pub struct Process {
    /// Also the number of its process group.
    pub pid: Pid,
    pub pmi: File,
    pub status: Status,
    /// Where the PE keeps its profile.
    pub ledger: Option<OwnedFd>,
    pub stdin: Option<File>,
    pub stdout: File,
    pub stderr: Option<File>,
    /// When this closes, even by the agent's sudden death, the kernel kills the PE's process group.
    pub lifeline: PipeWriter,
}

impl<'a> Spawner<'a> {
    pub fn new(setup: &'a Setup, host: &'a Host) -> io::Result<Spawner<'a>> {
        let defaults = SWITCHED_ON.into_iter().map(|name| (name.into(), "1".into()));
        let mut environment: BTreeMap<OsString, OsString> = defaults.chain(std::env::vars_os()).collect();
        environment.extend(setup.inherited.iter().cloned());
        environment.extend(host.legacy.iter().flat_map(|legacy| legacy.variables.iter().cloned()));
        for (name, value) in &setup.job_variables {
            match value {
                Some(value) => environment.insert(name.clone(), value.clone()),
                None => environment.remove(name),
            };
        }
        environment
            .retain(|name, _| !FOREIGN_PREFIXES.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes())));
        Ok(Spawner { setup, tasks: &host.tasks, environment, file_limit: FileLimit::lift()?, failures: io::pipe()? })
    }

    /// The RDMA adapter that each PE will take if all answer, or none. `oshinfo` finds out, in the PEs' environment, as
    /// libfabric would bring threads into the agent.
    pub fn adapters(&self, assignment: Option<&[Cpus]>) -> Vec<String> {
        let Ok(own_path) = std::env::current_exe() else { return Vec::new() };
        let cpus = |index: usize| assignment.map_or(String::new(), |all| binding::list(&all[index]));
        let mut command = Command::new(own_path.with_file_name("oshinfo"));
        command.env_clear().envs(&self.environment).envs(self.tasks.variables(0));
        let output = command.arg("--adapters-for").args((0..self.tasks.ranks.len()).map(cpus)).output();
        let lines =
            output.ok().filter(|output| output.status.success()).map(|output| output.stdout).unwrap_or_default();
        String::from_utf8_lossy(&lines).lines().map(String::from).collect()
    }

    /// Starts the host's PE number `index`.
    pub fn spawn(&self, index: usize, cpus: Option<&Cpus>) -> io::Result<Process> {
        let (pmi, their_pmi) = UnixStream::pair()?;
        let (status, their_status) = Status::pair()?;
        let ledger = self.setup.profiles.then(|| memfd_create("ferrite-ledger", MFdFlags::MFD_CLOEXEC)).transpose()?;
        let lent =
            [(SOCKET_VARIABLE, Some(their_status.as_fd())), (ledger::VARIABLE, ledger.as_ref().map(AsFd::as_fd))];
        let lent: Vec<Lent> = lent.into_iter().filter_map(|(variable, file)| Some((variable, file?))).collect();
        let (their_lifeline, lifeline) = io::pipe()?;
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = (!self.setup.merge_streams).then(io::pipe).transpose()?.unzip();
        let reads_input = self.tasks.ranks[index] == 0 && self.setup.forward_input;
        let (their_stdin, stdin) = reads_input.then(io::pipe).transpose()?.unzip();

        let prepare = || {
            dup2_stdout(&their_stdout)?;
            dup2_stderr(their_stderr.as_ref().unwrap_or(&their_stdout))?;
            match &their_stdin {
                Some(pipe) => dup2_stdin(pipe)?,
                None => dup2_stdin(File::open("/dev/null")?)?,
            }
            children::restore_settings(self.file_limit)?;
            let kept = lent.iter().map(|(_, file)| file.as_raw_fd()).chain([their_pmi.as_raw_fd()]);
            prepare_child(kept, their_lifeline.as_raw_fd(), cpus)
        };
        let become_pe = || {
            let error = prepare().err().unwrap_or_else(|| self.exec(index, their_pmi.as_raw_fd(), &lent));
            let number = error.raw_os_error().unwrap_or(libc::EINVAL) as u8;
            let _ = (&self.failures.1).write(&[&[number], &index.to_ne_bytes()[..]].concat());
            1
        };
        // SAFETY: the agent has one thread.
        let pid = unsafe { children::fork_group(become_pe) }?;
        Ok(Process {
            pmi: events::nonblocking(pmi)?,
            stdin: stdin.map(events::nonblocking).transpose()?,
            stdout: events::nonblocking(stdout)?,
            stderr: stderr.map(events::nonblocking).transpose()?,
            status,
            lifeline,
            ledger,
            pid,
        })
    }

    /// As with other launchers, a bare name may be a file in the working folder.
    fn exec(&self, index: usize, pmi: RawFd, lent: &[Lent]) -> io::Error {
        let (words, rank) = (&self.tasks.program(index).command, self.tasks.ranks[index]);
        let mut numbers = vec![("PMI_FD", pmi as usize), ("PMI_RANK", rank), ("PMI_SIZE", self.setup.size)];
        if self.setup.is_for_step() {
            // Slurm's own values number the agents.
            numbers.extend([("SLURM_PROCID", rank), ("SLURM_LOCALID", index)]);
        }
        let exec = |program: &Path| {
            let mut command = Command::new(program);
            command.env_clear().envs(&self.environment).envs(self.tasks.variables(index));
            for &(variable, file) in lent {
                let inode = nix::sys::stat::fstat(file).map_or(0, |stat| stat.st_ino);
                command.env(variable, format!("{}:{inode}", file.as_raw_fd()));
            }
            command.envs(numbers.iter().map(|(name, number)| (name, number.to_string()))).args(&words[1..]).exec()
        };
        let program = Path::new(&words[0]);
        let error = exec(program);
        // The search of PATH reports a folder that it may not enter as a lack of permission.
        let missing = matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied);
        if missing && program.is_file() { exec(&Path::new(".").join(program)) } else { error }
    }

    /// Waits until every PE runs its program, or returns the index of one that could not, and the reason.
    pub fn finish(self) -> Option<(usize, io::Error)> {
        let (mut reader, writer) = self.failures;
        drop(writer);
        let mut report = [0; 1 + size_of::<usize>()];
        reader.read_exact(&mut report).ok()?;
        let [number, index @ ..] = report;
        Some((usize::from_ne_bytes(index), io::Error::from_raw_os_error(number.into())))
    }
}

/// Runs between fork and exec.
fn prepare_child(kept: impl Iterator<Item = RawFd>, lifeline: RawFd, cpus: Option<&Cpus>) -> io::Result<()> {
    // This covers a program that closes the descriptors that it does not know.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    // SAFETY: the calls take integers, and a mask with its true length.
    unsafe {
        // The child holds the lifeline's other end until exec, so an earlier death of the agent is not missed.
        Errno::result(libc::fcntl(lifeline, libc::F_SETOWN, -libc::getpid()))?;
        Errno::result(libc::fcntl(lifeline, F_SETSIG, libc::SIGKILL))?;
        Errno::result(libc::fcntl(lifeline, libc::F_SETFL, libc::O_ASYNC))?;
        for inherited in kept.chain([lifeline]) {
            Errno::result(libc::fcntl(inherited, libc::F_SETFD, 0))?;
        }
        if let Some(mask) = cpus.map(binding::mask) {
            Errno::result(libc::sched_setaffinity(0, size_of_val(mask.as_slice()), mask.as_ptr().cast()))?;
        }
    }
    Ok(())
}
