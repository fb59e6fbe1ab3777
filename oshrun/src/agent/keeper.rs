//! Makes sure that nothing which a PE starts outlives the job, even if the agent is killed.
//!
//! The agent adopts orphans, and kills those that remain at the end. Its parent, the *keeper*, does nothing but wait to
//! do the same after the agent. A process that leaves its group and session is found in no other way.

use std::fs;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill, raise};
use nix::sys::signalfd::SignalFd;
use nix::unistd::Pid;

use crate::children::{self, Reaped};
use crate::events::{self, Waits};
use crate::protocol::End;

/// Tells the agent that its keeper has died. Nothing else sends it.
pub const DEATH: Signal = Signal::SIGPWR;
/// Time after which a straggler that we may not kill is left behind.
pub const STRAGGLER_LIMIT: Duration = Duration::from_millis(1500);

/// Runs `agent` in a child, passes `signals` on to it, and ends as it did. The agent stays in our process group, so that
/// the root's last resort reaches it even if it is stuck in a system call.
///
/// # Safety
/// The process must have one thread.
#[expect(unsafe_code)]
pub unsafe fn keep(signals: &SignalFd, agent: impl FnOnce() -> Result<()>) -> Result<u8> {
    prctl::set_child_subreaper(true)?;
    let keeper = Pid::this();
    let become_agent = || {
        prctl::set_child_subreaper(true)?;
        prctl::set_pdeathsig(DEATH)?;
        ensure!(Pid::parent() == keeper, "the agent's keeper was killed");
        agent().map(|()| 0)
    };
    // SAFETY: the caller's promise.
    let child = unsafe { children::fork(|| crate::exit_status(become_agent())) }.context("cannot start the agent")?;
    let end = wait_for(child, signals)?;
    sweep(signals)?;
    match end {
        End::Status(status) => Ok(status),
        End::Signal(number) => {
            // The root tells the user what happened to the agent from what happens to us.
            if let Ok(signal) = Signal::try_from(number) {
                let _ = SigSet::from(signal).thread_unblock().and_then(|()| raise(signal));
            }
            Ok(events::signal_status(number))
        }
    }
}

fn next_signals(signals: &SignalFd, deadline: Option<Instant>) -> Result<Vec<Signal>> {
    let mut waits = Waits::new();
    waits.readable(signals.as_fd(), ());
    waits.wait(deadline)?;
    Ok(events::pending_signals(signals))
}

fn wait_for(agent: Pid, signals: &SignalFd) -> Result<End> {
    loop {
        // The agent shares our group, so it has its own copy of a signal for the PEs.
        let passes_on = |signal: &Signal| *signal != Signal::SIGCHLD && !super::PE_SIGNALS.contains(signal);
        for signal in next_signals(signals, None)?.into_iter().filter(passes_on) {
            kill(agent, signal)?;
        }
        while let Reaped::Child(child, end) = children::reap() {
            if child == agent {
                return Ok(end);
            }
        }
    }
}

fn sweep(signals: &SignalFd) -> Result<()> {
    let limit = Instant::now() + STRAGGLER_LIMIT;
    while Instant::now() < limit {
        match children::reap() {
            Reaped::NoChildren => break,
            Reaped::Child(..) => {}
            Reaped::StillRunning => {
                kill_children();
                next_signals(signals, Some(limit))?;
            }
        }
    }
    Ok(())
}

/// Kills this process's children. As it adopts orphans, doing so after each death reaches every descendant.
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
