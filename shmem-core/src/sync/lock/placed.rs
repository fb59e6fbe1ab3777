//! Locks that live on a chosen PE: one word there, which need not exist on any other PE.
//!
//! The word holds the tail of the queue. A thread borrows its node from its PE's control block, so the queue's links
//! name a PE and one of its nodes.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use rustc_hash::FxHashMap;

use super::{Error, IN_USE, NEXT, PlacedLock, Queue};
use crate::data::atomic::Atomic;
use crate::event::LockStep;
use crate::memory::control::{Control, LOCK_NODES};
use crate::net::{Outgoing, ProducerLock, Sharing};
use crate::os::process::this_thread;
use crate::rma::remote::Remote;
use crate::{Ctx, Team, fail};

/// Which of a PE's nodes are lent. A mutex here would take more locked instructions than the lock itself does.
pub struct Nodes(ProducerLock<Books>);

impl Default for Nodes {
    fn default() -> Self {
        Self(ProducerLock::new(Books::default(), Sharing::THREADS))
    }
}

#[derive(Default)]
struct Books {
    /// Nodes from here up have never been lent.
    unused: usize,
    returned: Vec<usize>,
    /// The node of each lock that this PE holds, and who took it, by the lock's address and PE.
    held: FxHashMap<(usize, i32), (usize, libc::pthread_t)>,
}

impl Books {
    /// Takes back the node of a lock that was freed while held, so that nobody queues behind the node any more.
    fn recover(&mut self, control: &Control, node: usize) {
        // Relaxed: the lock round `self` orders this before the node's next use.
        control.lock_nodes[node].store(0, Relaxed);
        self.returned.push(node);
    }
}

impl Nodes {
    /// Takes every node back, once no PE uses a lock.
    pub fn close_session(&self, control: &Control) {
        // Relaxed: the barrier that opens the next session orders these stores.
        control.lock_nodes.iter().take(self.0.with(std::mem::take).unused).for_each(|node| node.store(0, Relaxed));
    }
}

impl PlacedLock {
    /// If the holder has departed, the caller has the lock in its place, and may clear it for those behind.
    pub fn set(self) -> Result<(), Error> {
        self.announce(Some(self.home), LockStep::Set);
        // If the word is 0, its memory was freed while this thread held the lock, and has become a new lock since.
        if self.holder().is_some_and(|holder| holder == this_thread()) && self.update_tail(Atomic::Or(0)) != 0 {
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
            self.with_books(|books| books.returned.push(waiter.node));
            self.refuse(Some(self.home));
        }
        Ok(acquired)
    }

    /// Completes the default context first.
    pub fn clear(self) -> Result<(), Error> {
        self.announce(Some(self.home), LockStep::Clear);
        let held = self.with_books(|books| books.held.remove(&self.key()));
        let (node, _) = held.ok_or(Error::NotHeld(self.tail.addr(), Some(self.home)))?;
        Ctx::DEFAULT.complete(self.runtime);
        Waiter { lock: self, node }.release()?;
        self.with_books(|books| books.returned.push(node));
        Ok(())
    }

    /// Whether any thread of this PE holds it.
    #[inline]
    pub fn is_held(self) -> bool {
        self.holder().is_some()
    }

    #[inline]
    fn holder(self) -> Option<libc::pthread_t> {
        self.with_books(|books| books.held.get(&self.key()).map(|&(_, holder)| holder))
    }

    #[inline(always)]
    fn with_books<R>(self, work: impl FnOnce(&mut Books) -> R) -> R {
        self.runtime.lock_nodes.0.with(work)
    }

    fn key(self) -> (usize, i32) {
        (self.tail.addr(), self.home)
    }

    fn borrow_node(self) -> Result<Waiter, Error> {
        self.with_books(|books| {
            if let Some(node) = books.returned.pop() {
                return Ok(Waiter { lock: self, node });
            }
            let (node, limit) = (books.unused, LOCK_NODES.min(NEXT as usize / self.runtime.placement.pes()));
            if node >= limit {
                return Err(Error::TooMany(limit));
            }
            books.unused += 1;
            Ok(Waiter { lock: self, node })
        })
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
        self.lock.with_books(|books| {
            // We have the lock, so any other record here is that of an earlier lock in the same memory.
            if let Some((stale, _)) = books.held.insert(self.lock.key(), (self.node, this_thread())) {
                books.recover(self.lock.runtime.control(), stale);
            }
        });
    }
}

// Each write to a node releases and each read acquires, pairing with the other users of the node.
impl Queue for Waiter {
    fn me(&self) -> u32 {
        let placement = self.lock.runtime.placement;
        (self.node * placement.pes() + placement.me) as u32 + 1
    }

    #[inline(always)]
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
    let is_freed = |&(address, pe): &(usize, i32), _: &mut _| {
        addresses.contains(&address) && team.members.rank_of(pe as usize).is_some()
    };
    let books = &team.runtime.lock_nodes.0;
    let held = books.with(|books| Vec::from_iter(books.held.extract_if(is_freed)));
    free();
    books.with(|books| held.into_iter().for_each(|(_, (node, _))| books.recover(team.runtime.control(), node)));
}
