//! Gives huge pages to memory that did not get them at the start: large variables, and blocks past the heap's cap.
//! Only ranges whose small pages are all in use are promoted, so it commits nothing, and only if that keeps them
//! on the NUMA nodes that the program chose.

use rangemap::RangeSet;

use super::huge::Support;
use super::mapping::collapse;
use super::pages::{bytes, whole_pages};
use super::residency::is_full;
use super::space::Space;
use super::{HUGE_PAGE, globals, numa};
use crate::os::process::page_faults;
use crate::tuning::{FAULTS_FOR_A_LOOK, MIN_LOOKS, PROMOTED_AT_ONCE};

/// Sweeps the segment in order of offset, over as many runs as that takes.
pub struct Promoter {
    space: &'static Space,
    /// The offsets in the segment's file of the variables' huge pages that are still small.
    variables: RangeSet<usize>,
    faults: usize,
    used_bytes: usize,
    /// The offset at which the sweep goes on.
    position: usize,
    /// How many sweeps must end before every page has been seen since the last fault.
    sweeps_due: u8,
}

impl Promoter {
    pub fn new(space: &'static Space) -> Self {
        let base = space.image.on_segment().start;
        let shared = space.image.variables.iter().filter(|_| globals::segment().is_some());
        let pages = shared.map(whole_pages).filter(|pages| !pages.is_empty()).map(|pages| bytes(&pages));
        let variables = pages.map(|addresses| addresses.start - base..addresses.end - base).collect();
        Self { space, variables, faults: 0, used_bytes: 0, position: 0, sweeps_due: 0 }
    }

    /// Calls `pause` after each run of pages, so that the caller can see to what is urgent.
    pub fn run(&mut self, pause: impl Fn()) {
        if !Support::get().can_collapse {
            return;
        }
        let before = std::mem::replace(&mut self.faults, page_faults());
        let used_before = std::mem::replace(&mut self.used_bytes, self.space.segment.used_bytes());
        // Pages that neighbours have filled show only in the segment's size.
        let new_pages = self.used_bytes.saturating_sub(used_before) / rustix::param::page_size();
        let touches = new_pages.max(self.faults - before);
        if touches > 0 {
            self.sweeps_due = if self.position == 0 { 1 } else { 2 };
        }
        let mut looks = MIN_LOOKS + touches / FAULTS_FOR_A_LOOK;
        while self.sweeps_due > 0 && looks > 0 {
            let Some(offset) = self.next_small_page(self.position) else {
                (self.position, self.sweeps_due) = (0, self.sweeps_due - 1);
                continue;
            };
            if let Some(end) = self.promote_from(offset) {
                self.position = end;
            } else {
                // What was never touched is skipped at once.
                let next = offset + HUGE_PAGE;
                self.position = self.space.segment.next_data_start(next).unwrap_or(next) / HUGE_PAGE * HUGE_PAGE;
                looks -= 1;
            }
            pause();
        }
    }

    fn next_small_page(&self, position: usize) -> Option<usize> {
        let heap_offset = self.space.layout.heap_offset();
        match self.variables.overlapping(position..usize::MAX).next() {
            Some(run) => Some(run.start.max(position)),
            None => Some(heap_offset + self.space.heap.lock().next_small_page(position.saturating_sub(heap_offset))?),
        }
    }

    /// Promotes the pages from `offset` on that are ready for it, if there are any, and returns their end.
    fn promote_from(&mut self, offset: usize) -> Option<usize> {
        let in_heap = offset.checked_sub(self.space.layout.heap_offset());
        let address = match in_heap {
            Some(offset) => self.space.heap_range().start + offset,
            None => self.space.image.on_segment().start + offset,
        };
        let is_ready = |&step: &usize| {
            let is_small = step == 0 || self.next_small_page(offset + step) == Some(offset + step);
            is_small && is_full(address + step) && numa::prepare_collapse(address + step)
        };
        let len = (0..PROMOTED_AT_ONCE).map(|page| page * HUGE_PAGE).take_while(is_ready).last()? + HUGE_PAGE;
        if in_heap.is_some() {
            self.space.heap.lock().promote(address..address + len);
        } else {
            collapse(whole_pages(&(address..address + len)));
            self.variables.remove(offset..offset + len);
        }
        Some(offset + len)
    }
}
