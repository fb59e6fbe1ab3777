//! The agent that runs one host's PEs.

use std::fs::File;
use std::io::{self, ErrorKind, PipeWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::signalfd::SignalFd;
use nix::unistd::Pid;
use shmem_report::hang::Question;
use shmem_report::profile::ledger::Mapping;

use super::parent::Parent;
use super::process::Spawner;
use super::server::Server;
use super::status::Status;
use super::{binding, keeper};
use crate::children::{self, Reaped};
use crate::events::{Waits, Watchlist};
use crate::lines::Lines;
use crate::protocol::{Host, Setup, Stage, Stream, ToAgent, ToRoot};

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

/// A PE's streams. Its pipes have the indexes `2 * index` and `2 * index + 1` in the watchlist.
const STREAMS: [Stream; 2] = [Stream::Out, Stream::Err];

#[derive(Clone, Copy)]
enum Source {
    Parent,
    Input,
    Output,
    Requests,
    Answers,
    Signals,
}

struct Leaf<'a> {
    parent: Parent,
    signals: &'a SignalFd,
    setup: &'a Setup,
    host: &'a Host,
    pes: Vec<Pe>,
    server: Server,
    pipes: Watchlist,
    status_sockets: Watchlist,
    /// PE 0's standard input, and what is still to be written to it.
    input: Option<File>,
    unwritten: Vec<u8>,
    hold_output: bool,
    /// Set when there is nothing more to run: the time at which what remains is killed.
    sweep_at: Option<Instant>,
}

pub fn run(parent: Parent, signals: &SignalFd, setup: &Setup, host: &Host) -> Result<()> {
    let mut leaf = Leaf {
        parent,
        signals,
        setup,
        host,
        pes: Vec::new(),
        server: Server::new(setup.size, host.tasks.ranks.len())?,
        pipes: Watchlist::new()?,
        status_sockets: Watchlist::new()?,
        input: None,
        unwritten: Vec::new(),
        hold_output: false,
        sweep_at: None,
    };
    leaf.start();
    // Further orders may have come in the same read as the first.
    leaf.obey()?;
    loop {
        leaf.parent.link.flush();
        if leaf.parent.is_done() && leaf.parent.link.has_delivered() {
            return Ok(());
        }
        leaf.step()?;
    }
}

impl<'a> Leaf<'a> {
    fn step(&mut self) -> Result<()> {
        for source in self.wait()? {
            match source {
                Source::Parent => {
                    self.parent.listen();
                    self.obey()?;
                }
                Source::Input => self.write_input(),
                Source::Output => {
                    for pipe in self.pipes.ready()? {
                        self.relay(pipe / 2, STREAMS[pipe % 2], Lines::read);
                    }
                }
                Source::Requests => self.server.ready()?.into_iter().for_each(|index| self.serve(index)),
                Source::Answers => self.status_sockets.ready()?.into_iter().for_each(|index| self.pass_answer(index)),
                Source::Signals => self.take_signals(),
            }
        }
        self.server.fence.send_if_due(&mut self.parent.link);
        self.parent.keep_pulse();
        if self.parent.link.is_closed() {
            self.signal_pes(Signal::SIGKILL);
        }
        if self.sweep_at.is_some() && !self.parent.is_done() {
            self.sweep();
        }
        Ok(())
    }

    fn wait(&self) -> io::Result<Vec<Source>> {
        let mut waits = Waits::new();
        self.parent.watch(&mut waits, Source::Parent);
        if let Some(input) = self.input.as_ref().filter(|_| !self.unwritten.is_empty()) {
            waits.writable(input.as_fd(), Source::Input);
        }
        if !self.parent.is_done() {
            // A PE's last lines come before its request to end the job.
            if !self.hold_output && self.parent.link.backlog() < MAX_BACKLOG {
                waits.readable(self.pipes.descriptor(), Source::Output);
            }
            waits.readable(self.server.descriptor(), Source::Requests);
            waits.readable(self.status_sockets.descriptor(), Source::Answers);
        }
        waits.readable(self.signals.as_fd(), Source::Signals);
        let sweep = self.sweep_at.map(|_| Instant::now() + STRAGGLER_GRACE / 4);
        waits.wait([self.parent.deadline(), self.server.fence.deadline(), sweep].into_iter().flatten().min())
    }

    fn obey(&mut self) -> Result<()> {
        while let Some(order) = self.parent.next_order()? {
            match order {
                ToAgent::Adopt(_) | ToAgent::Start(_) => bail!("the agent was told to start twice"),
                ToAgent::Heartbeat => {}
                ToAgent::Input(bytes) if bytes.is_empty() => self.input = None,
                ToAgent::Input(bytes) => self.unwritten = bytes,
                ToAgent::HoldOutput(hold) => self.hold_output = hold,
                ToAgent::Pool(piece) => self.server.pool_arrived(&piece),
                ToAgent::FenceDone => self.server.fence_done()?,
                ToAgent::Value { key, value } => self.server.value_arrived(key, value)?,
                ToAgent::ExitAnnounced { rank } => self.server.exit_announced(rank)?,
                ToAgent::Ask(question) => self.ask(question),
                ToAgent::Signal(number) => self.signal_pes(Signal::try_from(number)?),
            }
        }
        Ok(())
    }

    fn start(&mut self) {
        let Host { name, tasks, .. } = self.host;
        // The statuses are those that a shell would give.
        match self.start_pes().map(Spawner::finish) {
            Ok(None) => {}
            Ok(Some((index, error))) => {
                let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
                self.fail(status, format!("cannot run {:?} on {name}: {error}", tasks.program(index).command[0]));
            }
            Err(error) => self.fail(1, format!("cannot start PEs on {name}: {error:#}")),
        }
    }

    fn start_pes(&mut self) -> Result<Spawner<'a>> {
        let (setup, tasks) = (self.setup, &self.host.tasks);
        if let Some(legacy) = &self.host.legacy {
            confine_to(&legacy.cpus);
        }
        // Before hwloc changes the environment.
        let spawner = Spawner::new(setup, self.host)?;
        let assignment = binding::assign(&tasks.binding, tasks.ranks.len())?;
        let shows_adapters = setup.show_placement && tasks.ranks.len() < setup.size;
        let adapters = if shows_adapters { spawner.adapters(assignment.as_deref()) } else { Vec::new() };
        for (index, &rank) in tasks.ranks.iter().enumerate() {
            let folder = &tasks.program(index).folder;
            if index == 0 || *folder != tasks.program(index - 1).folder {
                std::env::set_current_dir(folder).with_context(|| format!("cannot enter {folder:?}"))?;
            }
            let cpus = assignment.as_ref().map(|all| &all[index]);
            if setup.show_placement {
                let adapter = adapters.get(index).cloned();
                self.parent.link.send(&ToRoot::Placed { rank, cpus: cpus.map(binding::describe), adapter });
            }
            let process = spawner.spawn(index, cpus).map_err(children::name_limit)?;
            let eager = rank == 0 && setup.show_prompts;
            let streams = [Some(process.stdout), process.stderr].map(|pipe| Lines::new(pipe, eager));
            for (stream, lines) in streams.iter().enumerate() {
                if let Some(pipe) = lines.descriptor() {
                    self.pipes.add_reader(pipe, 2 * index + stream)?;
                }
            }
            self.status_sockets.add_reader(process.status.descriptor(), index)?;
            self.server.add(rank, tasks.appnum(index), process.pmi)?;
            self.pes.push(Pe {
                rank,
                pid: Some(process.pid),
                streams,
                status: process.status,
                ledger: process.ledger,
                _lifeline: process.lifeline,
            });
            if process.stdin.is_some() {
                self.input = process.stdin;
                self.parent.link.send(&ToRoot::InputWanted);
            }
            self.parent.keep_pulse_while_busy();
        }
        Ok(spawner)
    }

    fn pass_answer(&mut self, index: usize) {
        let Pe { rank, pid, status, .. } = &self.pes[index];
        let answer = status.read();
        if pid.is_some() {
            self.parent.link.send(&ToRoot::Answer { rank: *rank, answer, is_settled: true });
        }
    }

    fn ask(&mut self, question: Question) {
        for (index, pe) in self.pes.iter().enumerate() {
            pe.status.ask(question);
            let guess = match (pe.pid, self.server.stage(index)) {
                (None, _) => "has exited",
                (_, Stage::Unconnected) => "has not called shmem_init",
                (_, Stage::Finished) => "has called shmem_finalize",
                _ => "does not answer: stopped, or not yet in shmem_init",
            };
            self.parent.link.send(&ToRoot::Answer {
                rank: pe.rank,
                answer: Err(guess.into()),
                is_settled: pe.pid.is_none(),
            });
        }
    }

    fn fail(&mut self, status: u8, cause: String) {
        self.parent.link.send(&ToRoot::Failed { status, cause });
        self.signal_pes(Signal::SIGKILL);
    }

    fn signal_pes(&mut self, signal: Signal) {
        for pid in self.pes.iter().filter_map(|pe| pe.pid) {
            // A PE that has left its own group is still ours to signal.
            let _ = killpg(pid, signal).or_else(|_| kill(pid, signal));
        }
        if signal == Signal::SIGKILL {
            self.sweep_at.get_or_insert_with(Instant::now);
        }
    }

    fn take_signals(&mut self) {
        for (status, cause) in super::fatal_signals(self.signals, &mut self.parent.link, self.setup, self.host) {
            self.fail(status, cause);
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
                self.parent.link.send(&ToRoot::Counts { rank: self.pes[index].rank, counts: counts.into() });
            }
            self.parent.link.send(&ToRoot::Ended { rank: self.pes[index].rank, end, stage: self.server.stage(index) });
            if self.pes.iter().all(|pe| pe.pid.is_none()) {
                self.sweep_at.get_or_insert(Instant::now() + STRAGGLER_GRACE);
            }
        }
    }

    fn sweep(&mut self) {
        let overdue = self.sweep_at.and_then(|at| Instant::now().checked_duration_since(at));
        if self.reap() {
            let has_pes = self.pes.iter().any(|pe| pe.pid.is_some());
            // The search reads all of /proc, so it is not repeated for each PE that dies promptly.
            let Some(overdue) = overdue.filter(|&time| !has_pes || time >= STRAGGLER_GRACE) else { return };
            keeper::kill_children();
            if overdue < keeper::STRAGGLER_LIMIT || has_pes {
                return;
            }
        }
        (0..self.pes.len()).for_each(|index| self.drain(index));
        self.parent.say_done();
    }

    fn serve(&mut self, index: usize) {
        if let Err(error) = self.server.serve(index, &mut self.parent.link) {
            self.fail(1, format!("PE {} on {}: {error:#}", self.pes[index].rank, self.host.name));
        }
    }

    fn relay(&mut self, index: usize, stream: Stream, take: fn(&mut Lines) -> Vec<u8>) {
        let pe = &mut self.pes[index];
        let bytes = take(&mut pe.streams[stream as usize]);
        if !bytes.is_empty() {
            self.parent.link.send(&ToRoot::Output { rank: pe.rank, stream, bytes });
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
            self.parent.link.send(&ToRoot::InputWanted);
        }
    }
}

/// Keeps the agent, and so its PEs, to those of `cpus` that it may use, if there are any.
fn confine_to(cpus: &[usize]) {
    let Ok(allowed) = sched_getaffinity(Pid::this()) else { return };
    let mut common = CpuSet::new();
    for &cpu in cpus.iter().filter(|&&cpu| allowed.is_set(cpu) == Ok(true)) {
        let _ = common.set(cpu);
    }
    // The kernel refuses an empty set.
    let _ = sched_setaffinity(Pid::this(), &common);
}
