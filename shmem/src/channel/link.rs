//! A channel's memory. Nothing here waits.
//!
//! Every member has a ring for each sender. A sender gathers messages privately, puts them in its ring, and then says
//! how many it has sent in all. The receiver says in turn how many it has taken out, which frees their room.

use std::sync::Arc;

use bytemuck::Pod;

use super::intake::Intake;
use crate::{Error, Team, fence};

/// Bytes in a batch: enough to hide the cost of a network message, but less when all the batches would fill the caches.
const LARGEST_BATCH: usize = 32 << 10;
const SMALLEST_BATCH: usize = 1 << 10;
const ALL_BATCHES: usize = 512 << 10;
const BATCHES_IN_RING: usize = 8;
/// The most rounds that a meeting of the members can take.
const ROUNDS: usize = 32;

pub struct Link<'job, M> {
    pub intake: Arc<Intake<'job, M>>,
    /// Each has no capacity until its first message, and then that of a batch.
    pub outboxes: Vec<Vec<M>>,
    inbox: Vec<M>,
    sent: Vec<u64>,
    meetings: u64,
    me: usize,
    ring_len: usize,
}

impl<'job, M: Pod> Link<'job, M> {
    #[track_caller]
    pub fn new(team: &mut Team<'job>) -> Result<Self, Error> {
        let pes = team.size();
        let batch = (ALL_BATCHES / pes).clamp(SMALLEST_BATCH, LARGEST_BATCH).div_ceil(size_of::<M>());
        let ring_len = batch * BATCHES_IN_RING;
        let rings = team.array_uncleared(pes * ring_len)?;
        let counts = match team.atomics(2 * pes + ROUNDS) {
            Ok(counts) => counts,
            Err(error) => {
                rings.free(team);
                return Err(error);
            }
        };
        let (outboxes, inbox) = (vec![Vec::new(); pes], vec![M::zeroed(); batch]);
        let intake = Arc::new(Intake::new(rings, counts, pes));
        Ok(Self { intake, outboxes, inbox, sent: vec![0; pes], meetings: 0, me: team.me(), ring_len })
    }

    #[track_caller]
    pub fn free(self, team: &mut Team) {
        let Intake { rings, counts, .. } = Arc::into_inner(self.intake).expect("no exchange is open");
        rings.free(team);
        counts.free(team);
    }

    pub fn pes(&self) -> usize {
        self.outboxes.len()
    }

    pub fn batch_len(&self) -> usize {
        self.inbox.len()
    }

    /// How many messages are in our ring on `pe`, as far as we know.
    pub fn unhandled(&self, pe: usize) -> usize {
        (self.sent[pe] - self.intake.counts.observe(self.pes() + pe)) as usize
    }

    pub fn has_room(&self, pe: usize) -> bool {
        self.unhandled(pe) + self.outboxes[pe].len() <= self.ring_len
    }

    /// Empties the outbox for `pe`, whose ring has room.
    pub fn post(&mut self, pe: usize) {
        let (outbox, position) = (&mut self.outboxes[pe], self.sent[pe] as usize % self.ring_len);
        let ring = self.intake.rings.at(pe).slice(self.me * self.ring_len..);
        let (before_wrap, after_wrap) = outbox.split_at(outbox.len().min(self.ring_len - position));
        ring.write(position, before_wrap);
        ring.write(0, after_wrap);
        self.sent[pe] += outbox.len() as u64;
        outbox.clear();
        fence();
        self.intake.counts.at(pe).store(self.me, self.sent[pe]);
    }

    /// Hands over the messages that have arrived, with their senders.
    #[inline]
    pub fn drain(&mut self, handler: impl FnMut(usize, M)) {
        self.intake.drain(&mut self.inbox, handler);
    }

    /// Starts a meeting of all members, which is a barrier that leaves them free to drain, and returns its rounds.
    pub fn start_meeting(&mut self) -> std::ops::Range<usize> {
        self.meetings += 1;
        0..self.pes().next_power_of_two().ilog2() as usize
    }

    pub fn arrive(&self, round: usize) {
        self.intake.counts.at((self.me + (1 << round)) % self.pes()).add(2 * self.pes() + round, 1);
    }

    pub fn has_met(&self, round: usize) -> bool {
        self.intake.counts.observe(2 * self.pes() + round) >= self.meetings
    }
}
