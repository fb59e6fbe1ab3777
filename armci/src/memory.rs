//! Blocks of a group, whose sizes differ by rank, and of one rank.

use std::ffi::{c_int, c_long, c_void};

use shmem_core::blocks::{self, NoRoom};
use shmem_core::{Routine, event, heap, report};

use crate::arguments::{length, require};
use crate::group::{self, Group};
use crate::session::Session;

/// The core starts a block of whole cache lines on one. Global Arrays adds some bytes to each array, which would undo that.
/// The tools get the true size, or they would miss a short overrun.
fn in_whole_lines(r: Routine, bytes: c_long) -> usize {
    length(r, "bytes", bytes).next_multiple_of(if event::is_on() { 1 } else { 64 })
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

pub fn allocate_local(r: Routine, bytes: c_long) -> *mut c_void {
    Session::get(r);
    let block = blocks::allocate_local(r, in_whole_lines(r, bytes));
    block.inspect_err(|failure| explain(r, failure, bytes)).unwrap_or_default().cast()
}

pub unsafe fn free_local(r: Routine, block: *mut c_void) -> c_int {
    // The last finalize has freed every block.
    if shmem_core::job::is_initialized() {
        heap::free_local(r, block.cast());
    }
    0
}
