//! Keeps transfers inside the heap's live blocks and the program's variables.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::RwLock;
use shmem_core::diagnostics::{self, symbols};
use shmem_core::{Routine, Team, fail, heap};

use crate::memory::ALIGNMENT;
use crate::tools::call::{View, site_name};

/// Unused bytes after each block, so that an index just past its end is not in the next one.
const RED_ZONE: usize = 64;
/// Freed blocks are kept from reuse up to these limits, so that a stale pointer does not point into a new block.
const MOST_FREED_BLOCKS: usize = 256;
const MOST_FREED_BYTES: usize = 32 << 20;

struct Block {
    len: usize,
    allocated_at: usize,
    freed_at: Option<usize>,
}

#[derive(Default)]
struct Heap {
    blocks: BTreeMap<usize, Block>,
    /// Oldest first. Every PE frees the same blocks, and so gives them back at the same time.
    freed: VecDeque<usize>,
    freed_bytes: usize,
}

#[derive(Default)]
pub struct Blocks {
    heap: RwLock<Heap>,
    /// Counts the changes. Relaxed: a program orders its frees and its transfers itself.
    version: AtomicU64,
}

/// A version, and the start and end of an object that was live in it.
type Known = (u64, usize, usize);
thread_local!(static RECENT: [Cell<Known>; 8] = const { [const { Cell::new((0, 0, 0)) }; 8] });

impl Blocks {
    /// Ends the job if the bytes leave the object in which they start. Other memory is the core's to judge.
    #[inline]
    pub fn check(&self, call: View, what: &str, bytes: Range<usize>) {
        let version = self.version.load(Relaxed);
        let covers = |(seen, start, end): Known| seen == version && start <= bytes.start && bytes.end <= end;
        RECENT.with(|recent| {
            if bytes.is_empty() || recent.iter().any(|known| covers(known.get())) {
                return;
            }
            if let Some(object) = self.check_slowly(call, what, bytes.clone()) {
                recent.iter().fold((version, object.start, object.end), |newer, slot| slot.replace(newer));
            }
        });
    }

    fn check_slowly(&self, call: View, what: &str, bytes: Range<usize>) -> Option<Range<usize>> {
        let (r, len, address) = (call.routine(), bytes.len(), bytes.start);
        if !diagnostics::is_symmetric(r, address, 1) {
            return None;
        }
        let what = if call.named(what).is_some() { what } else { "the variable" };
        let overrun = |object: &Range<usize>, name: String| -> ! {
            let (offset, size) = (address - object.start, object.len());
            fail(
                r,
                format_args!(
                    "{what} ({len} bytes at offset {offset}) runs past the end of {name}, which has {size} bytes"
                ),
            )
        };
        if let Some(variable) = symbols::variable_at(address) {
            if bytes.end > variable.addresses.end {
                overrun(&variable.addresses, format!("the variable {}", variable.name));
            }
            return Some(variable.addresses.clone());
        }
        let heap = self.heap.read();
        let around =
            heap.blocks.range(..=address).next_back().filter(|(start, block)| address < *start + block.len + RED_ZONE);
        let Some((&start, block)) = around else {
            if diagnostics::is_unallocated(r, address) {
                fail(r, format_args!("{what} is in no block of the heap: it was freed, or lies outside its block"));
            }
            return None;
        };
        let name = || format!("the block allocated at {}", site_name(block.allocated_at));
        if let Some(site) = block.freed_at {
            fail(r, format_args!("{what} is in {}, which was freed at {}", name(), site_name(site)));
        }
        if bytes.end > start + block.len {
            overrun(&(start..start + block.len), name());
        }
        Some(start..start + block.len)
    }

    /// Carries out an allocation, a reallocation or a free, and returns the routine's result.
    pub unsafe fn manage(&self, call: View) -> Option<usize> {
        let (r, old, size) = (call.routine(), call.named("ptr").unwrap_or(0), call.new_size());
        let align = call.named("alignment").map_or(Some(0), |align| align.is_power_of_two().then_some(align))?;
        if old != 0 {
            let freed_at = self.heap.read().blocks.get(&old)?.freed_at;
            freed_at
                .inspect(|&site| fail(r, format_args!("address {old:#x} was freed already, at {}", site_name(site))));
        }
        if size == 0 {
            Team::world(r).barrier(r);
            self.quarantine(r, old, call.site);
            return Some(0);
        }
        let attempt = |len| match old {
            0 => heap::allocate(r, len, align.max(ALIGNMENT), call.plan.function == "calloc"),
            _ => heap::reallocate(r, old as *mut u8, len),
        };
        let mut new = attempt(size.saturating_add(RED_ZONE));
        if new.is_null() {
            self.give_back(r, 0);
            new = attempt(size);
        }
        if !new.is_null() {
            let mut heap = self.heap.write();
            heap.blocks.remove(&old);
            heap.blocks.insert(new.addr(), Block { len: size, allocated_at: call.site, freed_at: None });
            self.version.fetch_add(1, Relaxed);
        }
        Some(new.addr())
    }

    unsafe fn quarantine(&self, r: Routine, address: usize, site: usize) {
        let mut heap = self.heap.write();
        let block = heap.blocks.get_mut(&address).expect("the block is known");
        block.freed_at = Some(site);
        heap.freed_bytes += block.len;
        heap.freed.push_back(address);
        self.version.fetch_add(1, Relaxed);
        drop(heap);
        self.give_back(r, MOST_FREED_BLOCKS);
    }

    /// Really frees the oldest freed blocks, until at most `keep` are left and their bytes are within the limit.
    unsafe fn give_back(&self, r: Routine, keep: usize) {
        loop {
            let mut heap = self.heap.write();
            let is_over = heap.freed.len() > keep || heap.freed_bytes > MOST_FREED_BYTES;
            let Some(address) = heap.freed.pop_front_if(|_| is_over) else { return };
            heap.freed_bytes -= heap.blocks.remove(&address).expect("the block is known").len;
            drop(heap);
            heap::free(r, address as *mut u8);
        }
    }

    pub fn clear(&self) {
        *self.heap.write() = Heap::default();
        self.version.fetch_add(1, Relaxed);
    }
}
