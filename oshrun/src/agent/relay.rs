//! An agent that has other hosts below it. It starts their agents, and one for its own host's PEs, and stands between
//! them and its parent.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::rc::Rc;

use anyhow::{Result, bail};
use nix::sys::signal::Signal;
use nix::sys::signalfd::SignalFd;

use super::fence::Fence;
use super::parent::Parent;
use super::values::Values;
use crate::children::FileLimit;
use crate::events::Waits;
use crate::protocol::{Host, Setup, ToAgent, ToRoot};
use crate::tree::{self, Contact, Orders, Tree};

/// With more than this waiting to go up, the agents below hold their output back.
const MAX_BACKLOG: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Source {
    Parent,
    Signals,
    Agents,
}

struct Relay<'a> {
    parent: Parent,
    signals: &'a SignalFd,
    setup: &'a Setup,
    host: &'a Host,
    tree: Tree,
    /// The number of PEs on each host below, by the host's index.
    pes: HashMap<usize, usize>,
    fence: Fence,
    values: Values,
    parent_holds_output: bool,
}

pub fn run(parent: Parent, signals: &SignalFd, setup: &Setup, host: &Host, below: Vec<Host>) -> Result<()> {
    let pes: HashMap<_, _> = below.iter().chain([host]).map(|host| (host.index, host.tasks.ranks.len())).collect();
    let mut relay = Relay {
        parent,
        signals,
        setup,
        host,
        tree: Tree::new(&host.name)?,
        fence: Fence::new(pes.values().sum()),
        pes,
        values: Values::default(),
        parent_holds_output: false,
    };
    relay.start(below)?;
    // Further orders may have come in the same read as the first.
    relay.obey()?;
    while !relay.tree.is_gone() {
        relay.step()?;
    }
    relay.parent.say_done();
    relay.parent.link.flush();
    while !relay.parent.link.has_delivered() {
        relay.step()?;
    }
    Ok(())
}

impl Relay<'_> {
    fn start(&mut self, below: Vec<Host>) -> Result<()> {
        let file_limit = FileLimit::lift()?;
        let setup = Rc::new(self.setup.clone());
        for hosts in tree::branches(below) {
            let indexes = hosts.iter().map(|host| host.index).collect();
            match Contact::remote(Orders { setup: Rc::clone(&setup), hosts }, file_limit) {
                Ok(contact) => self.tree.add(contact)?,
                Err(error) => self.give_back(indexes, format!("{error:#}")),
            }
            self.parent.keep_pulse_while_busy();
        }
        let setup = Rc::new(Setup { silence_limit: None, ..self.setup.clone() });
        match Contact::local(Orders { setup, hosts: vec![self.host.clone()] }, file_limit) {
            Ok(contact) => self.tree.add(contact)?,
            Err(error) => self.fail(1, format!("{error:#}")),
        }
        Ok(())
    }

    fn step(&mut self) -> Result<()> {
        self.flush();
        let mut waits = Waits::new();
        self.parent.watch(&mut waits, Source::Parent);
        waits.readable(self.signals.as_fd(), Source::Signals);
        waits.readable(self.tree.descriptor(), Source::Agents);
        let deadlines = [self.parent.deadline(), self.tree.deadline(), self.fence.deadline()];
        for source in waits.wait(deadlines.into_iter().flatten().min())? {
            match source {
                Source::Parent => {
                    self.parent.listen();
                    self.obey()?;
                }
                Source::Signals => {
                    for (status, cause) in
                        super::fatal_signals(self.signals, &mut self.parent.link, self.setup, self.host)
                    {
                        self.fail(status, cause);
                    }
                    self.tree.reap();
                }
                Source::Agents => {
                    self.tree.receive()?.into_iter().for_each(|(contact, report)| self.pass_up(contact, report));
                }
            }
        }
        self.tree.check().into_iter().for_each(|(contact, report)| self.pass_up(contact, report));
        self.parent.keep_pulse();
        if self.parent.link.is_closed() {
            self.tree.signal(Signal::SIGKILL);
        }
        self.flush();
        Ok(())
    }

    fn flush(&mut self) {
        self.fence.send_if_due(&mut self.parent.link);
        self.parent.link.flush();
        self.tree.hold_output(self.parent_holds_output || self.parent.link.backlog() > MAX_BACKLOG);
        self.tree.flush();
    }

    fn obey(&mut self) -> Result<()> {
        while let Some(order) = self.parent.next_order()? {
            match &order {
                ToAgent::Adopt(_) | ToAgent::Start(_) => bail!("the agent was told to start twice"),
                ToAgent::Heartbeat => {}
                ToAgent::Input(_) => self.tree.send_to_pe(0, &order),
                ToAgent::ExitAnnounced { rank } => self.tree.send_to_pe(*rank, &order),
                ToAgent::HoldOutput(hold) => self.parent_holds_output = *hold,
                ToAgent::Signal(number) => self.tree.signal(Signal::try_from(*number)?),
                ToAgent::Pool(_) | ToAgent::Ask(_) => self.tree.broadcast(&order),
                ToAgent::FenceDone => {
                    self.fence.reopen();
                    self.values.fence_done();
                    self.tree.broadcast(&order);
                }
                ToAgent::Value { key, value } => {
                    for contact in self.values.arrived(key.clone(), value.as_deref()) {
                        self.tree.send(contact, &order);
                    }
                }
            }
        }
        Ok(())
    }

    fn pass_up(&mut self, contact: usize, report: ToRoot) {
        match report {
            ToRoot::Batch(batch) => {
                self.fence.add(batch);
                self.fence.send_if_due(&mut self.parent.link);
            }
            ToRoot::Get { key } => {
                if let Some(value) = self.values.look_up(&key, contact, &mut self.parent.link) {
                    self.tree.send(contact, &ToAgent::Value { value: Some(value.into()), key });
                }
            }
            ToRoot::Unreached { hosts, cause, .. } => self.give_back(hosts, cause),
            report => self.parent.link.send(&report),
        }
    }

    /// Leaves some hosts to the root.
    fn give_back(&mut self, hosts: Vec<usize>, cause: String) {
        self.fence.excuse(hosts.iter().filter_map(|host| self.pes.remove(host)).sum());
        self.parent.link.send(&ToRoot::Unreached { hosts, cause, by_relay: true });
    }

    fn fail(&mut self, status: u8, cause: String) {
        self.parent.link.send(&ToRoot::Failed { status, cause });
        self.tree.signal(Signal::SIGKILL);
    }
}
