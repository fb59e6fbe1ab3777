//! Which aggregation buffer a context's message joins: that of its target, or that of its target's host.
//!
//! A context with a few partners sends *direct*, since a partner is likely to be waiting while its gateway computes. One
//! that scatters its messages sends *by host*. All its messages go one way, so those for a PE stay in order. To *change*
//! the way, the routes close, the context completes all that it has begun, and they open again.

use rustc_hash::FxHashMap;

use super::ActiveMessage;
use super::aggregation::Producer;
use super::gateways::Gateways;
use crate::tuning::{MAX_DIRECT_TARGETS, WATCHED_SENDS};

/// What routes need to know of the job.
pub struct Map {
    pub pes: usize,
    /// The capacity of an aggregation buffer, and of its reply.
    pub batch_len: usize,
    pub gateways: Option<Gateways>,
}

/// A message's buffer, and what to add to its offset to name its target there.
pub type Route<'a> = (&'a mut Producer, usize);

#[derive(Default)]
pub struct Routes {
    /// For each PE, one more than the index of its producer and its `Gateways::label`; or zeros until it is a target.
    table: Vec<[u32; 2]>,
    producers: Vec<Producer>,
    /// The producers' indices, by the PE that they send to.
    indices: FxHashMap<usize, u32>,
    /// Messages for lower offsets miss the table. It is the greatest `usize` while the routes are closed.
    floor: usize,
    slot_shift: u32,
    is_by_host: bool,
    /// Whether the context has named memory that no gateway reaches.
    must_be_direct: bool,
    /// How many changes have been made.
    changes: u64,
    /// How many entries of the table are set, and how many sends that has been watched for.
    targets: usize,
    sends: u32,
    /// How many such watches have ended. Each lasts twice as long as the one before, up to a limit.
    watches: u32,
}

impl Routes {
    /// The route, if it is known and open.
    #[inline(always)]
    pub fn find(&mut self, pe: usize, message: &ActiveMessage) -> Option<Route<'_>> {
        if message.offset().unwrap_or(0) < self.floor {
            return None;
        }
        let [number, label] = *self.table.get(pe)?;
        Some((self.producers.get_mut((number as usize).wrapping_sub(1))?, (label as usize) << self.slot_shift))
    }

    /// Makes the route if need be. `None` means that a change is due first.
    pub fn open(&mut self, map: &Map, pe: usize, message: &ActiveMessage) -> Option<Route<'_>> {
        if self.table.is_empty() {
            self.table = vec![[0; 2]; map.pes];
        }
        let is_new = self.table[pe][0] == 0;
        if let Some(gateways) = &map.gateways {
            self.must_be_direct |= message.offset().is_none_or(|offset| offset < gateways.first_shared);
            // A context starts by host, so that one that scatters never makes a connection that it does not need.
            let scatters = self.changes == 0 || is_new && self.targets == MAX_DIRECT_TARGETS;
            if if self.is_by_host { self.must_be_direct } else { scatters && !self.must_be_direct } {
                self.close();
            }
        }
        if self.due_change().is_some() {
            return None;
        }
        if is_new {
            let (next_hop, label) = self.next_hop(map, pe);
            let index = *self.indices.entry(next_hop).or_insert_with(|| {
                self.producers.push(Producer::new(next_hop, map.batch_len));
                self.producers.len() as u32 - 1
            });
            self.table[pe] = [index + 1, label];
            self.targets += 1;
        }
        let [number, label] = self.table[pe];
        Some((&mut self.producers[number as usize - 1], (label as usize) << self.slot_shift))
    }

    fn next_hop(&self, map: &Map, pe: usize) -> (usize, u32) {
        match &map.gateways {
            Some(gateways) if self.is_by_host => (gateways.gateway(pe), gateways.label(pe)),
            _ => (pe, 0),
        }
    }

    /// The producer that has taken the messages for `pe`, if any has.
    pub fn producer(&mut self, map: &Map, pe: usize) -> Option<&mut Producer> {
        let index = *self.indices.get(&self.next_hop(map, pe).0)?;
        Some(&mut self.producers[index as usize])
    }

    pub fn producers(&mut self) -> &mut [Producer] {
        &mut self.producers
    }

    /// Counts a lone message or the start of a batch. After many that went to few PEs, a change to direct is due.
    pub fn count_send(&mut self, map: &Map) {
        if !self.is_by_host || map.gateways.as_ref().is_some_and(|gateways| gateways.are_forced) {
            return;
        }
        self.sends += 1;
        if self.sends >= WATCHED_SENDS.start << self.watches {
            self.watches += u32::from(WATCHED_SENDS.start << self.watches < WATCHED_SENDS.end);
            if self.targets <= MAX_DIRECT_TARGETS {
                self.close();
            }
            self.forget_targets();
        }
    }

    fn forget_targets(&mut self) {
        (self.table, self.targets, self.sends) = (Vec::new(), 0, 0);
    }

    fn close(&mut self) {
        self.floor = usize::MAX;
    }

    /// The number of the change that keeps the routes closed, if one does.
    pub fn due_change(&self) -> Option<u64> {
        (self.floor == usize::MAX).then_some(self.changes)
    }

    /// Makes the change that is due, once all messages have been carried out. Returns whether they now go by host.
    pub fn change(&mut self, gateways: &Gateways) -> bool {
        self.is_by_host = !self.is_by_host && !self.must_be_direct;
        // Messages that name no memory count as offset 0, and must not find a gateway.
        self.floor = if self.is_by_host { gateways.first_shared.max(1) } else { 0 };
        (self.producers, self.indices) = Default::default();
        (self.slot_shift, self.changes) = (gateways.slot_shift, self.changes + 1);
        self.forget_targets();
        self.is_by_host
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::BTreeSet;

    use fastrand::Rng;

    use super::super::gateways::tests::{LAYOUT, blocks, gateways};
    use super::*;

    /// PE 0 of 8 hosts of 32 PEs, each of whose messages leaves alone.
    struct Sender {
        map: Map,
        routes: Routes,
        /// The PEs that it has sent to.
        connections: BTreeSet<usize>,
        /// The way that each PE's messages have gone since the last change.
        ways: FxHashMap<usize, usize>,
    }

    impl Sender {
        fn new() -> Self {
            let map = Map { pes: 256, batch_len: 4096, gateways: gateways(&blocks(&[32; 8]), 0, None) };
            Self { map, routes: Routes::default(), connections: BTreeSet::new(), ways: FxHashMap::default() }
        }

        /// Returns the PE that gets the message.
        fn send(&mut self, pe: usize, offset: usize) -> usize {
            let message = ActiveMessage::Get { offset, into: std::ptr::null_mut(), len: 8 };
            let plain = |(producer, added): Route| (producer.buffer().pe, added);
            let (next_hop, added) = loop {
                let known = self.routes.find(pe, &message).map(plain);
                let Some(route) = self.routes.open(&self.map, pe, &message).map(plain) else {
                    assert!(known.is_none() && self.routes.due_change().is_some());
                    self.routes.change(self.map.gateways.as_ref().unwrap());
                    self.ways.clear();
                    continue;
                };
                assert!(known.is_none_or(|known| known == route));
                break route;
            };
            let named = (added >> self.routes.slot_shift).checked_sub(1).map_or(next_hop, |slot| next_hop + slot);
            assert!(named == pe && (offset >= LAYOUT.globals || next_hop == pe));
            assert_eq!(*self.ways.entry(pe).or_insert(next_hop), next_hop, "a message may overtake another");
            self.routes.count_send(&self.map);
            assert_eq!(self.routes.producer(&self.map, pe).unwrap().buffer().pe, next_hop);
            self.connections.insert(next_hop);
            next_hop
        }
    }

    const HEAP: usize = 1 << 25;

    #[test]
    fn scattered_messages_need_a_connection_and_a_buffer_for_each_host() {
        let (mut sender, mut rng) = (Sender::new(), Rng::with_seed(1));
        (0..50_000).for_each(|_| _ = sender.send(rng.usize(32..256), HEAP));
        assert_eq!((sender.connections.len(), sender.routes.producers.len(), sender.routes.changes), (7, 7, 1));
    }

    #[test]
    fn partners_come_to_be_reached_direct_and_phases_seldom_cost_a_change() {
        let (mut sender, mut rng) = (Sender::new(), Rng::with_seed(2));
        let direct = (0..1000).filter(|round| sender.send(33 + round % 26, HEAP) == 33 + round % 26).count();
        assert_eq!(direct, 1000 - WATCHED_SENDS.start as usize);
        for _ in 0..200 {
            let targets = if rng.bool() { 33..40 } else { 32..256 };
            (0..rng.usize(..1000)).for_each(|_| _ = sender.send(rng.usize(targets.clone()), HEAP));
            assert!(sender.routes.producers.len() <= MAX_DIRECT_TARGETS);
        }
        assert!(sender.routes.changes < 16, "{} changes", sender.routes.changes);
        (0..2 * WATCHED_SENDS.end).for_each(|_| _ = sender.send(77, HEAP));
        assert_eq!(sender.send(77, HEAP), 77);
    }

    #[test]
    fn variables_that_are_not_shared_are_reached_direct() {
        for seed in 0..20 {
            let (mut sender, mut rng) = (Sender::new(), Rng::with_seed(seed));
            for _ in 0..2000 {
                sender.send(rng.usize(32..256), if rng.u8(..) == 0 { rng.usize(..2) * 64 } else { HEAP });
            }
            assert!(sender.routes.changes <= 2);
        }
    }
}
