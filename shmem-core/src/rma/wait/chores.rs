//! Work that a thread must keep doing while it waits for another PE's program, because that PE may be waiting for it.

use std::time::Instant;

use crate::rma::nest::Nest;
use crate::tuning::CHORES_AFTER;

thread_local!(static CHORES: Nest = const { Nest::new() });

/// Runs `work`, in whose long waits this thread calls `chore` again and again.
pub fn with<R>(chore: &dyn Fn(), work: impl FnOnce() -> R) -> R {
    CHORES.with(|chores| chores.holding(chore, work))
}

/// Does this thread's chores now, for a program that waits in a loop of its own.
#[inline]
pub fn run() {
    CHORES.with(Nest::call_all);
}

/// For a wait whose condition is still false. `since` is the wait's own, and starts as `None`.
#[inline(never)]
pub(super) fn run_if_due(since: &mut Option<Instant>) {
    if !CHORES.with(Nest::is_empty) && since.get_or_insert_with(Instant::now).elapsed() > CHORES_AFTER {
        run();
    }
}
