//! What the engine knows of one peer. A link appears when the peer is first used.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;
use shmem_ofi::{Address, Remote};

use super::aggregation::Lane;
use super::engine::Operation;

/// How many messages may be unconfirmed before a sender is held back.
pub const WINDOW: u64 = 16;
/// No sender runs further ahead than this, so a request that does is not kept.
pub const MOST_EARLY: u64 = 1 << 16;

/// Starts every message. A *request* holds records; a *response* holds the reply to one request, or nothing.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub secret: u64,
    /// A request's number, counted from 1 on each link. In a response, the number of the request that it replies to.
    pub number: u64,
    /// The sender has carried out all of the receiver's requests up to this one.
    pub confirms: u64,
    pub from: u32,
    /// `RESPONSE`, or for a request the length of its reply, with `CONFIRM` to ask for a response in any case.
    pub kind: u32,
}

pub const RESPONSE: u32 = 1 << 31;
pub const CONFIRM: u32 = 1 << 30;

impl Header {
    /// A message's header and its body, unless it is too short.
    pub fn split(message: &[u64]) -> Option<(Self, &[u64])> {
        let (header, body) = message.split_first_chunk::<{ size_of::<Header>() / 8 }>()?;
        Some((bytemuck::cast(*header), body))
    }

    /// The length of a request's reply, unless the response would be longer than `longest_message`.
    pub fn reply_len(self, longest_message: usize) -> Option<usize> {
        Some((self.kind & !CONFIRM) as usize).filter(|len| size_of::<Self>() + len <= longest_message)
    }
}

/// Tells when a request has been carried out, and its results stored.
#[derive(Clone)]
pub struct Receipt {
    settled: Arc<AtomicU64>,
    number: u64,
}

impl Receipt {
    /// Acquire pairs with `Link::settle`, after which the results are in place.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.settled.load(Ordering::Acquire) >= self.number
    }
}

/// A message of the peer's, by its number.
#[derive(Clone, Copy, PartialEq)]
enum Missing {
    Request(u64),
    Response(u64),
}

pub struct Link {
    pub pe: usize,
    pub address: Address,
    /// Operations that the provider has not accepted yet, in order.
    pub backlog: VecDeque<Box<Operation>>,
    /// Armed lanes that found the link full, in order. They leave as the peer's confirmations make room.
    pub held: VecDeque<Arc<Lane>>,
    /// The numbers of our last request, of the last that asked for a response, and of the last confirmed.
    pub sent: u64,
    pub asked: u64,
    pub confirmed: u64,
    /// Our requests whose replies have not come.
    pub fetching: VecDeque<(u64, Vec<u64>)>,
    settled: Arc<AtomicU64>,
    /// A guess that a quiet will follow the next lone operation, and whether the last such guess is still unproved.
    pub expects_quiet: bool,
    pub guessed: bool,
    /// The number of the peer's last request that we carried out, and those that overtook the next.
    pub received: u64,
    pub early: BTreeMap<u64, Vec<u64>>,
    /// The peer's RMA keys, by the start of their chunks.
    pub keys: FxHashMap<usize, Option<Remote>>,
    /// RMA operations under way.
    pub transfers: usize,
    /// Bytes of RMA since `Engine::show_life` last sent a message.
    pub unseen: usize,
    /// How long the peer has owed an answer without a sign of life.
    pub silence: Duration,
    /// What `overtaken` last gave, and for how long it has.
    gap: (Option<Missing>, Duration),
}

impl Link {
    pub fn new(pe: usize, address: Address) -> Self {
        Self {
            pe,
            address,
            backlog: VecDeque::new(),
            held: VecDeque::new(),
            sent: 0,
            asked: 0,
            confirmed: 0,
            fetching: VecDeque::new(),
            settled: Arc::default(),
            expects_quiet: false,
            guessed: false,
            received: 0,
            early: BTreeMap::new(),
            keys: FxHashMap::default(),
            transfers: 0,
            unseen: 0,
            silence: Duration::ZERO,
            gap: (None, Duration::ZERO),
        }
    }

    /// The last request up to which all are confirmed and replied to.
    pub fn settled(&self) -> u64 {
        self.fetching.front().map_or(self.confirmed, |(number, _)| self.confirmed.min(number - 1))
    }

    pub fn settle(&self) {
        self.settled.store(self.settled(), Ordering::Release);
    }

    /// Notes what a message confirms. If it brings the reply to a request of ours, `deliver` gets that request's records
    /// before the request counts as settled.
    pub fn hear(&mut self, header: Header, deliver: impl FnOnce(&[u64]) -> Option<()>) -> Option<()> {
        self.silence = Duration::ZERO;
        self.confirmed = self.confirmed.max(header.confirms.min(self.sent));
        if header.kind == RESPONSE
            && let Some(index) = self.fetching.iter().position(|&(number, _)| number == header.number)
        {
            deliver(&self.fetching.remove(index)?.1)?;
        }
        self.settle();
        Some(())
    }

    /// Whether the message is the request to carry out next. One that has overtaken it is kept for `take_early`.
    pub fn admit(&mut self, header: Header, message: &[u64]) -> bool {
        if header.kind == RESPONSE {
            return false;
        }
        let lead = header.number.wrapping_sub(self.received + 1);
        if (1..MOST_EARLY).contains(&lead) {
            self.early.insert(header.number, message.to_vec());
        }
        lead == 0
    }

    /// The request to carry out next, if it has come already.
    pub fn take_early(&mut self) -> Option<Vec<u64>> {
        self.early.remove(&(self.received + 1))
    }

    /// Whether to have an operation confirmed unasked. That costs the target a send, and spares a quiet one.
    pub fn guess_quiet(&mut self) -> bool {
        self.expects_quiet &= !self.guessed;
        self.guessed = self.expects_quiet;
        self.guessed
    }

    pub fn unsettled(&self) -> u64 {
        self.sent - self.settled()
    }

    /// The first message that has not come although a later one has.
    fn overtaken(&self) -> Option<Missing> {
        let response = self.fetching.front().map(|&(number, _)| number).filter(|&number| number <= self.confirmed);
        (!self.early.is_empty()).then_some(Missing::Request(self.received + 1)).or(response.map(Missing::Response))
    }

    /// Counts a `period`, and returns for how long the link has been silent or has lacked a message. A provider that
    /// replaces a broken connection leaves such a gap. Periods are counted, not time, so that a job that was suspended as
    /// a whole carries on.
    pub fn age(&mut self, period: Duration) -> Duration {
        let (owes, missing) = (self.unsettled() > 0 || self.transfers > 0, self.overtaken());
        self.silence = if owes { self.silence + period } else { Duration::ZERO };
        self.gap =
            (missing, if missing.is_some() && missing == self.gap.0 { self.gap.1 + period } else { Duration::ZERO });
        self.silence.max(self.gap.1)
    }

    pub fn receipt(&self, number: u64) -> Receipt {
        Receipt { settled: self.settled.clone(), number }
    }
}
