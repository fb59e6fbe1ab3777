//! Work that a thread must keep doing while it waits for another PE's program, because that PE may be waiting for it.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::rma::nest::Nest;
use crate::tuning::{CHORES_AFTER, DRIVE_PERIOD, SLEEP};

thread_local!(static DRIVEN: Nest = const { Nest::new() });
static CHORE: OnceLock<fn(bool)> = OnceLock::new();
/// Relaxed: a wait that misses a change sees it at its next look.
static IS_KEPT: AtomicBool = AtomicBool::new(false);

/// Has all threads do the process's one chore in their long waits. It is told whether it may take some time.
pub(crate) fn keep(chore: fn(bool)) {
    CHORE.get_or_init(|| chore);
    IS_KEPT.store(true, Relaxed);
}

pub(crate) fn give_up() {
    IS_KEPT.store(false, Relaxed);
}

#[inline]
fn chore() -> Option<fn(bool)> {
    IS_KEPT.load(Relaxed).then(|| CHORE.get().copied()).flatten()
}

/// Runs `work`, in whose waits this thread keeps another library moving by calling `poll`. MPI needs that, as a message
/// advances only while both its ends are inside it. Unlike a chore, this starts soon, and the wait hardly sleeps.
#[inline]
pub fn driving<R>(poll: &dyn Fn(), work: impl FnOnce() -> R) -> R {
    DRIVEN.with(|driven| driven.holding(poll, work))
}

/// A library that this thread drives wakes nobody, and may move only one fragment of a message for each poll.
pub(super) fn longest_sleep() -> Duration {
    if DRIVEN.with(Nest::is_empty) { SLEEP.end } else { SLEEP.start }
}

/// Does the chore now, for a program that waits in a loop of its own.
#[inline]
pub fn run() {
    chore().inspect(|chore| chore(false));
}

/// When a wait began, and when it last drove a library.
pub(super) struct Clock {
    began: Instant,
    drove: Instant,
}

/// For a wait whose condition is still false. `clock` is the wait's own, and starts as `None`.
#[inline(never)]
pub(super) fn run_if_due(clock: &mut Option<Clock>) {
    if chore().is_none() && DRIVEN.with(Nest::is_empty) {
        return;
    }
    let now = Instant::now();
    let clock = clock.get_or_insert(Clock { began: now, drove: now });
    if now - clock.drove > DRIVE_PERIOD {
        clock.drove = now;
        DRIVEN.with(Nest::call_all);
    }
    if now - clock.began > CHORES_AFTER {
        chore().inspect(|chore| chore(true));
    }
}
