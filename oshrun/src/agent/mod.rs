//! The agent: runs one host's PEs for the root, which is on its standard input and output.

pub(crate) mod binding;
mod keeper;
mod lines;
#[expect(unsafe_code)]
mod process;
mod server;
mod status;

use std::fs::File;
use std::io::{self, ErrorKind, PipeWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::signalfd::SignalFd;
use nix::unistd::Pid;
use shmem_report::hang::Question;
use shmem_report::profile::ledger::Mapping;

use crate::children::{self, Reaped};
use crate::events::{self, Waits};
use crate::link::{Link, Pulse};
use crate::protocol::{GREETING, Setup, Stage, Stream, ToAgent, ToRoot};
use lines::Lines;
use process::Spawner;
use server::Server;
use status::Status;

/// The one argument that makes `oshrun` an agent.
pub const FLAG: &str = "--agent";

/// With more than this waiting to go to the root, output stays in the PEs' pipes.
const MAX_BACKLOG: usize = 256 << 10;
/// Time for what the PEs left running, such as a `tee`, to finish by itself.
const STRAGGLER_GRACE: Duration = Duration::from_millis(200);

struct Pe {
    rank: usize,
    /// None once it has ended.
    pid: Option<Pid>,
    /// Indexed by `Stream`.
    streams: [Lines; 2],
    status: Status,
    ledger: Option<OwnedFd>,
    _lifeline: PipeWriter,
}

#[derive(Clone, Copy)]
enum Source {
    Root,
    Signals,
    Input,
    Pmi(usize),
    Status(usize),
    Output(usize, Stream),
}

struct Agent<'a> {
    root: Link,
    signals: &'a SignalFd,
    host: String,
    pes: Vec<Pe>,
    server: Server,
    /// PE 0's standard input, and what is still to be written to it.
    input: Option<File>,
    unwritten: Vec<u8>,
    hold_output: bool,
    /// The root's pulse and its limit of silence, if the root is on another host.
    pulse: Option<(Pulse, Duration)>,
    suspended: bool,
    /// Set when there is nothing more to run: the time at which what remains is killed.
    sweep_at: Option<Instant>,
    done: bool,
}

/// Serves the root, and returns the agent's own exit status.
///
/// # Safety
/// The process must have one thread.
#[expect(unsafe_code)]
pub unsafe fn run() -> u8 {
    let signals =
        events::catch_signals(&[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, keeper::DEATH]).map_err(Into::into);
    // SAFETY: the caller's promise.
    crate::exit_status(signals.and_then(|signals| unsafe { keeper::keep(&signals, || serve_root(&signals)) }))
}

fn serve_root(signals: &SignalFd) -> Result<()> {
    let mut root = Link::new(io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?)?;
    root.send_raw(GREETING.as_bytes());
    let mut agent = Agent {
        root,
        signals,
        host: String::new(),
        pes: Vec::new(),
        server: Server::default(),
        input: None,
        unwritten: Vec::new(),
        hold_output: false,
        pulse: None,
        suspended: false,
        sweep_at: None,
        done: false,
    };
    loop {
        agent.root.flush();
        if agent.done && agent.root.backlog() == 0 {
            return Ok(());
        }
        agent.step()?;
    }
}

impl Agent<'_> {
    fn step(&mut self) -> Result<()> {
        for source in self.wait()? {
            match source {
                Source::Root => self.hear_root()?,
                Source::Signals => self.take_signals(),
                Source::Input => self.write_input(),
                Source::Pmi(index) => self.serve(index),
                Source::Status(index) => {
                    let Pe { rank, status, .. } = &self.pes[index];
                    self.root.send(&ToRoot::Answer { rank: *rank, answer: status.read(), is_settled: true });
                }
                Source::Output(index, stream) => self.relay(index, stream, Lines::read),
            }
        }
        self.keep_pulse();
        if self.root.is_closed() {
            self.signal_pes(Signal::SIGKILL);
        }
        if self.sweep_at.is_some() && !self.done {
            self.sweep();
        }
        Ok(())
    }

    fn wait(&self) -> io::Result<Vec<Source>> {
        let mut waits = Waits::new();
        self.root.watch(&mut waits, Source::Root);
        if let Some(input) = self.input.as_ref().filter(|_| !self.unwritten.is_empty()) {
            waits.writable(input.as_fd(), Source::Input);
        }
        let takes_output = !self.hold_output && self.root.backlog() < MAX_BACKLOG;
        for (index, pe) in self.pes.iter().enumerate().filter(|_| !self.done) {
            // A PE's last lines come before its request to end the job.
            for stream in [Stream::Out, Stream::Err] {
                if let Some(pipe) = pe.streams[stream as usize].descriptor().filter(|_| takes_output) {
                    waits.readable(pipe, Source::Output(index, stream));
                }
            }
            if let Some(socket) = self.server.descriptor(index) {
                waits.readable(socket, Source::Pmi(index));
            }
            if let Some(socket) = pe.status.descriptor().filter(|_| pe.pid.is_some()) {
                waits.readable(socket, Source::Status(index));
            }
        }
        waits.readable(self.signals.as_fd(), Source::Signals);
        let sweep = self.sweep_at.map(|_| Instant::now() + STRAGGLER_GRACE / 4);
        waits.wait(self.pulse.iter().map(|(pulse, _)| pulse.next_beat).chain(sweep).min())
    }

    fn hear_root(&mut self) -> Result<()> {
        if self.root.fill() {
            self.pulse.iter_mut().for_each(|(pulse, _)| pulse.heard());
        }
        while let Some(message) = self.root.receive().context("the agent cannot read its orders")? {
            match message {
                ToAgent::Start(setup) => self.start(&setup),
                ToAgent::Heartbeat => {}
                ToAgent::Input(bytes) if bytes.is_empty() => self.input = None,
                ToAgent::Input(bytes) => self.unwritten = bytes,
                ToAgent::HoldOutput(hold) => self.hold_output = hold,
                ToAgent::FenceDone => self.server.fence_done(),
                ToAgent::Value { key, value } => self.server.value_arrived(key, value),
                ToAgent::ExitAnnounced { rank } => self.server.exit_announced(rank),
                ToAgent::Ask(question) => self.ask(question),
                ToAgent::Signal(number) => self.signal_pes(Signal::try_from(number)?),
            }
        }
        Ok(())
    }

    fn start(&mut self, setup: &Setup) {
        // The greeting should not wait for a slow file system.
        self.root.flush();
        self.host = setup.host.clone();
        self.server = Server::new(setup.size);
        self.pulse = setup.silence_limit.map(|limit| (Pulse::new(limit), limit));
        let program = &setup.command[0];
        // The statuses are those that a shell would give.
        match self.start_pes(setup).map(Spawner::finish) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => {
                let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
                self.fail(status, format!("cannot run {program:?} on {}: {error}", self.host));
            }
            Err(error) => self.fail(1, format!("cannot start PEs on {}: {error:#}", self.host)),
        }
    }

    fn start_pes<'a>(&mut self, setup: &'a Setup) -> Result<Spawner<'a>> {
        std::env::set_current_dir(&setup.folder).with_context(|| format!("cannot enter {:?}", setup.folder))?;
        // Before hwloc changes the environment.
        let spawner = Spawner::new(setup)?;
        let assignment = binding::assign(&binding::Request(setup.binding), setup.ranks.len())?;
        for (index, &rank) in setup.ranks.iter().enumerate() {
            let cpus = assignment.as_ref().map(|all| &all[index]);
            if setup.show_placement {
                self.root.send(&ToRoot::Placed { rank, cpus: cpus.map(binding::describe) });
            }
            let process = spawner.spawn(index, cpus)?;
            let eager = rank == 0 && setup.show_prompts;
            let streams = [Some(process.stdout), process.stderr].map(|pipe| Lines::new(pipe, eager));
            self.pes.push(Pe {
                rank,
                pid: Some(process.pid),
                streams,
                status: process.status,
                ledger: process.ledger,
                _lifeline: process.lifeline,
            });
            self.server.add(rank, process.pmi);
            self.input = self.input.take().or(process.stdin);
            self.keep_pulse_while_busy();
        }
        Ok(spawner)
    }

    fn ask(&mut self, question: Question) {
        for (index, pe) in self.pes.iter_mut().enumerate() {
            pe.status.ask(question);
            let guess = match (pe.pid, self.server.stage(index)) {
                (None, _) => "has exited",
                (_, Stage::Unconnected) => "has not called shmem_init",
                _ => "does not answer: stopped, or not yet in shmem_init",
            };
            self.root.send(&ToRoot::Answer { rank: pe.rank, answer: Err(guess.into()), is_settled: pe.pid.is_none() });
        }
    }

    fn fail(&mut self, status: u8, cause: String) {
        self.root.send(&ToRoot::Failed { status, cause });
        self.signal_pes(Signal::SIGKILL);
    }

    fn signal_pes(&mut self, signal: Signal) {
        self.suspended = signal == Signal::SIGSTOP;
        for pid in self.pes.iter().filter_map(|pe| pe.pid) {
            // A PE that has left its own group is still ours to signal.
            let _ = killpg(pid, signal).or_else(|_| kill(pid, signal));
        }
        if signal == Signal::SIGKILL {
            self.sweep_at.get_or_insert_with(Instant::now);
        }
    }

    fn take_signals(&mut self) {
        for signal in events::pending_signals(self.signals) {
            let host = &self.host;
            match signal {
                Signal::SIGCHLD => {}
                keeper::DEATH => self.fail(1, format!("lost the agent on {host}: its keeper was killed")),
                _ => self.fail(events::signal_status(signal as i32), format!("the agent on {host} got {signal}")),
            }
        }
        self.reap();
    }

    /// Reports the PEs that have ended, and returns whether any child remains.
    fn reap(&mut self) -> bool {
        loop {
            let (pid, end) = match children::reap() {
                Reaped::Child(pid, end) => (pid, end),
                Reaped::StillRunning => return true,
                Reaped::NoChildren => return false,
            };
            let Some(index) = self.pes.iter().position(|pe| pe.pid == Some(pid)) else { continue };
            self.pes[index].pid = None;
            self.drain(index);
            self.serve(index);
            let mapping = self.pes[index].ledger.as_ref().and_then(|file| Mapping::shared(file.as_fd()).ok());
            if let Some(counts) = mapping.and_then(|mapping| mapping.ledger().counts()) {
                self.root.send(&ToRoot::Counts { rank: self.pes[index].rank, counts: counts.into() });
            }
            self.root.send(&ToRoot::Ended { rank: self.pes[index].rank, end, stage: self.server.stage(index) });
            if self.pes.iter().all(|pe| pe.pid.is_none()) {
                self.sweep_at.get_or_insert(Instant::now() + STRAGGLER_GRACE);
            }
        }
    }

    fn sweep(&mut self) {
        let overdue = self.sweep_at.and_then(|at| Instant::now().checked_duration_since(at));
        if self.reap() {
            let Some(overdue) = overdue else { return };
            keeper::kill_children();
            if overdue < keeper::STRAGGLER_LIMIT || self.pes.iter().any(|pe| pe.pid.is_some()) {
                return;
            }
        }
        (0..self.pes.len()).for_each(|index| self.drain(index));
        self.root.send(&ToRoot::Done);
        self.done = true;
    }

    fn serve(&mut self, index: usize) {
        if let Err(error) = self.server.serve(index, &mut self.root) {
            self.fail(1, format!("PE {} on {}: {error:#}", self.pes[index].rank, self.host));
        }
    }

    fn relay(&mut self, index: usize, stream: Stream, take: fn(&mut Lines) -> Vec<u8>) {
        let pe = &mut self.pes[index];
        let bytes = take(&mut pe.streams[stream as usize]);
        if !bytes.is_empty() {
            self.root.send(&ToRoot::Output { rank: pe.rank, stream, bytes });
        }
    }

    fn drain(&mut self, index: usize) {
        self.relay(index, Stream::Out, Lines::drain);
        self.relay(index, Stream::Err, Lines::drain);
    }

    fn write_input(&mut self) {
        let Some(input) = &mut self.input else { return };
        match input.write(&self.unwritten) {
            Ok(count) => drop(self.unwritten.drain(..count)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // PE 0 wants no more, and without our word the root reads no more.
            Err(_) => self.input = None,
        }
        if self.unwritten.is_empty() {
            self.root.send(&ToRoot::InputTaken);
        }
    }

    fn keep_pulse(&mut self) {
        let Some((pulse, limit)) = &mut self.pulse else { return };
        match pulse.beat() {
            Some(_) if self.suspended => pulse.heard(),
            Some(silence) if silence >= *limit => self.root.close(),
            Some(_) => self.root.send(&ToRoot::Heartbeat),
            None => {}
        }
    }

    /// Shows signs of life without judging the root, whose own are not being read.
    fn keep_pulse_while_busy(&mut self) {
        self.pulse.iter_mut().for_each(|(pulse, _)| pulse.heard());
        self.keep_pulse();
        self.root.flush();
    }
}
