//! Posted operations, from the post to the reading of their completions.

use std::collections::{HashSet, VecDeque};

use fastrand::Rng;
use libfabric_sys::*;

use crate::QUEUE_DEPTH;
use crate::adapter::{Link, Request, Target};
use crate::memory::Buffer;
use crate::node::{self, Node};

/// One post in this many is refused.
const REFUSAL_ODDS: u8 = 8;
/// A spot check of registered memory comes once in this many polls.
const SPOT_CHECK_ODDS: u8 = 128;

#[derive(Clone, Copy)]
pub enum Work {
    Receive,
    Send,
    Write { target: Target, delivered: bool },
    Read { target: Target },
    Atomic { target: Target, op: fi_op, operand: Buffer, compare: Buffer },
}

pub struct Operation {
    pub work: Work,
    /// The source or the destination; for an atomic, the result.
    pub buffer: Buffer,
    pub peer: fi_addr_t,
    pub context: usize,
    /// The user's lists that describe the operation, each with what it held at the post.
    pub lists: Vec<(Buffer, Vec<u8>)>,
}

impl Operation {
    /// The completion's flag, which is also the access that `buffer` needs.
    pub fn flag(&self) -> u64 {
        match self.work {
            Work::Receive => FI_RECV,
            Work::Send => FI_SEND,
            Work::Write { .. } => FI_WRITE,
            Work::Read { .. } | Work::Atomic { .. } => FI_READ,
        }
    }

    fn buffers(&self) -> Vec<(Buffer, u64)> {
        let mut buffers = vec![(self.buffer, self.flag())];
        if let Work::Atomic { operand, compare, .. } = self.work {
            buffers.extend([(operand, FI_WRITE), (compare, FI_WRITE)]);
        }
        buffers
    }

    fn require_registered(&self, node: &Node) {
        let memory = node.memory.lock();
        self.buffers().into_iter().for_each(|(buffer, right)| memory.require_local(buffer, right));
    }

    fn require_untouched(&self) {
        let context = self.context;
        require!(room(context).load() == mark(context), "context {context:#x} was moved or overwritten while in use");
        let kept = self.lists.iter().all(|(list, posted)| list.load() == *posted);
        require!(kept, "an operation's iovec or descriptor list changed while in use");
    }
}

/// The provider's part of a context.
fn room(context: usize) -> Buffer {
    Buffer { start: context, len: size_of::<fi_context2>(), descriptor: 0 }
}

/// What a context holds while in use. Its first word tells where it belongs.
fn mark(context: usize) -> Vec<u8> {
    (!context).to_ne_bytes().repeat(size_of::<fi_context2>() / size_of::<usize>())
}

pub struct Finished {
    pub operation: Operation,
    /// The bytes received, or an error number.
    pub outcome: Result<usize, i32>,
}

pub struct Queues {
    random: Rng,
    pub peers: Vec<Link>,
    pub has_atomics: bool,
    contexts: HashSet<usize>,
    transmits: Vec<Operation>,
    receives: VecDeque<Operation>,
    pub finished: VecDeque<Finished>,
    /// Closing a region under an operation is forgiven only on the way to closing the endpoint.
    lost_a_region: bool,
    armed: bool,
    loses_reads: bool,
}

impl Queues {
    pub fn new() -> Queues {
        Queues {
            random: node::seeded(),
            peers: Vec::new(),
            has_atomics: false,
            contexts: HashSet::new(),
            transmits: Vec::new(),
            receives: VecDeque::new(),
            finished: VecDeque::new(),
            lost_a_region: false,
            armed: false,
            loses_reads: std::env::var_os("STRICT_FABRIC_LOSE_READS").is_some(),
        }
    }

    /// False for -FI_EAGAIN.
    pub fn post(&mut self, node: &Node, operation: Operation) -> bool {
        self.require_regions();
        operation.require_registered(node);
        let (context, is_receive) = (operation.context, matches!(operation.work, Work::Receive));
        require!(is_receive || operation.peer < self.peers.len() as u64, "{} is no peer's address", operation.peer);
        require!(context != 0, "an operation has no context");
        require!(!self.contexts.contains(&context), "context {context:#x} was reused before its completion was read");
        let held = room(context).load();
        let home = !usize::from_ne_bytes(*held.first_chunk().expect("a context has eight words"));
        require!(!self.contexts.contains(&home), "context {home:#x} was moved or overwritten while in use");

        let queued = if is_receive { self.receives.len() } else { self.transmits.len() };
        let accepted = queued < QUEUE_DEPTH && self.random.u8(..REFUSAL_ODDS) != 0;
        // A sleeper must poll for this operation to move, or learn that a retry may succeed.
        if std::mem::take(&mut self.armed) {
            node.wake();
        }
        if accepted {
            self.contexts.insert(context);
            room(context).store(&mark(context));
            if is_receive {
                operation.buffer.store(&vec![0xa5; operation.buffer.len.min(crate::MAX_MESSAGE)]);
                self.receives.push_back(operation);
            } else {
                self.transmits.push(operation);
            }
        }
        accepted
    }

    /// Moves some of the operations, chosen at random.
    pub fn progress(&mut self, node: &Node) {
        self.require_regions();
        if self.random.u8(..SPOT_CHECK_ODDS) == 0 {
            node.memory.lock().spot_check(&mut self.random);
        }
        while !self.transmits.is_empty() && self.random.bool() {
            let operation = self.transmits.swap_remove(self.random.usize(..self.transmits.len()));
            let outcome = self.transmit(node, &operation);
            if !(self.loses_reads && matches!(operation.work, Work::Read { .. })) {
                self.finished.push_back(Finished { operation, outcome });
            }
        }
        let mut inbox = std::mem::take(&mut *node.inbox.lock());
        while !inbox.is_empty() && !self.receives.is_empty() && self.random.bool() {
            let message = inbox.swap_remove(self.random.usize(..inbox.len()));
            let operation = self.receives.pop_front().expect("there is one");
            operation.require_registered(node);
            let (len, room) = (message.len(), operation.buffer.len);
            require!(len <= room, "a message of {len} bytes met a receive of {room}");
            operation.buffer.store(&message);
            self.finished.push_back(Finished { operation, outcome: Ok(len) });
        }
        node.inbox.lock().append(&mut inbox);
    }

    /// Only now are the operation's sources read.
    fn transmit(&mut self, node: &Node, operation: &Operation) -> Result<usize, i32> {
        operation.require_registered(node);
        let buffer = operation.buffer;
        let request = match operation.work {
            Work::Receive => unreachable!("receives have their own queue"),
            Work::Send => Request::Send(buffer.load()),
            Work::Write { target, delivered } => Request::Write { target, data: buffer.load(), delivered },
            Work::Read { target } => Request::Read { target, len: buffer.len },
            Work::Atomic { target, op, operand, compare } => {
                Request::Atomic { target, op, operand: operand.load(), compare: compare.load() }
            }
        };
        buffer.store(&self.peers[operation.peer as usize].carry(&request).map_err(|_| libc::EHOSTUNREACH)?);
        // The length means nothing except in a receive's completion.
        Ok(0xbad)
    }

    /// Hands the first finished operation back to the user.
    pub fn complete(&mut self) -> Option<Finished> {
        let finished = self.finished.pop_front()?;
        finished.operation.require_untouched();
        room(finished.operation.context).store(&[0x5a; size_of::<fi_context2>()]);
        self.contexts.remove(&finished.operation.context);
        Some(finished)
    }

    /// `fi_trywait`.
    pub fn arm(&mut self, node: &Node) -> bool {
        // It fails only when there is nothing to clear.
        let _ = rustix::io::read(&node.wait_fd, &mut [0; 8]);
        let can_match = !self.receives.is_empty() && !node.inbox.lock().is_empty();
        self.armed = self.transmits.is_empty() && self.finished.is_empty() && !can_match;
        self.armed
    }

    pub fn note_closed_region(&mut self, key: u64) {
        let finished = self.finished.iter().map(|finished| &finished.operation);
        let mut buffers = self.transmits.iter().chain(&self.receives).chain(finished).flat_map(Operation::buffers);
        self.lost_a_region |= buffers.any(|(buffer, _)| buffer.key() == key);
    }

    fn require_regions(&self) {
        require!(!self.lost_a_region, "a region was closed under an operation");
    }
}
