//! The transport between hosts.
//!
//! A context's [`Stream`] fills a lane for each target without a lock. The engine, behind one lock, sends lanes as
//! numbered messages over each peer's link, carries out what arrives, and runs RMA. Whoever waits polls the engine;
//! while nobody does, the pump thread does.

#[expect(unsafe_code)]
pub mod active_message;
#[expect(unsafe_code)]
mod aggregation;
mod alarm;
#[expect(unsafe_code)]
mod buffers;
#[expect(unsafe_code)]
mod engine;
#[cfg(any(fuzzing, all(test, not(loom))))]
pub mod fuzzing;
#[expect(unsafe_code)]
mod handler;
pub(super) mod link;
#[expect(unsafe_code)]
pub mod mailbox;
pub mod match_queue;
#[expect(unsafe_code)]
mod messages;
mod pacing;
#[expect(unsafe_code)]
mod progress;
#[expect(unsafe_code)]
mod regions;
#[expect(unsafe_code)]
pub mod section;
#[expect(unsafe_code)]
mod stream;
#[expect(unsafe_code)]
mod transfer;

use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use shmem_ofi::{Endpoint, Limits, Remote};

pub use self::active_message::ActiveMessage;
use self::active_message::OVERHEAD;
use self::alarm::Alarm;
use self::engine::Engine;
pub use self::handler::Handler;
pub use self::link::Receipt;
use self::pacing::Moment;
pub use self::stream::Stream;
pub use self::transfer::{Counter, Direction, LONGEST_PIECE, Piece};
use crate::fail;

/// How the engine finds and names its peers.
pub trait Directory: Send {
    /// The name of the PE's endpoint.
    fn endpoint(&self, pe: usize) -> Vec<u8>;
    /// The PE and its host, for messages.
    fn describe(&self, pe: usize) -> String;
}

pub struct Config {
    pub me: usize,
    pub pes: usize,
    pub secret: u64,
    pub target: Handler,
    pub directory: Box<dyn Directory>,
    /// Whether lone small puts and gets go by RMA.
    pub direct: bool,
}

pub struct Net {
    engine: Mutex<Engine>,
    pub limits: Limits,
    pub direct: bool,
    /// The capacity of a lane, and of its reply.
    batch_len: usize,
    // These are hints, and relaxed: the engine's lock orders what they describe.
    /// Threads that want the lock in order to send. Pollers give way to them.
    senders: AtomicUsize,
    /// Threads that are awake in a wait, polling.
    pollers: AtomicUsize,
    /// How many waits have begun.
    waits: AtomicU64,
    /// When the first wait began since a burst of operations last did, in nanoseconds from `created`; or 0.
    first_wait: AtomicU64,
    created: Instant,
    /// How many polls of the program's threads found something.
    busy_polls: AtomicU64,
    /// Whether a lane may hold records.
    holding: AtomicBool,
    /// Whether the pump dozes on the provider's descriptor.
    pump_listens: AtomicBool,
    /// Wakes the pump.
    bell: OwnedFd,
    alarm: Alarm,
}

impl Net {
    pub fn new(endpoint: Endpoint, config: Config) -> Result<Self, shmem_ofi::Error> {
        /// All of one context's lanes together take about this much, until they reach their least size.
        const ALL_LANES: usize = 32 << 20;
        /// With its headers, this is one packet to the kernel at any usual MTU. A full 64 KiB would take two.
        const LONGEST_MESSAGE: usize = 61 << 10;
        let (limits, direct) = (endpoint.limits(), config.direct);
        let message_len = (ALL_LANES / config.pes).clamp(4 << 10, LONGEST_MESSAGE).min(limits.max_message) / 64 * 64;
        let flags = rustix::event::EventfdFlags::CLOEXEC | rustix::event::EventfdFlags::NONBLOCK;
        let out_of_files = |error: std::io::Error| -> ! {
            fail(engine::NETWORK, format_args!("cannot open a file for the progress thread: {error}: raise ulimit -n"))
        };
        Ok(Self {
            engine: Mutex::new(Engine::new(endpoint, config, message_len)?),
            limits,
            direct,
            batch_len: message_len - size_of::<link::Header>(),
            senders: 0.into(),
            pollers: 0.into(),
            waits: 0.into(),
            first_wait: 0.into(),
            created: Instant::now(),
            busy_polls: 0.into(),
            holding: false.into(),
            pump_listens: false.into(),
            alarm: Alarm::new().unwrap_or_else(|error| out_of_files(error)),
            bell: rustix::event::eventfd(0, flags).unwrap_or_else(|error| out_of_files(error.into())),
        })
    }

    /// The most data in one record, or in its reply.
    #[inline]
    pub fn most_data(&self) -> usize {
        self.batch_len - OVERHEAD
    }

    /// How much of a long write is better sent in the message that announces it. In software that saves a packet.
    #[inline]
    pub fn tail_len(&self, len: usize) -> usize {
        if self.limits.hardware_rma { 0 } else { len % self.most_data() }
    }

    fn lock(&self) -> MutexGuard<'_, Engine> {
        self.engine.try_lock().unwrap_or_else(|| {
            self.senders.fetch_add(1, Relaxed);
            let engine = self.engine.lock();
            self.senders.fetch_sub(1, Relaxed);
            engine
        })
    }

    /// Runs `work` under the lock, and wakes the pump if that left something for it to finish.
    fn with_engine<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> R {
        self.finish(self.lock(), work)
    }

    fn finish<R>(&self, mut engine: MutexGuard<Engine>, work: impl FnOnce(&mut Engine) -> R) -> R {
        let result = work(&mut engine);
        self.holding.store(!engine.armed.is_empty(), Relaxed);
        if engine.has_unsent() {
            self.alarm.resume();
            if std::mem::take(&mut engine.pump_dozes) {
                drop(engine);
                self.hand_over();
            }
        }
        result
    }

    /// Handles what has arrived, unless another thread is at it. Returns whether there was anything.
    pub fn poll(&self) -> bool {
        self.poll_in(None)
    }

    /// As `poll`, for a thread between the two calls of `set_polling`.
    pub fn poll_waiting(&self) -> bool {
        self.poll_in(Some(self.waits.load(Relaxed)))
    }

    fn poll_in(&self, wait: Option<u64>) -> bool {
        /// After this many idle polls, or 4 busy ones, the alarm may be near.
        const LOOK_EVERY: u64 = 64;
        let poll = |engine: &mut Engine| {
            let busy = engine.poll();
            if busy {
                self.busy_polls.store(self.busy_polls.load(Relaxed) + 1, Relaxed);
            }
            // A waiter's idle polls count too, as RMA leaves its target no completion.
            engine.polls_since_look += if busy { LOOK_EVERY / 4 } else { wait.is_some().into() };
            // Under the lock, so that whoever leaves something unsent later finds the alarm as we leave it.
            if engine.polls_since_look >= LOOK_EVERY && !engine.has_unsent() {
                engine.polls_since_look = 0;
                self.alarm.put_off(wait);
            }
            busy
        };
        let engine = (self.senders.load(Relaxed) == 0).then(|| self.engine.try_lock()).flatten();
        engine.is_some_and(|engine| self.finish(engine, poll))
    }

    /// Sends what the lanes hold, because the caller is about to wait for something.
    pub fn flush(&self) {
        self.note_wait();
        if self.holding.load(Relaxed) {
            self.with_engine(Engine::flush_lanes);
        }
    }

    fn note_wait(&self) {
        self.waits.store(self.waits.load(Relaxed) + 1, Relaxed);
        if self.first_wait.load(Relaxed) == 0 {
            self.first_wait.store(self.created.elapsed().as_nanos() as u64, Relaxed);
        }
    }

    fn moment(&self, fences: u64) -> Moment {
        let first_wait = Some(self.first_wait.load(Relaxed)).filter(|&time| time != 0).map(Duration::from_nanos);
        Moment { time: self.created.elapsed(), fences, waits: self.waits.load(Relaxed), first_wait }
    }

    /// Whether several threads are polling, and so may be waiting for each other's core.
    pub fn has_rival_pollers(&self) -> bool {
        self.pollers.load(Relaxed) > 1
    }

    /// Tells the pump that the caller starts or stops polling.
    pub fn set_polling(&self, polling: bool) {
        self.pollers.fetch_add(if polling { 1 } else { usize::MAX }, Relaxed);
        if !polling {
            self.alarm.resume();
        }
    }

    /// Wakes the pump, to do what the caller will not.
    pub fn hand_over(&self) {
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }

    /// Sends one record that belongs to no context, unless the link is full.
    ///
    /// # Safety
    /// The record's data is readable, and its destination stays valid until the receipt is settled.
    #[expect(unsafe_code)]
    pub unsafe fn try_send(&self, pe: usize, record: &ActiveMessage) -> Option<Receipt> {
        // SAFETY: the caller's promise.
        self.with_engine(|engine| unsafe { engine.send_record(pe, record) })
    }

    /// Asks `pe` for a sign of life.
    pub fn probe(&self, pe: usize) -> Receipt {
        self.with_engine(|engine| {
            let number = engine.probe(pe);
            engine.link(pe).receipt(number)
        })
    }

    /// Asks every peer to confirm what it has been sent.
    pub fn receipts(&self) -> Vec<Receipt> {
        self.with_engine(Engine::receipts)
    }

    /// The chunk of the segment around `offset`, and how `pe` has registered it: `None` if it has not told us yet,
    /// `Some(None)` if it could not.
    pub fn key(&self, pe: usize, offset: usize) -> (std::ops::Range<usize>, Option<Option<Remote>>) {
        let mut engine = self.lock();
        let chunk = engine.regions.chunk_around(offset).expect("the offset is in the segment");
        let key = engine.link(pe).keys.get(&chunk.start).copied();
        (chunk, key)
    }

    pub fn learn_key(&self, pe: usize, chunk_start: usize, key: Option<Remote>) {
        self.lock().link(pe).keys.insert(chunk_start, key);
    }

    /// Starts an RMA operation. `None` means that too many are under way, `Some(false)` that its local buffer could
    /// not be registered.
    ///
    /// # Safety
    /// The piece's local buffer stays valid as [`Piece`] describes.
    #[expect(unsafe_code)]
    pub unsafe fn try_start(&self, piece: &Piece) -> Option<bool> {
        // SAFETY: the caller's promise.
        self.with_engine(|engine| unsafe { engine.start(piece) })
    }

    /// From now on a failed or silent peer ends the job, or with `None` is ignored.
    pub fn set_patience(&self, patience: Option<Duration>) {
        self.lock().patience = patience;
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
