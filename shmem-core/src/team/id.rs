//! The numbers by which members tell a team's letters from all others.
//!
//! A number has its lowest and highest bits clear, which gives its team further channels. It is never 0, and no two
//! teams have the same.

use std::sync::atomic::Ordering;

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
    Psync,
}

pub const WORLD: u64 = of(Kind::World, 0);

const fn of(kind: Kind, serial: u64) -> u64 {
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
    draw_several(runtime, 1)
}

/// As `draw`, for the first of `count` numbers.
pub fn draw_several(runtime: &Runtime, count: usize) -> u64 {
    let first = 1 + runtime.teams.drawn.fetch_add(count as u64, Ordering::Relaxed);
    serial(runtime, first + count as u64, runtime.placement.me);
    of(Kind::Drawn, serial(runtime, first, runtime.placement.me))
}

/// One of several numbers that a PE drew together.
pub fn nth(runtime: &Runtime, first: u64, index: usize) -> u64 {
    first + of(Kind::Drawn, serial(runtime, index as u64, 0))
}

/// The number of the team of this host.
pub fn shared(runtime: &Runtime) -> u64 {
    of(Kind::Shared, runtime.placement.neighbours[0] as u64)
}

/// The channel on which an active set's members agree on a team for the `pSync` at this offset.
pub fn psync_channel(offset: usize) -> u64 {
    of(Kind::Psync, offset as u64)
}

/// The channel on which members of a team agree on a new one from a list.
pub fn lists_channel(id: u64) -> u64 {
    id | 1
}

/// The channel on which a receiver answers a sender.
pub fn replies_channel(id: u64) -> u64 {
    !id
}

/// The channel on which a member tells another which call it waits in.
pub fn inquiries_channel(id: u64) -> u64 {
    !(id | 1)
}

/// Whether a stamped letter is an inquiry.
pub fn is_inquiry(channel: u64) -> bool {
    channel == inquiries_channel(of_channel(channel))
}

/// The team of a stamped letter.
pub fn of_channel(channel: u64) -> u64 {
    (if channel >> 63 == 0 { channel } else { !channel }) & !1
}

#[cfg(all(test, not(loom)))]
#[test]
fn kinds_share_no_number_and_channels_lead_back_to_it() {
    let ends = [Kind::Drawn, Kind::World, Kind::Shared, Kind::Psync]
        .map(|kind| [0, (1 << SERIAL_BITS) - 1].map(|serial| of(kind, serial)));
    assert!(ends.as_flattened().is_sorted_by(|a, b| a < b));
    for &id in ends.as_flattened() {
        let channels = [id, lists_channel(id), replies_channel(id), inquiries_channel(id)];
        assert_eq!((channels.map(of_channel), channels.map(is_inquiry)), ([id; 4], [false, false, false, true]));
    }
}
