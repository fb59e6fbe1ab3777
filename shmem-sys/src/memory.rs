//! The symmetric heap, and direct access to other PEs' memory.

use std::ffi::{c_int, c_long, c_void};
use std::ptr;

use shmem_core::blocks::NoRoom;
use shmem_core::{Routine, Team, fail, heap, report, rma};

use crate::constants::SHMEM_TEAM_WORLD;
use crate::shmem_team_t;

/// That of C's `max_align_t`.
pub(crate) const ALIGNMENT: usize = 16;

#[inline(never)]
unsafe fn allocate(r: Routine, size: usize, alignment: usize, zeroed: bool) -> *mut c_void {
    let block = heap::allocate(Team::world(r).guard(r), size, alignment, zeroed);
    block.map_or_else(|failure| refuse(r, failure, size, alignment), <*mut u8>::cast)
}

/// What C gets for a block that could not be had. The job's first failure also prints a line.
#[cold]
pub(crate) fn refuse(r: Routine, failure: NoRoom, size: usize, alignment: usize) -> *mut c_void {
    match (failure.shortage(r), heap::largest_alignment(r)) {
        (Some(_), largest) if alignment > largest => {
            report(r, format_args!("the heap cannot align a block to {alignment} bytes: ask for {largest} at most"));
        }
        (Some(shortage), _) => report(r, format_args!("the heap has no room for {size} bytes: {shortage}")),
        (None, _) => {}
    }
    ptr::null_mut()
}

/// C: `shmem_malloc`, `shmalloc`
pub unsafe fn malloc(r: Routine, size: usize) -> *mut c_void {
    allocate(r, size, ALIGNMENT, false)
}

/// All of the heap suits atomics and signals, so the hints change nothing.
///
/// C: `shmem_malloc_with_hints`
pub unsafe fn malloc_with_hints(r: Routine, size: usize, _hints: c_long) -> *mut c_void {
    malloc(r, size)
}

/// C: `shmem_calloc`
pub unsafe fn calloc(r: Routine, count: usize, size: usize) -> *mut c_void {
    // A product that overflows fails like any other size that is too large: on every PE, after the barrier.
    allocate(r, count.saturating_mul(size), ALIGNMENT, true)
}

/// C: `shmem_align`, `shmemalign`
pub unsafe fn align(r: Routine, alignment: usize, size: usize) -> *mut c_void {
    if size > 0 && !alignment.is_power_of_two() {
        fail(r, format_args!("alignment {alignment} is not a power of two; pass one, before the size"));
    }
    allocate(r, size, alignment.max(ALIGNMENT), false)
}

/// C: `shmem_realloc`, `shrealloc`
pub unsafe fn realloc(r: Routine, ptr: *mut c_void, size: usize) -> *mut c_void {
    let block = heap::reallocate(Team::world(r).guard(r), ptr.cast(), size);
    block.map_or_else(|failure| refuse(r, failure, size, ALIGNMENT), <*mut u8>::cast)
}

/// C: `shmem_free`, `shfree`
/// Skipped at exit.
pub unsafe fn free(r: Routine, ptr: *mut c_void) {
    heap::free(Team::world(r).guard(r), ptr.cast());
}

/// C: `shmem_addr_accessible`
pub fn addr_accessible(r: Routine, addr: *const c_void, pe: c_int) -> c_int {
    rma::is_accessible(r, addr.cast(), pe).into()
}

/// C: `shmem_ptr`
#[inline(always)]
pub fn pointer(r: Routine, dest: *const c_void, pe: c_int) -> *mut c_void {
    rma::pointer(r, dest.cast(), pe).cast()
}

/// C: `shmem_team_ptr`
pub unsafe fn team_pointer(r: Routine, team: shmem_team_t, dest: *const c_void, pe: c_int) -> *mut c_void {
    if team == SHMEM_TEAM_WORLD {
        return pointer(r, dest, pe);
    }
    team.valid(r).and_then(|team| team.world_pe(pe)).map_or(ptr::null_mut(), |pe| pointer(r, dest, pe))
}
