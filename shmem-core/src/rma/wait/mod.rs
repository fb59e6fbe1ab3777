//! Waiting: spin, then yield, then sleep, and keep the transports moving meanwhile.
//!
//! A store through `shmem_ptr` wakes nobody, so every sleep has a time-out, a small part of the time waited so far.

pub mod chores;
mod yields;

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::error::EXIT_HANDLERS_BEGAN;
use crate::net::Net;
use crate::probe::hang::{self, State};
use crate::runtime::Runtime;
use crate::{Routine, fail};

/// Polls before the first yield: a few microseconds on one host, and a few round trips between hosts. Fewer come between
/// the yields, so that what ends the wait is seldom seen a yield late.
const SPINS: u32 = 256;
const YIELD_FOR: Duration = Duration::from_millis(10);
const SHORTEST_SLEEP: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(25);
/// How long an exit handler may wait for other PEs once `shmem_global_exit` is ending them.
const EXIT_HANDLER_PATIENCE: Duration = Duration::from_secs(1);

/// Returns once `condition` holds.
#[inline]
pub fn until(routine: Routine, condition: impl FnMut() -> bool) {
    until_as(routine, || State::Waiting, condition);
}

/// As `until`, with the `state` that a hang report shows.
#[inline]
pub(crate) fn until_as(routine: Routine, state: impl Fn() -> State, mut condition: impl FnMut() -> bool) {
    let runtime = Runtime::get(routine);
    if !runtime.spin(&mut condition) {
        runtime.wait_slowly(Duration::MAX, &mut None, &mut hang::answering(routine, state, condition));
    }
}

/// For a test that came out false, which its caller is likely to repeat.
pub fn idle(routine: Routine) {
    let runtime = Runtime::get(routine);
    hang::answer(Some(routine), || State::Polling);
    if let Some(net) = &runtime.net {
        net.flush();
        net.poll();
    }
    if runtime.crowded {
        std::thread::yield_now();
    }
}

impl Runtime {
    #[inline]
    pub(crate) fn wait(&self, condition: impl FnMut() -> bool) {
        self.wait_for(Duration::MAX, condition);
    }

    /// Returns whether `condition` came to hold. The limit is rough, and is first looked at after some milliseconds.
    #[inline]
    pub(crate) fn wait_for(&self, limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
        self.spin(&mut condition) || self.wait_slowly(limit, &mut None, &mut condition)
    }

    /// Tests the condition, and again for a while if only a neighbour on another core can change it.
    #[inline(always)]
    pub(crate) fn spin(&self, condition: impl FnMut() -> bool) -> bool {
        self.spin_up_to(SPINS, condition)
    }

    #[inline(always)]
    fn spin_up_to(&self, most: u32, mut condition: impl FnMut() -> bool) -> bool {
        let mut spins = if self.crowded || self.net.is_some() { 0 } else { most };
        while !condition() {
            if spins == 0 {
                return false;
            }
            spins -= 1;
            std::hint::spin_loop();
        }
        true
    }

    /// A wait that runs out of time asleep leaves its start in `quiet_since`, so that the next can sleep on.
    #[inline(never)]
    pub(crate) fn wait_slowly(
        &self,
        limit: Duration,
        quiet_since: &mut Option<Instant>,
        condition: &mut dyn FnMut() -> bool,
    ) -> bool {
        let spins = if self.crowded || self.net.is_none() { 0 } else { SPINS };
        let set_polling = |polling| self.net.as_ref().inspect(|net| net.set_polling(polling));
        self.net.as_ref().inspect(|net| net.flush());
        let started = (limit != Duration::MAX).then(Instant::now);
        let expired = || started.is_some_and(|started| started.elapsed() > limit);
        loop {
            if quiet_since.is_none() {
                set_polling(true);
                *quiet_since = self.poll_awake(spins, condition, &expired);
                set_polling(false);
            }
            let Some(since) = *quiet_since else {
                self.let_pump_run();
                return true;
            };
            if self.sleep(since, condition, &expired) {
                return true;
            }
            if expired() {
                return false;
            }
            *quiet_since = None;
        }
    }

    /// Polls until the condition holds, or returns since when nothing has happened.
    fn poll_awake(
        &self,
        spins: u32,
        condition: &mut dyn FnMut() -> bool,
        expired: &dyn Fn() -> bool,
    ) -> Option<Instant> {
        let (mut quiet_polls, mut yields_since) = (0u32, None);
        loop {
            if let Some(net) = &self.net {
                if net.poll_waiting() {
                    (quiet_polls, yields_since) = (0, None);
                }
                if condition() {
                    return None;
                }
            }
            quiet_polls += 1;
            if quiet_polls <= spins && !self.net.as_ref().is_some_and(Net::has_rival_pollers) {
                continue;
            }
            let since = *yields_since.get_or_insert_with(Instant::now);
            if expired() || self.yield_unless_costly().is_none_or(|now| now - since > YIELD_FOR) {
                return Some(since);
            }
            if self.spin_up_to(SPINS / 4, &mut *condition) {
                return None;
            }
            quiet_polls = spins - spins / 16;
        }
    }

    /// Returns the time after the yield, or `None` if yields are being skipped.
    fn yield_unless_costly(&self) -> Option<Instant> {
        // Among many PEs a yield is long because all take their turn, and waking them all would cost more.
        yields::unless_costly(self.placement.neighbours.len() <= 16)
    }

    /// The traffic that a wait handled has woken the pump, if that was listening. Were it left waiting for this core
    /// while the program computes, no arrival could wake it again before the scheduler's next tick.
    fn let_pump_run(&self) {
        if !self.crowded && self.net.as_ref().is_some_and(Net::pump_listens) {
            self.yield_unless_costly();
        }
    }

    /// Sleeps until the condition holds or the limit passes, or steady traffic makes it worth polling again.
    fn sleep(&self, since: Instant, condition: &mut dyn FnMut() -> bool, expired: &dyn Fn() -> bool) -> bool {
        let control = self.control();
        self.net.as_ref().inspect(|net| net.hand_over());
        // Relaxed: a waker that misses these counts only leaves us to the time-out.
        let counts = [&control.sleepers, &self.space.control(0).host.sleepers];
        counts.iter().for_each(|count| _ = count.fetch_add(1, Relaxed));
        let (mut quick_wakes, fell_asleep) = (0, Instant::now());
        let held = loop {
            let (rings, now) = (control.waiters.rings(), Instant::now());
            if condition() {
                break true;
            }
            if expired() || quick_wakes == 8 {
                break false;
            }
            hang::answer(None, || State::Waiting);
            if EXIT_HANDLERS_BEGAN.get().is_some_and(|&began| now - since.max(began) > EXIT_HANDLER_PATIENCE) {
                fail(Routine(&"exit handler"), "waits for other PEs");
            }
            control.waiters.sleep(rings, Some(((now - since) / 32).clamp(SHORTEST_SLEEP, LONGEST_SLEEP)));
            let quick = control.waiters.rings() != rings && now.elapsed() < Duration::from_micros(200);
            quick_wakes = if quick { quick_wakes + 1 } else { 0 };
        };
        counts.iter().for_each(|count| _ = count.fetch_sub(1, Relaxed));
        yields::note_sleep(fell_asleep.elapsed());
        held
    }

    /// Repeats `attempt` until it gives a value.
    #[inline]
    pub(crate) fn wait_some<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> T {
        let mut value = None;
        self.wait(|| {
            value = attempt();
            value.is_some()
        });
        value.expect("the wait ended")
    }

    /// Whether any PE of this host sleeps in a wait.
    #[inline]
    pub(crate) fn anyone_sleeps(&self) -> bool {
        self.space.control(0).host.sleepers.load(Relaxed) != 0
    }
}
