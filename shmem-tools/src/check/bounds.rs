//! Keeps transfers inside the heap's live blocks and the program's variables.

use std::cell::Cell;
use std::ops::Range;

use shmem_core::array::Action;
use shmem_core::atomic::Atomic;
use shmem_core::event::{AtomicAccess, Transfer};
use shmem_core::job::inspect::Inspector;
use shmem_core::{Routine, fail};

use super::heap::{Heap, Holder};
use super::poison::{self, Poison};
use crate::symbols;

/// An object that was live in one version of the heap.
#[derive(Clone, Copy)]
struct Known {
    version: u64,
    holder: Holder,
    start: usize,
    end: usize,
}

thread_local! {
    static RECENT: [Cell<Known>; 8] = const { [const { Cell::new(Known { version: 0, holder: None, start: 0, end: 0 }) }; 8] };
}

/// Checks the memory that one call uses.
#[derive(Clone, Copy)]
pub struct Bounds<'a> {
    pub routine: Routine,
    pub pe: Inspector,
    pub heap: &'a Heap,
}

/// What overflows saturates.
fn span(start: usize, len: usize) -> Range<usize> {
    start..start.saturating_add(len)
}

impl Bounds<'_> {
    pub fn check_transfer(self, transfer: &Transfer) {
        let &Transfer { action, remote, local, pattern, pe, signal, .. } = transfer;
        let (remote_name, local_name) = if action == Action::Get { ("source", "dest") } else { ("dest", "source") };
        let around = |first: usize, (below, len)| span(first.saturating_sub(below), len);
        if !pattern.is_empty() {
            let whole = around(remote, pattern.remote_extent());
            if pattern.is_indexed() && self.pe.is_symmetric(whole.start, whole.len()) {
                // Each run may be in another object.
                pattern.each_run(|run, _| self.check(remote_name, span(remote + run as usize, pattern.run()), pe));
            } else {
                self.check(remote_name, whole, pe);
            }
            self.check(local_name, around(local, pattern.local_extent()), self.pe.me());
        }
        if let Some((word, _)) = signal {
            self.check("the signal", span(word, size_of::<u64>()), pe);
        }
    }

    /// `is_part` says that the atomic is a part of the call, as a lock's are, and not the call itself.
    pub fn check_atomic(self, atomic: &AtomicAccess, is_part: bool) {
        let name = match atomic.op {
            _ if is_part => "the variable",
            Atomic::Fetch => "source",
            _ => "dest",
        };
        self.check(name, span(atomic.word, atomic.width), atomic.pe);
    }

    /// Ends the job if some bytes of PE `owner` leave the object in which they start. Memory that is not symmetric is the
    /// core's to judge.
    #[inline]
    pub fn check(self, name: &str, bytes: Range<usize>, owner: usize) {
        let version = self.heap.version();
        let covers = |known: Known| {
            let is_inside = known.version == version && known.start <= bytes.start && bytes.end <= known.end;
            is_inside && known.holder.is_none_or(|holder| holder == owner)
        };
        if bytes.is_empty() || !self.pe.is_symmetric(bytes.start, 1) {
            return;
        }
        RECENT.with(|recent| {
            if !recent.iter().any(|known| covers(known.get()))
                && let Some((holder, Range { start, end })) = self.find_object(name, &bytes, owner)
            {
                recent.iter().fold(Known { version, holder, start, end }, |newer, slot| slot.replace(newer));
            }
        });
    }

    /// The object that holds the bytes on `owner`, if this PE knows it.
    fn find_object(self, what: &str, bytes: &Range<usize>, owner: usize) -> Option<(Holder, Range<usize>)> {
        let (Self { routine, pe, heap }, len, address) = (self, bytes.len(), bytes.start);
        let within = |object: &Range<usize>, name: &dyn Fn() -> String| {
            if bytes.end > object.end {
                let (offset, size, name) = (address - object.start, object.len(), name());
                let part = format_args!("{what} ({len} bytes at offset {offset})");
                fail(routine, format_args!("{part} runs past the end of {name}, which has {size} bytes"));
            }
            object.clone()
        };
        if !pe.heap().contains(&address) {
            let variable = symbols::variable_at(pe, address)?;
            return Some((None, within(&variable.addresses, &|| format!("the variable {}", variable.name))));
        }
        let known = [None, Some(owner)].into_iter().find_map(|holder| Some((holder, heap.around(holder, address)?)));
        if let Some((holder, block)) = known {
            let whose = holder.map_or("the".into(), |pe| format!("PE {pe}'s"));
            let name = || format!("{whose} block allocated at {}", block.allocated_at);
            if let Some(site) = block.freed_at {
                fail(routine, format_args!("{what} is in {}, which was freed at {site}", name()));
            }
            if let Some(distance @ 1..) = block.bytes.start.checked_sub(address) {
                fail(routine, format_args!("{what} starts {distance} bytes before {}", name()));
            }
            return Some((holder, within(&block.bytes, &name)));
        }
        if pe.is_unallocated(routine, address, owner) {
            fail(routine, format_args!("{what} is in no block of the heap: it was freed, or lies outside its block"));
        }
        let place = match poison::find(routine, pe, bytes, owner)? {
            (_, Poison::Freed) => format!("a block that PE {owner} has freed"),
            (at, Poison::PastTheEnd) => format!("{at:#x}, which is past the end of a block of PE {owner}"),
        };
        fail(routine, format_args!("{what} ({len} bytes) reaches {place}"))
    }
}
