//! Whether a waiter should yield or sleep.
//!
//! A yield to something that computes loses the core for a whole time slice, whereas a sleeper's waking preempts. But
//! among PEs that only take turns, sleeping is ten times slower. One long yield proves little, as it is often a wait for
//! a PE that still computes. So yields are skipped for longer each time that long ones follow each other closely.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::tuning::{CHEAP_YIELDS, COSTLY_YIELD, MAX_SKIPPED_YIELDS};

#[derive(Clone, Copy, Default)]
struct History {
    /// Yields still to be skipped, and how many the next costly one adds.
    skips: u32,
    penalty: u32,
    cheap_in_a_row: u32,
}

impl History {
    fn after_yield(self, costly: bool) -> Self {
        if costly {
            return Self {
                skips: self.penalty,
                penalty: (4 * self.penalty).clamp(1, MAX_SKIPPED_YIELDS),
                cheap_in_a_row: 0,
            };
        }
        let cheap_in_a_row = self.cheap_in_a_row + 1;
        if cheap_in_a_row == CHEAP_YIELDS { Self::default() } else { Self { cheap_in_a_row, ..self } }
    }
}

thread_local!(static HISTORY: Cell<History> = Cell::default());

/// Yields and returns the time after that, or returns `None` if the caller had better sleep. Only if `may_skip` does a
/// long yield count as costly.
pub fn unless_costly(may_skip: bool) -> Option<Instant> {
    let history = HISTORY.get();
    if history.skips > 0 {
        HISTORY.set(History { skips: history.skips - 1, ..history });
        return None;
    }
    let before = Instant::now();
    std::thread::yield_now();
    let after = Instant::now();
    HISTORY.set(history.after_yield(may_skip && after - before > COSTLY_YIELD));
    Some(after)
}

/// After a sleep as long as a costly yield, a yield would have lost nothing.
pub fn note_sleep(length: Duration) {
    if length > COSTLY_YIELD {
        HISTORY.with(|history| history.update(|old| History { skips: old.skips / 4, penalty: old.penalty / 4, ..old }));
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn skips_after(yields: impl IntoIterator<Item = bool>) -> u32 {
        yields.into_iter().fold(History::default(), History::after_yield).skips
    }

    #[test]
    fn phases_of_computing_do_not_slow_the_waits_between_them() {
        assert_eq!(skips_after((0..=200).map(|i| i % 20 == 0)), 0);
    }

    #[test]
    fn a_core_that_stays_busy_is_soon_left_alone() {
        assert_eq!(skips_after((0..=20).map(|i| i % 2 == 0)), MAX_SKIPPED_YIELDS);
    }
}
