//! Counts every call, times those that may be long, and samples the time of the rest. Each thread has counters of its
//! own, so a call takes no lock.

use std::cell::Cell;
use std::panic::Location;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shmem_report::Frame;
use shmem_report::profile::ledger::{Series, Sheet, Slot, Word, now};

use super::{PROFILE, Profile};
use crate::probe::{self, stack};
use crate::{Routine, Team};

/// Reading the clock costs more than a small put. So after a site's first calls, as long as they are shorter than
/// `SHORT` nanoseconds and smaller than `LARGE` bytes, one in `SAMPLE` is timed. That is prime, to miss loops' periods.
const FIRST_CALLS: u64 = 16;
const SHORT: u64 = 2000;
const LARGE: usize = 16 << 10;
const SAMPLE: u64 = 127;
/// A longer call among short ones has probably lost its core, and says little about them.
const LONGEST_SAMPLE: u64 = 100_000;
/// A thread's further call sites are counted under their routine alone.
const MOST_SITES: usize = 4096;
const RECENT_SITES: usize = 128;

/// Where the program made a call.
#[derive(Clone, Copy)]
pub enum Site {
    /// The address to which the call returns, or 0.
    Code(usize),
    Source(&'static Location<'static>),
}

/// The addresses of a routine's name and of a site.
type Key = (usize, usize);

/// Only the thread that holds it uses it, so its lock is never contended.
struct Recorder {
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
        SPARE.lock().extend(OWN.take().map(Spare));
    }
}

thread_local! {
    static OWN: Cell<Option<&'static Recorder>> = const { Cell::new(None) };
    /// Apart from `OWN`, because a variable with a destructor is slower to reach.
    static LEASE: Lease = const { Lease };
}

/// Counts a call that moves `bytes`, if it is one that moves data, to or from a PE of the world, if it has one target.
/// Returns something if the call should be timed too.
pub fn count(routine: Routine, site: Site, bytes: Option<usize>, target: Option<usize>) -> Option<Due> {
    let recorder = OWN.get().or_else(Recorder::lease)?;
    let slot = recorder.slot(routine, site);
    let is_shared = recorder.shares(slot);
    slot.calls.add_as(is_shared, 1);
    if let Some(bytes) = bytes {
        recorder.add_message(is_shared, slot, bytes, target.and_then(|pe| recorder.peer(pe)));
    }
    let weight = match slot.untimed.get() {
        _ if bytes >= Some(LARGE) => 1,
        0 => slot.weight.get().max(1),
        untimed => {
            slot.untimed.set(untimed - 1);
            return None;
        }
    };
    Some(Due { recorder, slot, weight })
}

/// Does the work of [`count`] for most transfers, with no call and few registers. If not, it does nothing.
#[inline(always)]
pub fn count_quickly(routine: Routine, site: Site, bytes: usize, target: usize) -> bool {
    let Some(recorder) = OWN.get() else { return false };
    let key = key(routine, site);
    let (known, slot) = recorder.recent(key).get();
    let (untimed, peer) = (slot.untimed.get(), recorder.peer(target));
    let is_usual = known == key && untimed > 0 && bytes < LARGE && peer.is_some();
    if is_usual {
        slot.untimed.set(untimed - 1);
        slot.calls.add(1);
        // Calls with shared counters are never left untimed.
        recorder.add_message(false, slot, bytes, peer);
    }
    is_usual
}

impl Recorder {
    #[cold]
    fn lease() -> Option<&'static Recorder> {
        let (profile, spare) = (PROFILE.get()?, SPARE.lock().pop());
        let recorder = spare.map_or_else(|| &*Box::leak(Box::new(Self::new(profile))), |spare| spare.0);
        // A thread that calls the library from a destructor is past registering one, and keeps this recorder.
        let _ = LEASE.try_with(|_| {});
        OWN.set(Some(recorder));
        Some(recorder)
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

    fn slot(&self, routine: Routine, site: Site) -> &'static Slot {
        let key = key(routine, site);
        let recent = self.recent(key);
        if recent.get().0 != key {
            recent.set((key, self.find_slot(routine, site)));
        }
        recent.get().1
    }

    #[cold]
    #[inline(never)]
    fn find_slot(&self, routine: Routine, site: Site) -> &'static Slot {
        let mut slots = self.slots.lock();
        let has_room = slots.len() < MOST_SITES || slots.contains_key(&key(routine, site));
        let site = if has_room { site } else { Site::Code(0) };
        slots.entry(key(routine, site)).or_insert_with(|| self.profile.new_slot(routine.0, site))
    }

    #[inline(always)]
    fn add_message(&self, is_shared: bool, slot: &Slot, bytes: usize, peer: Option<&[Word; 3]>) {
        slot.bytes.add_as(is_shared, bytes as u64);
        self.sheet.sizes[(usize::BITS - bytes.leading_zeros()) as usize].add_as(is_shared, 1);
        if let Some([calls, sum, _]) = peer {
            calls.add_as(is_shared, 1);
            sum.add_as(is_shared, bytes as u64);
        }
    }

    #[inline(always)]
    fn peer(&self, pe: usize) -> Option<&[Word; 3]> {
        Some(&self.sheet.peers[usize::from(*self.profile.cells.get(pe)?)])
    }
}

#[inline(always)]
fn key(routine: Routine, site: Site) -> Key {
    let site = match site {
        Site::Code(address) => address,
        Site::Source(line) => (&raw const *line).addr(),
    };
    ((&raw const *routine.0).addr(), site)
}

impl Profile {
    /// When the ledger is full, the first slot takes what remains.
    pub(super) fn new_slot(&self, routine: &str, site: Site) -> &'static Slot {
        let slots = &self.ledger.slots;
        let Some(slot) = slots.items.get(slots.take(1)) else { return &slots.items[0] };
        let (origin, offset) = match site {
            Site::Source(line) => (format!("{}:{}", line.file(), line.line()), 0),
            Site::Code(address) => {
                let Frame { object, offset } = stack::frame(address);
                (object, offset)
            }
        };
        let mut texts = self.texts.lock();
        let mut store = |text: String| *texts.entry(text).or_insert_with_key(|text| self.ledger.store_text(text));
        slot.routine.set(store(routine.into()));
        slot.origin.set(store(origin));
        slot.offset.set(offset as u64);
        slot
    }

    /// Nothing for a team beyond those that the ledger has room for.
    pub(super) fn series(&self, team: &Team) -> Option<&'static Series> {
        let teams = &self.ledger.teams;
        let new = || teams.items.get(teams.take(1)).inspect(|series| series.team.set(team.id));
        teams.taken().iter().find(|series| series.team.get() == team.id).or_else(new)
    }

    fn index_of(&self, slot: &Slot) -> u64 {
        self.ledger.slots.items.element_offset(slot).expect("the slot is the ledger's") as u64
    }
}

/// A call that has been counted, and whose turn it is to be timed.
pub struct Due {
    recorder: &'static Recorder,
    slot: &'static Slot,
    /// How many calls it stands for.
    weight: u64,
}

/// What a call waits for.
#[derive(Clone, Copy)]
pub enum Waits<'a> {
    /// Nothing but the network, so that one call is much like the next.
    Briefly,
    /// Something that other PEs bring about, or the allocator. Every call is timed.
    Unpredictably,
    ForTeam(&'a Team),
}

impl Due {
    pub fn start(self, waits: Waits) -> Timer {
        let Recorder { profile, sheet, .. } = self.recorder;
        let series = if let Waits::ForTeam(team) = waits { profile.series(team) } else { None };
        let may_sample = matches!(waits, Waits::Briefly) && profile.most_events == 0;
        let (outer, started) = (sheet.current.each_ref().map(Word::get), now());
        let current = [started, profile.index_of(self.slot), series.map_or(0, |series| series.team.get())];
        sheet.current.iter().zip(current).for_each(|(word, value)| word.set(value));
        Timer { due: self, series, may_sample, outer, started }
    }
}

pub struct Timer {
    due: Due,
    series: Option<&'static Series>,
    may_sample: bool,
    /// The call that was in progress, if this one is made by a callback.
    outer: [u64; 3],
    started: u64,
}

impl Timer {
    /// Counts one of several messages that the call sends.
    pub fn add_message(&self, bytes: usize, target: usize) {
        let Due { recorder, slot, .. } = self.due;
        recorder.add_message(recorder.shares(slot), slot, bytes, recorder.peer(target));
    }

    pub fn stop(&self) {
        let Due { recorder, slot, weight } = self.due;
        let Recorder { profile, sheet, .. } = recorder;
        let whole = now() - self.started;
        let time = whole.saturating_sub(profile.clock_cost);
        sheet.current.iter().zip(self.outer).for_each(|(word, value)| word.set(value));
        let is_shared = recorder.shares(slot);
        slot.time.add_as(is_shared, time + (weight - 1) * time.min(LONGEST_SAMPLE));
        let is_sampled = self.may_sample && !is_shared && time < SHORT && slot.calls.get() >= FIRST_CALLS;
        slot.weight.set(if is_sampled { SAMPLE } else { 1 });
        slot.untimed.set(slot.weight.get() - 1);

        self.series.inspect(|series| series.push(time));
        probe::QUEUED_BEHIND
            .take()
            .and_then(|pe| recorder.peer(pe))
            .inspect(|[_, _, queued]| queued.add_as(is_shared, time));
        // The steward may hold the lock for a while, and a later call makes up for this one.
        if let Some(heap) = profile.runtime.space.heap.try_lock() {
            profile.ledger.peak_heap.set(heap.peak as u64);
        }
        if profile.most_events > 0
            && let Some(span) = profile.ledger.events.items[..profile.most_events].get(profile.ledger.events.take(1))
        {
            span.owner.set((recorder.thread as u64) << 32 | profile.index_of(slot));
            span.time.set(whole);
            span.start.set(self.started);
        }
    }
}
