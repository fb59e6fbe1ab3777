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
//! Nothing here blocks. What cannot be done now is refused, and the caller waits and tries again.

#[expect(unsafe_code)]
pub mod active_message;
#[expect(unsafe_code)]
mod aggregation;
mod alarm;
mod counter;
mod engine;
#[cfg(any(fuzzing, all(test, not(loom))))]
pub mod fuzzing;
mod gateways;
#[expect(unsafe_code)]
mod handler;
mod ledger;
#[expect(unsafe_code)]
pub mod mailbox;
pub mod match_queue;
mod pacing;
#[expect(unsafe_code)]
mod producer_lock;
mod progress;
mod protocol;
mod regions;
mod routes;
#[expect(unsafe_code)]
pub mod section;
mod segments;
mod stream;
#[expect(unsafe_code)]
mod transfer;

use std::ops::Range;
use std::time::Duration;

use parking_lot::Mutex;
use shmem_ofi::{Endpoint, Limits, Port};

pub use self::active_message::{ActiveMessage, Outgoing};
use self::active_message::{KeyReply, OVERHEAD};
pub use self::counter::{Counter, Receipt};
use self::engine::{Engine, NETWORK};
use self::gateways::Gateways;
pub use self::handler::Handler;
pub use self::ledger::Ledger;
use self::pacing::Waits;
pub use self::producer_lock::Sharing;
use self::progress::Progress;
use self::protocol::Header;
pub use self::regions::Key;
use self::routes::Map;
pub use self::stream::Stream;
pub use self::transfer::{Direction, Piece};
use crate::fail;
use crate::os::asymmetric_fence;
use crate::topology::placement::Placement;
use crate::tuning::{AGGREGATION_BYTES, MAX_MESSAGE_LEN, MAX_RMA_LEN, MIN_MESSAGE_LEN, RmaFrom};

/// How the engine finds and names its peers.
pub trait Directory: Send {
    /// The name of the PE's endpoint.
    fn endpoint(&self, pe: usize) -> Vec<u8>;
    /// The PE and its host, for error messages.
    fn describe(&self, pe: usize) -> String;
}

pub struct Config {
    pub me: usize,
    pub pes: usize,
    /// Whether this PE speaks for its host about a limit that all its PEs have.
    pub is_leader: bool,
    pub secret: u64,
    pub handler: Handler,
    pub directory: Box<dyn Directory>,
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
    map: Map,
    waits: Waits,
    progress: Progress,
}

impl Net {
    pub fn new(endpoint: Endpoint, config: Config) -> Result<Self, shmem_ofi::Error> {
        let limits = endpoint.limits();
        let direct = config.direct.unwrap_or(limits.hardware_rma);
        asymmetric_fence::enable();
        let (pes, space) = (config.pes, config.handler.space);
        let maps_whole_heaps = space.is_shared(space.layout.len() - 1);
        let gateways = |wish| Gateways::new(config.placement, &space.layout, wish).filter(|_| maps_whole_heaps);
        // All PEs must come to one length, whatever their settings.
        let buffers = gateways(None).map_or(pes, |gateways| gateways.most_buffers());
        let gateways = gateways(config.by_host.or(Some(false)));
        let share = (AGGREGATION_BYTES / buffers).clamp(MIN_MESSAGE_LEN, MAX_MESSAGE_LEN);
        let message_len = share.min(limits.max_message) / 64 * 64;
        tracing::debug!(?limits, message_len, direct, "an endpoint is open");
        let engine = Engine::new(Port::new(endpoint, message_len)?, config, message_len, limits.pins);
        let progress = Progress::new().unwrap_or_else(|error| {
            fail(NETWORK, format_args!("cannot open a file for the progress thread: {error}: raise ulimit -n"))
        });
        let map = Map { pes, batch_len: message_len - Header::LEN, gateways };
        Ok(Self { engine: Mutex::new(engine), limits, direct, map, waits: Waits::new(), progress })
    }

    /// The most data in one active message, or in its reply.
    #[inline]
    pub fn max_data(&self) -> usize {
        self.map.batch_len - OVERHEAD
    }

    fn message_len(&self) -> usize {
        Header::LEN + self.map.batch_len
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

    /// Whether registered pages must stay in place.
    pub fn pins(&self) -> bool {
        self.limits.pins
    }

    #[inline]
    pub fn delivery(&self) -> shmem_ofi::Delivery {
        self.limits.delivery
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

    /// The chunk of the segment around `offset`, and how `pe` has registered it.
    pub fn key(&self, pe: usize, offset: usize) -> (Range<usize>, Key) {
        let mut engine = self.lock();
        let regions = engine.port_and_regions().1;
        let chunk = regions.chunk_around(offset).expect("the offset is in the segment");
        (chunk.clone(), regions.key(pe, chunk.start))
    }

    pub fn learn_key(&self, pe: usize, chunk_start: usize, reply: KeyReply) -> Key {
        self.lock().port_and_regions().1.learn_key(pe, chunk_start, reply)
    }

    /// From now on a failed or silent peer ends the job, or with `None` is ignored.
    pub fn set_timeout(&self, timeout: Option<Duration>) {
        self.lock().timeout = timeout;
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
