//! The blocks that grow down from an arena's top.

use std::ops::Range;

use super::{Arena, natural_alignment};
use crate::event::Family;
use crate::memory::HUGE_PAGE;
use crate::memory::pages::touched_pages;
use crate::tuning::BRIEFLY_KEPT_FREE_BYTES;

impl Arena {
    /// The address of a new high block.
    pub fn allocate_high(&mut self, len: usize, owner: Family) -> Option<usize> {
        let depth = self.place_high(len, None)?;
        Some(self.confirm_high(depth, owner))
    }

    /// The depth of the first fit from `least_depth` on. It is held until confirmed or cancelled.
    pub fn reserve_high(&mut self, len: usize, least_depth: usize) -> Option<usize> {
        self.place_high(len, Some(least_depth))
    }

    /// The least depth from which this PE has no high block, for a block of `len`.
    pub fn depth_below_all(&self, len: usize) -> usize {
        self.high.top().next_multiple_of(natural_alignment(len))
    }

    pub fn cancel_high(&mut self, depth: usize) {
        let block = self.reserved(depth);
        self.high.free(depth);
        if self.plain_below == 0 {
            self.give_back_charged(block);
        }
    }

    /// The depth of a reservation whose pages can be had: the best fit, or the first from `least_depth` on.
    #[inline]
    fn place_high(&mut self, len: usize, mut least_depth: Option<usize>) -> Option<usize> {
        let align = natural_alignment(len);
        let (len, mut has_trimmed) = (len.checked_next_multiple_of(align)?, false);
        loop {
            let depth = match least_depth {
                Some(least) => self.high.allocate_from(least, len, align, self.high_limit())?,
                None => self.high.allocate(len, align, self.high_limit())?,
            };
            let block = self.at_depths(depth..depth + len);
            if self.pages.commit(touched_pages(&block)) {
                return Some(depth);
            }
            self.high.free(depth);
            if let Some(edge) = self.edge_or_retry(block, &mut has_trimmed)? {
                least_depth = Some(self.at_depths(0..0).end - edge);
            }
        }
    }

    /// Makes a reservation a block, and returns its address.
    pub fn confirm_high(&mut self, depth: usize, owner: Family) -> usize {
        let block = self.reserved(depth);
        self.back(block.clone());
        if block.start < self.untouched.end && !self.untouched.is_empty() {
            let edge = (block.start / HUGE_PAGE * HUGE_PAGE).max(self.untouched.start);
            self.pages.set_in_core_dumps(edge..self.untouched.end, true);
            self.untouched.end = edge;
        }
        let address = self.addresses.start + block.start;
        self.high_blocks.insert(address, (depth, owner));
        address
    }

    fn reserved(&self, depth: usize) -> Range<usize> {
        self.at_depths(depth..depth + self.high.len_of(depth).expect("the block is reserved"))
    }

    /// As `len_of`, for a high block.
    pub fn high_len_of(&self, address: usize) -> Option<usize> {
        self.high.len_of(self.high_blocks.get(&address)?.0)
    }

    pub fn owner_of(&self, address: usize) -> Option<Family> {
        self.high_blocks.get(&address).map(|&(_, owner)| owner)
    }

    /// Returns whether a high block of this owner started there.
    pub fn free_high(&mut self, address: usize, owner: Family) -> bool {
        let Some(&(depth, _)) = self.high_blocks.get(&address).filter(|block| block.1 == owner) else { return false };
        self.high_blocks.remove(&address);
        let len = self.high.free(depth).expect("the block is live");
        self.count_freed(len, BRIEFLY_KEPT_FREE_BYTES);
        true
    }
}
