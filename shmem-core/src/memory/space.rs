//! The segments of a host's PEs, mapped into this process.
//!
//! An offset into the segment names the same symmetric byte on every PE, so offsets are what PEs send each other.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustix::mm::{Advice, MapFlags, ProtFlags};
use serde::{Deserialize, Serialize};

use super::HUGE_PAGE;
use super::arena::Arena;
use super::control::Control;
use super::image::{Image, holds};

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

/// A range of addresses that is unmapped on drop.
struct Mapping(Range<usize>);

impl Mapping {
    /// Reserves addresses at `start`, or anywhere.
    fn reserve(start: Option<usize>, len: usize) -> io::Result<Self> {
        let place = if start.is_some() { MapFlags::FIXED_NOREPLACE } else { MapFlags::empty() };
        let (hint, flags) =
            (start.map_or(null_mut(), |start| start as *mut _), MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: no existing mapping is replaced.
        let actual = unsafe { rustix::mm::mmap_anonymous(hint, len, ProtFlags::empty(), flags | place) }? as usize;
        let mapping = Self(actual..actual + len);
        // Old kernels and valgrind take the address as a hint.
        if start.is_some_and(|start| start != actual) { Err(io::ErrorKind::AddrInUse.into()) } else { Ok(mapping) }
    }

    /// Fills a part of the reservation from `segment`.
    fn fill(&self, start: usize, len: usize, segment: BorrowedFd, offset: usize) -> io::Result<()> {
        assert!(holds(&self.0, start, len));
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: the range is reserved and not yet in use.
        unsafe {
            rustix::mm::mmap(start as *mut _, len, access, flags, segment, offset as u64)?;
            Ok(rustix::mm::madvise(start as *mut _, len, Advice::LinuxDontDump)?)
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and whoever used it is gone.
        let _ = unsafe { rustix::mm::munmap(self.0.start as *mut _, self.0.len()) };
    }
}

pub struct Space {
    pub layout: Layout,
    pub image: Image,
    variables_start: usize,
    /// Our scratch space and heap, at the same addresses on every PE.
    own: Mapping,
    _neighbours: Mapping,
    /// Where each slot's offset 0 lies, or for our own slot would lie.
    views: Vec<usize>,
    my_slot: usize,
    pub heap: Mutex<Arena>,
    scratch: Mutex<Arena>,
}

impl Space {
    /// Maps the heap at `heap_start`, and the neighbours' `segments` anywhere.
    pub fn map(layout: Layout, heap_start: usize, segments: &[impl AsFd], my_slot: usize) -> io::Result<Self> {
        /// Huge pages commit memory before it is used, so only this much gets them.
        const MOST_HUGE: usize = 512 << 20;
        let own_segment = segments[my_slot].as_fd();
        let own = Mapping::reserve(Some(heap_start - layout.scratch), layout.scratch + layout.heap)?;
        own.fill(own.0.start, own.0.len(), own_segment, layout.globals)?;
        let reserved = layout.len().checked_mul(segments.len() - 1).ok_or(io::ErrorKind::OutOfMemory)?;
        let neighbours = Mapping::reserve(None, reserved + HUGE_PAGE)?;
        let mut next = neighbours.0.start.next_multiple_of(HUGE_PAGE);
        let mut views = vec![own.0.start.wrapping_sub(layout.globals); segments.len()];
        for (slot, segment) in segments.iter().enumerate().filter(|&(slot, _)| slot != my_slot) {
            neighbours.fill(next, layout.len(), segment.as_fd(), 0)?;
            views[slot] = next;
            next += layout.len();
        }
        rustix::fs::ftruncate(own_segment, layout.len() as u64)?;
        let mut scratch = Arena::new(own.0.start..heap_start, 0);
        scratch.allocate(size_of::<Control>(), align_of::<Control>(), false).expect("scratch has room");
        // Scratch is sized from the PE's share of the memory, whatever the heap's limit.
        let heap = Arena::new(heap_start..own.0.end, MOST_HUGE.min(layout.scratch / 2));
        let image = Image::of_executable().clone();
        let (variables_start, heap, scratch) = (image.span().start, heap.into(), scratch.into());
        let space =
            Self { layout, image, variables_start, own, _neighbours: neighbours, views, my_slot, heap, scratch };
        space.control(my_slot).skew.store(space.image.skew(), Relaxed);
        Ok(space)
    }

    #[inline]
    pub fn heap_range(&self) -> Range<usize> {
        self.own.0.start + self.layout.scratch..self.own.0.end
    }

    /// The offset of `len` bytes of the heap or of the global variables.
    #[inline]
    pub fn symmetric_offset(&self, address: usize, len: usize) -> Option<usize> {
        self.offset_within(&self.heap_range(), address, len)
    }

    /// As `symmetric_offset`, and for scratch space too.
    #[inline]
    pub fn offset(&self, address: usize, len: usize) -> Option<usize> {
        self.offset_within(&self.own.0, address, len)
    }

    #[inline]
    fn offset_within(&self, own: &Range<usize>, address: usize, len: usize) -> Option<usize> {
        if holds(own, address, len) {
            Some(address - self.own.0.start + self.layout.globals)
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
        offset >= self.layout.globals || self.layout.globals_shared
    }

    /// Where a slot's offset lies in this process. For another slot than ours, the offset must be shared.
    #[inline]
    pub fn address(&self, slot: usize, offset: usize) -> *mut u8 {
        let start = match offset < self.layout.globals {
            false => self.views[slot],
            true if slot == self.my_slot => self.variables_start,
            true => self.views[slot] + self.control(slot).skew.load(Relaxed),
        };
        start.wrapping_add(offset) as *mut u8
    }

    #[inline]
    pub fn control(&self, slot: usize) -> &Control {
        // SAFETY: every segment's scratch space starts with a control block, which holds only atomics.
        unsafe { &*(self.views[slot].wrapping_add(self.layout.globals) as *const Control) }
    }

    pub fn own_control(&self) -> &Control {
        self.control(self.my_slot)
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

    /// Promises that the pages of these addresses are never given back or replaced.
    pub fn pin(&self, addresses: Range<usize>) {
        self.heap.lock().pin(addresses.clone());
        self.scratch.lock().pin(addresses);
    }

    /// Gives back freed pages that have not been reused since the last call.
    pub fn trim_if_idle(&self) {
        self.heap.lock().trim_if_idle();
        self.scratch.lock().trim_if_idle();
    }

    /// A block that neighbours and other hosts can reach, for the runtime's own use. Its bytes are arbitrary.
    pub fn try_scratch(&'static self, len: usize) -> Option<Scratch> {
        let address = self.scratch.lock().allocate(len.max(1), 128, false)?;
        Some(Scratch { space: self, address })
    }

    /// As [`Self::try_scratch`], for a caller that cannot go on without the block.
    pub fn scratch(&'static self, routine: crate::Routine, len: usize) -> Scratch {
        self.try_scratch(len).unwrap_or_else(|| {
            let limit = self.layout.scratch;
            crate::fail(
                routine,
                format_args!("no room for {len} bytes of working space (limit {limit}): use fewer PEs per host"),
            )
        })
    }
}

/// A block of scratch space, freed on drop.
pub struct Scratch {
    space: &'static Space,
    address: usize,
}

impl Scratch {
    pub fn ptr(&self) -> *mut u8 {
        self.address as *mut u8
    }

    pub fn offset(&self) -> usize {
        self.address - self.space.own.0.start + self.space.layout.globals
    }

    /// Keeps the block for the rest of the process's life, and returns its offset.
    pub fn leak(self) -> usize {
        std::mem::ManuallyDrop::new(self).offset()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.space.scratch.lock().free_working_space(self.address);
    }
}
