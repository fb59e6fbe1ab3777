//! The numbers by which members tell a team's letters from all others.
//!
//! A number has its lowest and highest bits clear, which gives its team further channels, and is never 0. Only
//! [`hashed`] ones can coincide. The safe API makes none of those, so its soundness does not rest on a hash.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

use super::Members;
use crate::runtime::Runtime;

const SERIAL_BITS: u32 = 60;
/// The channels of the number 0, which no team has.
pub const PAIRS_CHANNEL: u64 = 0;
pub const PROFILE_CHANNEL: u64 = 1;
pub const TIMEOUT_CHANNEL: u64 = 1 << 63;

#[derive(Clone, Copy)]
enum Kind {
    Drawn,
    World,
    Shared,
    Hashed,
}

fn of(kind: Kind, serial: u64) -> u64 {
    ((kind as u64) << SERIAL_BITS | serial) << 1
}

/// A different serial number for each count and PE.
fn serial(runtime: &Runtime, count: u64, pe: usize) -> u64 {
    let serial = count.saturating_mul(runtime.placement.pes() as u64).saturating_add(pe as u64);
    assert!(serial >> SERIAL_BITS == 0, "this PE has used up its numbers for teams");
    serial
}

/// A number that no PE has had before. The caller tells it to the other members.
pub fn draw(runtime: &Runtime) -> u64 {
    /// Relaxed: it guards nothing.
    static DRAWN: AtomicU64 = AtomicU64::new(1);
    of(Kind::Drawn, serial(runtime, DRAWN.fetch_add(1, Ordering::Relaxed), runtime.placement.me))
}

/// Those of a session's world, and of its team of this host.
pub fn predefined(runtime: &Runtime, session: u64) -> [u64; 2] {
    [of(Kind::World, session), of(Kind::Shared, serial(runtime, session, runtime.placement.neighbours[0]))]
}

/// One that each member works out alone from the same `origin`, which saves the standard's splits their messages.
pub fn hashed(members: &Members, origin: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    (origin, members.description()).hash(&mut hasher);
    of(Kind::Hashed, hasher.finish() >> (64 - SERIAL_BITS))
}

#[cfg(all(test, not(loom)))]
#[test]
fn kinds_share_no_number_and_leave_the_outer_bits_clear() {
    let ends = [Kind::Drawn, Kind::World, Kind::Shared, Kind::Hashed]
        .map(|kind| [0, (1 << SERIAL_BITS) - 1].map(|serial| of(kind, serial)));
    assert!(ends.as_flattened().is_sorted_by(|a, b| a < b));
    assert!(ends.as_flattened().iter().all(|id| id & (1 << 63 | 1) == 0));
}
