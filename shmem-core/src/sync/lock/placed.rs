//! Locks that live on a chosen PE: one word there, which need not exist on any other PE.
//!
//! The word holds the tail of the queue. A thread borrows its node from its PE's control block, so the queue's links
//! name a PE and one of its nodes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering;

use nix::sys::pthread::{Pthread, pthread_self};
use parking_lot::Mutex;

use super::{NEXT, Words};
use crate::data::atomic::Atomic;
use crate::event::{self, Event};
use crate::memory::control::{Control, LOCK_NODES};
use crate::net::ActiveMessage;
use crate::rma::remote::Remote;
use crate::runtime::Runtime;
use crate::{Ctx, Routine, Team, fail};

struct Nodes {
    /// Nodes from here up have never been lent.
    unused: usize,
    returned: Vec<usize>,
    /// The node of each lock that this PE holds, and who took it, by the lock's address and PE.
    held: BTreeMap<(usize, i32), (usize, Pthread)>,
}

impl Nodes {
    const NONE_LENT: Self = Self { unused: 0, returned: Vec::new(), held: BTreeMap::new() };

    /// Takes back the node of a lock that was freed while held, so that nobody queues behind the node any more.
    fn recover(&mut self, runtime: &Runtime, node: usize) {
        // Relaxed: the mutex orders this before the node's next use.
        runtime.control().lock_nodes[node].store(0, Ordering::Relaxed);
        self.returned.push(node);
    }
}

static NODES: Mutex<Nodes> = Mutex::new(Nodes::NONE_LENT);

struct Lock {
    routine: Routine,
    runtime: &'static Runtime,
    tail: *mut u32,
    home: i32,
    node: usize,
}

impl Lock {
    fn with_free_node(routine: Routine, word: *mut u64, home: i32) -> Self {
        let runtime = Runtime::get(routine);
        let most = LOCK_NODES.min(NEXT as usize / runtime.placement.pes());
        let mut nodes = NODES.lock();
        let node = nodes.returned.pop().unwrap_or(nodes.unused);
        nodes.unused = nodes.unused.max(node + 1);
        drop(nodes);
        if node >= most {
            fail(routine, format_args!("this PE holds {most} locks, which is the limit: clear some first"));
        }
        Self { routine, runtime, tail: word.cast(), home, node }
    }

    fn record_as_held(&self) {
        let mut nodes = NODES.lock();
        // We have the lock, so any other record here is that of an earlier lock in the same memory.
        if let Some((stale, _)) = nodes.held.insert((self.tail.addr(), self.home), (self.node, pthread_self())) {
            nodes.recover(self.runtime, stale);
        }
    }

    /// False if the word is 0, as when it was freed while this node held it and has become a new lock since.
    fn may_be_queued(&self) -> bool {
        self.update_tail(Atomic::Or(0)) != 0
    }

    /// The PE and the node that a link names.
    fn follow(&self, link: u32) -> (usize, usize) {
        let (index, pes) = (link as usize - 1, self.runtime.placement.pes());
        if index / pes >= LOCK_NODES {
            let lock = format_args!("the lock at {:p} on PE {}", self.tail, self.home);
            fail(self.routine, format_args!("{lock} is corrupt: set it to 0 before its first use"));
        }
        (index % pes, index / pes)
    }
}

impl Words for Lock {
    fn me(&self) -> u32 {
        (self.node * self.runtime.placement.pes() + self.runtime.placement.me) as u32 + 1
    }

    fn update_tail(&self, op: Atomic<u32>) -> u32 {
        // SAFETY: there is no local buffer.
        unsafe { Ctx::DEFAULT.fetch_atomic(self.routine, op, self.tail, self.home) }
    }

    fn update_own_node(&self, op: Atomic<u32>) -> u32 {
        // SAFETY: the node is an atomic of this width.
        unsafe { op.to_words().apply(self.runtime.control().lock_nodes[self.node].as_ptr().cast(), 4, true) as u32 }
    }

    fn set_bits_in_node(&self, link: u32, bits: u32) {
        let (runtime, (pe, node)) = (self.runtime, self.follow(link));
        if let Some(control) = runtime.placement.slot_of(pe).map(|slot| runtime.space.control(slot)) {
            // Release pairs with the load in `await_own_node`.
            control.lock_nodes[node].fetch_or(bits, Ordering::Release);
            return control.wake();
        }
        let offset = runtime.space.layout.globals + std::mem::offset_of!(Control, lock_nodes) + 4 * node;
        let record = ActiveMessage::Atomic { offset, op: Atomic::Or(bits.into()), width: 4, into: None };
        // SAFETY: there is no local buffer.
        unsafe { Remote { routine: self.routine, runtime, stream: &runtime.stream, pe }.post(record) };
        Ctx::DEFAULT.flush(self.routine);
    }

    fn await_own_node(&self, link: Option<u32>, accept: impl Fn(u32) -> bool) -> u32 {
        let node = &self.runtime.control().lock_nodes[self.node];
        let place = (self.tail.addr(), Some(self.home));
        super::await_node(self.routine, self.runtime, node, place, link.map(|link| self.follow(link).0), accept)
    }
}

/// Takes the lock that is `word` on `pe`. Locks are granted in order of arrival.
pub unsafe fn acquire_at(routine: Routine, word: *mut u64, pe: i32) {
    event::emit(routine, || Event::Lock);
    let held = NODES.lock().held.get(&(word.addr(), pe)).copied();
    if let Some((node, holder)) = held
        && holder == pthread_self()
        && (Lock { routine, runtime: Runtime::get(routine), tail: word.cast(), home: pe, node }).may_be_queued()
    {
        fail(routine, format_args!("this thread holds the lock at {word:p} on PE {pe} already: clear it first"));
    }
    let lock = Lock::with_free_node(routine, word, pe);
    lock.acquire();
    lock.record_as_held();
}

pub unsafe fn try_acquire_at(routine: Routine, word: *mut u64, pe: i32) -> bool {
    event::emit(routine, || Event::Lock);
    let lock = Lock::with_free_node(routine, word, pe);
    let acquired = lock.try_acquire();
    if acquired {
        lock.record_as_held();
    } else {
        NODES.lock().returned.push(lock.node);
        crate::rma::wait::idle(routine);
    }
    acquired
}

/// Completes the default context first.
pub unsafe fn release_at(routine: Routine, word: *mut u64, pe: i32) {
    event::emit(routine, || Event::Lock);
    let runtime = Runtime::get(routine);
    let held = NODES.lock().held.remove(&(word.addr(), pe));
    let Some((node, _)) = held else {
        fail(routine, format_args!("this PE does not hold the lock at {word:p} on PE {pe}: set it first"))
    };
    Ctx::DEFAULT.complete(runtime);
    Lock { routine, runtime, tail: word.cast(), home: pe, node }.release();
    NODES.lock().returned.push(node);
}

/// Runs `free`, which waits until no member of the team uses the locks at `addresses` and frees their memory. Then takes
/// back the nodes with which this PE still held any.
pub fn freeing(addresses: Range<usize>, team: &Team, free: impl FnOnce()) {
    // The records go first, because another thread may have new locks at these addresses as soon as they are free.
    let keys = (addresses.start, 0)..(addresses.end, 0);
    let on_member = |&(_, pe): &(usize, i32), _: &mut _| team.members.rank_of(pe as usize).is_some();
    let held: Vec<_> = NODES.lock().held.extract_if(keys, on_member).collect();
    free();
    for (_, (node, _)) in held {
        NODES.lock().recover(team.runtime, node);
    }
}

/// Takes every node back, once no PE uses a lock.
pub fn close_session(runtime: &Runtime) {
    let lent = std::mem::replace(&mut *NODES.lock(), Nodes::NONE_LENT).unused;
    // Relaxed: the barrier that opens the next session orders these stores.
    runtime.control().lock_nodes.iter().take(lent).for_each(|node| node.store(0, Ordering::Relaxed));
}
