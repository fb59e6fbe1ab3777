//! The root: starts the agents, joins them into one job, and speaks to the user.

pub(crate) mod destinations;
mod ending;
pub(crate) mod environment;
mod exchange;
mod input;
mod inquiry;
pub(crate) mod output;
mod profile;
mod slurm;
mod start;

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::signal::{Signal, raise};
use nix::sys::signalfd::SignalFd;

use crate::children;
use crate::events::{self, Waits};
use crate::options::Options;
use crate::placement::Placement;
use crate::plan::Plan;
use crate::protocol::{ToAgent, ToRoot};
use crate::tree::Tree;
use ending::{Ending, SOON};
use exchange::Exchange;
use input::Input;
use inquiry::Inquiries;
use output::Output;
use profile::Profile;
use start::Starter;

const CAUGHT: [Signal; 8] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGTSTP,
    Signal::SIGTTIN,
];

/// With more than this unwritten, the PEs have to wait for our reader.
const MAX_BACKLOG: usize = 4 << 20;
/// PEs that are about to be killed should not be kept waiting with their last words.
const MAX_FINAL_BACKLOG: usize = 64 << 20;
/// The most of a pool that goes into one message.
const POOL_PIECE: usize = 1 << 20;
/// How long an interrupted job waits for its reader.
const READER_LIMIT: Duration = Duration::from_millis(800);

#[derive(Clone, Copy)]
enum Source {
    Agents,
    Signals,
    Input,
    Output,
}

struct Root {
    placement: Placement,
    starter: Starter,
    tree: Tree,
    signals: SignalFd,
    input: Input,
    output: Output,
    exchange: Exchange,
    ending: Ending,
    inquiries: Inquiries,
    profile: Option<Profile>,
    running: usize,
    /// Set by a signal: when to leave even with output unwritten.
    leave_at: Option<Instant>,
}

/// Runs the job and returns its status.
pub fn run(options: &Options) -> u8 {
    crate::exit_status(Plan::new(options).and_then(|plan| run_job(options, plan)))
}

pub(crate) fn run_job(options: &Options, plan: Plan) -> Result<u8> {
    let size = plan.placement.size();
    let mut profile = options.tools.profile_folder()?.map(|folder| Profile::new(folder, size)).transpose()?;
    let starter = Starter::new(options, &plan)?;
    let ending = Ending::new(ending::exit_limit(plan.exports())?);
    let signals = events::catch_signals(&CAUGHT)?;
    // If we fail from here on, the agents see their pipes close and end their PEs.
    let tree = starter.start_agents(&plan.placement.here)?;
    let output = Output::start(&plan).map_err(|error| match error.downcast() {
        Ok(error) => children::name_limit(error).into(),
        Err(error) => error,
    })?;
    if let Some(profile) = &mut profile {
        profile.prepare(&plan.first_program());
    }
    let mut root = Root {
        starter,
        tree,
        signals,
        input: Input::new(),
        output,
        exchange: Exchange::new(&plan.placement),
        ending,
        inquiries: Inquiries::new(options.tools.timeout()),
        profile,
        running: size,
        leave_at: None,
        placement: plan.placement,
    };
    while !root.tree.is_gone() {
        root.step()?;
    }
    root.finish()
}

impl Root {
    fn step(&mut self) -> Result<()> {
        for source in self.wait()? {
            match source {
                Source::Agents => {
                    let reports = self.tree.receive()?;
                    self.hear(reports);
                }
                Source::Signals => self.take_signals()?,
                Source::Input => {
                    if let Some(piece) = self.input.read() {
                        self.tree.send_to_pe(0, &ToAgent::Input(piece));
                    }
                }
                Source::Output => self.check_output(),
            }
        }
        let reports = self.tree.check();
        self.hear(reports);
        if let Some(rank) = self.exchange.awaited_in_vain() {
            self.ending.strand(&self.placement.describe(rank));
        }
        self.advance_inquiry();
        while let Some(signal) = self.ending.due_signal() {
            self.tree.signal(signal);
        }
        let limit = if self.ending.is_stopping() { MAX_FINAL_BACKLOG } else { MAX_BACKLOG };
        let reader_is_slow = self.output.backlog() > limit;
        self.tree.hold_output(reader_is_slow);
        self.ending.set_reader_is_slow(reader_is_slow);
        self.tree.flush();
        Ok(())
    }

    fn wait(&self) -> Result<Vec<Source>> {
        let mut waits = Waits::new();
        // Signals come first: one sent to a whole job kills PEs too, and is the deeper cause.
        waits.readable(self.signals.as_fd(), Source::Signals);
        waits.readable(self.output.progress(), Source::Output);
        let is_over = self.tree.is_gone();
        if !is_over {
            waits.readable(self.tree.descriptor(), Source::Agents);
        }
        if let Some(stdin) = self.input.descriptor() {
            waits.readable(stdin, Source::Input);
        }
        let last = if is_over { self.leave_at } else { self.inquiries.deadline() };
        let deadlines = [self.tree.deadline(), self.ending.deadline(), self.input.deadline(), last];
        Ok(waits.wait(deadlines.into_iter().flatten().min())?)
    }

    fn hear(&mut self, reports: Vec<(usize, ToRoot)>) {
        for (contact, report) in reports {
            if let Err(error) = self.obey(contact, report) {
                self.ending.stop(1, Some(format!("{error:#}")), SOON);
            }
        }
    }

    fn obey(&mut self, contact: usize, report: ToRoot) -> Result<()> {
        match report {
            ToRoot::Heartbeat | ToRoot::Done => {}
            ToRoot::InputWanted => self.input.want_more(),
            ToRoot::Noise(line) => self.output.pass_on(line),
            ToRoot::Notice(line) => self.output.say(&line),
            ToRoot::Unreached { .. } if self.ending.is_stopping() => {}
            ToRoot::Unreached { hosts, cause, by_relay } => {
                if let Some(line) = self.starter.try_again(&mut self.tree, &hosts, cause, by_relay)? {
                    self.output.say(&line);
                }
            }
            ToRoot::Placed { rank, cpus, adapter } => {
                let cpus = cpus.map_or("not bound".into(), |cpus| format!("CPUs {cpus}"));
                let adapter = adapter.map(|adapter| format!("; adapter {adapter}")).unwrap_or_default();
                self.output.say(&format!("{}: {cpus}{adapter}", self.placement.describe(rank)));
            }
            ToRoot::Output { rank, stream, bytes } => self.output.write(rank, stream, bytes),
            ToRoot::Batch(batch) => {
                if let Some(pool) = self.exchange.add(batch)? {
                    for piece in pool.as_bytes().chunks(POOL_PIECE) {
                        self.tree.broadcast(&ToAgent::Pool(piece.into()));
                    }
                    self.tree.broadcast(&ToAgent::FenceDone);
                }
            }
            ToRoot::Get { key } => {
                let value = self.exchange.get(&key);
                self.tree.send(contact, &ToAgent::Value { key, value });
            }
            ToRoot::AnnounceExit { rank, status } => {
                self.ending.global_exit(status);
                self.tree.send_to_pe(rank, &ToAgent::ExitAnnounced { rank });
            }
            ToRoot::Abort { rank, status, explained } => {
                self.ending.abort(&self.placement.describe(rank), status, explained);
            }
            ToRoot::Ended { rank, end, stage } => {
                if let Some(line) = self.ending.pe_ended(&self.placement.describe(rank), end, stage) {
                    self.output.say(&line);
                }
                self.exchange.depart(rank);
                self.running = self.running.saturating_sub(1);
                if self.running == 0 {
                    self.ending.all_pes_ended();
                }
            }
            ToRoot::Answer { rank, answer, is_settled } => self.hear_answer(rank, answer, is_settled),
            ToRoot::Counts { rank, counts } => {
                if let Some(profile) = &mut self.profile {
                    profile.hear(rank, *counts, self.running == 1);
                }
            }
            ToRoot::StepSignalled(number) => {
                if slurm::misses_pes() {
                    self.tree.send(contact, &ToAgent::Signal(number));
                }
            }
            ToRoot::Failed { status, cause } => self.ending.stop(status, Some(cause), SOON),
        }
        Ok(())
    }

    fn take_signals(&mut self) -> Result<()> {
        for (signal, origin) in events::pending_signals_in_full(&self.signals) {
            match signal {
                Signal::SIGCHLD => self.tree.reap(),
                Signal::SIGTTIN => {}
                Signal::SIGQUIT => self.open_inquiry(None),
                Signal::SIGUSR1 | Signal::SIGUSR2 if slurm::went_to_whole_step(&origin) => {
                    self.tree.signal_outside_steps(signal, slurm::misses_pes());
                }
                Signal::SIGUSR1 | Signal::SIGUSR2 => self.tree.signal(signal),
                Signal::SIGTSTP => {
                    self.tree.signal(Signal::SIGSTOP);
                    raise(Signal::SIGSTOP)?;
                    self.tree.signal(Signal::SIGCONT);
                }
                _ => {
                    self.ending.interrupt(signal);
                    self.leave_at.get_or_insert(Instant::now() + READER_LIMIT);
                }
            }
        }
        Ok(())
    }

    fn check_output(&mut self) {
        match self.output.take_progress() {
            None => {}
            Some(Errno::EPIPE) => self.ending.lose_output(events::signal_status(Signal::SIGPIPE as i32), None),
            Some(error) => self.ending.lose_output(1, Some(format!("cannot write the job's output: {}", error.desc()))),
        }
    }

    fn finish(mut self) -> Result<u8> {
        self.input = Input::new();
        match self.profile.take().map(Profile::finish) {
            Some(Ok(summary)) => self.output.say(&summary),
            Some(Err(error)) => {
                self.output.say(&error.to_string());
                self.ending.lose_output(1, None);
            }
            None => {}
        }
        self.flush_output()?;
        if let (_, Some(explanation)) = self.ending.verdict() {
            self.output.say(explanation);
            // A last chance for this line, even if the time for the PEs' own has run out.
            self.leave_at = self.leave_at.map(|at| at.max(Instant::now() + READER_LIMIT / 8));
            self.flush_output()?;
        }
        Ok(self.ending.verdict().0)
    }

    fn flush_output(&mut self) -> Result<()> {
        while self.output.backlog() > 0 && self.leave_at.is_none_or(|at| Instant::now() < at) {
            self.wait()?;
            self.take_signals()?;
            self.check_output();
            while self.ending.due_signal().is_some() {}
        }
        self.check_output();
        Ok(())
    }
}
