//! A posted operation, what it lends to the provider, and which others it may overtake.

use serde::{Deserialize, Serialize};

use crate::abi::*;
use crate::memory::Buffer;
use crate::personality::By;
use crate::settings::personality;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Target {
    pub key: u64,
    pub address: u64,
}

#[derive(Clone, Copy)]
pub enum Work {
    Receive,
    Send,
    Write(Target),
    Read(Target),
    Atomic { target: Target, op: fi_op, datatype: fi_datatype, width: usize },
}

impl Work {
    /// Who carries it out at its target.
    pub fn by(self) -> By {
        match self {
            Work::Receive | Work::Send => By::Processor,
            Work::Write(_) | Work::Read(_) => personality().rma,
            Work::Atomic { .. } => personality().atomics,
        }
    }
}

/// How a call gives its flags.
#[derive(Clone, Copy)]
pub enum Flags {
    /// The endpoint's own apply.
    Default,
    Given(u64),
    /// It is one of the `fi_inject` calls, which never give a completion.
    Inject,
}

pub struct Operation {
    pub work: Work,
    pub peer: fi_addr_t,
    /// What the provider reads: a send's or a write's data, or an atomic's operand and the value to compare.
    pub sources: Vec<Buffer>,
    /// What it writes. It is empty if there is nothing.
    pub dest: Buffer,
    pub context: usize,
    /// The user's lists that describe the operation, each with what it held at the post.
    pub lists: Vec<(Buffer, Vec<u8>)>,
}

impl Operation {
    pub fn new(work: Work, peer: fi_addr_t, buffer: Buffer, context: usize) -> Operation {
        let (sources, dest) = match work {
            Work::Receive | Work::Read(_) => (Vec::new(), buffer),
            _ => (vec![buffer], Buffer::default()),
        };
        Operation { work, peer, sources, dest, context, lists: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.sources.first().map_or(0, |source| source.len).max(self.dest.len)
    }

    /// The flags of its completion.
    pub fn kind(&self) -> u64 {
        match self.work {
            Work::Receive => FI_MSG | FI_RECV,
            Work::Send => FI_MSG | FI_SEND,
            Work::Write(_) => FI_RMA | FI_WRITE,
            Work::Read(_) => FI_RMA | FI_READ,
            Work::Atomic { .. } => FI_ATOMIC | if self.dest.len == 0 { FI_WRITE } else { FI_READ },
        }
    }

    /// Its buffers, each with the access that it needs.
    pub fn buffers(&self) -> impl Iterator<Item = (Buffer, u64)> {
        let (out, back) = if self.kind() & FI_MSG == 0 { (FI_WRITE, FI_READ) } else { (FI_SEND, FI_RECV) };
        self.sources.iter().map(move |source| (*source, out)).chain([(self.dest, back)])
    }

    pub fn load_sources(&self) -> Vec<u8> {
        self.sources.iter().map(Buffer::load).collect::<Vec<_>>().concat()
    }

    pub fn require_lists_kept(&self) {
        let kept = self.lists.iter().all(|(list, posted)| list.load() == *posted);
        require!(kept, "an operation's iovec or descriptor list changed while in use");
    }
}

/// What decides an operation's place among others to the same peer.
#[derive(Clone, Copy)]
pub struct Rank {
    pub kind: u64,
    pub len: usize,
    pub is_fenced: bool,
}

impl Rank {
    /// Whether an endpoint that keeps `order` carries this out after `earlier`. fi_endpoint(3) defines the bits.
    pub fn follows(self, earlier: Rank, order: u64) -> bool {
        let [raw_size, war_size, waw_size] = personality().ordered_sizes;
        let direction = |rank: Rank| rank.kind & (FI_SEND | FI_WRITE | FI_READ);
        let (any, rma, atomic, size) = match (direction(self), direction(earlier)) {
            (FI_READ, FI_READ) => (FI_ORDER_RAR, FI_ORDER_RMA_RAR, FI_ORDER_ATOMIC_RAR, usize::MAX),
            (FI_READ, FI_WRITE) => (FI_ORDER_RAW, FI_ORDER_RMA_RAW, FI_ORDER_ATOMIC_RAW, raw_size),
            (FI_WRITE, FI_READ) => (FI_ORDER_WAR, FI_ORDER_RMA_WAR, FI_ORDER_ATOMIC_WAR, war_size),
            (FI_WRITE, FI_WRITE) => (FI_ORDER_WAW, FI_ORDER_RMA_WAW, FI_ORDER_ATOMIC_WAW, waw_size),
            (FI_READ, _) => (FI_ORDER_RAS, 0, 0, usize::MAX),
            (FI_WRITE, _) => (FI_ORDER_WAS, 0, 0, usize::MAX),
            (_, FI_READ) => (FI_ORDER_SAR, 0, 0, usize::MAX),
            (_, FI_WRITE) => (FI_ORDER_SAW, 0, 0, usize::MAX),
            _ => (FI_ORDER_SAS, 0, 0, usize::MAX),
        };
        let both = self.kind & earlier.kind;
        let bits = any | if both & FI_RMA == 0 { 0 } else { rma };
        self.is_fenced
            || earlier.is_fenced
            || (both & FI_ATOMIC != 0 && order & atomic != 0)
            || (order & bits != 0 && self.len.max(earlier.len) <= size)
    }
}
