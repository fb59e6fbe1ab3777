//! Operations that the target carries out, and the network that takes them and RMA between hosts.
//!
//! An [`ActiveMessage`] is one operation, and the target's [`Handler`] carries it out. To a PE on the same host it
//! travels through the [`mailbox`]. To another host it goes like this:
//!
//! 1. A context's [`Stream`] appends it to an `aggregation` buffer for that target or for its host, as its `routes`
//!    say, and `pacing` says when that leaves.
//! 2. The `engine`, which is behind one lock, sends the buffer as a request that the `protocol` has numbered.
//! 3. At the target, whoever makes `progress` passes the request to the handler.
//!
//! RMA runs beside that. A stream's [`ledger`] tells what is open with each PE, `keys` and `regions` hold the peers' and
//! our own registered memory, and `transfer` starts an operation on the engine's endpoint or on one of the `lanes`.
//!
//! Nothing here blocks. What cannot be done now is refused, and the caller waits and tries again.

#[expect(unsafe_code)]
pub mod active_message;
#[expect(unsafe_code)]
mod aggregation;
mod alarm;
pub mod channel_queue;
mod counter;
mod engine;
#[cfg(any(fuzzing, all(test, not(loom))))]
pub mod fuzzing;
mod gateways;
#[expect(unsafe_code)]
mod handler;
pub mod inbox;
mod keys;
mod lanes;
pub mod ledger;
#[expect(unsafe_code)]
mod loan;
#[expect(unsafe_code)]
pub mod mailbox;
pub mod match_queue;
mod pacing;
#[expect(unsafe_code)]
mod producer_lock;
mod progress;
mod protocol;
#[expect(unsafe_code)]
mod regions;
mod routes;
#[expect(unsafe_code)]
pub mod section;
mod segments;
#[expect(unsafe_code)]
pub mod solo;
mod stream;
#[expect(unsafe_code)]
mod transfer;

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use shmem_ofi::{Delivery, Endpoint, Limits, Offer, Order, Port, tracing};

use self::active_message::OVERHEAD;
pub use self::active_message::{ActiveMessage, Outgoing};
pub use self::counter::{Counter, Receipt};
use self::engine::{Engine, NETWORK};
use self::gateways::Gateways;
pub use self::handler::Handler;
use self::keys::Keys;
pub use self::keys::Window;
pub use self::lanes::Lane;
use self::lanes::{Lanes, Outfit};
use self::ledger::Ledger;
use self::pacing::Waits;
pub use self::producer_lock::{ProducerLock, Sharing};
use self::progress::Progress;
use self::protocol::Header;
use self::regions::{Chunks, Regions};
use self::routes::Map;
pub use self::stream::Stream;
pub use self::transfer::{Direction, Path, Piece};
use crate::fail;
use crate::topology::placement::Placement;
use crate::tuning::{AGGREGATION_BYTES, MAX_MESSAGE_LEN, MAX_RMA_LEN, MIN_MESSAGE_LEN, RmaFrom, TRANSFER_RMA_FROM};

/// How the engine finds and names its peers.
pub trait Directory: Send + Sync {
    /// The name of the PE's endpoint.
    fn endpoint(&self, pe: usize) -> Vec<u8>;
    /// The name of its endpoint on a rail, if it has that one. Rail 0 is the same as `endpoint`.
    fn rail(&self, pe: usize, rail: usize) -> Option<Vec<u8>>;
    /// The PE and its host, for error messages.
    fn describe(&self, pe: usize) -> String;
}

pub struct Config {
    pub me: usize,
    pub pes: usize,
    pub secret: u64,
    pub handler: Handler,
    pub directory: Arc<dyn Directory>,
    /// The adapter that the endpoint is on, for threads to open their own there.
    pub offer: Offer,
    /// Endpoints on further adapters, from rail 1 on.
    pub rails: Vec<Endpoint>,
    /// Whether lone small puts and gets go by RMA. By default they do where that spares the target's CPU.
    pub direct: Option<bool>,
    pub placement: &'static Placement,
    /// Whether batches go by host. By default they do for a context that has many targets.
    pub by_host: Option<bool>,
}

pub struct Net {
    engine: Mutex<Engine>,
    limits: Limits,
    direct: bool,
    /// The length from which a transfer goes by RMA, whatever else its context does.
    long_from: usize,
    pub keys: Keys,
    lanes: &'static Lanes,
    chunks: Chunks,
    /// Whether the provider pins more than `ulimit -l` allows, once that has been tried.
    is_limit_waived: OnceLock<bool>,
    /// Where the neighbours' segments are mapped.
    neighbours: Range<usize>,
    map: Map,
    waits: Waits,
    progress: Progress,
}

impl Net {
    pub fn new(endpoint: Endpoint, mut config: Config) -> Result<Self, shmem_ofi::Error> {
        let limits = endpoint.limits();
        let direct = config.direct.unwrap_or(limits.hardware_rma) && limits.reads;
        let (pes, space) = (config.pes, config.handler.space);
        let maps_whole_heaps = space.shares_whole_heap();
        let gateways = |wish| Gateways::new(config.placement, &space.layout, wish).filter(|_| maps_whole_heaps);
        // All PEs must come to one length, whatever their settings.
        let buffers = gateways(None).map_or(pes, |gateways| gateways.most_buffers());
        let gateways = gateways(config.by_host);
        let share = (AGGREGATION_BYTES / buffers).clamp(MIN_MESSAGE_LEN, MAX_MESSAGE_LEN);
        let message_len = share.min(limits.max_message) / 64 * 64;
        tracing::debug!(?limits, message_len, direct, "an endpoint is open");
        let (chunks, neighbours) =
            (Chunks { space, pins: limits.pins }, transfer::neighbours_addresses(&config.handler));
        // On another endpoint than the messages', only a completion or a read can show that a write is in place.
        let proves_writes = limits.delivery == Delivery::Confirmed || limits.order.read_after_write;
        let offer = (limits.hardware_rma && proves_writes).then(|| config.offer.clone());
        let outfit = Outfit { chunks, directory: config.directory.clone(), buffer_len: message_len, pes, offer };
        let lanes = &*Box::leak(Box::new(Lanes::new(outfit, std::mem::take(&mut config.rails))?));
        let engine =
            Engine::new(Port::new(endpoint, message_len)?, config, message_len, Regions::new(chunks), lanes).into();
        let progress = Progress::new().unwrap_or_else(|error| {
            fail(NETWORK, format_args!("cannot open a file for the progress thread: {error}: raise ulimit -n"))
        });
        let map = Map { pes, batch_len: message_len - Header::LEN, gateways };
        let (keys, waits, is_limit_waived) = (Keys::new(chunks), Waits::new(), OnceLock::new());
        let mut net = Self {
            engine,
            limits,
            direct,
            long_from: 0,
            keys,
            lanes,
            chunks,
            is_limit_waived,
            neighbours,
            map,
            waits,
            progress,
        };
        net.long_from = net.rma_from(TRANSFER_RMA_FROM).min(net.max_data());
        Ok(net)
    }

    /// The most data in one active message, or in its reply.
    #[inline]
    pub fn max_data(&self) -> usize {
        self.map.batch_len - OVERHEAD
    }

    /// Whether a put or get of this length goes by RMA, whatever else its context does.
    #[inline(always)]
    pub fn is_long(&self, len: usize) -> bool {
        len >= self.long_from
    }

    /// The most bytes in one [`Piece`].
    pub fn max_rma(&self) -> usize {
        self.limits.max_rma.min(MAX_RMA_LEN)
    }

    /// The length from which RMA beats messages on this network, for a use that has these thresholds.
    #[inline]
    pub fn rma_from(&self, thresholds: RmaFrom) -> usize {
        if self.limits.hardware_rma { thresholds.hardware } else { thresholds.software }
    }

    /// How much of a long write is better sent in the message that announces it. Over TCP that saves a packet.
    #[inline]
    pub fn tail_len(&self, len: usize) -> usize {
        if self.limits.hardware { 0 } else { len % self.max_data() }
    }

    /// Whether lone small puts and gets go by RMA.
    #[inline]
    pub fn is_direct(&self) -> bool {
        self.direct
    }

    #[inline]
    pub fn delivery(&self) -> Delivery {
        self.limits.delivery
    }

    #[inline]
    pub fn order(&self) -> Order {
        self.limits.order
    }

    /// Whether the provider can be given reads. If not, gets go in batches.
    pub fn takes_reads(&self) -> bool {
        self.limits.reads
    }

    /// Whether the network is made for HPC. All PEs agree on that.
    pub fn is_hardware(&self) -> bool {
        self.limits.hardware
    }

    /// Whether RMA needs nothing of its target's CPU.
    #[inline]
    pub fn has_hardware_rma(&self) -> bool {
        self.limits.hardware_rma
    }

    /// Sends one message that belongs to no context, unless the window is full.
    pub fn try_send(&self, pe: usize, message: &Outgoing) -> Option<Receipt> {
        // The target of an exit may not live to be asked for a confirmation later.
        let confirm = matches!(**message, ActiveMessage::Exit { .. });
        self.with_engine(|engine| engine.try_send(pe, message, confirm))
    }

    /// Asks `pe` for a sign of life.
    pub fn probe(&self, pe: usize) -> Receipt {
        self.with_engine(|engine| {
            let number = engine.next_number(pe);
            engine.receipt(pe, number)
        })
    }

    /// Asks every peer to confirm what it has been sent.
    pub fn receipts(&self) -> Vec<Receipt> {
        self.with_engine(Engine::receipts)
    }

    /// From now on a failed or silent peer ends the job, or with `None` is ignored.
    pub fn set_timeout(&self, timeout: Option<Duration>) {
        let mut engine = self.lock();
        engine.timeout = timeout;
        if timeout.is_none() {
            engine.log_totals();
        }
    }

    /// Sets whether peers confirm each request as it arrives, which they must if they may exit straight after it.
    pub fn confirm_all(&self, all: bool) {
        self.lock().confirms_all = all;
    }

    /// Stops all use of libfabric, which is about to be unloaded or abandoned.
    pub fn stop(&self) {
        if let Some(mut engine) = self.engine.try_lock_for(Duration::from_millis(500)) {
            engine.stop();
        }
    }
}
