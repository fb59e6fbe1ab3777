//! Waiting: spin, then yield, then sleep, and keep the transports moving meanwhile.
//!
//! | The wait depends on | Use | Beyond waiting, it |
//! |---|---|---|
//! | the library alone, as for a reply | `progress_until` | does nothing |
//! | another PE's program | [`until`], or a [`Watch`](watch::Watch) | answers hang reports, and does the thread's [`chores`] |
//! | one known PE's program | `on_pe` | does the same, and returns an error if that PE leaves the job |
//!
//! A store through a pointer to a neighbour's memory wakes nobody. So every sleep has a time-out, which is a small part of
//! the time waited so far. A condition may panic: the wait then undoes what it has told other threads.

pub(crate) mod background;
pub mod chores;
pub(crate) mod liveness;
pub mod watch;
mod yields;

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use scopeguard::defer;

pub use self::liveness::Departed;
pub(crate) use self::liveness::{on_pe, on_pe_slowly};
use crate::event::hang::{self, State};
use crate::event::{self, Event};
use crate::memory::control::Bell;
use crate::net::Net;
use crate::runtime::Runtime;
use crate::tuning::{
    COSTLY_YIELD, EXIT_HANDLER_TIMEOUT, MAX_PES_THAT_SKIP_YIELDS, QUICK_WAKE, QUICK_WAKES, SLEEP, SLEEP_FRACTION,
    SPINS, WORKERS_POLLS, YIELD_FOR,
};
use crate::{Routine, fail};

/// Where a thread sleeps that waits for one event with other PEs.
#[derive(Clone, Copy)]
pub(crate) struct Bed<'a> {
    /// Counts it, so that whoever brings the event about knows whether to wake anybody.
    pub sleepers: &'a AtomicU32,
    /// Wakes them all with one system call. Without it, each sleeps on its own PE's.
    pub bell: Option<&'a Bell>,
}

/// Returns once `condition` holds.
#[inline]
pub fn until(routine: Routine, condition: impl FnMut() -> bool) {
    until_as(routine, || State::Waiting, condition);
}

/// As `until`, with the `state` that a hang report shows.
#[inline]
pub(crate) fn until_as(routine: Routine, state: impl Fn() -> State, mut condition: impl FnMut() -> bool) {
    let runtime = Runtime::get(routine);
    if !spin(runtime, &mut condition) {
        slowly(runtime, None, Duration::MAX, &mut None, &mut attentive(routine, state, condition));
    }
}

/// The same condition, which also answers hang reports and does the thread's chores while it does not hold.
#[inline(always)]
fn attentive(routine: Routine, state: impl Fn() -> State, mut condition: impl FnMut() -> bool) -> impl FnMut() -> bool {
    event::emit(routine, || Event::Wait);
    let mut since = None;
    let attendant = crate::rma::requests::Attendant::new();
    move || {
        let holds = condition();
        hang::answer(Some(routine), || if holds { State::Over } else { state() });
        if !holds {
            attendant.serve();
            chores::run_if_due(&mut since);
        }
        holds
    }
}

/// Lets the network and other PEs run after a test that came out false, since the program is likely to repeat it.
pub fn idle(routine: Routine) {
    let runtime = Runtime::get(routine);
    hang::answer(Some(routine), || State::Polling);
    if let Some(net) = &runtime.net {
        net.flush();
        if net.poll() {
            background::note_traffic(runtime);
        }
    }
    chores::run();
    if runtime.crowded {
        std::thread::yield_now();
    }
}

/// Returns once `condition` holds, which no PE's program can delay.
#[inline]
pub(crate) fn progress_until(runtime: &Runtime, condition: impl FnMut() -> bool) {
    progress_for(runtime, Duration::MAX, condition);
}

/// Returns whether `condition` came to hold. The limit is rough, and is first looked at after some milliseconds.
#[inline]
pub(crate) fn progress_for(runtime: &Runtime, limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    spin(runtime, &mut condition) || slowly(runtime, None, limit, &mut None, &mut condition)
}

/// Repeats `attempt` until it gives a value.
#[inline]
pub(crate) fn progress_until_some<T>(runtime: &Runtime, mut attempt: impl FnMut() -> Option<T>) -> T {
    let mut value = None;
    progress_until(runtime, || {
        value = attempt();
        value.is_some()
    });
    value.expect("the wait ended")
}

/// Whether any PE of this host sleeps in a wait.
#[inline]
pub(crate) fn anyone_sleeps(runtime: &Runtime) -> bool {
    runtime.space.control(0).host.sleepers.load(Relaxed) != 0
}

/// The first stage of a wait. Tests the condition, and again for a while if only a neighbour on another core can change it.
#[inline(always)]
pub(crate) fn spin(runtime: &Runtime, condition: impl FnMut() -> bool) -> bool {
    spin_up_to(runtime, SPINS, condition)
}

#[inline(always)]
fn spin_up_to(runtime: &Runtime, max_spins: u32, mut condition: impl FnMut() -> bool) -> bool {
    let mut spins = if runtime.crowded || runtime.net.is_some() { 0 } else { max_spins };
    while !condition() {
        if spins == 0 {
            return false;
        }
        spins -= 1;
        std::hint::spin_loop();
    }
    true
}

/// Spins for about as long as a yield takes, even where PEs share cores. Returns whether the condition came to hold.
pub(crate) fn spin_briefly(mut condition: impl FnMut() -> bool) -> bool {
    (0..SPINS / 4).any(|_| {
        std::hint::spin_loop();
        condition()
    })
}

/// Yields at most `turns` times while the condition holds, and stops once a yield has lost the core to something that computes.
pub(crate) fn yield_while(runtime: &Runtime, turns: usize, condition: impl Fn() -> bool) {
    for _ in (0..turns).take_while(|_| condition()) {
        let before = Instant::now();
        if yield_unless_costly(runtime).is_none_or(|after| after - before > COSTLY_YIELD) {
            return;
        }
    }
}

/// The later stages: polls, then sleeps, and polls again if traffic comes. Returns false once `limit` has passed.
///
/// `quiet_since` then tells since when nothing has happened. Given that again, the next call goes straight back to sleep.
#[inline(never)]
fn slowly(
    runtime: &Runtime,
    bed: Option<Bed>,
    limit: Duration,
    quiet_since: &mut Option<Instant>,
    condition: &mut dyn FnMut() -> bool,
) -> bool {
    if let Some(net) = &runtime.net {
        net.flush();
    } else if runtime.crowded && !may_skip_yields(runtime) && !background::is_this_thread() {
        // Among PEs that take turns, one yield ends most waits, so the clock is not read for it.
        std::thread::yield_now();
        if condition() {
            return true;
        }
    }
    let started = (limit != Duration::MAX).then(Instant::now);
    let expired = || started.is_some_and(|started| started.elapsed() > limit);
    loop {
        if quiet_since.is_none() {
            *quiet_since = poll(runtime, condition, &expired);
        }
        let Some(since) = *quiet_since else {
            // The traffic that this wait handled has woken the progress thread, if that was listening. Were it left waiting
            // for this core while the program computes, no arrival could wake it before the scheduler's next tick.
            if !runtime.crowded && runtime.net.as_ref().is_some_and(Net::progress_thread_listens) {
                yield_unless_costly(runtime);
            }
            return true;
        };
        if sleep(runtime, bed, since, condition, &expired) {
            return true;
        }
        if expired() {
            return false;
        }
        *quiet_since = None;
    }
}

/// Polls and yields until the condition holds. If it gives up, it returns since when nothing has happened.
fn poll(runtime: &Runtime, condition: &mut dyn FnMut() -> bool, expired: &dyn Fn() -> bool) -> Option<Instant> {
    let net = runtime.net.as_ref();
    let set_polling = |is_polling| {
        if let Some(net) = net {
            net.set_polling(is_polling);
        }
    };
    set_polling(true);
    defer!(set_polling(false));
    let most_polls = if background::is_this_thread() { WORKERS_POLLS } else { SPINS };
    let spins = if runtime.crowded || net.is_none() { 0 } else { most_polls };
    let (mut quiet_polls, mut yields_since) = (0u32, None);
    loop {
        if let Some(net) = net {
            if net.poll_waiting() {
                (quiet_polls, yields_since) = (0, None);
                background::note_traffic(runtime);
            }
            if condition() {
                return None;
            }
        }
        quiet_polls += 1;
        if quiet_polls <= spins && !net.is_some_and(Net::has_rival_pollers) {
            continue;
        }
        let since = *yields_since.get_or_insert_with(Instant::now);
        if expired() || yield_unless_costly(runtime).is_none_or(|now| now - since > YIELD_FOR) {
            return Some(since);
        }
        // A few polls come between the yields, so that what ends the wait is seldom seen a whole yield late.
        if spin_up_to(runtime, SPINS / 4, &mut *condition) {
            return None;
        }
        quiet_polls = spins - spins / 16;
    }
}

/// Returns the time after the yield, or `None` if yields are being skipped.
fn yield_unless_costly(runtime: &Runtime) -> Option<Instant> {
    if background::is_this_thread() { None } else { yields::unless_costly(may_skip_yields(runtime)) }
}

fn may_skip_yields(runtime: &Runtime) -> bool {
    runtime.placement.neighbours.len() <= MAX_PES_THAT_SKIP_YIELDS
}

/// Sleeps until the condition holds or the limit passes, or steady traffic makes it worth polling again.
fn sleep(
    runtime: &Runtime,
    bed: Option<Bed>,
    since: Instant,
    condition: &mut dyn FnMut() -> bool,
    expired: &dyn Fn() -> bool,
) -> bool {
    let control = runtime.control();
    if let Some(net) = &runtime.net {
        net.hand_over();
    }
    // Relaxed: a waker that misses these counts only leaves us to the time-out.
    let counts = [Some(&control.sleepers), Some(&runtime.space.control(0).host.sleepers), bed.map(|bed| bed.sleepers)];
    counts.iter().flatten().for_each(|count| _ = count.fetch_add(1, Relaxed));
    let bell = bed.and_then(|bed| bed.bell).unwrap_or(&control.waiters);
    let (mut quick_wakes, fell_asleep) = (0, Instant::now());
    defer! {
        counts.iter().flatten().for_each(|count| _ = count.fetch_sub(1, Relaxed));
        yields::note_sleep(fell_asleep.elapsed());
    }
    loop {
        let (rings, own_rings, now) = (bell.rings(), control.waiters.rings(), Instant::now());
        if condition() {
            return true;
        }
        if expired() || quick_wakes >= QUICK_WAKES {
            return false;
        }
        hang::note_sleep(now - since);
        if runtime.exit_handlers_began.get().is_some() && background::is_this_thread() {
            crate::os::threads::park_forever();
        }
        if runtime.exit_handlers_began.get().is_some_and(|&began| now - since.max(began) > EXIT_HANDLER_TIMEOUT) {
            fail(Routine(&"exit handler"), "waits for other PEs");
        }
        bell.sleep(rings, Some(((now - since) / SLEEP_FRACTION).clamp(SLEEP.start, chores::longest_sleep())));
        // On a bed's bell the PE's own rings wake nobody, so one sleep may have seen many.
        let traffic = control.waiters.rings().wrapping_sub(own_rings);
        quick_wakes = if now.elapsed() < QUICK_WAKE * traffic { quick_wakes + traffic } else { 0 };
    }
}
