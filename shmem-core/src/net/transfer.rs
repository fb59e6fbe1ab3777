//! Reads, writes and atomics that the provider carries out, on the engine's endpoint or on a [`Lane`].

use std::ops::Range;
use std::ptr::null_mut;

use shmem_ofi::{AtomicOp, Buffer, Local, Port, Rma, RmaAddress, tracing};

use super::engine::NETWORK;
use super::regions::Regions;
use super::{Counter, Handler, Lane, Net, Receipt};
use crate::data::atomic::{self, Atomic};
use crate::data::copy;
use crate::fail;
use crate::tuning::{MAX_BOUNCED_LEN, MAX_TRANSFERS};

/// Where the provider leaves an atomic's result, after its two operands.
const RESULT: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Read,
    /// It completes when the source is free or, with `delivered`, when the provider says that the data has arrived.
    Write {
        delivered: bool,
    },
    /// As `Write`, but the source is free at once. It must fit in a batch.
    WriteCopy {
        delivered: bool,
    },
    /// The local buffer takes the result, unless it is null.
    Atomic(Atomic<u64>),
}

/// Where operations go, and who counts them.
#[derive(Clone, Copy)]
pub struct Path<'a> {
    pub pe: usize,
    /// `None` is the engine's endpoint.
    pub lane: Option<&'a Lane>,
    pub counter: &'a Counter,
}

/// One operation, within one key's window and the provider's limit.
#[derive(Clone, Copy)]
pub struct Piece {
    pub direction: Direction,
    pub local: *mut u8,
    pub len: usize,
    pub remote: RmaAddress,
}

/// What is left to do when an operation completes.
pub struct Transfer {
    counter: Counter,
    /// How many bytes it reads.
    read: usize,
    atomic: Option<Box<Fetch>>,
}

/// The words of an atomic, and where its result goes.
struct Fetch {
    words: Buffer,
    into: *mut u8,
    width: usize,
}

// SAFETY: the caller of `try_start` keeps its buffer valid for whichever thread sees the completion.
unsafe impl Send for Fetch {}

impl Transfer {
    #[inline]
    pub(super) fn new(counter: &Counter, read: usize) -> Self {
        counter.count_up();
        Self { counter: counter.clone(), read, atomic: None }
    }

    /// Stores the result, and returns how many bytes were read. The port gives a transfer back only once it is complete.
    #[inline]
    pub(super) fn finish(self, port: &mut Port<Self>) -> usize {
        if let Some(fetch) = self.atomic {
            if !fetch.into.is_null() {
                // SAFETY: the caller's buffer is valid until the counter falls, and the result is as long.
                unsafe { copy::bytes(fetch.into, fetch.words.as_ptr().cast::<u8>().add(RESULT), fetch.width) };
            }
            port.give_back(fetch.words);
        }
        self.counter.count_down();
        self.read
    }
}

/// Where the neighbours' segments are mapped.
pub(super) fn neighbours_addresses(&Handler { space, slots, .. }: &Handler) -> Range<usize> {
    let scratches = (0..slots).map(|slot| space.address(slot, space.layout.globals).addr());
    let starts = scratches.filter(|&scratch| space.offset(scratch, 1).is_none()).map(|at| at - space.layout.globals);
    starts.clone().min().unwrap_or(0)..starts.max().map_or(0, |last| last + space.layout.len())
}

impl Net {
    /// Has `start` give the port an operation that writes so many bytes, unless it `needs_room` and there is none.
    #[inline(always)]
    fn on_port(
        &self,
        path: Path,
        written: usize,
        needs_room: bool,
        start: impl FnOnce(&mut Port<Transfer>, &mut Regions, usize),
    ) -> bool {
        let Some(lane) = path.lane else {
            return self.with_engine(
                #[inline(always)]
                |engine| {
                    let may_start = !needs_room || engine.transfers() < MAX_TRANSFERS;
                    if may_start {
                        engine.start_transfer(path.pe, written, start);
                    }
                    may_start
                },
            );
        };
        let mut may_start = false;
        let has_new_backlog = lane.with_peer(path.pe, |port, regions, peer, has_room| {
            may_start = !needs_room || has_room;
            if may_start {
                start(port, regions, peer);
            }
            may_start
        });
        if has_new_backlog {
            // Giving up the engine's lock wakes the progress thread if something is unsent.
            self.with_engine(|_| ());
        }
        may_start
    }

    /// Starts an RMA operation, unless too many are under way or its counter is being drained.
    ///
    /// # Safety
    /// The piece's local buffer stays valid until the counter is zero, or for a `WriteCopy` until the call returns.
    #[inline(always)]
    pub unsafe fn try_start(&self, path: Path, piece: Piece) -> bool {
        let written = if piece.direction == Direction::Read { 0 } else { piece.len };
        !path.counter.is_draining()
            && self.on_port(
                path,
                written,
                true,
                #[inline(always)]
                // SAFETY: the caller's promise.
                |port, regions, peer| unsafe {
                    self.post(port, regions, peer, piece, Transfer::new(path.counter, piece.len - written))
                },
            )
    }

    #[inline(always)]
    unsafe fn post(
        &self,
        port: &mut Port<Transfer>,
        regions: &mut Regions,
        peer: usize,
        piece: Piece,
        token: Transfer,
    ) {
        let Piece { direction, local: ptr, len, remote } = piece;
        // SAFETY: as for `try_start`, whose counter falls when the port returns the token.
        unsafe {
            let rma = match direction {
                Direction::Read => Rma::Read,
                Direction::Write { delivered } => Rma::Write { delivered },
                Direction::WriteCopy { delivered } => {
                    return port.write_now(peer, std::slice::from_raw_parts(ptr, len), remote, delivered, token);
                }
                Direction::Atomic(op) => return post_atomic(port, peer, op, piece, token),
            };
            // A neighbour may give its pages back, and a provider's cache of registrations, which watches only its own
            // process, would go on using the old ones.
            if self.neighbours.contains(&ptr.addr()) && self.limits.pins {
                std::hint::cold_path();
                tracing::debug!(len, "a neighbour's memory is copied");
                return port.start_copied(peer, rma, ptr, len, remote, token);
            }
            let wants_descriptor = len > MAX_BOUNCED_LEN && self.limits.takes_descriptors;
            let descriptor = if wants_descriptor { regions.descriptor(port, ptr.addr(), len) } else { None };
            port.start(peer, rma, Local { ptr, len, descriptor: descriptor.unwrap_or(null_mut()) }, remote, token);
        }
    }

    /// Writes a few bytes with no completion at all, if the provider takes them now.
    #[inline(always)]
    pub fn try_inject(&self, pe: usize, lane: Option<&Lane>, data: &[u8], remote: RmaAddress) -> bool {
        let Some(lane) = lane else {
            let mut engine = self.lock();
            let peer = engine.index(pe);
            return engine.port().inject_write(peer, data, remote);
        };
        let mut is_taken = false;
        lane.with_peer(pe, |port, _, peer, _| {
            is_taken = port.inject_write(peer, data, remote);
            false
        });
        is_taken
    }

    /// Reads a byte for the sake of the read's completion. It is never refused, as a quiet may be waiting for it.
    #[inline]
    pub fn read_behind(&self, path: Path, remote: RmaAddress) {
        self.on_port(path, 0, false, |port, regions, peer| {
            let sink = regions.sink(port);
            // SAFETY: the sink is the port's for ever, and nobody reads it.
            unsafe { port.start(peer, Rma::Read, sink, remote, Transfer::new(path.counter, 0)) }
        });
    }

    /// The number of the next request on the PE's own connection. With `send_now`, an empty one takes it at once.
    pub fn next_request(&self, pe: usize, send_now: bool) -> u64 {
        self.with_engine(|engine| {
            let number = engine.next_number(pe);
            if send_now {
                engine.send_empty(pe);
            }
            number
        })
    }

    /// Asks for the confirmation of a request that `next_request` has numbered.
    pub fn confirmation(&self, pe: usize, number: u64) -> Receipt {
        self.with_engine(|engine| engine.receipt(pe, number))
    }

    /// The rails that can carry stripes for these offsets of the PE now. It prepares the others for a later transfer,
    /// so that none waits for a key or a connection.
    pub fn ready_rails(&self, pe: usize, offsets: &Range<usize>) -> Vec<&'static Lane> {
        // The first byte of the working space is never freed, so reading it at any later time is harmless.
        let lasting = self.chunks.space.layout.globals;
        let is_ready = |rail: &&Lane| {
            let has_answered = rail.has_answered(pe);
            if has_answered.is_none() {
                if !rail.reaches(pe) {
                    return false;
                }
                if self.seek_keys(pe, rail.rail, lasting..lasting + 1)
                    && let Some(window) = self.keys.known(pe, rail.rail, lasting)
                {
                    let path = Path { pe, lane: Some(rail), counter: &Counter::default() };
                    self.read_behind(path, window.address(lasting));
                }
            }
            self.seek_keys(pe, rail.rail, offsets.clone()) && has_answered == Some(true)
        };
        self.lanes.rails.iter().filter(is_ready).collect()
    }
}

/// # Safety
/// As for `Net::try_start`.
#[inline(never)]
unsafe fn post_atomic(port: &mut Port<Transfer>, peer: usize, op: Atomic<u64>, piece: Piece, mut token: Transfer) {
    let words = port.buffer(RESULT + 8).unwrap_or_else(|error| fail(NETWORK, error));
    let (local, width) = (words.local(RESULT + 8), piece.len);
    token.atomic = Some(Box::new(Fetch { words, into: piece.local, width }));
    // SAFETY: the buffer has room for the operands, and the token owns it.
    unsafe {
        for (i, operand) in op.operands().into_iter().enumerate() {
            atomic::deliver(local.ptr.add(8 * i), width, operand);
        }
        port.start(peer, Rma::Atomic { op: provider_op(op), width }, local, piece.remote, token);
    }
}

fn provider_op(op: Atomic<u64>) -> AtomicOp {
    match op {
        Atomic::Fetch => AtomicOp::Read,
        Atomic::Swap(_) => AtomicOp::Swap,
        Atomic::Add(_) => AtomicOp::Add,
        Atomic::And(_) => AtomicOp::And,
        Atomic::Or(_) => AtomicOp::Or,
        Atomic::Xor(_) => AtomicOp::Xor,
        Atomic::CompareSwap { .. } => AtomicOp::CompareSwap,
        Atomic::Min(_) => AtomicOp::Min,
        Atomic::Max(_) => AtomicOp::Max,
        Atomic::SignedMin(_) => AtomicOp::SignedMin,
        Atomic::SignedMax(_) => AtomicOp::SignedMax,
        Atomic::FloatAdd(_) => AtomicOp::FloatAdd,
    }
}
