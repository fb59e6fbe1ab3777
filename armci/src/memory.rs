//! Blocks of a group, whose sizes differ by rank, and of one rank.

use std::alloc::{Layout, alloc, dealloc};
use std::collections::BTreeMap;
use std::ffi::{c_int, c_long, c_void};

use parking_lot::Mutex;
use shmem_core::blocks::NoRoom;
use shmem_core::{Routine, event, fail, report};

use crate::arguments::{length, require};
use crate::group::{self, Group};
use crate::session::Session;

const LINE: usize = 64;

/// The core starts a block of whole cache lines on one. Global Arrays adds some bytes to each array, which would undo that.
/// The tools get the true size, or they would miss a short overrun.
fn in_whole_lines(r: Routine, bytes: c_long) -> usize {
    length(r, "bytes", bytes).next_multiple_of(if event::is_on() { 1 } else { LINE })
}

/// The program sees the failure and may go on. Only the first in a job prints a line.
#[cold]
fn explain(r: Routine, failure: &NoRoom, bytes: c_long) {
    if let Some(shortage) = failure.shortage(r) {
        report(r, format_args!("the heap has no room for {bytes} bytes: {shortage}"));
    }
}

/// Returns 0, or 1 on every member if one has no room.
pub unsafe fn allocate(r: Routine, pointers: *mut *mut c_void, bytes: c_long, group: Group) -> c_int {
    require(r, "the array of pointers", pointers);
    let size = in_whole_lines(r, bytes);
    group::together(r, group, |team| {
        let pointers = std::slice::from_raw_parts_mut(pointers.cast(), team.n_pes() as usize);
        team.allocate_group(size, pointers).inspect_err(|failure| explain(r, failure, bytes)).is_err().into()
    })
}

pub unsafe fn free(r: Routine, block: *mut c_void, group: Group) -> c_int {
    Session::get(r).ctx().quiet(r);
    group::together(r, group, |team| team.free_group(block.cast()));
    0
}

/// The blocks of `ARMCI_Malloc_local`, by address. They are private memory, because the last finalize empties the heap, and
/// Global Arrays' allocator keeps a program's own data in one beyond that.
static LOCAL_BLOCKS: Mutex<BTreeMap<usize, Layout>> = Mutex::new(BTreeMap::new());

/// Returns null for 0 bytes, or if the system has no room.
pub unsafe fn allocate_local(r: Routine, bytes: c_long) -> *mut c_void {
    let Some(layout) = Layout::from_size_align(length(r, "bytes", bytes), LINE).ok().filter(|_| bytes != 0) else {
        return std::ptr::null_mut();
    };
    let block = alloc(layout);
    if !block.is_null() {
        LOCAL_BLOCKS.lock().insert(block.addr(), layout);
    }
    block.cast()
}

pub unsafe fn free_local(r: Routine, block: *mut c_void) -> c_int {
    if !block.is_null() {
        let Some(layout) = LOCAL_BLOCKS.lock().remove(&block.addr()) else {
            let cure = "free each block once, and if it is ARMCI_Malloc's, free it with ARMCI_Free or ARMCI_Free_group";
            fail(r, format_args!("address {block:p} is no block of ARMCI_Malloc_local: {cure}"))
        };
        dealloc(block.cast(), layout);
    }
    0
}
