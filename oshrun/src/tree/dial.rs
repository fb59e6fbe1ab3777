//! The ways to get a link to a new agent.

use std::ffi::OsStr;
use std::io;
use std::net::ToSocketAddrs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use nix::sys::signal::SigSet;
use nix::unistd::{Pid, dup2_stdin, dup2_stdout};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use crate::agent::{self, Origin};
use crate::children::{self, FileLimit};
use crate::link::Link;
use crate::protocol::{Door, Setup};

/// This program, which other hosts have at the same path.
pub fn own_path() -> Result<PathBuf> {
    std::env::current_exe().context("cannot find this program's own path")
}

/// Makes an agent of a child, which saves loading this program again.
///
/// # Safety
/// The process must have one thread. It must have no other link either, which the child would hold open.
#[expect(unsafe_code)]
pub unsafe fn fork(file_limit: FileLimit) -> io::Result<(Pid, Link)> {
    let ((orders, to_agent), (from_agent, reports)) = (io::pipe()?, io::pipe()?);
    let mut link = Some(Link::new(from_agent.into(), to_agent.into())?);
    let become_agent = || {
        link = None;
        let prepare = || {
            dup2_stdin(orders)?;
            dup2_stdout(reports)?;
            children::restore_settings(file_limit)
        };
        // SAFETY: the child of a fork has one thread.
        prepare().map_or(1, |()| unsafe { agent::run(Origin::Direct) })
    };
    // SAFETY: the caller's promise.
    let child = unsafe { children::fork_group(become_agent) }?;
    Ok((child, link.expect("only the child drops it")))
}

#[expect(unsafe_code)]
pub fn spawn(mut command: Command, file_limit: FileLimit) -> io::Result<(Pid, Link)> {
    let prepare = move || {
        children::restore_settings(file_limit)?;
        // A scheduler sends these to all of a job's processes, and `ssh` would die of them.
        Ok(SigSet::from_iter(agent::PE_SIGNALS).thread_block()?)
    };
    // SAFETY: the closure makes three system calls and allocates nothing.
    unsafe { command.pre_exec(prepare) };
    // In a group of its own, the child is spared the signals of a terminal or a batch script, and can carry the job's end.
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
    let child = command.spawn().map_err(children::name_limit)?;
    let pid = Pid::from_raw(child.id().cast_signed());
    let (input, output) = child.stdout.zip(child.stdin).expect("both are piped");
    Ok((pid, Link::new(input.into(), output.into())?))
}

/// Everything about the job goes through the pipes, so the command line holds nothing of the user's.
pub fn shell_command(setup: &Setup, host: &str) -> Result<Command> {
    let (shell, folder) = setup.shell.as_ref().context("there is no remote shell")?;
    let mut command = shell.command(host, &[own_path()?.as_os_str(), OsStr::new(agent::FLAG)])?;
    // A relay finds the shell where the root would, by the root's `PATH` or from the root's folder.
    command.envs(setup.inherited.iter().map(|(name, value)| (name, value)));
    if folder.is_dir() {
        command.current_dir(folder);
    }
    Ok(command)
}

/// Starts to connect. The key goes out when the connection is made.
pub fn knock(door: &Door) -> io::Result<Link> {
    // A door that goes by its host's name listens on IPv4.
    let address = (door.address.as_str(), door.port).to_socket_addrs()?.min_by_key(|address| address.is_ipv6());
    let address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(family, SocketType::STREAM, flags, None)?;
    match rustix::net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        Err(error) => return Err(error.into()),
    }
    let mut link = Link::over_socket(socket)?;
    link.send_raw(&door.key);
    Ok(link)
}
