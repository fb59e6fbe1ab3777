//! `--reorder`: a network that is as unkind as the specification allows.
//!
//! Puts, non-blocking gets and atomics that return nothing wait in a queue, each with a random time at which a thread
//! carries it out. A fence only keeps later times from falling before earlier ones, for each context and target. A
//! quiet carries out its context's operations at once, in the order of their times.

mod operation;

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustc_hash::{FxHashMap, FxHashSet};
use shmem_core::{Ctx, Routine, diagnostics, job};

use self::operation::{Operation, Parts};
use super::meaning::{Kind, Parameter as P};
use super::view::{Completes, View};
use crate::shmem_ctx_t;

/// The longest delay, for a call site's first calls. Later ones get less, so that a loop stays fast.
const LONGEST_DELAY: Duration = Duration::from_millis(20);
/// After so many calls, a site's calls are held back ever more rarely.
const ALWAYS_HELD: u64 = 256;
const MOST_HELD: usize = 1024;
const MOST_HELD_BYTES: usize = 32 << 20;
/// How often one quiet stops to let other PEs see an operation that has overtaken another.
const MOST_PAUSES: usize = 3;

/// When an operation is due, and its serial number. Operations are carried out in this order.
type Turn = (Instant, u64);

struct Held {
    operation: Operation,
    routine: Routine,
    ctx: shmem_ctx_t,
    /// In the context's team, and in the world.
    pe: c_int,
    target: usize,
    /// Whether a fence has followed it.
    fenced: bool,
    pause: Duration,
}

struct Queue {
    /// Whether this session has a thread that carries out operations when they are due.
    has_thread: bool,
    held: BTreeMap<Turn, Held>,
    held_bytes: usize,
    serial: u64,
    random: fastrand::Rng,
    calls_by_site: FxHashMap<usize, u64>,
    /// PEs that the program can reach with plain stores, which a fence orders too.
    stored_to: FxHashSet<usize>,
}

pub struct Reorderer {
    queue: Mutex<Queue>,
    changed: Condvar,
}

impl Reorderer {
    pub fn start(r: Routine, seed: u64) -> &'static Self {
        let me = job::my_pe(r) as usize;
        let queue = Queue {
            held: BTreeMap::new(),
            held_bytes: 0,
            serial: 0,
            has_thread: false,
            random: fastrand::Rng::with_seed(fastrand::Rng::with_seed(seed).u64(..) ^ me as u64),
            calls_by_site: FxHashMap::default(),
            stored_to: [me].into_iter().collect(),
        };
        Box::leak(Box::new(Self { queue: Mutex::new(queue), changed: Condvar::new() }))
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
    pub fn end_session(&self) {
        let mut queue = self.queue.lock();
        queue.release(|_, _| true, MOST_PAUSES);
        queue.has_thread = false;
        self.changed.notify_one();
    }

    /// Returns whether the call is held back. If not, all that must precede it has been carried out.
    pub unsafe fn take(&'static self, call: View) -> bool {
        match (call.plan.kind, call.completes()) {
            (Kind::Put | Kind::Get | Kind::Atomic, _) => {
                let mut queue = self.queue.lock();
                let is_held = queue.hold(call).is_some();
                if is_held && !std::mem::replace(&mut queue.has_thread, true) {
                    diagnostics::start_servant(call.routine(), "ferrite-reorder", || self.release_when_due());
                }
                drop(queue);
                if is_held {
                    self.changed.notify_one();
                }
                return is_held;
            }
            (Kind::Fence, _) => self.fence(call),
            (Kind::Pointer, _) => self.queue.lock().note_pointer(call),
            (_, Completes::Nothing) => {}
            (_, completes) => self.queue.lock().release(|_, held| completes.covers(held.ctx, held.pe), MOST_PAUSES),
        }
        false
    }

    unsafe fn fence(&self, call: View) {
        // What was not held back went on the program's own context, and held operations must not overtake it.
        call.ctx().valid().inspect(|ctx| ctx.quiet(call.routine()));
        let mut queue = self.queue.lock();
        queue.held.values_mut().for_each(|held| held.fenced |= held.ctx == call.ctx());
        let stored_to = std::mem::take(&mut queue.stored_to);
        queue.release(|_, held| held.fenced && stored_to.contains(&held.target), 0);
        queue.stored_to = stored_to;
    }
}

impl Queue {
    unsafe fn note_pointer(&mut self, call: View) {
        let (r, pe) = (call.routine(), call.pe().unwrap_or(-1));
        let team = call.named(P::Team).map(|team| crate::shmem_team_t(team).valid(r));
        let pe = team
            .map_or(Some(pe), |team| team?.world_pe(pe))
            .filter(|&pe| job::host_of(r, pe) == job::host_of(r, job::my_pe(r)));
        if let Some(pe) = pe.filter(|&pe| self.stored_to.insert(pe as usize)) {
            self.release(|_, held| held.fenced && held.target == pe as usize, 0);
        }
    }

    unsafe fn hold(&mut self, call: View) -> Option<()> {
        let (ctx, pe, target) = (call.ctx(), call.pe()?, call.target()?);
        let precedes = |held: &Held| held.fenced && held.ctx == ctx && held.target == target;
        let calls = *self.calls_by_site.entry(call.site).and_modify(|calls| *calls += 1).or_insert(0);
        let has_room = self.held.len() < MOST_HELD && self.held_bytes < MOST_HELD_BYTES;
        let is_chosen = self.random.u64(..=calls) < ALWAYS_HELD && has_room;
        let Some(parts) = is_chosen.then(|| Parts::of(call)).flatten() else {
            self.release(|_, held| precedes(held), 0);
            return None;
        };

        let (now, longest) = (Instant::now(), LONGEST_DELAY / (1 + calls.min(ALWAYS_HELD) as u32 / 4));
        let earliest = self.held.iter().rfind(|(_, held)| precedes(held)).map_or(now, |(&(due, _), _)| due);
        let add = |queue: &mut Queue, operation: Operation, earliest: Instant| {
            // A mistake shows when a later operation overtakes an earlier one, so that is made likely.
            let hurries = !queue.held.is_empty() && queue.random.bool();
            let delay = if hurries { Duration::ZERO } else { longest.mul_f32(0.25 + 0.75 * queue.random.f32()) };
            let (due, routine) = (earliest.max(now + delay), call.routine());
            queue.serial += 1;
            queue.held_bytes += operation.copied_bytes();
            queue.held.insert(
                (due, queue.serial),
                Held { operation, routine, ctx, pe, target, fenced: false, pause: longest / 8 },
            );
            due
        };
        let last = parts.unordered.into_iter().map(|operation| add(self, operation, earliest)).max()?;
        if let Some(signal) = parts.signal {
            add(self, signal, last);
        }
        Some(())
    }

    /// Completes the chosen operations in turn.
    fn release(&mut self, chosen: impl Fn(Turn, &Held) -> bool, mut pauses: usize) {
        let batch: Vec<(Turn, Held)> = self.held.extract_if(.., |&turn, held| chosen(turn, held)).collect();
        let serials: Vec<u64> = batch.iter().map(|&((_, serial), _)| serial).collect();
        let Some(r) = batch.first().map(|(_, held)| held.routine) else { return };
        let newest = serials.iter().copied().max();
        for (index, ((_, serial), held)) in batch.into_iter().enumerate() {
            self.held_bytes -= held.operation.copied_bytes();
            // SAFETY: the program keeps a non-blocking operation's buffers until the quiet that comes here.
            unsafe { held.operation.start(held.routine, held.target as c_int) };
            Ctx::DEFAULT.fence(r);
            // The last pause is kept for the newest operation, which is the likeliest to be a flag.
            let may_pause = pauses > usize::from(Some(serial) != newest);
            if may_pause && serials[index..].iter().any(|&other| other < serial) {
                pauses -= 1;
                Ctx::DEFAULT.quiet(r);
                std::thread::sleep(held.pause);
            }
        }
        Ctx::DEFAULT.quiet(r);
    }
}
