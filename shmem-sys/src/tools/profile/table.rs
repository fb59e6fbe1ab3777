//! One thread's counters. They take no lock, and their size is fixed however long the program runs.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use parking_lot::Mutex;
use shmem_report::profile::{MOST_CELLS, SIZE_CLASSES};

use crate::tools::plan::Plan;

const SLOTS: usize = 1 << 13;
/// Further call sites are counted under their routine alone. The other slots are enough for every routine there is.
const MOST_SITES: u64 = 4096;

/// One thread writes it, and the report reads it. Relaxed: a count that is still changing may be missed.
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline]
    pub fn add(&self, value: u64) {
        self.set(self.get().wrapping_add(value));
    }
}

/// The counts of one routine at one call site.
pub struct Slot {
    /// Null in a free slot. Its store releases to the report's load.
    plan: AtomicPtr<Plan>,
    pub site: Counter,
    pub calls: Counter,
    pub bytes: Counter,
    pub time: Counter,
    /// How many calls pass before the next one is timed, and how many that one then stands for.
    pub untimed: Counter,
    pub weight: Counter,
}

impl Slot {
    pub fn plan(&self) -> Option<&'static Plan> {
        // SAFETY: plans are never freed.
        unsafe { self.plan.load(Acquire).as_ref() }
    }
}

pub struct Table {
    /// Threads that do not live at the same time may share a number.
    pub thread: Counter,
    used: Counter,
    /// Calls and bytes, by the target's cell.
    pub traffic: [[Counter; 2]; MOST_CELLS],
    pub lock_waits: [Counter; MOST_CELLS],
    pub sizes: [Counter; SIZE_CLASSES],
    pub slots: [Slot; SLOTS],
}

static ALL: Mutex<Vec<&'static Table>> = Mutex::new(Vec::new());
/// The tables of threads that have ended, which new threads go on with.
static SPARE: Mutex<Vec<&'static Table>> = Mutex::new(Vec::new());

struct Lease;

impl Drop for Lease {
    fn drop(&mut self) {
        SPARE.lock().extend(OWN.take());
    }
}

thread_local! {
    static OWN: Cell<Option<&'static Table>> = const { Cell::new(None) };
    /// Apart from `OWN`, because a variable with a destructor is slower to reach.
    static LEASE: Lease = const { Lease };
}

impl Table {
    #[inline]
    pub fn own() -> &'static Table {
        OWN.get().unwrap_or_else(Self::lease)
    }

    #[cold]
    fn lease() -> &'static Table {
        let spare = SPARE.lock().pop();
        let table = spare.unwrap_or_else(|| {
            // SAFETY: it holds only atomics. Its pages cost nothing until they are written.
            let (table, mut all) = (&*Box::leak(unsafe { Box::<Table>::new_zeroed().assume_init() }), ALL.lock());
            table.thread.set(all.len() as u64);
            all.push(table);
            table
        });
        // A thread that calls the library from a destructor is past registering one, and keeps this table.
        let _ = LEASE.try_with(|_| {});
        OWN.set(Some(table));
        table
    }

    pub fn all() -> Vec<&'static Table> {
        ALL.lock().clone()
    }

    #[inline]
    pub fn slot(&self, plan: &'static Plan, mut site: usize) -> &Slot {
        const GOLDEN_RATIO: usize = 0x9e37_79b9_7f4a_7c15;
        let plan = (&raw const *plan).cast_mut();
        let first = |site: usize| (site ^ plan.addr()).wrapping_mul(GOLDEN_RATIO) >> (usize::BITS - SLOTS.ilog2());
        let mut index = first(site);
        loop {
            let slot = &self.slots[index % SLOTS];
            let owner = slot.plan.load(Relaxed);
            if owner == plan && slot.site.get() == site as u64 {
                return slot;
            } else if !owner.is_null() {
                index += 1;
            } else if site != 0 && self.used.get() >= MOST_SITES {
                (site, index) = (0, first(0));
            } else {
                self.used.add(1);
                slot.site.set(site as u64);
                slot.plan.store(plan, Release);
                return slot;
            }
        }
    }
}
