//! `--reorder`: a network that is as unkind as the specification allows.
//!
//! Puts, accumulates, non-blocking gets and atomics that return nothing wait in a queue, each with a random time at which
//! a thread carries it out. A fence only keeps later times from falling before earlier ones, for each context and target.
//! A quiet carries out its context's operations at once, in the order of their times. A context that keeps program
//! order is left alone.

#[expect(unsafe_code)]
mod operation;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustc_hash::{FxHashMap, FxHashSet};
use shmem_core::event::{ContextId, Event};
use shmem_core::job::inspect::Inspector;
use shmem_core::os::threads;
use shmem_core::{Ctx, Routine};

use self::operation::{Operation, Parts};
use crate::Site;
use crate::call::{self, Frame};

/// The longest delay, for a call site's first calls. Later ones get less, so that a loop stays fast.
const LONGEST_DELAY: Duration = Duration::from_millis(20);
/// After so many calls, a site's calls are held back ever more rarely.
const ALWAYS_HELD: u64 = 256;
const MAX_HELD: usize = 1024;
const MAX_HELD_BYTES: usize = 32 << 20;
/// How often one quiet stops to let other PEs see an operation that has overtaken another.
const MAX_PAUSES: usize = 3;

/// When an operation is due, and its serial number. Operations are carried out in this order.
type Due = (Instant, u64);

/// What a fence orders: the operations of one context on one PE.
#[derive(Clone, Copy, PartialEq)]
struct Route {
    context: ContextId,
    pe: usize,
}

struct Held {
    operation: Operation,
    routine: Routine,
    route: Route,
    /// Whether a fence has followed it.
    is_fenced: bool,
    pause: Duration,
}

struct Queue {
    /// Whether this session has a thread that carries out operations when they are due.
    has_thread: bool,
    held: BTreeMap<Due, Held>,
    held_bytes: usize,
    serial: u64,
    random: fastrand::Rng,
    calls_by_site: FxHashMap<usize, u64>,
    /// PEs that the program can reach with plain stores, which a fence orders too.
    stored_to: FxHashSet<usize>,
}

pub struct Reorderer {
    pe: Inspector,
    queue: Mutex<Queue>,
    changed: Condvar,
}

impl Reorderer {
    pub fn new(pe: Inspector, seed: u64) -> Self {
        let queue = Queue {
            has_thread: false,
            held: BTreeMap::new(),
            held_bytes: 0,
            serial: 0,
            random: fastrand::Rng::with_seed(fastrand::Rng::with_seed(seed).u64(..) ^ pe.me() as u64),
            calls_by_site: FxHashMap::default(),
            stored_to: [pe.me()].into_iter().collect(),
        };
        Self { pe, queue: Mutex::new(queue), changed: Condvar::new() }
    }

    /// Returns whether it takes the event. If an operation is not held back, all that must precede it has been carried out.
    pub fn observe(&'static self, call: &Frame, routine: Routine, event: &Event) -> bool {
        match *event {
            Event::Quiet { context, pes } => {
                let is_completed =
                    |Route { context: own, pe }| own == context && pes.is_none_or(|pes| pes.contains(&pe));
                self.queue.lock().release(|_, held| is_completed(held.route), MAX_PAUSES);
            }
            _ if call.hides_parts() => {}
            Event::Transfer(transfer) => {
                let route = Route { context: transfer.context, pe: transfer.pe };
                return self.hold(routine, call.site(), route, || Parts::of_transfer(self.pe, transfer));
            }
            Event::Atomic(atomic) => {
                let route = Route { context: atomic.context, pe: atomic.pe };
                return self.hold(routine, call.site(), route, || Parts::of_atomic(self.pe, atomic));
            }
            Event::Fence(context) => {
                let mut queue = self.queue.lock();
                queue.held.values_mut().for_each(|held| held.is_fenced |= held.route.context == context);
                queue.release_before_stores();
                // What was not held back went on the program's context. Held operations go on the default one, and
                // must not overtake it.
                return context != ContextId::DEFAULT;
            }
            Event::Pointer { pe } if self.pe.is_neighbour(pe) => {
                let mut queue = self.queue.lock();
                queue.stored_to.insert(pe);
                queue.release_before_stores();
            }
            _ => {}
        }
        false
    }

    fn hold(&'static self, routine: Routine, site: Site, route: Route, parts: impl FnOnce() -> Option<Parts>) -> bool {
        if route.context.keeps_program_order() {
            return false;
        }
        let mut queue = self.queue.lock();
        if !queue.hold(routine, site, route, parts) {
            return false;
        }
        if !std::mem::replace(&mut queue.has_thread, true) {
            threads::start_for_session(routine, "ferrite/reorder", || call::as_tool(|| self.release_when_due()));
        }
        self.changed.notify_one();
        true
    }

    fn release_when_due(&self) {
        let mut queue = self.queue.lock();
        while queue.has_thread {
            let now = Instant::now();
            queue.release(|(due, _), _| due <= now, 0);
            match queue.held.first_key_value() {
                Some((&(due, _), _)) => _ = self.changed.wait_until(&mut queue, due),
                None => self.changed.wait(&mut queue),
            }
        }
    }

    /// Carries out all that is held back, and lets the thread go.
    pub fn close_session(&self) {
        let mut queue = self.queue.lock();
        queue.release(|_, _| true, MAX_PAUSES);
        queue.has_thread = false;
        self.changed.notify_one();
    }
}

impl Queue {
    fn hold(&mut self, routine: Routine, site: Site, route: Route, parts: impl FnOnce() -> Option<Parts>) -> bool {
        let precedes = |held: &Held| held.is_fenced && held.route == route;
        let calls = *self.calls_by_site.entry(site.key()).and_modify(|calls| *calls += 1).or_insert(0);
        let has_room = self.held.len() < MAX_HELD && self.held_bytes < MAX_HELD_BYTES;
        let is_chosen = self.random.u64(..=calls) < ALWAYS_HELD && has_room;
        let Some(parts) = is_chosen.then(parts).flatten() else {
            self.release(|_, held| precedes(held), 0);
            return false;
        };

        let (now, longest) = (Instant::now(), LONGEST_DELAY / (1 + calls.min(ALWAYS_HELD) as u32 / 4));
        let earliest = self.held.iter().rfind(|(_, held)| precedes(held)).map_or(now, |(&(due, _), _)| due);
        let mut add = |operation: Operation, earliest: Instant| {
            // A mistake shows when a later operation overtakes an earlier one, so that is made likely.
            let hurries = !self.held.is_empty() && self.random.bool();
            let delay = if hurries { Duration::ZERO } else { longest.mul_f32(0.25 + 0.75 * self.random.f32()) };
            let due = earliest.max(now + delay);
            self.serial += 1;
            self.held_bytes += operation.held_bytes();
            let held = Held { operation, routine, route, is_fenced: false, pause: longest / 8 };
            self.held.insert((due, self.serial), held);
            due
        };
        let last = parts.unordered.into_iter().map(|operation| add(operation, earliest)).max();
        if let Some(signal) = parts.signal {
            add(signal, last.unwrap_or(earliest));
        }
        true
    }

    /// A plain store is no event, so what a fence has put before it cannot wait.
    fn release_before_stores(&mut self) {
        let stored_to = std::mem::take(&mut self.stored_to);
        self.release(|_, held| held.is_fenced && stored_to.contains(&held.route.pe), 0);
        self.stored_to = stored_to;
    }

    /// Completes the chosen operations in turn.
    #[expect(unsafe_code)]
    fn release(&mut self, chosen: impl Fn(Due, &Held) -> bool, mut pauses: usize) {
        let batch: Vec<(Due, Held)> = self.held.extract_if(.., |&due, held| chosen(due, held)).collect();
        let serials: Vec<u64> = batch.iter().map(|&((_, serial), _)| serial).collect();
        let Some(routine) = batch.first().map(|(_, held)| held.routine) else { return };
        let newest = serials.iter().copied().max();
        for (index, &((_, serial), ref held)) in batch.iter().enumerate() {
            self.held_bytes -= held.operation.held_bytes();
            // SAFETY: the program's quiet needs the queue's lock, and we keep that and the batch until the quiet below.
            unsafe { held.operation.start(held.routine, held.route.pe) };
            Ctx::DEFAULT.fence(routine);
            // The last pause is kept for the newest operation, which is the likeliest to be a flag.
            let may_pause = pauses > usize::from(Some(serial) != newest);
            if may_pause && serials[index..].iter().any(|&other| other < serial) {
                pauses -= 1;
                Ctx::DEFAULT.quiet(routine);
                std::thread::sleep(held.pause);
            }
        }
        Ctx::DEFAULT.quiet(routine);
    }
}
