//! Keeps the profiler's own time out of the profile.
//!
//! A small get from a neighbour takes a nanosecond or two, counting it ten times as long, and timing it longer still. So
//! no clock can show what it would have taken. Such a call is given the time of the bare access, and of the cache miss
//! that a probe finds. What counting adds is measured on calls made for the purpose, and is taken off the thread's time.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::time::{ClockId, clock_gettime};
use shmem_core::job::inspect::Inspector;
use shmem_core::{Ctx, Routine};
use shmem_report::profile::ledger::now;

use crate::{Call, Operand, Operands};

/// The name of the calls that are made to measure the profiler.
pub static REHEARSAL: Routine = Routine(&"rehearsal");
/// The accounts are closed after so many calls.
const PERIOD: u64 = 4096;
/// Two readings of the clock differ by up to so many nanoseconds for no cause.
const CLOCK_NOISE: u64 = 16;
/// A longer probe has been interrupted.
const LONGEST_PROBE: u64 = 20_000;
/// In a call on a neighbour, an excess up to this may be the profiler's own cold code.
const COLD_CODE: f64 = 500.0;
/// A loop that seems to spend no more than this part of the overhead outside the library spends nothing there.
const UNCERTAINTY: f64 = 0.3;

/// In nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Costs {
    /// A call that only loads a word, and one that only adds to it atomically.
    pub access: f64,
    pub atomic: f64,
    /// What the profiler adds to a call that it does not time. Zero if that is not known.
    pub counting: f64,
    /// What it measures of a call that only loads a word.
    pub interval: f64,
}

/// What is known of a timed call beside its interval.
#[derive(Clone, Copy)]
pub enum Work {
    Unknown,
    /// A small transfer or an atomic on memory of this host, whose probe has found a miss of so many nanoseconds.
    Near {
        is_atomic: bool,
        miss: i32,
    },
}

impl Costs {
    /// For when other tools make the calls slow too.
    pub fn of_clock() -> Self {
        Self {
            interval: (0..16).map(|_| now()).map(|before| now() - before).min().unwrap_or(0) as f64,
            ..Self::default()
        }
    }

    /// Makes calls of which one in `sample` is timed. `interval` gives what was measured of the last of those.
    pub fn measure(pe: Inspector, sample: u64, interval: impl Fn() -> u64) -> Option<Self> {
        let (source, clock) = (std::ptr::with_exposed_provenance::<u64>(pe.any_variable()?), Self::of_clock().interval);
        let per_call = |call: &dyn Fn()| {
            let started = now();
            (0..sample).for_each(|_| call());
            ((now() - started) as f64 - clock).max(0.0) / sample as f64
        };
        let get = || {
            let values = [Operand::Address(source.addr()), Operand::Unsigned(pe.me() as u64)];
            // SAFETY: the source is symmetric, and the work makes no `Call`.
            unsafe {
                let work = || Ctx::DEFAULT.get_value(REHEARSAL, source, pe.me() as i32);
                black_box(Call::run(REHEARSAL, 0, &Operands { names: "source pe", values: &values }, work));
            }
        };
        let word = AtomicU64::new(0);
        // Relaxed: no other thread has the word.
        let (load, add) = (|| _ = black_box(&word).load(Relaxed), || _ = black_box(&word).fetch_add(1, Relaxed));
        let round =
            || [per_call(black_box(&load)), per_call(black_box(&add)), per_call(black_box(&get)), interval() as f64];
        // The middle one of three is neither cold nor interrupted.
        let rounds = [round(), round(), round()];
        let [access, atomic, counted, interval] = [0, 1, 2, 3].map(|index| {
            let [a, b, c] = rounds.map(|round| round[index]);
            a.min(b).max(a.max(b).min(c))
        });
        Some(Self { access, atomic, counting: (counted - access).max(0.0), interval })
    }

    /// What a call would have taken without the profiler. Noise can make it negative, and cancels in a sum.
    pub fn net(self, interval: u64, work: Work) -> f64 {
        let excess = (interval as f64 - self.interval).max(0.0);
        match work {
            Work::Unknown => self.access + excess,
            Work::Near { is_atomic, miss } => {
                let bare = if is_atomic { self.atomic } else { self.access };
                bare + f64::from(miss) + if excess > COLD_CODE { excess } else { 0.0 }
            }
        }
    }
}

/// How much longer a first load of a byte takes than a second.
///
/// # Safety
/// The byte is mapped.
pub unsafe fn probe(byte: *const u8) -> i32 {
    let mut times = [0; 4];
    // One loop, so that both loads run the same warm code. The first two rounds load from the stack.
    let places = [&raw const times as *const u8, &raw const times as *const u8, byte, byte];
    for (index, place) in black_box(&places[..]).iter().enumerate() {
        // SAFETY: the caller's promise. The value is not used.
        unsafe { place.read_volatile() };
        times[index] = now();
    }
    let (first, second) = (times[2] - times[1], times[3] - times[2]);
    if (CLOCK_NOISE..LONGEST_PROBE).contains(&first.abs_diff(second)) { first.wrapping_sub(second) as i32 } else { 0 }
}

/// Where a thread's time has gone since its accounts were last closed.
#[derive(Default)]
pub struct Accounts {
    opened: Cell<Reading>,
    calls: Cell<u64>,
    /// The library's time in calls that were sampled, and in those timed one by one.
    sampled: Cell<f64>,
    timed: Cell<f64>,
    overhead: Cell<f64>,
}

/// What the closing of accounts adds to the figures that were booked.
pub struct Correction {
    pub overhead: f64,
    pub sampled: f64,
}

impl Accounts {
    pub fn open(&self) {
        self.opened.set(Reading::take());
        self.calls.set(0);
        [&self.sampled, &self.timed, &self.overhead].into_iter().for_each(|sum| sum.set(0.0));
    }

    /// Books a timed call that stands for `calls`, and closes the accounts if that is due.
    pub fn book(&self, calls: u64, time: f64, overhead: f64) -> Option<Correction> {
        self.calls.update(|sum| sum + calls);
        if calls > 1 { &self.sampled } else { &self.timed }.update(|sum| sum + time);
        self.overhead.update(|sum| sum + overhead);
        (self.calls.get() >= PERIOD).then(|| self.close())
    }

    fn close(&self) -> Correction {
        let (start, sampled, timed, booked) =
            (self.opened.get(), self.sampled.get(), self.timed.get(), self.overhead.get());
        self.open();
        let end = self.opened.get();
        let (wall, on_core) = ((end.wall - start.wall) as f64, end.on_core.saturating_sub(start.on_core) as f64);
        // A thread that loses its core does so in proportion to what it runs. Timed calls have their part already.
        let lost = if end.sleeps == start.sleeps { (wall - on_core - timed).max(0.0) } else { 0.0 };
        let rest = (wall - lost - timed - sampled).max(0.0);
        let overhead = if rest < booked * (1.0 + UNCERTAINTY) { rest } else { booked };
        let stretch = lost / (rest + sampled).max(1.0);
        Correction { overhead: overhead * (1.0 + stretch) - booked, sampled: sampled * stretch }
    }
}

#[derive(Clone, Copy, Default)]
struct Reading {
    wall: u64,
    on_core: u64,
    sleeps: libc::c_long,
}

impl Reading {
    fn take() -> Self {
        // SAFETY: the structure is plain data, which the call fills.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
            usage
        };
        Self { on_core: time_on_core(), wall: now(), sleeps: usage.ru_nvcsw }
    }
}

/// How many nanoseconds this thread has run.
pub fn time_on_core() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
