//! The segments of a host's PEs, mapped into this process.
//!
//! An offset into the segment names the same symmetric byte on every PE, so offsets are what PEs send each other.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::accumulator::Urgency;
use super::arena::Arena;
use super::backing::Backing;
use super::control::Control;
use super::fork::PrivateHeap;
use super::image::{Image, holds};
use super::limits::Size;
use super::program::Programs;
use super::segment::Descriptor;
use super::sizing::{Cause, Causes};
use super::views::{Sources, Views};
use super::{HUGE_PAGE, globals, numa};
use crate::data::buffer::Dst;
use crate::data::pattern::Pattern;
use crate::tuning::{BRIEFLY_KEPT_FREE_BYTES, MAX_HUGE_BYTES};

/// The parts of a segment, in order and in whole huge pages. The same on every PE.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub globals: usize,
    pub scratch: usize,
    pub heap: usize,
    /// Whether every PE's variables are on its segment. If not, that part is unused, and requests serve them.
    pub globals_shared: bool,
}

impl Layout {
    pub fn heap_offset(&self) -> usize {
        self.globals + self.scratch
    }

    pub fn len(&self) -> usize {
        self.heap_offset() + self.heap
    }
}

pub struct Space {
    pub layout: Layout,
    pub image: Image,
    pub programs: Programs,
    causes: Causes,
    /// Whether the job has been told why an allocation failed. Relaxed: it only keeps a line from being repeated.
    pub has_explained_limit: AtomicBool,
    pub(super) segment: &'static Descriptor,
    /// The offset of the copy of each range of `Image::relocated`, which is the same on PEs that run one program.
    constant_copies: Vec<usize>,
    /// For a forked child.
    pub(super) private_heap: PrivateHeap,
    variables_start: usize,
    /// Our scratch space and heap, at the same addresses on every PE. The arenas keep them mapped.
    own: Range<usize>,
    views: Views,
    /// The offsets that neighbours do not map, to save addresses. Requests serve them.
    far: Range<usize>,
    /// Each slot's `Image::skew`.
    skews: Vec<usize>,
    pub(crate) my_slot: usize,
    pub heap: Mutex<Arena>,
    scratch: Mutex<Arena>,
}

impl Space {
    /// As `map_from`, with all of each segment mapped.
    #[cfg(any(test, fuzzing))]
    pub fn map(layout: Layout, heap_start: usize, segments: &[impl AsFd], my_slot: usize) -> io::Result<Self> {
        let segments = segments.iter().map(AsFd::as_fd).collect();
        Self::map_from(layout, heap_start, &Sources { segments, pools: Vec::new(), my_slot, far: 0..0 })
    }

    /// Maps the heap at `heap_start`, and the neighbours' segments anywhere.
    pub fn map_from(layout: Layout, heap_start: usize, sources: &Sources) -> io::Result<Self> {
        let (my_slot, far) = (sources.my_slot, &sources.far);
        let (own_segment, pool) = (sources.segments[my_slot], sources.pools.get(my_slot).copied());
        let views = Views::map(&layout, heap_start, sources)?;
        let (mapping, own) = (views.own.clone(), views.own.addresses());
        rustix::fs::ftruncate(own_segment, layout.len() as u64)?;
        let segment = Descriptor::kept_for(own_segment)?;
        let heap_file = match pool {
            Some(pool) => {
                rustix::fs::ftruncate(pool, layout.heap as u64)?;
                (Descriptor::kept_for(pool)?, 0)
            }
            None => (segment, layout.heap_offset()),
        };
        let private_heap = PrivateHeap::new(heap_file, pool.is_some(), !far.is_empty())?;
        let backing = Backing::new(&mapping, heap_start, heap_file, pool.is_some(), far);
        // Scratch is sized from the PE's share of the memory, whatever the heap's limit.
        let heap = Arena::new(mapping.clone(), heap_start..own.end, MAX_HUGE_BYTES.min(layout.scratch / 2), backing);
        let backing = Backing::new(&mapping, own.start, (segment, layout.globals), false, &(0..0));
        let image = Image::of_executable().clone();
        let mut space = Self {
            layout,
            variables_start: image.span().start,
            image,
            programs: Programs::default(),
            causes: Causes::default(),
            has_explained_limit: false.into(),
            segment,
            constant_copies: Vec::new(),
            private_heap,
            scratch: Arena::new(mapping, own.start..heap_start, 0, backing).into(),
            own,
            far: layout.heap_offset() + far.start..layout.heap_offset() + far.end,
            skews: vec![0; views.starts.len()],
            views,
            my_slot,
            heap: heap.into(),
        };
        if globals::segment().is_some() {
            space.image.variables.iter().cloned().for_each(numa::follow_policy);
        }
        space.keep_scratch(size_of::<Control>(), align_of::<Control>())?;
        space.control(my_slot).skew.store(space.image.skew(), Relaxed);
        space.copy_relocated_constants(own_segment)?;
        Ok(space)
    }

    /// Completes the space, once every PE of the host has mapped its own.
    pub fn complete(&mut self, programs: Programs, causes: Causes, segments: &[impl AsFd]) -> io::Result<()> {
        (self.programs, self.causes) = (programs, causes);
        // Variables that are smaller than a huge page have no skew.
        if !self.layout.globals_shared || self.programs.is_one() && self.image.span().len() < HUGE_PAGE {
            return Ok(());
        }
        // A load from each neighbour's segment would cost a page table for every pair of PEs.
        let offset = (self.layout.globals + std::mem::offset_of!(Control, skew)) as u64;
        for (skew, segment) in self.skews.iter_mut().zip(segments) {
            rustix::io::retry_on_intr(|| rustix::io::pread(segment, bytemuck::bytes_of_mut(skew), offset))?;
        }
        Ok(())
    }

    /// The offset of a block of scratch space that lasts as long as the process.
    fn keep_scratch(&mut self, len: usize, align: usize) -> io::Result<usize> {
        let scratch = self.scratch.get_mut();
        match scratch.allocate(len, align, false) {
            Some(address) => Ok(address - self.own.start + self.layout.globals),
            None => Err(match scratch.take_refusal() {
                Some(refusal) => io::Error::new(io::ErrorKind::QuotaExceeded, refusal.to_string()),
                None => io::ErrorKind::OutOfMemory.into(),
            }),
        }
    }

    /// Puts the constants that differ between PEs where the others can read them.
    fn copy_relocated_constants(&mut self, segment: BorrowedFd) -> io::Result<()> {
        let page = rustix::param::page_size();
        for range in self.image.relocated.clone() {
            // A constant keeps its alignment.
            let into_page = range.start % page;
            let offset = self.keep_scratch(into_page + range.len(), page)? + into_page;
            // SAFETY: the loader has mapped the constants, and has finished with them.
            unsafe { globals::write_memory(segment, range, offset) }?;
            self.constant_copies.push(offset);
        }
        Ok(())
    }

    /// The offset of the copy of `len` bytes of relocated constants.
    pub fn constant_offset(&self, address: usize, len: usize) -> Option<usize> {
        let mut copies = self.image.relocated.iter().zip(&self.constant_copies);
        copies.find(|(range, _)| holds(range, address, len)).map(|(range, copy)| copy + (address - range.start))
    }

    #[inline]
    pub fn heap_range(&self) -> Range<usize> {
        self.own.start + self.layout.scratch..self.own.end
    }

    /// The offset of `len` bytes of the heap or of the global variables.
    #[inline]
    pub fn symmetric_offset(&self, address: usize, len: usize) -> Option<usize> {
        self.offset_within(&self.heap_range(), address, len)
    }

    /// As `symmetric_offset`, and for scratch space too.
    #[inline]
    pub fn offset(&self, address: usize, len: usize) -> Option<usize> {
        self.offset_within(&self.own, address, len)
    }

    #[inline]
    fn offset_within(&self, own: &Range<usize>, address: usize, len: usize) -> Option<usize> {
        if holds(own, address, len) {
            Some(address - self.own.start + self.layout.globals)
        } else {
            self.image.holds_variable(address, len).then(|| address - self.variables_start)
        }
    }

    /// Our own bytes at an offset that another PE sent, if they exist.
    #[inline]
    pub fn checked(&self, offset: usize, len: usize) -> Option<*mut u8> {
        let address = self.address(self.my_slot, offset);
        let exists = if offset < self.layout.globals {
            self.image.holds_variable(address.addr(), len)
        } else {
            holds(&(self.layout.globals..self.layout.len()), offset, len)
        };
        exists.then_some(address)
    }

    /// Whether neighbours can load and store at this offset.
    #[inline]
    pub fn is_shared(&self, offset: usize) -> bool {
        if offset < self.layout.globals { self.layout.globals_shared } else { !self.far.contains(&offset) }
    }

    /// Whether neighbours can load and store all over each other's heaps. The same on every PE.
    pub fn shares_whole_heap(&self) -> bool {
        self.far.is_empty()
    }

    /// The addresses from the heap's start that neighbours map.
    pub fn near_heap(&self) -> Range<usize> {
        let heap = self.heap_range();
        if self.far.is_empty() { heap } else { heap.start..heap.start + self.far.start - self.layout.heap_offset() }
    }

    /// Has this PE print a line when the heap first outgrows what neighbours map.
    pub fn warn_of_far_blocks(&self) {
        self.heap.lock().warn_of_far_blocks();
    }

    /// Where a slot's offset lies in this process. For another slot than ours, the offset must be shared.
    #[inline]
    pub fn address(&self, slot: usize, offset: usize) -> *mut u8 {
        let start = match offset < self.layout.globals {
            false => self.views.starts[slot],
            true if slot == self.my_slot => self.variables_start,
            true => self.views.starts[slot] + self.skews[slot],
        };
        start.wrapping_add(offset) as *mut u8
    }

    #[inline]
    pub fn control(&self, slot: usize) -> &Control {
        // SAFETY: every segment's scratch space starts with a control block, which holds only atomics.
        unsafe { &*(self.views.controls[slot] as *const Control) }
    }

    /// Runs `add` while no other accumulate changes the bytes that `pattern` reaches from a slot's `offset`.
    #[inline]
    pub fn accumulate<R>(
        &self,
        slot: usize,
        offset: usize,
        pattern: Pattern,
        urgency: Urgency,
        add: impl FnOnce() -> R,
    ) -> R {
        let (below, len) = pattern.remote_extent();
        self.control(slot).accumulator.with_locked(offset - below..offset - below + len, urgency, add)
    }

    /// Words of a slot's scratch space.
    pub fn scratch_words<const N: usize>(&self, slot: usize, offset: usize) -> &[AtomicU64; N] {
        assert!(offset.is_multiple_of(8) && holds(&(self.layout.globals..self.layout.heap_offset()), offset, 8 * N));
        // SAFETY: they are aligned and mapped, and any bytes are an atomic.
        unsafe { &*self.address(slot, offset).cast() }
    }

    /// The offsets of the unbroken part of the segment that holds `offset`.
    pub fn part_around(&self, offset: usize) -> Option<Range<usize>> {
        let variables = self.image.variables.iter();
        let parts = variables.map(|range| range.start - self.variables_start..range.end - self.variables_start);
        let rest = [self.layout.globals..self.layout.heap_offset(), self.layout.heap_offset()..self.layout.len()];
        parts.chain(rest).find(|part| part.contains(&offset))
    }

    pub(super) fn arenas(&self) -> [&Mutex<Arena>; 2] {
        [&self.heap, &self.scratch]
    }

    /// Gives back freed pages that have not been reused since the last call.
    pub fn trim_if_idle(&self) {
        for arena in self.arenas() {
            arena.lock().trim_if_idle();
        }
    }

    /// A block that neighbours and other hosts can reach, for the runtime's own use. Its bytes are arbitrary.
    pub fn try_scratch(&'static self, len: usize) -> Option<Scratch> {
        let address = self.scratch.lock().allocate(len.max(1), 128, false)?;
        Some(Scratch { space: self, address, len })
    }

    /// As [`Self::try_scratch`], for a caller that cannot go on without the block.
    pub fn scratch(&'static self, routine: crate::Routine, len: usize) -> Scratch {
        self.try_scratch(len).unwrap_or_else(|| {
            let (size, cause) = (self.layout.scratch, self.causes.scratch);
            let reason = shortage(&self.scratch, size, cause);
            crate::fail(routine, format_args!("no room for {len} bytes of working space: {reason}"))
        })
    }

    /// Why the heap has just refused a block, and the cure.
    pub fn heap_shortage(&self) -> String {
        shortage(&self.heap, self.layout.heap, self.causes.heap)
    }
}

fn shortage(arena: &Mutex<Arena>, size: usize, cause: Cause) -> String {
    let mut arena = arena.lock();
    if let Some(refusal) = arena.take_refusal() {
        return refusal.to_string();
    }
    format!("the limit is {}, set by {cause}, with {} taken: {}", Size(size), Size(arena.taken()), cause.cure())
}

/// A block of scratch space, freed on drop.
pub struct Scratch {
    space: &'static Space,
    address: usize,
    len: usize,
}

impl Scratch {
    #[inline]
    pub fn dst(&self) -> Dst<'_> {
        // SAFETY: the block is ours until it is dropped.
        unsafe { Dst::new(self.ptr(), self.len) }
    }

    pub fn ptr(&self) -> *mut u8 {
        self.address as *mut u8
    }

    pub fn offset(&self) -> usize {
        self.address - self.space.own.start + self.space.layout.globals
    }

    /// Keeps the block for the rest of the process's life, and returns its offset.
    pub fn leak(self) -> usize {
        std::mem::ManuallyDrop::new(self).offset()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.space.scratch.lock().free_keeping(self.address, BRIEFLY_KEPT_FREE_BYTES);
    }
}
