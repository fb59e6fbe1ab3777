//! Two ports on loopback. The limits of the first are changed to those of providers that demand more.

use std::time::{Duration, Instant};

use super::*;
use crate::tests::loopback;

const MESSAGE_LEN: usize = 4096;
const MEMORY: usize = 5 << 20;

struct Rig {
    ours: Port<usize>,
    theirs: Port<usize>,
    memory: Vec<u8>,
    remote: RmaAddress,
}

impl Rig {
    fn new(change: impl FnOnce(&mut Limits)) -> Rig {
        let offer = &loopback(false)[0];
        let (mut ours, theirs) = (Endpoint::open_for_rma(offer, 1).unwrap(), Endpoint::open(offer, 1).unwrap());
        change(&mut ours.limits);
        let (name, mut memory) = (theirs.name().unwrap(), vec![0; MEMORY]);
        let mut ours = Port::for_rma(ours, MESSAGE_LEN).unwrap();
        let mut theirs = Port::new(theirs, MESSAGE_LEN).unwrap();
        ours.add_peer(&name).unwrap();
        // SAFETY: no operation outlives the rig.
        let remote = unsafe { theirs.register(memory.as_mut_ptr(), MEMORY, Access::Remote) }.unwrap().remote();
        Rig { ours, theirs, memory, remote }
    }

    fn at(&self, offset: usize) -> RmaAddress {
        RmaAddress { address: self.remote.address + offset as u64, ..self.remote }
    }

    /// The tokens of all that is under way, sorted.
    fn complete(&mut self) -> Vec<usize> {
        let (mut tokens, deadline) = (Vec::new(), Instant::now() + Duration::from_secs(20));
        while self.ours.under_way() > 0 {
            assert!(Instant::now() < deadline && self.ours.take_failure().is_none() && !self.theirs.poll());
            tokens.extend(self.ours.next_completed().map(|(_, token)| token));
        }
        tokens.sort();
        tokens
    }

    fn transfer(&mut self, rma: Rma, private: &mut [u8], offset: usize, token: usize) {
        let local = Local { ptr: private.as_mut_ptr(), len: private.len(), descriptor: std::ptr::null_mut() };
        // SAFETY: each test completes it before it drops the buffer.
        unsafe { self.ours.start(0, rma, local, self.at(offset), token) };
    }

    fn regions(&self) -> usize {
        self.ours.endpoint.objects.regions.len()
    }
}

fn demand_regions(limits: &mut Limits) {
    (limits.local_regions, limits.takes_descriptors) = (true, true);
}

fn pattern(len: usize, seed: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|index| (index + seed) as u8).collect();
    let mut bytes = period.repeat(len.div_ceil(251));
    bytes.truncate(len);
    bytes
}

const WRITE: Rma = Rma::Write { delivered: true };

#[test]
fn private_memory_is_moved_whatever_the_provider_demands() {
    for (demands, caches) in [(false, false), (true, false), (true, true)] {
        let mut rig = Rig::new(|limits| {
            (limits.local_regions, limits.takes_descriptors, limits.caches_registrations) = (demands, demands, caches);
        });
        let at_rest = rig.ours.buffer_bytes_in_use();
        for len in [1, 513, MESSAGE_LEN, MESSAGE_LEN + 1, 128 << 10, (128 << 10) + 1, MEMORY - 3] {
            let (mut source, mut copy) = (pattern(len, len), vec![0; len]);
            rig.transfer(WRITE, &mut source, 3, 1);
            rig.transfer(Rma::Read, &mut copy, 3, 2);
            assert_eq!(rig.complete(), [1, 2]);
            assert!(rig.memory[3..][..len] == source && copy == source, "{len} bytes, {demands}, {caches}");
        }
        assert_eq!((rig.ours.buffer_bytes_in_use(), rig.ours.pieces), (at_rest, 0));
    }
}

#[test]
fn without_a_cache_a_repeat_registers_nothing_and_sees_new_pages() {
    let (mut rig, mut regions) = (Rig::new(demand_regions), None);
    for round in 0..3 {
        // Each round's mapping is likely to take the address of the last.
        let mut source = memmap2::MmapMut::map_anon(MEMORY).unwrap();
        source.copy_from_slice(&pattern(MEMORY, round));
        rig.transfer(WRITE, &mut source, 0, round);
        assert_eq!(*regions.get_or_insert(rig.regions()), rig.regions());
        assert_eq!(rig.complete(), [round]);
        assert!(rig.memory[..] == source[..]);
        assert_eq!(regions, Some(rig.regions()));
    }
}

#[test]
fn nothing_overtakes_the_last_piece_of_a_copy() {
    let (mut rig, mut source) = (Rig::new(demand_regions), pattern(MEMORY, 0));
    rig.transfer(WRITE, &mut source, 0, 1);
    assert!(!rig.ours.inject_write(0, b"too soon", rig.at(MEMORY - 8)));
    rig.ours.write_now(0, b"the last", rig.at(MEMORY - 8), true, 2);
    assert_eq!(rig.complete(), [1, 2]);
    assert_eq!(&rig.memory[MEMORY - 8..], b"the last");
}

#[test]
fn short_writes_keep_their_order_alone_and_in_bursts() {
    let mut rig = Rig::new(|limits| (limits.takes_bursts, limits.transmit_depth) = (true, 24));
    for (round, is_burst) in [false, false, true].into_iter().enumerate() {
        if is_burst {
            rig.ours.hold();
        }
        // Each covers the start of the one before it, and the lengths pass the limit of an injection.
        let lens = || (1..=40).rev().map(|step| 8 * step);
        for len in lens() {
            rig.ours.write_now(0, &vec![(len / 8 + round) as u8; len], rig.at(0), true, len);
        }
        rig.ours.release();
        assert!(rig.complete().into_iter().eq(lens().rev()));
        assert!((0..320).all(|index| usize::from(rig.memory[index]) == index / 8 + 1 + round));
    }
    assert_eq!(rig.ours.spare.len(), 40, "operations are reused");
}

#[test]
fn a_read_finds_an_injected_write_in_place() {
    let (mut rig, mut word) = (Rig::new(|_| ()), [0; 8]);
    assert!(rig.ours.limits().order.read_after_write);
    // The first operation makes the connection.
    rig.transfer(Rma::Read, &mut word, 0, 0);
    rig.complete();
    assert!(rig.ours.inject_write(0, b"injected", rig.at(16)));
    rig.transfer(Rma::Read, &mut word, 16, 1);
    assert_eq!((rig.complete(), &word), (vec![1], b"injected"));
    rig.ours.close();
}
