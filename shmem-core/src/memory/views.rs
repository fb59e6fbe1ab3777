//! Maps this PE's scratch space and heap at the job's address, and a *view* of each neighbour's segment.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use super::control::Control;
use super::huge::Support;
use super::mapping::{Mapping, ask_for_huge_pages};
use super::space::Layout;
use super::{HUGE_PAGE, numa};
use crate::tuning::FEW_NEIGHBOURS;

/// What a host's memory is mapped from.
pub struct Sources<'a> {
    /// By slot.
    pub segments: Vec<BorrowedFd<'a>>,
    /// The files in hugetlbfs that take the place of the segments' heaps, or none.
    pub pools: Vec<BorrowedFd<'a>>,
    pub my_slot: usize,
    /// The offsets in the heap that are left unmapped to save addresses. The same on every PE.
    pub far: Range<usize>,
}

pub struct Views {
    /// Our scratch space and heap.
    pub own: Arc<Mapping>,
    /// Where each slot's offset 0 lies, or for our own slot would lie.
    pub starts: Vec<usize>,
    /// Where each slot's control block lies.
    pub controls: Vec<usize>,
    _mappings: Vec<Mapping>,
}

impl Views {
    pub fn map(layout: &Layout, heap_start: usize, sources: &Sources) -> io::Result<Self> {
        let Sources { segments, my_slot, far, .. } = sources;
        let (own_start, mut others) = (heap_start - layout.heap_offset(), segments.clone());
        others.remove(*my_slot);
        let part = |slot: usize, start: usize, offsets: Range<usize>| {
            let mut mapping = Mapping::reserve(Some(start + offsets.start), offsets.len())?;
            mapping.fill(start + offsets.start, offsets.len(), segments[slot], offsets.start)?;
            sources.overlay_pool(&mut mapping, layout, slot, start, offsets)?;
            mapping.leave_out_of_core_dumps()?;
            if slot == *my_slot {
                numa::follow_policy(mapping.addresses());
            }
            io::Result::Ok(mapping)
        };
        let starts_from = |first: usize| {
            let mut starts = Vec::from_iter((0..others.len()).map(|index| first + index * layout.len()));
            starts.insert(*my_slot, own_start);
            starts
        };
        let (own, starts, mut mappings);
        if far.is_empty() {
            own = part(*my_slot, own_start, layout.globals..layout.len())?;
            let (mut neighbours, first) = Mapping::side_by_side(&others, layout.len())?;
            starts = starts_from(first);
            for slot in (0..segments.len()).filter(|slot| slot != my_slot) {
                sources.overlay_pool(&mut neighbours, layout, slot, starts[slot], 0..layout.len())?;
            }
            neighbours.leave_out_of_core_dumps()?;
            mappings = vec![neighbours];
        } else {
            // A reservation counts against `ulimit -v` too, so the views follow the heap, where nothing else is.
            (starts, mappings) = (starts_from(heap_start + layout.heap), Vec::new());
            for (slot, &start) in starts.iter().enumerate() {
                let first = if slot == *my_slot { layout.globals } else { 0 };
                mappings.push(part(slot, start, first..layout.heap_offset() + far.start)?);
                mappings.push(part(slot, start, layout.heap_offset() + far.end..layout.len())?);
            }
            own = Mapping::spanning(&mappings[2 * my_slot], &mappings[2 * my_slot + 1]);
        }

        if !others.is_empty() && Support::depends_on_advice() {
            for start in starts.iter().filter(|&&start| start != own_start) {
                advise(layout, *start, far);
            }
        }

        let mut controls = Vec::from_iter(starts.iter().map(|start| start + layout.globals));
        if others.len() > FEW_NEIGHBOURS {
            let len = size_of::<Control>().next_multiple_of(rustix::param::page_size());
            let packed = Mapping::packed(&others, layout.globals, len)?;
            controls = packed.addresses().step_by(len).collect();
            controls.insert(*my_slot, own.addresses().start);
            mappings.push(packed);
        }
        Ok(Self { own: own.into(), starts, controls, _mappings: mappings })
    }
}

/// The kernel heeds the advice of the process that touches a page first, which may be a neighbour of its owner. The ends of
/// the heap are left out, so that a program with a few small blocks stays small.
fn advise(layout: &Layout, start: usize, far: &Range<usize>) {
    if layout.globals > HUGE_PAGE && Support::get().has_private {
        ask_for_huge_pages(start..start + layout.globals);
    }
    let (heap, inner) = (start + layout.heap_offset(), HUGE_PAGE..layout.heap - HUGE_PAGE);
    for part in [inner.start..far.start, inner.start.max(far.end)..inner.end] {
        if !part.is_empty() {
            ask_for_huge_pages(heap + part.start..heap + part.end);
        }
    }
}

impl Sources<'_> {
    /// Replaces the heap among these offsets of a slot's view, which begins at `start`, by that slot's pool if it has one.
    fn overlay_pool(
        &self,
        mapping: &mut Mapping,
        layout: &Layout,
        slot: usize,
        start: usize,
        offsets: Range<usize>,
    ) -> io::Result<()> {
        let Some(&pool) = self.pools.get(slot) else { return Ok(()) };
        let first = offsets.start.max(layout.heap_offset());
        mapping.fill(start + first, offsets.end - first, pool, first - layout.heap_offset())
    }
}
