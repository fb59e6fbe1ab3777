//! Locks that live on a chosen PE: one word there, which need not exist on any other PE.
//!
//! The word holds the tail of the queue. A thread borrows its node from its PE's control block, so the queue's links
//! name a PE and one of its nodes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::{Error, IN_USE, NEXT, PlacedLock, Queue};
use crate::data::atomic::Atomic;
use crate::event::LockStep;
use crate::memory::control::{Control, LOCK_NODES};
use crate::net::Outgoing;
use crate::os::process::this_thread;
use crate::rma::remote::Remote;
use crate::{Ctx, Team, fail};

/// Which of a PE's nodes are lent.
#[derive(Default)]
pub struct Nodes {
    /// Nodes from here up have never been lent.
    unused: usize,
    returned: Vec<usize>,
    /// The node of each lock that this PE holds, and who took it, by the lock's address and PE.
    held: BTreeMap<(usize, i32), (usize, libc::pthread_t)>,
}

impl Nodes {
    /// Takes back the node of a lock that was freed while held, so that nobody queues behind the node any more.
    fn recover(&mut self, control: &Control, node: usize) {
        // Relaxed: the mutex round `self` orders this before the node's next use.
        control.lock_nodes[node].store(0, Relaxed);
        self.returned.push(node);
    }

    /// Takes every node back, once no PE uses a lock.
    pub fn close_session(&mut self, control: &Control) {
        // Relaxed: the barrier that opens the next session orders these stores.
        control.lock_nodes.iter().take(std::mem::take(self).unused).for_each(|node| node.store(0, Relaxed));
    }
}

impl PlacedLock {
    /// If the holder has departed, the caller has the lock in its place, and may clear it for those behind.
    pub fn set(self) -> Result<(), Error> {
        self.announce(Some(self.home), LockStep::Set);
        let held = self.runtime.lock_nodes.lock().held.get(&self.key()).copied();
        // If the word is 0, its memory was freed while this thread held the lock, and has become a new lock since.
        if held.is_some_and(|(_, holder)| holder == this_thread()) && self.update_tail(Atomic::Or(0)) != 0 {
            return Err(Error::HeldAlready(self.tail.addr(), self.home));
        }
        let waiter = self.borrow_node()?;
        let result = waiter.acquire();
        waiter.record_as_holder();
        result
    }

    /// Returns whether it took the lock.
    pub fn try_set(self) -> Result<bool, Error> {
        self.announce(Some(self.home), LockStep::Try);
        let waiter = self.borrow_node()?;
        let acquired = waiter.try_acquire();
        if acquired {
            waiter.record_as_holder();
        } else {
            self.runtime.lock_nodes.lock().returned.push(waiter.node);
            self.refuse(Some(self.home));
        }
        Ok(acquired)
    }

    /// Completes the default context first.
    pub fn clear(self) -> Result<(), Error> {
        self.announce(Some(self.home), LockStep::Clear);
        let held = self.runtime.lock_nodes.lock().held.remove(&self.key());
        let (node, _) = held.ok_or(Error::NotHeld(self.tail.addr(), Some(self.home)))?;
        Ctx::DEFAULT.complete(self.runtime);
        Waiter { lock: self, node }.release()?;
        self.runtime.lock_nodes.lock().returned.push(node);
        Ok(())
    }

    fn key(self) -> (usize, i32) {
        (self.tail.addr(), self.home)
    }

    fn borrow_node(self) -> Result<Waiter, Error> {
        let limit = LOCK_NODES.min(NEXT as usize / self.runtime.placement.pes());
        let mut nodes = self.runtime.lock_nodes.lock();
        let node = nodes.returned.pop().unwrap_or(nodes.unused);
        if node >= limit {
            return Err(Error::TooMany(limit));
        }
        nodes.unused = nodes.unused.max(node + 1);
        Ok(Waiter { lock: self, node })
    }

    /// The PE and the node that a link names.
    fn follow(self, link: u32) -> (usize, usize) {
        let (index, pes) = (link as usize - 1, self.runtime.placement.pes());
        if index / pes >= LOCK_NODES {
            let lock = format_args!("the lock at {:p} on PE {}", self.tail, self.home);
            fail(self.routine, format_args!("{lock} is corrupt: set it to 0 before its first use"));
        }
        (index % pes, index / pes)
    }
}

/// A thread's place in a lock's queue.
struct Waiter {
    lock: PlacedLock,
    node: usize,
}

impl Waiter {
    fn own_node(&self) -> &AtomicU32 {
        &self.lock.runtime.control().lock_nodes[self.node]
    }

    fn record_as_holder(&self) {
        let mut nodes = self.lock.runtime.lock_nodes.lock();
        // We have the lock, so any other record here is that of an earlier lock in the same memory.
        if let Some((stale, _)) = nodes.held.insert(self.lock.key(), (self.node, this_thread())) {
            nodes.recover(self.lock.runtime.control(), stale);
        }
    }
}

// Each write to a node releases and each read acquires, pairing with the other users of the node.
impl Queue for Waiter {
    fn me(&self) -> u32 {
        let placement = self.lock.runtime.placement;
        (self.node * placement.pes() + placement.me) as u32 + 1
    }

    fn update_tail(&self, op: Atomic<u32>) -> u32 {
        self.lock.update_tail(op)
    }

    fn claim_node(&self) -> bool {
        self.own_node().compare_exchange(0, IN_USE, AcqRel, Acquire).is_ok()
    }

    fn clear_own_node(&self) {
        self.own_node().store(0, Release);
    }

    fn read_own_node(&self) -> u32 {
        self.own_node().load(Acquire)
    }

    fn set_bits_in_node(&self, link: u32, bits: u32) {
        let (PlacedLock { routine, runtime, .. }, (pe, node)) = (self.lock, self.lock.follow(link));
        if let Some(control) = runtime.placement.slot_of(pe).map(|slot| runtime.space.control(slot)) {
            control.lock_nodes[node].fetch_or(bits, Release);
            return control.wake();
        }
        let offset = runtime.space.layout.globals + std::mem::offset_of!(Control, lock_nodes) + 4 * node;
        let update = Outgoing::update(offset, Atomic::Or(bits.into()), 4);
        Remote { routine, runtime, stream: &runtime.stream, pe }.notify(update);
    }

    fn await_own_node(&self, from: Option<u32>, accept: impl Fn(u32) -> bool) -> Result<u32, Error> {
        self.lock.await_node(self.own_node(), Some(self.lock.home), from.map(|link| self.lock.follow(link).0), accept)
    }
}

/// Runs `free`, which waits until no member of the team uses the locks at `addresses` and frees their memory. Then takes
/// back the nodes with which this PE still held any.
pub fn freeing(addresses: Range<usize>, team: &Team, free: impl FnOnce()) {
    // The records go first, because another thread may have new locks at these addresses as soon as they are free.
    let (nodes, keys) = (&team.runtime.lock_nodes, (addresses.start, 0)..(addresses.end, 0));
    let on_member = |&(_, pe): &(usize, i32), _: &mut _| team.members.rank_of(pe as usize).is_some();
    let held: Vec<_> = nodes.lock().held.extract_if(keys, on_member).collect();
    free();
    for (_, (node, _)) in held {
        nodes.lock().recover(team.runtime.control(), node);
    }
}
