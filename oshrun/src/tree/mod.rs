//! The agents directly below the root, or below a relay.

mod contact;
mod dial;
mod login;

use std::collections::HashMap;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::Instant;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;

use crate::children::{self, Reaped};
use crate::events::Watchlist;
use crate::framing;
use crate::protocol::{ToAgent, ToRoot};
pub use contact::Contact;
use contact::Way;
pub use login::Orders;

/// The most hosts that one process starts. Two levels reach 1,056 hosts, and three reach 33,824.
const FAN_OUT: usize = 32;

/// Cuts hosts into runs of nearly equal length. The first host of each run starts the rest.
pub fn branches<T>(hosts: Vec<T>) -> Vec<Vec<T>> {
    let total = hosts.len();
    let count = total.min(FAN_OUT);
    let mut hosts = hosts.into_iter();
    let length = |branch| total / count + usize::from(branch < total % count);
    (0..count).map(|branch| hosts.by_ref().take(length(branch)).collect()).collect()
}

/// What the agents have said, or what has befallen them, each with the index of its contact.
pub type Reports = Vec<(usize, ToRoot)>;

pub struct Tree {
    /// This host's name.
    here: String,
    contacts: Vec<Contact>,
    /// The contact through which each PE is reached.
    routes: HashMap<usize, usize>,
    links: Watchlist,
    holds_output: bool,
    /// The job has been stopped, and its agents send no heartbeats.
    suspended: bool,
    killed: bool,
}

impl Tree {
    pub fn new(here: &str) -> io::Result<Tree> {
        let (here, contacts, routes, links) = (here.into(), Vec::new(), HashMap::new(), Watchlist::new()?);
        Ok(Tree { here, contacts, routes, links, holds_output: false, suspended: false, killed: false })
    }

    pub fn add(&mut self, mut contact: Contact) -> io::Result<()> {
        let index = self.contacts.len();
        self.routes.extend(std::mem::take(&mut contact.ranks).into_iter().map(|rank| (rank, index)));
        if let Some((input, output)) = contact.link.input().zip(contact.link.output()) {
            self.links.add_reader(input, index)?;
            self.links.add_writer(output, index)?;
        }
        if let Some(pipe) = contact.complaints.descriptor() {
            self.links.add_reader(pipe, index)?;
        }
        if self.holds_output {
            contact.send(&framing::encode(&ToAgent::HoldOutput(true)));
        }
        self.contacts.push(contact);
        Ok(())
    }

    /// Whether every agent has ended.
    pub fn is_gone(&self) -> bool {
        self.contacts.iter().all(Contact::is_gone)
    }

    /// Readable when `receive` has work to do.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.links.descriptor()
    }

    /// When `check` has work to do.
    pub fn deadline(&self) -> Option<Instant> {
        self.contacts.iter().filter_map(Contact::deadline).min()
    }

    pub fn send(&mut self, contact: usize, order: &ToAgent) {
        self.contacts[contact].send(&framing::encode(order));
    }

    pub fn send_to_pe(&mut self, rank: usize, order: &ToAgent) {
        if let Some(&contact) = self.routes.get(&rank) {
            self.send(contact, order);
        }
    }

    pub fn broadcast(&mut self, order: &ToAgent) {
        let frame = framing::encode(order);
        self.contacts.iter_mut().for_each(|contact| contact.send(&frame));
    }

    /// Signals every PE.
    pub fn signal(&mut self, signal: Signal) {
        if self.killed {
            return;
        }
        (self.suspended, self.killed) = (signal == Signal::SIGSTOP, signal == Signal::SIGKILL);
        self.broadcast(&ToAgent::Signal(signal as i32));
        if self.killed {
            self.contacts.iter_mut().for_each(Contact::expect_end);
        }
        self.flush();
    }

    /// Signals the PEs that a remote shell has started, and perhaps those that descend from this process.
    pub fn signal_outside_steps(&mut self, signal: Signal, with_descendants: bool) {
        let frame = framing::encode(&ToAgent::Signal(signal as i32));
        for contact in &mut self.contacts {
            if matches!(contact.way, Way::Shell(_)) || (with_descendants && contact.way == Way::Pipes) {
                contact.send(&frame);
            }
        }
    }

    pub fn hold_output(&mut self, hold: bool) {
        if std::mem::replace(&mut self.holds_output, hold) != hold {
            self.broadcast(&ToAgent::HoldOutput(hold));
        }
    }

    pub fn flush(&mut self) {
        self.contacts.iter_mut().for_each(|contact| contact.link.flush());
    }

    /// Collects the children that have ended.
    pub fn reap(&mut self) {
        while let Reaped::Child(child, end) = children::reap() {
            self.contacts.iter_mut().for_each(|contact| contact.child_ended(child, end));
        }
    }

    pub fn receive(&mut self) -> io::Result<Reports> {
        let mut reports = Vec::new();
        for index in self.links.ready()? {
            match self.hear(index) {
                Ok(heard) => reports.extend(heard.into_iter().map(|report| (index, report))),
                Err(error) => reports.push((index, self.contacts[index].lose(format!("{error:#}")))),
            }
        }
        Ok(reports)
    }

    fn hear(&mut self, index: usize) -> Result<Vec<ToRoot>> {
        let contact = &mut self.contacts[index];
        let reports = contact.receive()?;
        let are_its_own = reports.iter().filter_map(ToRoot::rank).all(|rank| self.routes.get(&rank) == Some(&index));
        ensure!(are_its_own, "the agent on {} spoke for a PE that it does not have", contact.host);
        Ok(reports)
    }

    /// Sends heartbeats, and gives up on the agents that are lost.
    pub fn check(&mut self) -> Reports {
        let mut reports = Vec::new();
        for (index, contact) in self.contacts.iter_mut().enumerate() {
            match contact.check(&self.here, self.suspended) {
                Ok(notice) => reports.extend(notice.map(|line| (index, ToRoot::Notice(line)))),
                Err(error) => reports.push((index, contact.lose(format!("{error:#}")))),
            }
        }
        reports
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the depth, and adds the hosts to `started`.
    fn start(hosts: Vec<usize>, started: &mut Vec<usize>) -> usize {
        let branches = branches(hosts);
        assert!(branches.len() <= FAN_OUT);
        let depth = |mut branch: Vec<usize>| {
            started.push(branch.remove(0));
            1 + start(branch, started)
        };
        branches.into_iter().map(depth).max().unwrap_or(0)
    }

    #[test]
    fn every_host_is_started_once_in_few_levels() {
        for (hosts, depth) in [(0, 0), (1, 1), (32, 1), (33, 2), (1056, 2), (1057, 3), (33824, 3)] {
            let mut started = Vec::new();
            assert_eq!(start((0..hosts).collect(), &mut started), depth, "{hosts} hosts");
            assert!(started.into_iter().eq(0..hosts));
        }
    }
}
