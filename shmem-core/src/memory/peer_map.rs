//! The peer map, which is the fast path: from a symmetric address and a PE to where that PE's copy is mapped here.
//!
//! It covers the run of consecutive PEs around this one that share its host. All else, misuse and calls outside a
//! session included, fails its comparisons and takes the general route.
//!
//! While a diagnostic tool is on it stays closed, so every call takes the general route, and no fast path has to test for
//! a tool.

use std::cell::UnsafeCell;

use super::space::Space;
use crate::topology::placement::Placement;

const MAX_PES: usize = 1024;
/// Ranges are cut short by this much, so that a value up to this size needs one comparison.
const MARGIN: usize = 16;

#[repr(C, align(64))]
struct PeerMap {
    first_pe: u32,
    /// How many PEs are covered, for each [`Use`].
    pes: [u32; 2],
    /// The start and length of the heap, then of the variables.
    ranges: [(usize, usize); 2],
    /// What to add to an address in each range, for each PE.
    distances: [[usize; 2]; MAX_PES],
}

struct Shared(UnsafeCell<PeerMap>);

// SAFETY: it is written only by an init, a finalize and the child of a fork, while no other thread may look here.
unsafe impl Sync for Shared {}

static MAP: Shared =
    Shared(UnsafeCell::new(PeerMap { first_pe: 0, pes: [0; 2], ranges: [(0, 0); 2], distances: [[0; 2]; MAX_PES] }));

/// Atomics are not covered when the provider carries them out.
#[derive(Clone, Copy)]
pub enum Use {
    Transfer,
    Atomic,
}

/// The place of a PE in the peer map, if it is covered.
#[inline(always)]
pub fn index_of(purpose: Use, pe: i32) -> Option<u32> {
    // SAFETY: see `Shared`.
    let map = unsafe { &*MAP.0.get() };
    Some((pe as u32).wrapping_sub(map.first_pe)).filter(|&index| index < map.pes[purpose as usize])
}

/// Where `len` bytes at `address` on `pe` are mapped, if the peer map covers them.
#[inline(always)]
pub fn find(purpose: Use, address: usize, len: usize, pe: i32) -> Option<usize> {
    // SAFETY: see `Shared`.
    let map = unsafe { &*MAP.0.get() };
    let Some(index) = index_of(purpose, pe) else {
        std::hint::cold_path();
        return None;
    };
    let covers = |(start, covered): (usize, usize)| {
        let offset = address.wrapping_sub(start);
        offset < covered && ((len <= MARGIN) | (len <= covered - offset + MARGIN))
    };
    // SAFETY: `open` covers at most `MAX_PES`.
    let distances = unsafe { map.distances.get_unchecked(index as usize) };
    if covers(map.ranges[0]) {
        return Some(address.wrapping_add(distances[0]));
    }
    std::hint::cold_path();
    covers(map.ranges[1]).then(|| address.wrapping_add(distances[1]))
}

/// # Safety
/// No other thread looks in the peer map, and `space` stays mapped.
pub unsafe fn open(space: &Space, placement: &Placement, cpu_atomics: bool) {
    // SAFETY: the caller's promise.
    let map = unsafe { &mut *MAP.0.get() };
    let in_run = |slot: &usize| placement.neighbours[*slot] + placement.my_slot == placement.me + *slot;
    let near = placement.my_slot.saturating_sub(MAX_PES - 1)..placement.neighbours.len();
    let slots: Vec<usize> = near.filter(in_run).take(MAX_PES).collect();
    // One range serves all the PEs, so beside another program the variables take the general route.
    let one_program = slots.iter().all(|&slot| space.programs.are_same(placement.me, placement.neighbours[slot]));
    let largest = space.image.variables.iter().max_by_key(|range| range.len());
    let variables = largest.filter(|_| space.layout.globals_shared && one_program);
    for (i, range) in [Some(&space.near_heap()), variables].into_iter().flatten().enumerate() {
        map.ranges[i] = (range.start, range.len() - MARGIN);
        let offset = space.offset(range.start, 1).expect("the range is symmetric");
        for (distances, &slot) in map.distances.iter_mut().zip(&slots) {
            distances[i] = space.address(slot, offset).addr().wrapping_sub(range.start);
        }
    }
    map.first_pe = placement.neighbours[slots[0]] as u32;
    map.pes = [slots.len() as u32, if cpu_atomics { slots.len() as u32 } else { 0 }];
}

/// # Safety
/// No other thread looks in the peer map.
pub unsafe fn close() {
    // SAFETY: the caller's promise.
    unsafe { (*MAP.0.get()).pes = [0; 2] };
}
