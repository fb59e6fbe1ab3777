//! The movement of a channel's batches: credits, backlogs, and a gateway's relaying. Nothing here waits for another PE's
//! program, and no handler runs here.
//!
//! A batch is a tagged message. A member may have sent another [`CHANNEL_WINDOW`] batches that this has not taken up. Further
//! ones wait in the sender's *backlog*.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::batch::{self, Header, LAST_PART, Run};
use super::outbox::Outbox;
use super::routes::Routes;
use super::wave::Tally;
use crate::net::channel_queue::{self, AlignedBytes, ChannelQueue};
use crate::rma::remote::Remote;
use crate::runtime::Runtime;
use crate::tuning::{CHANNEL_WINDOW, LONGEST_HELD_CHAIN};
use crate::{Routine, Src};

/// Handlers and gateways cannot wait for credits, so their backlogs grow. One that is longer than a window is *clogged*, and
/// its PE then *holds back* the batches that would feed it, which slows their senders in turn.
///
/// PEs that hold each other back in a cycle would wait for ever. So a clogged PE tells the receiver its *level*, which is one
/// more than the highest that it has been told by those whom it holds back. In a cycle the levels rise without end, and above
/// [`LONGEST_HELD_CHAIN`] a PE holds nothing back. A PE with no clog has the level 0.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pressure(pub u8);

impl Pressure {
    pub fn holds_back(self) -> bool {
        (1..=LONGEST_HELD_CHAIN).contains(&self.0)
    }
}

/// A member that this one has sent batches to, or has had some from.
#[derive(Default)]
struct Peer {
    /// Our batches that it is not known to have taken up.
    outstanding: usize,
    backlog: VecDeque<AlignedBytes>,
    /// Its batches that we have taken up, and not told it of.
    owed: usize,
    /// The levels that it and we have told each other. A credit ends what its receiver has told.
    their_level: u8,
    told_level: u8,
}

impl Peer {
    fn is_clogged(&self) -> bool {
        self.backlog.len() > CHANNEL_WINDOW
    }
}

/// Batches that have arrived.
#[derive(Default)]
struct Arrivals {
    batches: VecDeque<AlignedBytes>,
    /// How many at the front have been set aside, and so are paid for.
    credited: usize,
}

const TO_HANDLE: usize = 0;
const TO_RELAY: usize = 1;

pub struct Flow {
    runtime: &'static Runtime,
    id: u64,
    routes: Arc<Routes>,
    queue: Arc<ChannelQueue>,
    peers: FxHashMap<usize, Peer>,
    /// The ranks of those with a backlog.
    backlogged: Vec<usize>,
    arrivals: [Arrivals; 2],
    /// A gateway's, one for each member on this host.
    relay_outboxes: Vec<Outbox>,
    /// Whether they hold messages that their sender has flushed.
    pub is_flush_due: bool,
    round: u32,
    pub tally: Tally,
    /// Whether a batch has been begun in this round.
    pub has_sent: bool,
    /// Whether the channel's handler has fed a clog that may still be there.
    pub feeds_clog: bool,
}

impl Flow {
    pub fn new(
        runtime: &'static Runtime,
        id: u64,
        routes: Arc<Routes>,
        queue: Arc<ChannelQueue>,
        batch_len: usize,
    ) -> Self {
        let relays = if routes.is_by_host() { routes.locals } else { 0 };
        let relay_outboxes = (0..relays).map(|_| Outbox::new(batch_len)).collect();
        let (peers, backlogged, arrivals, round, tally, has_sent, feeds_clog) = Default::default();
        Self {
            runtime,
            id,
            routes,
            queue,
            peers,
            backlogged,
            arrivals,
            relay_outboxes,
            is_flush_due: false,
            round,
            tally,
            has_sent,
            feeds_clog,
        }
    }

    pub fn remote(&self, routine: Routine, rank: usize) -> Remote<'static> {
        Remote { routine, runtime: self.runtime, stream: &self.runtime.stream, pe: self.routes.members.pe(rank) }
    }

    fn peer(&mut self, rank: usize) -> &mut Peer {
        self.peers.entry(rank).or_default()
    }

    fn header(&self) -> Header {
        Header { from: self.routes.me as u32, round: self.round, wave: self.tally.wave, ..Header::default() }
    }

    /// Sends a batch, or keeps it in the backlog. Returns whether that is clogged. Of `flags`, only the flags are used.
    pub fn ship(&mut self, routine: Routine, rank: usize, batch: &mut [u8], flags: Header) -> bool {
        Header { is_relayed: flags.is_relayed, is_flushed: flags.is_flushed, ..self.header() }.store(batch);
        self.tally.note_sent();
        if rank == self.routes.me {
            self.arrivals[TO_HANDLE].batches.push_back(self.queue.copy_of(batch));
            return false;
        }
        if self.peer(rank).outstanding == CHANNEL_WINDOW {
            self.collect(routine);
        }
        let peer = self.peers.get_mut(&rank).expect("it has just been used");
        if peer.outstanding < CHANNEL_WINDOW {
            peer.outstanding += 1;
            self.transmit(routine, rank, batch);
            return false;
        }
        if peer.backlog.is_empty() {
            self.backlogged.push(rank);
        }
        peer.backlog.push_back(self.queue.copy_of(batch));
        peer.is_clogged()
    }

    /// Sends a batch or a bare header, with the credits that are owed.
    fn transmit(&mut self, routine: Routine, rank: usize, batch: &mut [u8]) {
        let peer = self.peer(rank);
        if peer.owed > 0 {
            Header { credits: peer.owed as u8, ..Header::of(batch) }.store(batch);
            (peer.owed, peer.their_level) = (0, 0);
        }
        self.remote(routine, rank).send_tagged(channel_queue::TAG, self.id, batch);
    }

    fn transmit_header(&mut self, routine: Routine, rank: usize, level: u8) {
        let mut header = Header { level, ..self.header() };
        self.transmit(routine, rank, bytemuck::bytes_of_mut(&mut header));
    }

    /// Sorts what has arrived, and sends what its credits allow. Returns whether there was anything.
    pub fn collect(&mut self, routine: Routine) -> bool {
        if !self.queue.has_batches() {
            return false;
        }
        for batch in self.queue.take_all() {
            let header = Header::of(batch.get());
            let peer = self.peer(header.from as usize);
            peer.their_level = peer.their_level.max(header.level);
            if header.credits > 0 {
                (peer.outstanding, peer.told_level) = (peer.outstanding - usize::from(header.credits), 0);
            }
            if batch.get().len() > Header::LEN {
                let kind = if self.routes.is_relayed(header.from as usize) { TO_RELAY } else { TO_HANDLE };
                self.arrivals[kind].batches.push_back(batch);
            }
        }
        let mut backlogged = std::mem::take(&mut self.backlogged);
        backlogged.retain(|&rank| {
            while self.peer(rank).outstanding < CHANNEL_WINDOW
                && let Some(mut batch) = self.peer(rank).backlog.pop_front()
            {
                self.peer(rank).outstanding += 1;
                self.transmit(routine, rank, batch.get_mut());
                self.queue.recycle(batch);
            }
            !self.peer(rank).backlog.is_empty()
        });
        self.backlogged = backlogged;
        true
    }

    /// Credits go back half a window at a time, unless a batch takes them along.
    fn credit(&mut self, routine: Routine, rank: usize) {
        if rank != self.routes.me {
            let peer = self.peer(rank);
            peer.owed += 1;
            if peer.owed >= CHANNEL_WINDOW / 2 {
                self.transmit_header(routine, rank, 0);
            }
        }
    }

    /// A member that has left a finish may send before this one has. Those batches wait for this one's next round, and none of
    /// the present round can be behind them.
    fn take_up(&mut self, routine: Routine, kind: usize) -> Option<AlignedBytes> {
        let Arrivals { batches, credited } = &mut self.arrivals[kind];
        let header = Some(Header::of(batches.front()?.get())).filter(|header| header.round == self.round)?;
        let batch = batches.pop_front();
        match credited {
            0 => self.credit(routine, header.from as usize),
            _ => *credited -= 1,
        }
        batch
    }

    pub fn to_handle(&self) -> usize {
        self.arrivals[TO_HANDLE].batches.len()
    }

    pub fn next_to_handle(&mut self, routine: Routine) -> Option<AlignedBytes> {
        self.take_up(routine, TO_HANDLE)
    }

    pub fn note_handled(&mut self, batch: AlignedBytes) {
        self.tally.note_handled(Header::of(batch.get()).wave);
        self.queue.recycle(batch);
    }

    fn clogged(&self) -> impl Iterator<Item = usize> {
        self.backlogged.iter().copied().filter(|rank| self.peers[rank].is_clogged())
    }

    /// Relaying feeds this host's backlogs, and this member's own handler.
    fn relaying_feeds_clog(&self) -> bool {
        self.feeds_clog || self.clogged().any(|rank| !self.routes.is_relayed(rank))
    }

    pub fn is_clogged(&self) -> bool {
        self.clogged().next().is_some()
    }

    /// The pressure as far as this channel knows, given that one of its group is clogged.
    pub fn pressure(&self) -> Pressure {
        let holds_relays = self.relaying_feeds_clog();
        let is_held = |rank| if self.routes.is_relayed(rank) { holds_relays } else { self.feeds_clog };
        let told = self.peers.iter().filter(|&(&rank, _)| is_held(rank)).map(|(_, peer)| peer.their_level).max();
        Pressure(told.unwrap_or(0).min(LONGEST_HELD_CHAIN) + 1)
    }

    pub fn tell_pressure(&mut self, routine: Routine, Pressure(level): Pressure) {
        for rank in Vec::from_iter(self.clogged()) {
            if self.peer(rank).told_level < level {
                self.peer(rank).told_level = level;
                self.transmit_header(routine, rank, level);
            }
        }
    }

    /// A member whose credits this one waits for.
    pub fn creditor(&self) -> Option<usize> {
        self.backlogged.first().copied()
    }

    /// Passes on the messages of one batch for this host, and returns whether it did.
    pub fn relay(&mut self, routine: Routine, pressure: Pressure) -> bool {
        if pressure.holds_back() && self.relaying_feeds_clog() {
            return false;
        }
        let Some(batch) = self.take_up(routine, TO_RELAY) else { return false };
        let (outboxes, routes) = (std::mem::take(&mut self.relay_outboxes), self.routes.clone());
        let (all, header, mut position) = (batch.get(), Header::of(batch.get()), Header::LEN);
        while position < all.len() {
            let (head, bytes) = Run::read(all, &mut position);
            let (to, from, len) = (head.rank as usize, header.from as usize, usize::from(head.len));
            let outbox = &outboxes[routes.outbox(to)];
            let mut ship = || _ = self.ship_relayed(routine, to, outbox);
            if len >= LAST_PART {
                outbox.append_part(from, len, Src::of(bytes), ship);
                continue;
            }
            Run { len, stride: batch::stride(len), bytes }.for_each(|message| {
                if !outbox.try_append(from, Src::of(message)) {
                    outbox.append(from, Src::of(message), &mut ship);
                }
            });
        }
        self.relay_outboxes = outboxes;
        self.is_flush_due |= header.is_flushed != 0;
        self.note_handled(batch);
        true
    }

    fn ship_relayed(&mut self, routine: Routine, to: usize, outbox: &Outbox) -> bool {
        outbox.take(|batch| _ = self.ship(routine, to, batch, Header { is_relayed: 1, ..Header::default() }))
    }

    /// Returns whether there was anything to send.
    pub fn flush_relayed(&mut self, routine: Routine) -> bool {
        let (outboxes, mut has_shipped) = (std::mem::take(&mut self.relay_outboxes), false);
        for (index, outbox) in outboxes.iter().enumerate() {
            has_shipped |= self.ship_relayed(routine, self.routes.targets[index] as usize, outbox);
        }
        (self.relay_outboxes, self.is_flush_due) = (outboxes, false);
        has_shipped
    }

    /// Lets the senders go on while no handler can run, at the cost of keeping all that they send. Returns whether anything
    /// had come.
    pub fn set_aside(&mut self, routine: Routine) -> bool {
        let has_come = self.collect(routine);
        while self.relay(routine, Pressure::default()) {}
        self.flush_relayed(routine);
        while let Arrivals { batches, credited } = &mut self.arrivals[TO_HANDLE]
            && let Some(batch) = batches.get(*credited)
        {
            *credited += 1;
            let from = Header::of(batch.get()).from as usize;
            self.credit(routine, from);
        }
        has_come
    }

    pub fn begin_next_round(&mut self) {
        (self.round, self.has_sent) = (self.round.wrapping_add(1), false);
    }

    /// How many members this one has dealt with, and how many buffers it has for relaying.
    pub fn census(&self) -> (usize, usize) {
        (self.peers.len(), self.relay_outboxes.iter().filter(|outbox| outbox.has_buffer()).count())
    }
}
