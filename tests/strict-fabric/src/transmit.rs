//! Operations on their way to a peer: the connection, the order in which they go, and their completion.

use std::collections::VecDeque;
use std::time::Instant;

use crate::abi::*;
use crate::completions::Completion;
use crate::counts::{Counts, Stamp};
use crate::endpoint::Endpoint;
use crate::operation::{Operation, Rank, Work};
use crate::personality::{By, Delivery, Setup};
use crate::settings::{SETTINGS, personality};
use crate::target::{Access, Action};
use crate::wire::{Frame, Name};
use crate::world::Shared;

/// An operation can overtake fewer than this many at a time, except in lockstep.
const WINDOW: usize = 16;

/// Why operations are being moved.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// The user polls, and some move.
    Polled,
    /// Time has passed, and all move that need no poll.
    Unattended,
    /// The endpoint or the process ends, and only sends move, and what the user has finished with.
    Closing,
}

pub struct Transmit {
    /// None once it is complete, though its data has yet to land.
    operation: Option<Operation>,
    work: Work,
    rank: Rank,
    /// The sources, if they have been read.
    data: Option<Vec<u8>>,
    reports: bool,
    may_land_late: bool,
    number: u64,
    round: u64,
    stamp: Stamp,
}

impl Transmit {
    pub fn new(mut operation: Operation, flags: u64, reports: bool, number: u64, counts: &mut Counts) -> Transmit {
        let (own, work) = (personality(), operation.work);
        let rank = Rank { kind: operation.kind(), len: operation.len(), is_fenced: flags & FI_FENCE != 0 };
        let data = (flags & FI_INJECT != 0).then(|| operation.load_sources());
        if data.is_some() {
            operation.sources.clear();
        }
        let is_confirmed = match own.delivery {
            Delivery::Always => true,
            Delivery::IfAsked => flags & FI_DELIVERY_COMPLETE != 0,
            Delivery::Never => false,
        };
        let may_land_late = matches!(work, Work::Write(_)) && own.rma == By::Adapter && !is_confirmed;
        let (round, stamp) = (counts.departure(), counts.clock);
        Transmit { operation: Some(operation), work, rank, data, reports, may_land_late, number, round, stamp }
    }

    /// Whether the user will never hear of it again.
    fn is_forgotten(&self) -> bool {
        self.operation.is_none() || (!self.reports && self.data.is_some() && self.rank.kind & FI_READ == 0)
    }
}

#[derive(Default)]
enum State {
    #[default]
    New,
    /// The greeting waits for its time and its round.
    Dialling(Instant, u64, Stamp),
    Greeted,
    Connected,
}

#[derive(Default)]
pub struct Link {
    state: State,
    wire: Option<usize>,
    pub waiting: VecDeque<Transmit>,
    /// Those that the peer's CPU has yet to answer.
    asked: Vec<Transmit>,
}

impl Link {
    pub fn has_departures(&self) -> bool {
        !self.waiting.is_empty() || matches!(self.state, State::Dialling(..))
    }

    pub fn is_connecting(&self) -> bool {
        matches!(self.state, State::Dialling(..) | State::Greeted)
    }

    pub fn operations(&self) -> impl Iterator<Item = &Operation> {
        self.waiting.iter().chain(&self.asked).filter_map(|transmit| transmit.operation.as_ref())
    }
}

impl Endpoint {
    /// The link to `peer`, on which something is about to be under way.
    pub fn activate(&mut self, peer: Name) -> &mut Link {
        if !self.active.contains(&peer) {
            self.active.push(peer);
        }
        self.links.entry(peer).or_default()
    }

    fn link(&mut self, peer: Name) -> &mut Link {
        self.links.entry(peer).or_default()
    }

    /// Whether the peer is connected. If not, a connection is begun.
    pub fn reach(&mut self, shared: &mut Shared, peer: Name) -> bool {
        match self.link(peer).state {
            State::Connected => true,
            State::New if personality().setup == Setup::None => true,
            State::New => {
                let counts = &mut shared.counts;
                counts.connecting += 1;
                counts.tally.connections += 1;
                counts.tally.connections_at_once = counts.tally.connections_at_once.max(counts.connecting);
                let due = Instant::now() + SETTINGS.connection_delay;
                self.activate(peer).state = State::Dialling(due, counts.departure(), counts.clock);
                false
            }
            State::Dialling(..) | State::Greeted => false,
        }
    }

    /// A connection serves both ends, whichever began it.
    pub fn note_connected(&mut self, shared: &mut Shared, peer: Name) {
        let link = self.link(peer);
        shared.counts.connecting -= usize::from(link.is_connecting());
        link.state = State::Connected;
        for transmit in &mut link.waiting {
            transmit.stamp = transmit.stamp.max(shared.counts.clock);
        }
    }

    fn wire(&mut self, peer: Name) -> Option<usize> {
        if self.link(peer).wire.is_none() {
            self.link(peer).wire = self.wires.connect(&peer);
        }
        self.link(peer).wire.filter(|&wire| self.wires.is_alive(wire))
    }

    pub fn transmit(&mut self, shared: &mut Shared, pace: Pace) {
        self.wires.flush();
        for index in 0..self.active.len() {
            let peer = self.active[index];
            // What cannot get through is never heard of again, as with a cable that is out.
            if !SETTINGS.joins(self.domain.adapter, peer.adapter as usize) {
                continue;
            }
            if let State::Dialling(due, round, stamp) = self.link(peer).state
                && !shared.counts.holds(round)
                && Instant::now() >= due
            {
                self.link(peer).state = State::Greeted;
                if let Some(wire) = self.wire(peer) {
                    self.wires.send(wire, &Frame::Hello(self.name), stamp);
                }
            }
            // A count of the user's instructions must not depend on how often it polls in vain.
            while (pace != Pace::Polled || shared.counts.is_counting() || shared.random.u8(..3) != 0)
                && let Some(place) = self.choose(shared, peer, pace)
            {
                self.advance(shared, peer, place, pace);
            }
        }
        self.active.retain(|peer| self.links[peer].has_departures() || !self.links[peer].asked.is_empty());
    }

    /// Picks at random an operation that may go now.
    fn choose(&self, shared: &mut Shared, peer: Name, pace: Pace) -> Option<usize> {
        let (own, link) = (personality(), &self.links[&peer]);
        let is_blocked = link.wire.is_some_and(|wire| self.wires.is_blocked(wire));
        let may_go = |place: usize| {
            let transmit = &link.waiting[place];
            let suits_pace = match pace {
                Pace::Polled => true,
                Pace::Unattended => own.moves_alone || transmit.is_forgotten(),
                Pace::Closing => transmit.is_forgotten() || matches!(transmit.work, Work::Send),
            };
            // In lockstep, a write that is complete lands only when a later operation must follow it.
            let is_pushed =
                || link.waiting.range(place + 1..).any(|later| later.rank.follows(transmit.rank, self.order));
            suits_pace
                && (transmit.operation.is_some() || !shared.counts.is_in_lockstep() || is_pushed())
                && transmit.number <= self.doorbell
                && !shared.counts.holds(transmit.round)
                && !(is_blocked && transmit.work.by() == By::Processor)
                && !(link.is_connecting() && transmit.rank.kind & FI_RMA != 0)
                && !link.waiting.range(..place).any(|earlier| transmit.rank.follows(earlier.rank, self.order))
        };
        let window = link.waiting.len().min(if shared.counts.is_in_lockstep() { usize::MAX } else { WINDOW });
        let first = shared.random.usize(..window.max(1));
        (first..window).chain(0..first).find(|&place| may_go(place))
    }

    /// Only now are an operation's sources read, unless it was injected.
    fn advance(&mut self, shared: &mut Shared, peer: Name, place: usize, pace: Pace) {
        let mut transmit = self.link(peer).waiting.remove(place).expect("it was chosen");
        if let Some(operation) = &transmit.operation {
            if self.lost_a_region {
                return;
            }
            operation.buffers().for_each(|(buffer, right)| shared.memory.require_local(self.domain, buffer, right));
            transmit.data.get_or_insert_with(|| operation.load_sources());
        }
        let answered = transmit.stamp.after(2);
        let is_late = shared.counts.is_in_lockstep() || (pace == Pace::Polled && shared.random.bool());
        if transmit.may_land_late && transmit.operation.is_some() && is_late {
            self.finish(shared, &mut transmit, Some(&[]), answered);
            return self.link(peer).waiting.insert(place, transmit);
        }

        let data = transmit.data.take().expect("the sources were read");
        let (action, target, len) = match transmit.work {
            Work::Receive => unreachable!("receives have their own queue"),
            Work::Send => {
                let wire = self.wire(peer);
                if let Some(wire) = wire {
                    self.wires.send(wire, &Frame::Message(data), transmit.stamp);
                }
                return self.finish(shared, &mut transmit, wire.map(|_| &[][..]), answered);
            }
            Work::Write(target) => (Action::Write, target, transmit.rank.len),
            Work::Read(_) if SETTINGS.loses_reads => return self.report_stray_error(shared),
            Work::Read(target) => (Action::Read, target, transmit.rank.len),
            Work::Atomic { target, op, datatype, width } => (Action::Atomic(op, datatype), target, width),
        };
        let access = Access { action, target, len, data };
        if transmit.work.by() == By::Adapter {
            let answer = shared.processes.as_adapter(&peer, &access, &mut shared.random).ok();
            self.finish(shared, &mut transmit, answer.as_deref(), answered);
        } else if let Some(wire) = self.wire(peer) {
            self.wires.send(wire, &Frame::Request(transmit.number, access), transmit.stamp);
            self.link(peer).asked.push(transmit);
        } else {
            self.finish(shared, &mut transmit, None, answered);
        }
    }

    /// prov/rxm/src/rxm_cq.c reports a failure of its whole queue in this way, and names no operation.
    fn report_stray_error(&self, shared: &mut Shared) {
        let entry = DataEntry { context: 0, flags: 0, len: 0, buffer: 0, data: 0 };
        if let Some(queue) = self.transmit_queue {
            shared.queue(queue).push(Completion { entry, error: libc::EIO, stamp: Stamp::default(), ends: None });
        }
    }

    pub fn note_answer(&mut self, shared: &mut Shared, wire: usize, number: u64, answer: &[u8], stamp: Stamp) {
        let peer = *self.active.iter().find(|peer| self.links[peer].wire == Some(wire)).expect("it was asked");
        let asked = &mut self.link(peer).asked;
        let mut transmit = asked.remove(asked.iter().position(|asked| asked.number == number).expect("it was asked"));
        self.finish(shared, &mut transmit, Some(answer), stamp);
    }

    /// Fails the operations that wait for an answer from a peer that has gone.
    pub fn fail_the_unanswerable(&mut self, shared: &mut Shared) {
        for index in 0..self.active.len() {
            let peer = self.active[index];
            if self.link(peer).wire.is_some_and(|wire| !self.wires.is_alive(wire)) {
                for mut transmit in std::mem::take(&mut self.link(peer).asked) {
                    self.finish(shared, &mut transmit, None, Stamp::default());
                }
            }
        }
    }

    /// Completes the operation, unless that has been done. It has failed if there is no answer.
    fn finish(&mut self, shared: &mut Shared, transmit: &mut Transmit, answer: Option<&[u8]>, stamp: Stamp) {
        let Some(operation) = transmit.operation.take() else { return };
        self.outstanding -= 1;
        if let Some(answer) = answer.filter(|_| operation.dest.len > 0) {
            operation.dest.store(answer);
        }
        for (counter, _) in self.counters.iter().filter(|(_, directions)| directions & transmit.rank.kind != 0) {
            let counter = &mut shared.counters[*counter];
            *(if answer.is_some() { &mut counter.done } else { &mut counter.failed }) += 1;
            counter.stamp = counter.stamp.max(stamp);
        }
        if let Some(queue) = self.transmit_queue.filter(|_| transmit.reports || answer.is_none()) {
            // The length means nothing except in a receive's completion.
            let entry =
                DataEntry { context: operation.context, flags: transmit.rank.kind, len: 0xbad, buffer: 0, data: 0 };
            let error = if answer.is_some() { 0 } else { libc::EHOSTUNREACH };
            shared.queue(queue).push(Completion { entry, error, stamp, ends: transmit.reports.then_some(operation) });
        }
    }
}
