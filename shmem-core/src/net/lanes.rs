//! Endpoints for RMA alone, each behind a lock of its own.
//!
//! - A *rail* is on another adapter, and reaches the same rail of its peers. Long transfers are striped over the rails.
//! - A *thread's lane* is on the PE's own adapter, and reaches the endpoints that carry its peers' messages, with the
//!   same keys. A thread's private contexts use it, so that they share no lock with other threads.
//!
//! The engine polls those that are busy, and takes their locks within its own.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use shmem_ofi::{Endpoint, Offer, Port, tracing};

use super::Directory;
use super::active_message::KeyReply;
use super::engine::NETWORK;
use super::regions::{Chunks, Regions};
use super::transfer::Transfer;
use crate::fail;
use crate::os::threads;
use crate::tuning::{IDLE_RAIL_POLLS, MAX_THREAD_LANES, MAX_TRANSFERS, WATCH_PERIOD};

/// The thread's turn among those that have asked for a lane.
#[derive(Clone, Copy)]
enum Turn {
    NotYet,
    /// It started the library, and keeps to the engine's endpoint, which spares it a second set of connections.
    First,
    Taken(usize),
}

thread_local!(static TURN: Cell<Turn> = const { Cell::new(Turn::NotYet) });

#[repr(align(128))]
pub struct Lane {
    /// Whose keys it uses, and which endpoint of a peer it reaches.
    pub rail: usize,
    directory: Arc<dyn Directory>,
    /// `None` once stopped.
    state: Mutex<Option<State>>,
    /// Whether operations are under way, and whether some wait for the provider to accept them. They are written under
    /// the lock, and read as hints.
    is_busy: AtomicBool,
    has_backlog: AtomicBool,
}

struct State {
    port: Port<Transfer>,
    regions: Regions,
    /// In the order of first use, which is how the port numbers them.
    peers: Vec<Peer>,
    indices: FxHashMap<usize, usize>,
}

#[derive(Default)]
struct Peer {
    pe: usize,
    under_way: usize,
    has_answered: bool,
    /// For how long `watch` has found operations under way, and none complete.
    silent_for: Duration,
}

impl Lane {
    /// After `stop` the process is ending, so a thread that still wants the port waits for that.
    #[inline]
    fn lock(&self) -> MappedMutexGuard<'_, State> {
        MutexGuard::try_map(self.state.lock(), Option::as_mut).unwrap_or_else(|stopped| {
            drop(stopped);
            threads::park_forever()
        })
    }

    /// Runs `work` with the port's number for the PE. It returns whether it has started an operation that completes,
    /// and is told whether there is room for one. The result is whether a backlog has just formed.
    #[inline]
    pub(super) fn with_peer(
        &self,
        pe: usize,
        work: impl FnOnce(&mut Port<Transfer>, &mut Regions, usize, bool) -> bool,
    ) -> bool {
        let state = &mut *self.lock();
        let index = state.indices.get(&pe).copied().unwrap_or_else(|| self.add_peer(state, pe));
        let (had_backlog, has_room) = (state.port.has_backlog(), state.port.under_way() < MAX_TRANSFERS);
        if work(&mut state.port, &mut state.regions, index, has_room) {
            state.peers[index].under_way += 1;
            self.publish(state);
        }
        !had_backlog && state.port.has_backlog()
    }

    #[cold]
    fn add_peer(&self, state: &mut State, pe: usize) -> usize {
        let name = self.directory.rail(pe, self.rail).expect("the peer has this rail");
        let index = state.port.add_peer(&name).unwrap_or_else(|error| fail(NETWORK, error));
        state.peers.push(Peer { pe, ..Peer::default() });
        state.indices.insert(pe, index);
        index
    }

    /// Whether the PE has completed an operation of this lane, or `None` if it has not been sent one.
    pub(super) fn has_answered(&self, pe: usize) -> Option<bool> {
        let state = self.lock();
        state.indices.get(&pe).map(|&index| state.peers[index].has_answered)
    }

    pub(super) fn reaches(&self, pe: usize) -> bool {
        self.directory.rail(pe, self.rail).is_some()
    }

    pub(super) fn with_regions<R>(&self, work: impl FnOnce(&mut Port<Transfer>, &mut Regions) -> R) -> R {
        let state = &mut *self.lock();
        work(&mut state.port, &mut state.regions)
    }

    #[inline]
    fn publish(&self, state: &State) {
        self.is_busy.store(state.port.under_way() > 0, Relaxed);
        self.has_backlog.store(state.port.has_backlog(), Relaxed);
    }

    /// Handles completions, unless another thread is at it. Returns whether there were any.
    pub fn poll(&self) -> bool {
        let Some(mut guard) = self.state.try_lock() else { return false };
        let Some(state) = &mut *guard else { return false };
        let mut has_completed = false;
        while let Some((index, transfer)) = state.port.next_completed() {
            transfer.finish(&mut state.port);
            let peer = &mut state.peers[index];
            (peer.under_way, peer.has_answered, peer.silent_for) = (peer.under_way - 1, true, Duration::ZERO);
            has_completed = true;
            if state.port.under_way() == 0 {
                break;
            }
        }
        self.publish(state);
        has_completed
    }

    /// The PE whose link has failed or been silent for `timeout`, if it is known, and the cause.
    fn watch(&self, timeout: Duration) -> Option<(Option<usize>, String)> {
        self.poll();
        let mut guard = self.state.lock();
        let State { port, peers, .. } = guard.as_mut()?;
        if let Some((index, error)) = port.take_failure() {
            return Some((index.map(|index| peers[index].pe), error.to_string()));
        }
        for peer in peers.iter_mut().filter(|peer| peer.under_way > 0) {
            if peer.silent_for >= timeout {
                return Some((Some(peer.pe), silence(port, timeout)));
            }
            peer.silent_for += WATCH_PERIOD;
        }
        None
    }
}

/// The cause to report when a peer of this port has not answered.
pub(super) fn silence<T>(port: &Port<T>, timeout: Duration) -> String {
    let stray = port.last_stray_error().map(|error| format!("; libfabric last said: {error}")).unwrap_or_default();
    format!("no answer for {} s (SHMEM_NETWORK_TIMEOUT){stray}", timeout.as_secs_f64())
}

/// What it takes to open a lane.
pub struct Outfit {
    pub chunks: Chunks,
    pub directory: Arc<dyn Directory>,
    pub buffer_len: usize,
    pub pes: usize,
    /// The PE's own adapter, if threads gain by lanes on it.
    pub offer: Option<Offer>,
}

impl Outfit {
    fn lane(&self, rail: usize, endpoint: Endpoint) -> Result<Lane, shmem_ofi::Error> {
        let (port, regions) = (Port::for_rma(endpoint, self.buffer_len)?, Regions::new(self.chunks));
        let state = Some(State { port, regions, peers: Vec::new(), indices: FxHashMap::default() }).into();
        Ok(Lane { rail, directory: self.directory.clone(), state, is_busy: false.into(), has_backlog: false.into() })
    }
}

pub struct Lanes {
    outfit: Outfit,
    /// The first is rail 1, as rail 0 is the engine's endpoint.
    pub(super) rails: Vec<Lane>,
    /// `None` where the adapter had no endpoint to spare.
    of_threads: [OnceLock<Option<Lane>>; MAX_THREAD_LANES],
    /// How many threads have asked for a lane. Relaxed, as the cells above order what they hold.
    turns: AtomicUsize,
    /// Relaxed: it only spaces the polls of idle rails.
    polls: AtomicUsize,
}

impl Lanes {
    pub fn new(outfit: Outfit, rails: Vec<Endpoint>) -> Result<Self, shmem_ofi::Error> {
        TURN.set(Turn::First);
        let rails = (1..).zip(rails).map(|(rail, endpoint)| outfit.lane(rail, endpoint)).collect::<Result<_, _>>()?;
        Ok(Self { outfit, rails, of_threads: Default::default(), turns: 0.into(), polls: 0.into() })
    }

    /// The lane for the calling thread's private contexts. With `None` they use the engine's endpoint.
    pub fn for_this_thread(&self) -> Option<&Lane> {
        let offer = self.outfit.offer.as_ref()?;
        let turn = match TURN.get() {
            Turn::First => return None,
            Turn::Taken(turn) => turn,
            Turn::NotYet => self.turns.fetch_add(1, Relaxed),
        };
        TURN.set(Turn::Taken(turn));
        let open = || {
            let lane =
                Endpoint::open_for_rma(offer, self.outfit.pes).and_then(|endpoint| self.outfit.lane(0, endpoint));
            tracing::debug!(turn, error = ?lane.as_ref().err(), "opens a lane for a thread");
            lane.ok()
        };
        self.of_threads[turn % MAX_THREAD_LANES].get_or_init(open).as_ref()
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.rails.is_empty() && self.turns.load(Relaxed) == 0
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Lane> {
        let of_threads = self.of_threads.iter().take(self.turns.load(Relaxed));
        self.rails.iter().chain(of_threads.filter_map(|lane| lane.get()?.as_ref()))
    }

    /// Returns whether anything completed.
    #[inline]
    pub fn poll(&self) -> bool {
        !self.is_empty() && self.poll_each()
    }

    #[inline(never)]
    fn poll_each(&self) -> bool {
        let polls = self.polls.load(Relaxed).wrapping_add(1);
        self.polls.store(polls, Relaxed);
        // An idle rail needs polls too, to accept its peers' connections.
        let is_due =
            |lane: &&Lane| lane.is_busy.load(Relaxed) || lane.rail > 0 && polls.is_multiple_of(IDLE_RAIL_POLLS);
        self.iter().filter(is_due).fold(false, |has_completed, lane| lane.poll() | has_completed)
    }

    #[inline]
    pub fn has_backlog(&self) -> bool {
        !self.is_empty() && self.iter().any(|lane| lane.has_backlog.load(Relaxed))
    }

    /// Call this every `WATCH_PERIOD`. It returns a failure, with the PE that it concerns if that is known.
    pub fn watch(&self, timeout: Duration) -> Option<(Option<usize>, String)> {
        self.iter().find_map(|lane| lane.watch(timeout))
    }

    /// The answer to a peer that asks for a key on a rail other than the first.
    pub fn key_reply(&self, rail: usize, offset: usize) -> KeyReply {
        let Some(lane) = self.rails.get(rail - 1) else { return [0; 3] };
        lane.with_regions(|port, regions| regions.key_reply(port, offset))
    }

    pub fn stop(&self) {
        for lane in self.iter() {
            if let Some(mut state) = lane.state.try_lock_for(Duration::from_millis(100)) {
                // This may run in an exit handler, which has no use for freeing anything.
                std::mem::forget(state.take());
            }
        }
    }
}
