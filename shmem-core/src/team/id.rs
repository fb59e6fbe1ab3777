//! The numbers by which members tell a team's messages from all others.
//!
//! A number has its lowest and highest bits clear, which gives its team further tags. It is never 0, and no two
//! teams have the same.

use std::sync::atomic::Ordering;

use crate::runtime::Runtime;

const SERIAL_BITS: u32 = 60;
/// The tags of the number 0, which no team has.
pub const PAIRS_TAG: u64 = 0;
pub const PROFILE_TAG: u64 = 1;
pub const TIMEOUT_TAG: u64 = 1 << 63;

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

/// The tag with which an active set's members agree on a team for the `pSync` at this offset.
pub fn psync_tag(offset: usize) -> u64 {
    of(Kind::Psync, offset as u64)
}

/// The tag with which members of a team agree on a new one from a list.
pub fn lists_tag(id: u64) -> u64 {
    id | 1
}

/// The tag with which a receiver answers a sender.
pub fn replies_tag(id: u64) -> u64 {
    !id
}

/// The tag with which a member tells another which call it waits in.
pub fn inquiries_tag(id: u64) -> u64 {
    !(id | 1)
}

/// Whether a stamped message is an inquiry.
pub fn is_inquiry(tag: u64) -> bool {
    tag == inquiries_tag(of_tag(tag))
}

/// The team of a stamped message.
pub fn of_tag(tag: u64) -> u64 {
    (if tag >> 63 == 0 { tag } else { !tag }) & !1
}

#[cfg(all(test, not(loom)))]
#[test]
fn kinds_share_no_number_and_tags_lead_back_to_it() {
    let ends = [Kind::Drawn, Kind::World, Kind::Shared, Kind::Psync]
        .map(|kind| [0, (1 << SERIAL_BITS) - 1].map(|serial| of(kind, serial)));
    assert!(ends.as_flattened().is_sorted_by(|a, b| a < b));
    for &id in ends.as_flattened() {
        let tags = [id, lists_tag(id), replies_tag(id), inquiries_tag(id)];
        assert_eq!((tags.map(of_tag), tags.map(is_inquiry)), ([id; 4], [false, false, false, true]));
    }
}
