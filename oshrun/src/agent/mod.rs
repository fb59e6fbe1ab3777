//! The agent: `oshrun` on one of the job's hosts, taking orders from the root or from a relay.

pub(crate) mod binding;
mod door;
mod fence;
mod keeper;
mod leaf;
mod parent;
#[expect(unsafe_code)]
mod process;
mod relay;
mod server;
mod status;
mod values;

use std::env;
use std::io::{self, Write};
use std::os::fd::AsFd;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;

use crate::events::{self, Waits};
use crate::framing;
use crate::link::Link;
use crate::protocol::{Greeting, Host, Setup, ToAgent, ToRoot};
use door::Porch;
use parent::Parent;

/// The one argument that makes `oshrun` an agent, for each `Origin`.
pub const FLAG: &str = "--agent";
pub const STEP_FLAG: &str = "--agent-in-step";
/// How many of a Slurm step's tasks are agents. The others are there only to claim GPUs.
pub const COUNT_VARIABLE: &str = "OSHRUN_AGENTS";
/// The signals with which users and schedulers speak to the PEs, as to ask for a checkpoint.
pub const PE_SIGNALS: [Signal; 2] = [Signal::SIGUSR1, Signal::SIGUSR2];

/// How an agent was started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// By its parent, or by its parent's remote shell.
    Direct,
    /// By `srun`, together with the other agents.
    SlurmStep,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Parent,
    Signals,
}

/// Serves the root, and returns the agent's own exit status.
///
/// # Safety
/// The process must have one thread.
#[expect(unsafe_code)]
pub unsafe fn run(origin: Origin) -> u8 {
    let keep = || {
        let mut caught = vec![Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, keeper::DEATH];
        if origin == Origin::SlurmStep && env::var("SLURM_PROCID").is_ok_and(|task| task == "0") {
            caught.extend(PE_SIGNALS);
        }
        let signals = events::catch_signals(&caught)?;
        // A scheduler sends a signal that is meant for the PEs to all the job's processes. None may end us.
        SigSet::all().thread_block()?;
        // SAFETY: the caller's promise.
        unsafe { keeper::keep(&signals, || serve(origin, &signals)) }
    };
    crate::exit_status(keep())
}

fn serve(origin: Origin, signals: &SignalFd) -> Result<()> {
    let Some(link) = meet_parent(origin)? else { return Ok(()) };
    let mut parent = Parent::new(link);
    let mut below = Vec::new();
    loop {
        match parent.next_order()? {
            Some(ToAgent::Adopt(host)) => below.push(*host),
            Some(ToAgent::Start(orders)) => {
                let (setup, host) = *orders;
                parent.limit_silence(setup.silence_limit);
                return match below.is_empty() {
                    true => leaf::run(parent, signals, &setup, &host),
                    false => relay::run(parent, signals, &setup, &host, below),
                };
            }
            Some(_) => bail!("the agent got an order before it was told to start"),
            None if parent.link.is_closed() => {
                // This status makes Slurm end the step, whose other agents would wait at their doors.
                ensure!(origin == Origin::Direct, "the agent got no orders");
                return Ok(());
            }
            None => {
                parent.link.flush();
                let mut waits = Waits::new();
                parent.watch(&mut waits, Source::Parent);
                if origin == Origin::Direct {
                    waits.readable(signals.as_fd(), Source::Signals);
                }
                if waits.wait(None)? == [Source::Signals] {
                    // There is nothing to clean up yet, and the parent reports the loss.
                    return Ok(());
                }
                parent.listen();
            }
        }
    }
}

/// Greets whoever started the agent, and returns the link to its parent, if it is to have one.
fn meet_parent(origin: Origin) -> Result<Option<Link>> {
    let mut stdout = io::stdout();
    let mut greeting = Greeting::Plain;
    if origin == Origin::SlurmStep {
        let variable = |name| env::var(name).with_context(|| format!("the agent's step does not set {name}"));
        let node = variable("SLURMD_NODENAME")?;
        let task: usize = variable("SLURM_PROCID")?.parse()?;
        if task >= variable(COUNT_VARIABLE)?.parse::<usize>()? {
            return Ok(None);
        }
        if task > 0 {
            let porch = Porch::open().with_context(|| format!("the agent on {node} cannot open a port"))?;
            // One write keeps the line whole among those of the step's other tasks.
            let door = Some(porch.door.clone());
            stdout.write_all(framing::encode_greeting(&Greeting::Task { node, door }).as_bytes())?;
            return Ok(porch.admit_parent()?);
        }
        greeting = Greeting::Task { node, door: None };
    }
    let mut link = Link::new(io::stdin().as_fd().try_clone_to_owned()?, stdout.as_fd().try_clone_to_owned()?)?;
    // When a step's last task on a node exits, Slurm drops output that a busy `srun` has not yet taken.
    link.must_linger = origin == Origin::SlurmStep;
    link.send_raw(framing::encode_greeting(&greeting).as_bytes());
    link.flush();
    Ok(Some(link))
}

/// Takes the pending signals, and returns a status and a cause for each that ends the job.
fn fatal_signals(signals: &SignalFd, parent: &mut Link, setup: &Setup, Host { name, .. }: &Host) -> Vec<(u8, String)> {
    let judge = |signal| match signal {
        Signal::SIGCHLD => None,
        keeper::DEATH => Some((1, format!("lost the agent on {name}: its keeper was killed"))),
        _ if PE_SIGNALS.contains(&signal) => {
            parent.send(&ToRoot::StepSignalled(signal as i32));
            None
        }
        // Slurm has sent it to the PEs too, which may want to write a checkpoint.
        _ if setup.is_for_step() => None,
        _ => Some((events::signal_status(signal as i32), format!("the agent on {name} got {signal}"))),
    };
    events::pending_signals(signals).into_iter().filter_map(judge).collect()
}
