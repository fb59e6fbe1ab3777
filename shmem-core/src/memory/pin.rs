//! Memory that a network adapter pins.

use std::ops::Range;

use super::huge::Support;
use super::numa::{self, Turns};
use super::pages::whole_pages;
use super::space::Space;
use super::{HUGE_PAGE, mapping};
use crate::data::pieces::pieces;
use crate::tuning::PINNED_CHUNK_LEN;

/// While it lives, its pages are neither given back nor replaced. Pins may overlap. Dropping one takes the arenas' locks.
pub struct Pin {
    space: &'static Space,
    addresses: Range<usize>,
}

impl Space {
    /// For just before these addresses are registered. That commits their pages for good, so they first become huge.
    pub fn pin(&'static self, addresses: Range<usize>) -> Pin {
        if self.image.holds_variable(addresses.start, addresses.len()) && Support::get().can_collapse {
            let turns = Turns::for_certain();
            let pages = Vec::from_iter(whole_pages(&addresses).filter(|page| numa::prepare_collapse(page * HUGE_PAGE)));
            for page in &pages {
                mapping::populate(turns.seed(page * HUGE_PAGE));
            }
            mapping::collapse(pages.into_iter());
        }
        for arena in self.arenas() {
            arena.lock().pin(addresses.clone());
        }
        Pin { space: self, addresses }
    }

    /// As `pin`, for a block of the heap, and brings in all its pages. That takes seconds for a huge block, so it goes
    /// in steps, between which others get the heap's lock.
    pub fn pin_and_populate(&'static self, block: Range<usize>) -> Vec<Pin> {
        let step = |(start, len): (usize, usize)| {
            let addresses = block.start + start..block.start + start + len;
            let pin = self.pin(addresses.clone());
            self.heap.lock().populate(addresses);
            pin
        };
        pieces(block.len(), PINNED_CHUNK_LEN).map(step).collect()
    }

    /// How many bytes this PE may pin before they are used: half of its share of the host's memory, or none where it is
    /// for the first touch to choose their NUMA node.
    pub fn pin_budget(&self) -> usize {
        Turns::of_this_thread().map_or(0, |_| self.layout.scratch)
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        for arena in self.space.arenas() {
            arena.lock().unpin(self.addresses.clone());
        }
    }
}
