//! Every threshold at which the runtime changes its way of doing something, with the reason for it.

use std::time::Duration;

// Transfers and waits

/// An accumulate adds at most this many bytes in one hold of its target's lock, which is some microseconds of work.
pub const ACCUMULATED_AT_ONCE: usize = 64 << 10;
/// A wait polls so often before it first yields: a few microseconds on one host, and a few round trips between hosts.
pub const SPINS: u32 = 256;
/// A wait yields for this long before it sleeps, so that the cost of waking it is small beside the time waited.
pub const YIELD_FOR: Duration = Duration::from_millis(10);
/// A yield that takes this long has lost the core to something that computes.
pub const COSTLY_YIELD: Duration = Duration::from_millis(1);
/// This many cheap yields in a row show that nothing computes on this core any more.
pub const CHEAP_YIELDS: u32 = 8;
/// At most this many waits sleep in place of yielding. So many sleeps take about as long as ten costly yields.
pub const MAX_SKIPPED_YIELDS: u32 = 1024;
/// Among more PEs on a host, a yield is long just because all take their turn, and waking them all would cost more.
pub const MAX_PES_THAT_SKIP_YIELDS: usize = 16;
/// A sleep lasts the time waited so far divided by this, so a store that wakes nobody is seen at most 3% late.
pub const SLEEP_FRACTION: u32 = 32;
/// The bounds of a sleep. Linux's timer slack makes a shorter one pointless, and at the longest an idle PE costs no CPU.
pub const SLEEP: std::ops::Range<Duration> = Duration::from_micros(50)..Duration::from_millis(25);
/// A sleeper that is woken `QUICK_WAKES` times in a row, each within this time, meets steady traffic and polls again.
pub const QUICK_WAKE: Duration = Duration::from_micros(200);
pub const QUICK_WAKES: u32 = 8;
/// A wait starts its thread's chores after this long. A shorter one is likely to end by itself, and a chore may cost memory.
pub const CHORES_AFTER: Duration = Duration::from_millis(10);
/// How often a waiter asks whether the awaited PE has left. Between hosts each question is a round trip.
pub const LIVENESS_PERIOD: Duration = Duration::from_millis(250);
/// How long an exit handler may wait for other PEs once a global exit is ending them.
pub const EXIT_HANDLER_TIMEOUT: Duration = Duration::from_secs(1);
/// Looking at all of so few watched variables costs less than the mispredicted branches of a search that starts anywhere.
pub const FEW_VARIABLES: usize = 8;
