//! Finds the bytes that an active message names, on this PE or on a neighbour, and refuses those that do not exist.
//!
//! A message's *place* is an offset, and above the bits of that a label: 0 for the receiver, or one more than a slot.

use std::ops::Range;

use crate::memory::image::holds;
use crate::memory::space::{Layout, Space};

/// How many bits of a place are the offset.
pub fn slot_shift(layout: &Layout) -> u32 {
    layout.len().ilog2() + 1
}

/// The host's segments, for the time of one batch. It keeps in registers what most messages need.
#[derive(Clone)]
pub struct Segments<'a> {
    pub space: &'a Space,
    slots: usize,
    /// The offsets of our scratch space and heap, and where offset 0 would lie for them.
    own: (Range<usize>, *mut u8),
    slot_shift: u32,
    /// Bit `slot % 64` is set for each neighbour that has been named.
    named: u64,
}

impl<'a> Segments<'a> {
    #[inline]
    pub fn new(space: &'a Space, slots: usize) -> Self {
        let (layout, heap) = (&space.layout, space.heap_range().start as *mut u8);
        let own = (layout.globals..layout.len(), heap.wrapping_sub(layout.heap_offset()));
        Self { space, slots, own, slot_shift: slot_shift(layout), named: 0 }
    }

    /// The `len` bytes at `place`, if they exist.
    #[inline(always)]
    pub fn find(&mut self, place: usize, len: usize) -> Option<*mut u8> {
        if holds(&self.own.0, place, len) {
            return Some(self.own.1.wrapping_add(place));
        }
        let Some(slot) = self.slot(place) else { return self.space.checked(place, len) };
        let offset = self.offset(place);
        if slot >= self.slots {
            return None;
        }
        self.named |= 1 << (slot % 64);
        if holds(&self.own.0, offset, len) {
            self.space.shares_whole_heap().then(|| self.space.address(slot, offset))
        } else {
            neighbours_variable(self.space, slot, offset, len)
        }
    }

    /// As `find`, for bytes that start `below` the place. Gives the place's address, slot and offset.
    pub fn find_around(&mut self, place: usize, below: usize, len: usize) -> Option<(*mut u8, usize, usize)> {
        let (slot, offset) = (self.slot(place).unwrap_or(self.space.my_slot), self.offset(place));
        let lowest = (below <= offset).then(|| self.find(place - below, len))??;
        Some((lowest.wrapping_add(below), slot, offset))
    }

    #[inline(always)]
    fn offset(&self, place: usize) -> usize {
        place & ((1 << self.slot_shift) - 1)
    }

    #[inline(always)]
    fn slot(&self, place: usize) -> Option<usize> {
        (place >> self.slot_shift).checked_sub(1)
    }

    /// Wakes the sleepers of the neighbours whose memory may have changed.
    #[inline]
    pub fn wake_neighbours(mut self) {
        while self.named != 0 {
            let first = self.named.trailing_zeros() as usize;
            (first..self.slots).step_by(64).for_each(|slot| self.space.control(slot).wake());
            self.named &= self.named - 1;
        }
    }
}

/// A neighbour may run another program, so all that is known of its variables is where they end.
#[inline]
fn neighbours_variable(space: &Space, slot: usize, offset: usize, len: usize) -> Option<*mut u8> {
    let (start, end) = (space.address(slot, offset), space.address(slot, space.layout.globals));
    let room = end.addr().checked_sub(start.addr()).filter(|_| offset < space.layout.globals)?;
    (slot != space.my_slot && space.layout.globals_shared && len <= room).then_some(start)
}
