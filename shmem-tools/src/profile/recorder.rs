//! Counts every call, times those that may be long, and samples the time of the rest. Each thread has counters of its
//! own, so a call takes no lock.

use std::cell::Cell;

use parking_lot::Mutex;
use shmem_core::Routine;
use shmem_core::array::Action;
use shmem_core::event::Event;
use shmem_report::profile::ledger::{Series, Sheet, Slot, Word, now};

use super::callers::{Origin, Paths};
use super::overhead::{self, Accounts, Costs, REHEARSAL, Work};
use super::{PROFILE, Profile, is_paused};
use crate::call::{self, Frame, Thread};
use crate::site::Site;

/// Reading the clock costs more than a small put. So after a site's first calls, as long as they are shorter than
/// `SHORT` nanoseconds and smaller than `LARGE` bytes, one in `SAMPLE` is timed. That is prime, to miss loops' periods.
const FIRST_CALLS: u64 = 16;
const SHORT: u64 = 2000;
const LARGE: usize = 16 << 10;
const SAMPLE: u64 = 127;
/// A longer call among short ones has probably lost its core, and says little about them.
const LONGEST_SAMPLE: f64 = 100_000.0;
/// A transfer of up to so many bytes costs about as much as one of a word.
const SMALL: usize = 64;
/// The profiler's costs drift with the clock and the load, and are measured again after so many closings of accounts.
const CLOSINGS_PER_REHEARSAL: u32 = 32;

/// In place of a slot's weight: its calls may wait for other PEs, so each is timed.
const NEVER_SAMPLED: u64 = 0;

/// Only the thread that holds it uses it.
pub struct Recorder {
    profile: &'static Profile,
    thread: usize,
    sheet: &'static Sheet,
    /// Whether it has the last sheet, which all further threads use too.
    shares_sheet: bool,
    paths: Paths,
    costs: Cell<Costs>,
    accounts: Accounts,
    closings: Cell<u32>,
    /// While the thread measures the profiler: the last interval.
    rehearsal: Cell<Option<u64>>,
}

/// The recorder of a thread that has ended, which a new thread goes on with.
struct Spare(&'static Recorder);

// SAFETY: the thread that used it has let go of it.
#[expect(unsafe_code)]
unsafe impl Send for Spare {}

static SPARE: Mutex<Vec<Spare>> = Mutex::new(Vec::new());

struct Lease;

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(recorder) = call::with_thread(|thread| thread.recorder.take()) {
            recorder.sheet.leave(recorder.profile.ledger.clock());
            SPARE.lock().push(Spare(recorder));
        }
    }
}

thread_local! {
    /// Apart from the thread's other variables, because one with a destructor is slower to reach.
    static LEASE: Lease = const { Lease };
}

/// The profile's part of a call in progress.
pub struct Counting {
    /// Absent outside a call, and in one that began during a pause.
    slot: Cell<Option<&'static Slot>>,
    /// Whether a step of a collective has given the call's bytes.
    has_bytes: Cell<bool>,
    timer: Cell<Option<Timer>>,
}

#[derive(Clone, Copy)]
struct Timer {
    started: u64,
    /// How many calls this one stands for.
    weight: u64,
    work: Work,
    /// Of the team on which the call is a collective.
    series: Option<&'static Series>,
    /// The PE before this one in a lock's queue.
    behind: Option<usize>,
    /// The sheet's record of the call that was in progress, if this one is made by a callback.
    outer: [u64; 3],
}

impl Counting {
    pub const fn new() -> Self {
        Self { slot: Cell::new(None), has_bytes: Cell::new(false), timer: Cell::new(None) }
    }

    #[inline(always)]
    fn open(&self, slot: &'static Slot) {
        self.slot.set(Some(slot));
        self.has_bytes.set(false);
    }
}

/// Does the work of [`enter`] for most short calls, with no call of its own and few registers. If not, it does nothing.
/// Calls that go untimed never have shared counters.
#[inline(always)]
pub fn enter_quickly(thread: &Thread, call: &Frame, origin: Origin) -> bool {
    let Some(slot) = thread.recorder.get().and_then(|recorder| recorder.paths.recall(origin)) else { return false };
    let untimed = slot.untimed.get();
    let is_usual = untimed > 0 && !is_paused();
    if is_usual {
        slot.untimed.set(untimed - 1);
        slot.calls.add(1);
        call.counting.open(slot);
    }
    is_usual
}

/// Likewise for [`observe`], and a short transfer or an atomic.
#[inline(always)]
pub fn observe_quickly(thread: &Thread, event: &Event) -> bool {
    let (bytes, pe) = match *event {
        Event::Transfer(transfer) if transfer.signal.is_none() => (transfer.pattern.bytes(), transfer.pe),
        Event::Atomic(atomic) => (atomic.width, atomic.pe),
        Event::Message { pe: Some(pe), bytes } => (bytes, pe),
        _ => return false,
    };
    let call = thread.current();
    let Some((recorder, slot)) = thread.recorder.get().zip(call.counting.slot.get()) else { return false };
    let is_usual = bytes < LARGE && call.counting.timer.get().is_none() && !call.hides_parts();
    if is_usual {
        recorder.add_message(false, slot, bytes, Some(pe));
    }
    is_usual
}

/// Counts a call, and starts timing it if its turn has come.
pub fn enter(thread: &Thread, call: &Frame, origin: Origin) {
    let Some(recorder) = Recorder::of(thread).filter(|_| !is_paused()) else { return call.counting.slot.set(None) };
    let slot = recorder.count(origin);
    call.counting.open(slot);
    match slot.untimed.get() {
        0 => call.counting.timer.set(Some(recorder.start(slot, slot.weight.get().max(1)))),
        untimed => slot.untimed.set(untimed - 1),
    }
}

#[inline(always)]
pub fn leave(thread: &Thread, call: &Frame) {
    if call.counting.timer.get().is_some()
        && let Some(recorder) = thread.recorder.get()
    {
        recorder.stop(&call.counting);
    }
}

pub fn observe(thread: &Thread, call: &Frame, routine: Routine, event: &Event) {
    let Some(recorder) = Recorder::of(thread) else { return };
    let (bytes, pe) = match *event {
        Event::Transfer(transfer) => (transfer.pattern.bytes(), Some(transfer.pe)),
        Event::Atomic(atomic) => (atomic.width, Some(atomic.pe)),
        Event::Message { pe, bytes } => (bytes, pe),
        _ => return recorder.observe_wait(&call.counting, event),
    };
    if call.hides_parts() || call.counting.slot.get().is_none() && (is_paused() || call.routine().is_some()) {
        return;
    }
    // A transfer outside any call counts as one.
    let slot =
        call.counting.slot.get().unwrap_or_else(|| recorder.count(Origin { routine, site: Site::UNKNOWN, anchor: 0 }));
    recorder.add_message(recorder.shares(slot), slot, bytes, pe);
    if bytes >= LARGE {
        recorder.time_by_itself(&call.counting, |_| {});
    } else if bytes <= SMALL {
        recorder.probe(&call.counting, event);
    }
}

/// For the thread that opens the first session. Returns the costs with which other threads start.
pub fn start(thread: &Thread, can_rehearse: bool) -> Option<Costs> {
    let recorder = Recorder::of(thread).filter(|_| can_rehearse)?;
    // The first rehearsal loads the code and the pages.
    recorder.rehearse();
    recorder.rehearse();
    Some(recorder.costs.get())
}

impl Recorder {
    /// Nothing without `--profile`.
    #[inline(always)]
    fn of(thread: &Thread) -> Option<&'static Self> {
        thread.recorder.get().or_else(|| Some(Self::lease(thread, PROFILE.get()?)))
    }

    #[cold]
    fn lease(thread: &Thread, profile: &'static Profile) -> &'static Self {
        let spare = SPARE.lock().pop();
        let recorder = spare.map_or_else(|| &*Box::leak(Box::new(Self::new(profile))), |spare| spare.0);
        // A thread that calls the library from a destructor is past registering one, and keeps this recorder.
        let _ = LEASE.try_with(|_| {});
        thread.recorder.set(Some(recorder));
        recorder.paths.adopt_stack();
        recorder.accounts.open();
        // When the thread began is not known, but it has lived at least as long as it has run.
        recorder.sheet.join(profile.ledger.clock().saturating_sub(overhead::time_on_core()));
        recorder
    }

    fn new(profile: &'static Profile) -> Self {
        let ledger = profile.ledger;
        let last = ledger.sheets.items.len() - 1;
        let thread = ledger.sheets.take(1).min(last);
        Self {
            profile,
            thread,
            sheet: &ledger.sheets.items[thread],
            shares_sheet: thread == last,
            paths: Paths::new(profile, thread),
            costs: Cell::new(profile.costs.get().copied().unwrap_or_else(Costs::of_clock)),
            accounts: Accounts::default(),
            closings: Cell::new(0),
            rehearsal: Cell::new(None),
        }
    }

    /// Whether other threads may write the counters of a call in this slot.
    fn shares(&self, slot: &Slot) -> bool {
        self.shares_sheet || std::ptr::eq(slot, &self.profile.ledger.slots.items[0])
    }

    /// Counts a call, and returns its slot.
    fn count(&self, origin: Origin) -> &'static Slot {
        let slot = self.paths.find(origin);
        slot.calls.add_as(self.shares(slot), 1);
        slot
    }

    #[inline(always)]
    fn add_message(&self, is_shared: bool, slot: &Slot, bytes: usize, pe: Option<usize>) {
        slot.bytes.add_as(is_shared, bytes as u64);
        self.size_class(bytes).add_as(is_shared, 1);
        if let Some([calls, sum, _]) = self.peer(pe) {
            calls.add_as(is_shared, 1);
            sum.add_as(is_shared, bytes as u64);
        }
    }

    #[inline(always)]
    fn size_class(&self, bytes: usize) -> &Word {
        &self.sheet.sizes[(usize::BITS - bytes.leading_zeros()) as usize]
    }

    #[inline(always)]
    fn peer(&self, pe: Option<usize>) -> Option<&[Word; 3]> {
        Some(&self.sheet.peers[usize::from(*self.profile.cells.get(pe?)?)])
    }

    /// A call that waits for other PEs says nothing about the next, so from then on its site's calls are all timed.
    #[inline(never)]
    fn observe_wait(&self, counting: &Counting, event: &Event) {
        let Some(slot) = counting.slot.get() else { return };
        match *event {
            Event::Wait | Event::Lock { .. } => self.time_by_itself(counting, |_| {}),
            Event::Queued { behind } => self.time_by_itself(counting, |timer| timer.behind = Some(behind)),
            Event::Collective { team, bytes, .. } => {
                if let Some(bytes) = bytes.filter(|_| !counting.has_bytes.replace(true)) {
                    self.add_message(self.shares(slot), slot, bytes, None);
                }
                self.time_by_itself(counting, |timer| {
                    timer.series = timer.series.or_else(|| self.profile.series(team.id()));
                    self.sheet.current[2].set(timer.series.map_or(0, |series| series.team.get()));
                });
            }
            _ => return,
        }
        slot.weight.set(NEVER_SAMPLED);
    }

    /// Times the rest of a call, if it is not timed already, and as one that stands for no others.
    #[inline(never)]
    fn time_by_itself(&self, counting: &Counting, note: impl FnOnce(&mut Timer)) {
        let Some(slot) = counting.slot.get() else { return };
        let mut timer =
            Timer { weight: 1, work: Work::Unknown, ..counting.timer.get().unwrap_or_else(|| self.start(slot, 1)) };
        note(&mut timer);
        counting.timer.set(Some(timer));
    }

    /// The sheet shows the call from now on, in case it never returns.
    #[inline(never)]
    fn start(&self, slot: &Slot, weight: u64) -> Timer {
        let (outer, started) = (self.sheet.current.each_ref().map(Word::get), now());
        let current = [started, self.profile.index_of(slot), 0];
        self.sheet.current.iter().zip(current).for_each(|(word, value)| word.set(value));
        Timer { started, weight, work: Work::Unknown, series: None, behind: None, outer }
    }

    #[inline(never)]
    fn stop(&self, counting: &Counting) {
        let Some((slot, timer)) = counting.slot.get().zip(counting.timer.take()) else { return };
        let (Self { profile, sheet, .. }, is_shared) = (self, self.shares(slot));
        let whole = now() - timer.started;
        sheet.current.iter().zip(timer.outer).for_each(|(word, value)| word.set(value));
        if self.rehearsal.get().is_some() {
            self.rehearsal.set(Some(whole));
            return slot.untimed.set(SAMPLE - 1);
        }
        let net = self.costs.get().net(whole, timer.work);
        let time = net as u64;
        if slot.weight.get() != NEVER_SAMPLED {
            let is_sampled = profile.max_events == 0 && !is_shared && time < SHORT && slot.calls.get() >= FIRST_CALLS;
            slot.weight.set(if is_sampled { SAMPLE } else { 1 });
        }
        slot.untimed.set(slot.weight.get().saturating_sub(1));

        if let Some(series) = timer.series {
            series.push(time);
        }
        if let Some([_, _, queued]) = self.peer(timer.behind) {
            queued.add_as(is_shared, time);
        }
        // Another thread may hold the heap's lock for a while, and a later call makes up for this one.
        if let Some(peak) = profile.pe.peak_heap_now() {
            profile.ledger.peak_heap.set(peak as u64);
        }
        if profile.max_events > 0
            && let Some(span) = profile.ledger.events.items[..profile.max_events].get(profile.ledger.events.take(1))
        {
            span.owner.set((self.thread as u64) << 32 | profile.index_of(slot));
            span.time.set(whole);
            span.start.set(timer.started);
        }
        self.book(slot, timer.weight, net);
    }

    /// Adds the time of `calls` calls, of which one was timed, and what they have cost the profiler.
    fn book(&self, slot: &Slot, calls: u64, net: f64) {
        let (costs, is_shared) = (self.costs.get(), self.shares(slot));
        let time = net + (calls - 1) as f64 * net.min(LONGEST_SAMPLE);
        // Timing takes two readings of the clock, of which the interval holds one. Sampling is part of counting.
        let overhead = if calls > 1 { calls as f64 * costs.counting } else { costs.counting + 1.5 * costs.interval };
        let correction = self.accounts.book(calls, time, overhead).filter(|_| costs.counting > 0.0);
        slot.time.add_signed(is_shared, time + correction.as_ref().map_or(0.0, |more| more.sampled));
        self.sheet.overhead.add_signed(is_shared, overhead + correction.as_ref().map_or(0.0, |more| more.overhead));
        if correction.is_some() && !self.shares_sheet && self.profile.ledger.slots.has_room() {
            self.closings.update(|closings| (closings + 1) % CLOSINGS_PER_REHEARSAL);
            if self.closings.get() == 0 {
                self.rehearse();
            }
        }
    }

    /// Measures what a sampled call on this host's memory waits for the cache, and starts its timer anew.
    #[expect(unsafe_code)]
    fn probe(&self, counting: &Counting, event: &Event) {
        let Some(timer) = counting.timer.get().filter(|timer| timer.weight > 1) else { return };
        let (address, pe, action) = match *event {
            Event::Atomic(atomic) => (atomic.word, atomic.pe, None),
            Event::Transfer(transfer) if transfer.signal.is_none() && transfer.pattern.bytes() > 0 => {
                (transfer.remote, transfer.pe, Some(transfer.action))
            }
            _ => return,
        };
        let is_measured = self.costs.get().counting > 0.0 && self.rehearsal.get().is_none();
        let Some(byte) = self.profile.pe.mapped(address, pe).filter(|_| is_measured) else { return };
        let miss = match action {
            // SAFETY: the byte is mapped, and the call is about to use it.
            None | Some(Action::Get) => unsafe { overhead::probe(byte) },
            // A store does not wait for its line.
            Some(Action::Put) => 0,
            Some(_) => return,
        };
        let work = Work::Near { is_atomic: action.is_none(), miss };
        counting.timer.set(Some(Timer { started: now(), work, ..timer }));
    }

    /// Measures the profiler's costs on calls of its own, and takes those out of the counts again.
    #[cold]
    fn rehearse(&self) {
        let (started, pe) = (now(), self.profile.pe);
        self.rehearsal.set(Some(0));
        let costs = Costs::measure(pe, SAMPLE, || self.rehearsal.get().unwrap_or(0));
        self.rehearsal.set(None);
        self.costs.set(costs.filter(|_| !is_paused()).unwrap_or(self.costs.get()));

        let slot = self.paths.find(Origin { routine: REHEARSAL, site: Site::UNKNOWN, anchor: 0 });
        let (calls, bytes) = (slot.calls.get().wrapping_neg(), slot.bytes.get().wrapping_neg());
        let [peer_calls, peer_bytes, _] = self.peer(Some(pe.me())).expect("this PE has a cell");
        [&slot.calls, peer_calls, self.size_class(size_of::<u64>())].into_iter().for_each(|word| word.add(calls));
        [&slot.bytes, peer_bytes].into_iter().for_each(|word| word.add(bytes));
        self.sheet.overhead.add(now() - started);
        self.accounts.open();
    }
}
