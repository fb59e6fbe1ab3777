//! Counts every call, times those that may be long, and samples the time of the rest. Each thread has counters of its
//! own, so a call takes no lock.

use std::cell::Cell;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shmem_core::Routine;
use shmem_core::event::Event;
use shmem_report::profile::ledger::{Series, Sheet, Slot, Word, now};

use super::{PROFILE, Profile};
use crate::call::{self, Frame, Thread};
use crate::site::{self, Site};

/// Reading the clock costs more than a small put. So after a site's first calls, as long as they are shorter than
/// `SHORT` nanoseconds and smaller than `LARGE` bytes, one in `SAMPLE` is timed. That is prime, to miss loops' periods.
const FIRST_CALLS: u64 = 16;
const SHORT: u64 = 2000;
const LARGE: usize = 16 << 10;
const SAMPLE: u64 = 127;
/// A longer call among short ones has probably lost its core, and says little about them.
const LONGEST_SAMPLE: u64 = 100_000;
/// A thread's further call sites are counted under their routine alone.
const MAX_SITES: usize = 4096;
const RECENT_SITES: usize = 128;

/// In place of a slot's weight: its calls may wait for other PEs, so each is timed.
const NEVER_SAMPLED: u64 = 0;

/// The addresses of a routine's name and of a site.
type Key = (usize, usize);

/// Only the thread that holds it uses it, so its lock is never contended.
pub struct Recorder {
    profile: &'static Profile,
    thread: usize,
    sheet: &'static Sheet,
    /// Whether it has the last sheet, which all further threads use too.
    shares_sheet: bool,
    recent: [Cell<(Key, &'static Slot)>; RECENT_SITES],
    slots: Mutex<FxHashMap<Key, &'static Slot>>,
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
        SPARE.lock().extend(call::with_thread(|thread| thread.recorder.take()).map(Spare));
    }
}

thread_local! {
    /// Apart from the thread's other variables, because one with a destructor is slower to reach.
    static LEASE: Lease = const { Lease };
}

/// The profile's part of a call in progress.
pub struct Counting {
    /// Absent outside a call.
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
pub fn enter_quickly(thread: &Thread, call: &Frame, routine: Routine, site: Site) -> bool {
    let Some(recorder) = thread.recorder.get() else { return false };
    let key = key(routine, site);
    let (known, slot) = recorder.recent(key).get();
    let untimed = slot.untimed.get();
    let is_usual = known == key && untimed > 0;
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
        _ => return false,
    };
    let call = thread.current();
    let Some((recorder, slot)) = thread.recorder.get().zip(call.counting.slot.get()) else { return false };
    let is_usual = bytes < LARGE && slot.untimed.get() > 0 && !call.hides_parts();
    if is_usual {
        recorder.add_message(false, slot, bytes, Some(pe));
    }
    is_usual
}

/// Counts a call, and starts timing it if its turn has come.
pub fn enter(thread: &Thread, call: &Frame, routine: Routine, site: Site) {
    let Some(recorder) = Recorder::of(thread) else { return };
    let slot = recorder.count(routine, site);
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
    if call.hides_parts() {
        return;
    }
    // A transfer outside any call counts as one.
    let slot = call.counting.slot.get().unwrap_or_else(|| recorder.count(routine, Site::UNKNOWN));
    recorder.add_message(recorder.shares(slot), slot, bytes, pe);
    if bytes >= LARGE {
        recorder.time_by_itself(&call.counting, |_| {});
    }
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
        recorder
    }

    fn new(profile: &'static Profile) -> Self {
        let ledger = profile.ledger;
        let last = ledger.sheets.items.len() - 1;
        let thread = ledger.sheets.take(1).min(last);
        let recent = std::array::from_fn(|_| Cell::new(((0, 0), &ledger.slots.items[0])));
        Self {
            profile,
            thread,
            sheet: &ledger.sheets.items[thread],
            shares_sheet: thread == last,
            recent,
            slots: Mutex::default(),
        }
    }

    /// Whether other threads may write the counters of a call in this slot.
    fn shares(&self, slot: &Slot) -> bool {
        self.shares_sheet || std::ptr::eq(slot, &self.profile.ledger.slots.items[0])
    }

    #[inline(always)]
    fn recent(&self, (_, site): Key) -> &Cell<(Key, &'static Slot)> {
        &self.recent[(site ^ site >> RECENT_SITES.ilog2()) % RECENT_SITES]
    }

    /// Counts a call, and returns its slot.
    fn count(&self, routine: Routine, site: Site) -> &'static Slot {
        let key = key(routine, site);
        let recent = self.recent(key);
        if recent.get().0 != key {
            recent.set((key, self.find_slot(routine, site)));
        }
        let (_, slot) = recent.get();
        slot.calls.add_as(self.shares(slot), 1);
        slot
    }

    #[cold]
    #[inline(never)]
    fn find_slot(&self, routine: Routine, site: Site) -> &'static Slot {
        let mut slots = self.slots.lock();
        let has_room = slots.len() < MAX_SITES || slots.contains_key(&key(routine, site));
        let site = if has_room { site } else { Site::UNKNOWN };
        slots.entry(key(routine, site)).or_insert_with(|| self.profile.new_slot(routine.0, site))
    }

    #[inline(always)]
    fn add_message(&self, is_shared: bool, slot: &Slot, bytes: usize, pe: Option<usize>) {
        slot.bytes.add_as(is_shared, bytes as u64);
        self.sheet.sizes[(usize::BITS - bytes.leading_zeros()) as usize].add_as(is_shared, 1);
        if let Some([calls, sum, _]) = self.peer(pe) {
            calls.add_as(is_shared, 1);
            sum.add_as(is_shared, bytes as u64);
        }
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
            Event::Wait | Event::Lock => self.time_by_itself(counting, |_| {}),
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
        let mut timer = Timer { weight: 1, ..counting.timer.get().unwrap_or_else(|| self.start(slot, 1)) };
        note(&mut timer);
        counting.timer.set(Some(timer));
    }

    /// The sheet shows the call from now on, in case it never returns.
    #[inline(never)]
    fn start(&self, slot: &Slot, weight: u64) -> Timer {
        let (outer, started) = (self.sheet.current.each_ref().map(Word::get), now());
        let current = [started, self.profile.index_of(slot), 0];
        self.sheet.current.iter().zip(current).for_each(|(word, value)| word.set(value));
        Timer { started, weight, series: None, behind: None, outer }
    }

    #[inline(never)]
    fn stop(&self, counting: &Counting) {
        let Some((slot, timer)) = counting.slot.get().zip(counting.timer.take()) else { return };
        let (Self { profile, sheet, .. }, is_shared) = (self, self.shares(slot));
        let whole = now() - timer.started;
        let time = whole.saturating_sub(profile.clock_cost);
        sheet.current.iter().zip(timer.outer).for_each(|(word, value)| word.set(value));
        slot.time.add_as(is_shared, time + (timer.weight - 1) * time.min(LONGEST_SAMPLE));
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
    }
}

#[inline(always)]
fn key(routine: Routine, site: Site) -> Key {
    ((&raw const *routine.0).addr(), site.key())
}

impl Profile {
    /// When the ledger is full, the first slot takes what remains.
    pub(super) fn new_slot(&self, routine: &str, site: Site) -> &'static Slot {
        let slots = &self.ledger.slots;
        let Some(slot) = slots.items.get(slots.take(1)) else { return &slots.items[0] };
        let (origin, offset) = match site {
            Site::Source(line) => (format!("{}:{}", line.file(), line.line()), 0),
            Site::Code(address) => {
                let shmem_report::Frame { object, offset } = site::frame(address);
                (object, offset)
            }
        };
        let mut texts = self.texts.lock();
        let mut store = |text: String| *texts.entry(text).or_insert_with_key(|text| self.ledger.store_text(text));
        slot.routine.set(store(routine.into()));
        slot.origin.set(store(origin));
        slot.offset.set(offset as u64);
        slot.weight.set(1);
        slot
    }

    /// Nothing for a team beyond those that the ledger has room for.
    pub(super) fn series(&self, team: u64) -> Option<&'static Series> {
        let teams = &self.ledger.teams;
        teams.taken().iter().find(|series| series.team.get() == team).or_else(|| {
            let series = teams.items.get(teams.take(1))?;
            series.team.set(team);
            Some(series)
        })
    }

    fn index_of(&self, slot: &Slot) -> u64 {
        self.ledger.slots.items.element_offset(slot).expect("the slot is the ledger's") as u64
    }
}
