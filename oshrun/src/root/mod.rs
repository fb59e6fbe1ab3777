//! The root: starts the agents, joins them into one job, and speaks to the user.

mod contact;
mod ending;
pub(crate) mod environment;
mod exchange;
mod input;
mod inquiry;
pub(crate) mod output;
mod profile;
mod shell;
mod start;

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::errno::Errno;
use nix::sys::signal::{Signal, raise};
use nix::sys::signalfd::SignalFd;

use crate::children::{self, Reaped};
use crate::events::{self, Waits};
use crate::options::{Options, Reader};
use crate::placement::Placement;
use crate::protocol::{ToAgent, ToRoot};
use contact::Contact;
use ending::{Ending, SOON};
use exchange::Exchange;
use input::Input;
use inquiry::Inquiries;
use output::Output;
use profile::Profile;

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
/// How long an interrupted job waits for its reader.
const READER_LIMIT: Duration = Duration::from_millis(800);

#[derive(Clone, Copy)]
enum Source {
    Agent(usize),
    Signals,
    Input,
    Output,
}

struct Root {
    placement: Placement,
    /// In the order of the placement's hosts.
    contacts: Vec<Contact>,
    signals: SignalFd,
    input: Input,
    output: Output,
    holding_output: bool,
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
    crate::exit_status(run_job(options))
}

fn run_job(options: &Options) -> Result<u8> {
    let plan = crate::plan::Plan::new(options)?;
    let placement = &plan.placement;
    let profile = options.tools.profile_folder()?.map(|folder| Profile::new(folder, placement.size())).transpose()?;
    let signals = events::catch_signals(&CAUGHT)?;
    // If we fail from here on, the agents see their pipes close and end their PEs.
    let contacts = start::start_agents(options, placement)?;
    let mut root = Root {
        contacts,
        signals,
        input: Input::new(options.stdin == Reader::First),
        output: Output::start(&plan)?,
        holding_output: false,
        exchange: Exchange::new(placement),
        ending: Ending::default(),
        inquiries: Inquiries::new(options.tools.timeout()),
        profile,
        running: placement.size(),
        leave_at: None,
        placement: plan.placement,
    };
    if let Some(profile) = &mut root.profile {
        profile.prepare(&options.wdir.clone().unwrap_or_default().join(&options.command[0]));
    }
    while !root.contacts.iter().all(Contact::is_gone) {
        root.step()?;
    }
    root.finish()
}

impl Root {
    fn step(&mut self) -> Result<()> {
        for source in self.wait()? {
            match source {
                Source::Agent(host) => {
                    let heard = self.hear(host);
                    self.drop_if_failed(host, heard);
                }
                Source::Signals => self.take_signals()?,
                Source::Input => {
                    if let Some(piece) = self.input.read() {
                        self.contacts[self.placement.host_of[0]].link.send(&ToAgent::Input(piece));
                    }
                }
                Source::Output => self.check_output(),
            }
        }
        for host in 0..self.contacts.len() {
            let checked = self.contacts[host].check(&self.placement.here, &mut self.output);
            self.drop_if_failed(host, checked);
        }
        if let Some(rank) = self.exchange.awaited_in_vain() {
            self.ending.strand(&self.placement.describe(rank));
        }
        self.advance_inquiry();
        while let Some(signal) = self.ending.due_signal() {
            self.signal_pes(signal);
        }
        let hold = self.output.backlog() > if self.ending.is_stopping() { MAX_FINAL_BACKLOG } else { MAX_BACKLOG };
        if std::mem::replace(&mut self.holding_output, hold) != hold {
            self.broadcast(&ToAgent::HoldOutput(hold));
        }
        self.contacts.iter_mut().for_each(|contact| contact.link.flush());
        Ok(())
    }

    fn wait(&self) -> Result<Vec<Source>> {
        let mut waits = Waits::new();
        // Signals come first: one sent to a whole job kills PEs too, and is the deeper cause.
        waits.readable(self.signals.as_fd(), Source::Signals);
        waits.readable(self.output.progress(), Source::Output);
        for (host, contact) in self.contacts.iter().enumerate() {
            contact.link.watch(&mut waits, Source::Agent(host));
        }
        if let Some(stdin) = self.input.descriptor() {
            waits.readable(stdin, Source::Input);
        }
        let leave_at = self.leave_at.filter(|_| self.contacts.is_empty());
        let inquiry = self.inquiries.deadline().filter(|_| !self.contacts.is_empty());
        let own = [inquiry, self.ending.deadline(), self.input.deadline(), leave_at];
        Ok(waits.wait(self.contacts.iter().map(Contact::deadline).chain(own).flatten().min())?)
    }

    fn drop_if_failed(&mut self, host: usize, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.ending.stop(1, Some(format!("{error:#}")), SOON);
            self.contacts[host].abandon();
        }
    }

    fn hear(&mut self, host: usize) -> Result<()> {
        for message in self.contacts[host].receive(&mut self.output)? {
            let is_its_own = message.rank().is_none_or(|rank| self.placement.host_of.get(rank) == Some(&host));
            ensure!(is_its_own, "the agent on {} spoke for a PE that it does not have", self.placement.hosts[host]);
            self.obey(host, message)?;
        }
        Ok(())
    }

    fn obey(&mut self, host: usize, message: ToRoot) -> Result<()> {
        match message {
            ToRoot::Heartbeat | ToRoot::Done => {}
            ToRoot::InputTaken => self.input.want_more(),
            ToRoot::Placed { rank, cpus } => {
                let cpus = cpus.map_or("not bound".into(), |cpus| format!("CPUs {cpus}"));
                self.output.say(&format!("{}: {cpus}", self.placement.describe(rank)));
            }
            ToRoot::Output { rank, stream, bytes } => self.output.write(rank, stream, bytes),
            ToRoot::Put { key, value } => self.exchange.put(key, value)?,
            ToRoot::Get { key } => {
                let value = self.exchange.get(&key);
                self.contacts[host].link.send(&ToAgent::Value { key, value });
            }
            ToRoot::Fence { .. } => {
                if self.exchange.enter_fence() {
                    self.broadcast(&ToAgent::FenceDone);
                }
            }
            ToRoot::AnnounceExit { rank, status } => {
                self.ending.global_exit(status);
                self.contacts[host].link.send(&ToAgent::ExitAnnounced { rank });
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
            ToRoot::Answer { rank, answer, is_settled } => self.inquiries.hear(rank, answer, is_settled),
            ToRoot::Counts { rank, counts } => {
                if let Some(profile) = &mut self.profile {
                    profile.hear(rank, *counts, self.running == 1);
                }
            }
            ToRoot::Failed { status, cause } => self.ending.stop(status, Some(cause), SOON),
        }
        Ok(())
    }

    fn broadcast(&mut self, message: &ToAgent) {
        self.contacts.iter_mut().for_each(|contact| contact.link.send(message));
    }

    fn signal_pes(&mut self, signal: Signal) {
        for contact in &mut self.contacts {
            contact.signal(signal);
            contact.link.flush();
        }
    }

    fn take_signals(&mut self) -> Result<()> {
        for signal in events::pending_signals(&self.signals) {
            match signal {
                Signal::SIGCHLD => {
                    while let Reaped::Child(child, end) = children::reap() {
                        self.contacts.iter_mut().for_each(|contact| contact.child_ended(child, end));
                    }
                }
                Signal::SIGTTIN => {}
                Signal::SIGQUIT => self.open_inquiry(None),
                Signal::SIGUSR1 | Signal::SIGUSR2 => self.signal_pes(signal),
                Signal::SIGTSTP => {
                    self.signal_pes(Signal::SIGSTOP);
                    raise(Signal::SIGSTOP)?;
                    self.signal_pes(Signal::SIGCONT);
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
        self.contacts.clear();
        self.input = Input::new(false);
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
