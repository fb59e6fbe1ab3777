//! A parent's end of one agent: its process, its link, and whether it is still there.

use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use super::dial;
use super::login::{Awaited, Login, Orders};
use crate::children::FileLimit;
use crate::lines::Lines;
use crate::link::{Link, Pulse};
use crate::protocol::{End, ToAgent, ToRoot};
use crate::{agent, events, framing};

/// A login may take longer than a short limit of silence.
const MIN_LOGIN_LIMIT: Duration = Duration::from_secs(10);
const SLOW_LOGIN: Duration = Duration::from_secs(3);
/// How long an agent that is known to be waiting at its door may take to answer. A firewall may drop the call in silence.
const DOOR_LIMIT: Duration = Duration::from_secs(5);
/// How long a remote shell gets to exit once its agent is gone.
const EXIT_LIMIT: Duration = Duration::from_millis(300);
/// The same for `srun`, which has every node's epilog to wait for. If it is killed, Slurm records the step as cancelled.
const STEP_EXIT_LIMIT: Duration = Duration::from_secs(10);
/// How long an agent may be silent once it has been told to kill its PEs.
const KILL_LIMIT: Duration = Duration::from_secs(2);

/// What `srun` says of `--cpu-bind=none` on some clusters, despite `--quiet`. It would mislead, as agents bind PEs themselves.
const SRUN_ASIDE: &[u8] = b"srun: cluster configuration lacks support for cpu binding\n";

/// What carries the link.
#[derive(PartialEq, Eq)]
pub(super) enum Way {
    /// The agent is our child.
    Pipes,
    /// A remote shell of this name.
    Shell(String),
    Srun,
    Socket,
}

enum State {
    LoggingIn {
        login: Login,
        noticed: bool,
    },
    Running,
    /// It said that it was done, or we have given up on it.
    Over,
}

pub struct Contact {
    pub(super) link: Link,
    /// The standard error of `srun`.
    pub(super) complaints: Lines,
    pub(super) host: String,
    /// The PEs that it leads to, until the tree takes them.
    pub(super) ranks: Vec<usize>,
    /// The indexes of the hosts that it leads to.
    hosts: Vec<usize>,
    pub(super) way: Way,
    /// Our child, until it has ended, and then how it did.
    child: Option<Pid>,
    exit: Option<End>,
    exit_limit: Duration,
    state: State,
    pulse: Option<Pulse>,
    /// When to stop waiting for an agent that should be greeting or ending, and how far each sign of life moves that.
    give_up: Option<(Instant, Duration)>,
}

impl Contact {
    /// Starts the agent of this host, as a fork.
    ///
    /// # Safety
    /// The process must have one thread, and no other contact.
    #[expect(unsafe_code)]
    pub unsafe fn forked(orders: Orders, file_limit: FileLimit) -> Result<Contact> {
        // SAFETY: the caller's promise.
        let (child, link) = unsafe { dial::fork(file_limit) }.context("cannot start the agent")?;
        Ok(Contact::new(Way::Pipes, Some(child), link, Awaited::Plain, orders))
    }

    /// Starts the agent of this host.
    pub fn local(orders: Orders, file_limit: FileLimit) -> Result<Contact> {
        let mut command = Command::new(dial::own_path()?);
        command.arg(agent::FLAG);
        let started = dial::spawn(command, file_limit);
        let (child, link) = started.with_context(|| format!("cannot start the agent on {}", orders.hosts[0].name))?;
        Ok(Contact::new(Way::Pipes, Some(child), link, Awaited::Plain, orders))
    }

    /// Reaches the first of the hosts: at its door if it has one, and else by the remote shell.
    pub fn remote(orders: Orders, file_limit: FileLimit) -> Result<Contact> {
        let host = &orders.hosts[0];
        if let Some(door) = &host.door {
            let link = dial::knock(door).with_context(|| format!("cannot connect to {}", host.name))?;
            return Ok(Contact::new(Way::Socket, None, link, Awaited::Countersign(door.countersign), orders));
        }
        let command = dial::shell_command(&orders.setup, &host.name)?;
        let shell = command.get_program().to_string_lossy().into_owned();
        let started = dial::spawn(command, file_limit);
        let (child, link) = started.with_context(|| format!("cannot run {shell} to reach {}", host.name))?;
        Ok(Contact::new(Way::Shell(shell), Some(child), link, Awaited::Plain, orders))
    }

    /// Starts the agents of all the hosts with one `srun`. `nodes` are Slurm's names for them.
    pub fn step(mut srun: Command, nodes: Vec<String>, orders: Orders, file_limit: FileLimit) -> Result<Contact> {
        let (complaints, stderr) = io::pipe()?;
        srun.arg(dial::own_path()?).arg(agent::STEP_FLAG).stderr(stderr);
        let started = dial::spawn(srun, file_limit);
        let (child, link) = started.with_context(|| format!("cannot run srun to reach {}", nodes[0]))?;
        let awaited = Awaited::Tasks(nodes.into_iter().zip(0..).collect());
        let complaints = Lines::new(Some(events::nonblocking(complaints)?), false);
        Ok(Contact { complaints, ..Contact::new(Way::Srun, Some(child), link, awaited, orders) })
    }

    fn new(way: Way, child: Option<Pid>, mut link: Link, awaited: Awaited, orders: Orders) -> Contact {
        let host = orders.hosts[0].name.clone();
        let ranks = orders.hosts.iter().flat_map(|host| &host.tasks.ranks).copied().collect();
        let hosts = orders.hosts.iter().map(|host| host.index).collect();
        let pulse = orders.setup.silence_limit.map(Pulse::new);
        let mut login = Login::new(awaited, orders);
        if way == Way::Pipes {
            login.send_orders(&mut link);
        }
        link.flush();
        let exit_limit = if way == Way::Srun { STEP_EXIT_LIMIT } else { EXIT_LIMIT };
        let give_up = (way == Way::Socket).then(|| (Instant::now() + DOOR_LIMIT, DOOR_LIMIT));
        let state = State::LoggingIn { login, noticed: false };
        let complaints = Lines::new(None, false);
        Contact { link, complaints, host, ranks, hosts, way, child, exit: None, exit_limit, state, pulse, give_up }
    }

    pub(super) fn is_gone(&self) -> bool {
        matches!(self.state, State::Over) && self.child.is_none()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let beat = self.pulse.iter().filter(|_| !matches!(self.state, State::Over)).map(|pulse| pulse.next_beat);
        beat.chain(self.give_up.map(|(at, _)| at)).min().filter(|_| !self.is_gone())
    }

    pub(super) fn send(&mut self, frame: &[u8]) {
        match &mut self.state {
            State::LoggingIn { login, .. } => login.send(frame, &mut self.link),
            _ => self.link.send_raw(frame),
        }
    }

    /// The agent has been told to kill its PEs.
    pub(super) fn expect_end(&mut self) {
        match self.state {
            State::LoggingIn { .. } => self.allow(Duration::ZERO),
            _ if self.give_up.is_none() => self.allow(KILL_LIMIT),
            _ => {}
        }
    }

    fn allow(&mut self, time: Duration) {
        self.give_up = Some((Instant::now() + time, time));
    }

    /// Reads what the agent has sent.
    pub(super) fn receive(&mut self) -> Result<Vec<ToRoot>> {
        let complaints = self.complaints.read();
        let complaints = complaints.split_inclusive(|&byte| byte == b'\n').filter(|&line| line != SRUN_ASIDE);
        let mut reports: Vec<_> =
            complaints.map(|line| ToRoot::Noise([line.trim_ascii_end(), b"\n"].concat())).collect();
        if self.link.is_closed() {
            return Ok(reports);
        }
        if self.link.fill() && matches!(self.state, State::Running) {
            self.pulse.iter_mut().for_each(Pulse::heard);
            self.give_up = self.give_up.map(|(_, time)| (Instant::now() + time, time));
        }
        let decoded = self.read_greetings(&mut reports).and_then(|()| self.read_reports(&mut reports));
        if self.link.is_closed() {
            self.allow(if matches!(self.state, State::Over) { self.exit_limit } else { EXIT_LIMIT });
        }
        decoded.with_context(|| format!("cannot understand the agent on {}", self.host))?;
        Ok(reports)
    }

    fn read_greetings(&mut self, reports: &mut Vec<ToRoot>) -> Result<()> {
        while let State::LoggingIn { login, .. } = &mut self.state {
            let Some(line) = framing::decode_login_line(self.link.unread())? else { break };
            // Only an agent has any business at the other end of a socket.
            if !line.noise.is_empty() && self.way != Way::Socket {
                reports.push(ToRoot::Noise([line.noise, b"\n"].concat()));
            }
            let (greeting, length) = (line.greeting, line.length);
            self.link.skip(length);
            let Some(greeting) = greeting else { continue };
            self.pulse.iter_mut().for_each(Pulse::heard);
            let is_complete = login.greet(greeting)?;
            if let Some(host) = login.missing_node().or(login.first_host()) {
                self.host = host.into();
            }
            if is_complete {
                login.send_orders(&mut self.link);
                self.state = State::Running;
                self.give_up.take_if(|(_, time)| *time == DOOR_LIMIT);
            }
        }
        Ok(())
    }

    fn read_reports(&mut self, reports: &mut Vec<ToRoot>) -> Result<()> {
        while matches!(self.state, State::Running) {
            match self.link.receive()? {
                None => break,
                Some(ToRoot::Heartbeat) => {}
                Some(ToRoot::Done) => {
                    self.state = State::Over;
                    self.link.close();
                }
                Some(report) => {
                    if let ToRoot::Unreached { .. } | ToRoot::Failed { .. } = report {
                        // A task of the step may be left waiting, and `srun` for it.
                        self.exit_limit = EXIT_LIMIT;
                    }
                    reports.push(report);
                }
            }
        }
        Ok(())
    }

    pub(super) fn child_ended(&mut self, child: Pid, end: End) {
        if self.child.take_if(|ours| *ours == child).is_some() {
            self.exit = Some(end);
            // Its last words may still be in the pipe, which a process that it left may hold open.
            self.allow(KILL_LIMIT);
        }
    }

    /// Sends heartbeats, and fails if the agent is lost. Returns a line for the user if a login is slow.
    pub(super) fn check(&mut self, here: &str, suspended: bool) -> Result<Option<String>> {
        let overdue = self.give_up.is_some_and(|(at, _)| at <= Instant::now());
        if matches!(self.state, State::Over) {
            if overdue {
                self.abandon();
            }
            return Ok(None);
        }
        if overdue || (self.link.is_closed() && self.child.is_none()) {
            bail!("{}", self.describe_loss(here));
        }
        let Some(pulse) = &mut self.pulse else { return Ok(None) };
        let Some(silence) = pulse.beat() else { return Ok(None) };
        let host = &self.host;
        match &mut self.state {
            State::LoggingIn { noticed, .. } => {
                let limit = MIN_LOGIN_LIMIT.max(pulse.limit);
                ensure!(silence < limit, "cannot reach {host} from {here}: no answer in {} s", limit.as_secs_f64());
                if silence >= SLOW_LOGIN && !std::mem::replace(noticed, true) {
                    return Ok(Some(format!("still waiting for {host}")));
                }
            }
            _ if suspended => pulse.heard(),
            _ => {
                let seconds = pulse.limit.as_secs_f64();
                ensure!(silence < pulse.limit, "lost the link from {here} to {host}: no answer in {seconds} s");
                self.link.send(&ToAgent::Heartbeat);
            }
        }
        Ok(None)
    }

    fn describe_loss(&self, here: &str) -> String {
        let who = match &self.way {
            Way::Pipes => "it".into(),
            Way::Shell(name) => name.clone(),
            Way::Srun => "srun".into(),
            Way::Socket => format!("the connection from {here}"),
        };
        let how = match (self.exit, &self.way, &self.link.failure) {
            (Some(End::Status(code)), ..) => format!("exited with status {code}"),
            (Some(End::Signal(signal)), ..) => format!("was killed by {}", events::signal_name(signal)),
            (None, Way::Socket, Some(error)) => format!("failed: {error}"),
            (None, Way::Socket, None) if self.link.is_closed() => "was closed".into(),
            (None, Way::Socket, None) => "got no answer".into(),
            (None, ..) => "stopped answering".into(),
        };
        match self.state {
            // `srun` has said which node is at fault, if one is.
            State::LoggingIn { .. } if self.way == Way::Srun && self.hosts.len() > 1 => {
                format!("cannot start the step of agents: {who} {how}")
            }
            State::LoggingIn { .. } => format!("cannot start the agent on {}: {who} {how}", self.host),
            _ => format!("lost the agent on {}: {who} {how}", self.host),
        }
    }

    /// Gives up on the agent, and returns what the root has to learn of that.
    pub(super) fn lose(&mut self, cause: String) -> ToRoot {
        let had_no_orders = matches!(self.state, State::LoggingIn { .. }) && self.way != Way::Pipes;
        self.abandon();
        match had_no_orders {
            true => ToRoot::Unreached { hosts: self.hosts.clone(), cause, by_relay: false },
            false => ToRoot::Failed { status: 1, cause },
        }
    }

    /// Stops listening. An agent that is still there sees its link close, and kills its PEs.
    fn abandon(&mut self) {
        self.state = State::Over;
        // Until it is reaped, the child keeps its number, and its group's, from being reused.
        if let Some(child) = self.child.take() {
            // `srun` has a child in its group, which must live to cancel the step.
            let send = if self.way == Way::Srun { kill } else { killpg };
            let _ = send(child, Signal::SIGKILL).and_then(|()| waitpid(child, None));
        }
        self.link.close();
    }
}
