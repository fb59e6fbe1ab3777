//! Keeps transfers inside the heap's live blocks and the program's variables.

use std::cell::Cell;
use std::ops::Range;

use shmem_core::diagnostics::{self, symbols};
use shmem_core::{fail, job};

use super::heap::{Heap, Holder};
use super::poison::{self, Poison};
use crate::tools::buffers::Buffer;
use crate::tools::view::{View, site_name};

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

/// Ends the job if the bytes leave the object in which they start. Other memory is the core's to judge.
#[inline]
pub fn check(heap: &Heap, call: View, buffer: Buffer) {
    let (version, bytes) = (heap.version(), &buffer.bytes);
    let pe = || match buffer.is_remote && call.pe().is_some() {
        true => call.target(),
        false => Some(job::my_pe(call.routine()) as usize),
    };
    let covers = |known: Known| {
        let is_inside = known.version == version && known.start <= bytes.start && bytes.end <= known.end;
        is_inside && (known.holder.is_none() || known.holder == pe())
    };
    RECENT.with(|recent| {
        if bytes.is_empty() || recent.iter().any(|known| covers(known.get())) {
            return;
        }
        if let Some((holder, Range { start, end })) = pe().and_then(|pe| find_object(heap, call, &buffer, pe)) {
            recent.iter().fold(Known { version, holder, start, end }, |newer, slot| slot.replace(newer));
        }
    });
}

/// The object that holds the buffer on `pe`, if this PE knows it.
fn find_object(heap: &Heap, call: View, buffer: &Buffer, pe: usize) -> Option<(Holder, Range<usize>)> {
    let (r, bytes) = (call.routine(), &buffer.bytes);
    let (len, address) = (bytes.len(), bytes.start);
    if !diagnostics::is_symmetric(r, address, 1) {
        return None;
    }
    let what = if call.named(buffer.name).is_some() { buffer.name.name() } else { "the variable" };
    let within = |object: &Range<usize>, name: &dyn Fn() -> String| {
        if bytes.end > object.end {
            let (offset, size, name) = (address - object.start, object.len(), name());
            let part = format_args!("{what} ({len} bytes at offset {offset})");
            fail(r, format_args!("{part} runs past the end of {name}, which has {size} bytes"));
        }
        object.clone()
    };
    if !diagnostics::is_in_heap(r, address) {
        let variable = symbols::variable_at(address)?;
        return Some((None, within(&variable.addresses, &|| format!("the variable {}", variable.name))));
    }
    let known = [None, Some(pe)].into_iter().find_map(|holder| Some((holder, heap.around(holder, address)?)));
    if let Some((holder, block)) = known {
        let whose = holder.map_or("the".into(), |pe| format!("PE {pe}'s"));
        let name = || format!("{whose} block allocated at {}", site_name(block.allocated_at));
        if let Some(site) = block.freed_at {
            fail(r, format_args!("{what} is in {}, which was freed at {}", name(), site_name(site)));
        }
        return Some((holder, within(&block.bytes, &name)));
    }
    if diagnostics::is_unallocated(r, address, pe) {
        fail(r, format_args!("{what} is in no block of the heap: it was freed, or lies outside its block"));
    }
    match poison::find(r, bytes, pe as i32)? {
        (_, Poison::Freed) => fail(r, format_args!("{what} ({len} bytes) reaches a block that PE {pe} has freed")),
        (at, Poison::PastTheEnd) => {
            fail(r, format_args!("{what} ({len} bytes) reaches {at:#x}, which is past the end of a block of PE {pe}"))
        }
    }
}
