//! Starting and reaping child processes.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{ForkResult, Pid, setpgid};

use crate::protocol::End;

/// The limit on open files that the user set. We need a few per child and lift it; children get it back.
#[derive(Clone, Copy)]
pub struct FileLimit {
    soft: u64,
    hard: u64,
}

impl FileLimit {
    pub fn lift() -> io::Result<FileLimit> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;
        Ok(FileLimit { soft, hard })
    }
}

/// Gives a new child the user's limit and no blocked signals. Allocates nothing.
pub fn restore_settings(FileLimit { soft, hard }: FileLimit) -> io::Result<()> {
    setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
    Ok(SigSet::empty().thread_set_mask()?)
}

/// Rewords the failure to make a process or a thread, if a limit is its cause.
pub fn name_limit(error: io::Error) -> io::Error {
    match (error.raw_os_error(), getrlimit(Resource::RLIMIT_NPROC)) {
        (Some(libc::EAGAIN), Ok((limit, _))) if limit != libc::RLIM_INFINITY => io::Error::other(format!(
            "no more processes or threads are allowed: raise ulimit -u, which is {limit}, or the cgroup's pids.max"
        )),
        (Some(libc::EAGAIN), _) => {
            io::Error::other("no more processes or threads are allowed: raise the cgroup's pids.max")
        }
        (Some(libc::EMFILE), _) => io::Error::other("no more open files are allowed: raise the hard limit, ulimit -Hn"),
        _ => error,
    }
}

/// Runs `body` in a child, which exits with its result. Unlike `Command::spawn`, this does not wait for an exec.
///
/// # Safety
/// The process must have one thread.
pub unsafe fn fork(body: impl FnOnce() -> u8) -> io::Result<Pid> {
    // SAFETY: with one thread, no lock is held in the child.
    match unsafe { nix::unistd::fork() }.map_err(|error| name_limit(error.into()))? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            let status = body();
            // SAFETY: this leaves the parent's buffers and exit handlers alone.
            unsafe { libc::_exit(status.into()) }
        }
    }
}

/// The child leads a process group, which keeps the terminal's signals from it and lets one kill reach its descendants.
///
/// # Safety
/// As for `fork`.
pub unsafe fn fork_group(body: impl FnOnce() -> u8) -> io::Result<Pid> {
    // Both sides set the group, as either may run first. The later call may fail.
    let lead = |pid| _ = setpgid(pid, pid);
    let become_leader = || {
        lead(Pid::this());
        body()
    };
    // SAFETY: the caller's promise.
    unsafe { fork(become_leader) }.inspect(|&child| lead(child))
}

/// Makes a command act as if it had replaced this process: it ends when this is killed, and its status can be had even if
/// our parent ignores `SIGCHLD`.
pub fn standing_in(mut command: Command) -> Command {
    // SAFETY: no handler is installed, and the child makes one system call.
    unsafe {
        _ = signal(Signal::SIGCHLD, SigHandler::SigDfl);
        command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGTERM)?));
    }
    command
}

pub enum Reaped {
    Child(Pid, End),
    StillRunning,
    NoChildren,
}

/// Collects one child that has ended, without waiting.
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
