//! The symmetric heap, and direct access to other PEs' memory.

use std::ffi::{c_int, c_long, c_void};
use std::ptr;

use shmem_core::blocks::NoRoom;
use shmem_core::{Routine, Team, heap, job, report, rma};
use shmem_tools::complain;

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

/// Allocates a block at the same address on every PE. All PEs call it with the same size, and it ends with a barrier.
/// Returns NULL on all of them if there is no room, or `size` is 0.
///
/// C: `shmem_malloc`, `shmalloc`
pub unsafe fn malloc(r: Routine, size: usize) -> *mut c_void {
    allocate(r, size, ALIGNMENT, false)
}

/// Is the same as shmem_malloc. All of the heap suits atomics and signals, so the hints change nothing.
///
/// C: `shmem_malloc_with_hints`
pub unsafe fn malloc_with_hints(r: Routine, size: usize, _hints: c_long) -> *mut c_void {
    malloc(r, size)
}

/// Is like shmem_malloc, for `count` elements of `size` bytes that are set to zero.
///
/// C: `shmem_calloc`
pub unsafe fn calloc(r: Routine, count: usize, size: usize) -> *mut c_void {
    // A product that overflows fails like any other size that is too large: on every PE, after the barrier.
    allocate(r, count.saturating_mul(size), ALIGNMENT, true)
}

/// Is like shmem_malloc, for a block whose address is a multiple of `alignment`. Returns NULL if that is not a power of
/// two.
///
/// C: `shmem_align`, `shmemalign`
pub unsafe fn align(r: Routine, alignment: usize, size: usize) -> *mut c_void {
    if size > 0 && !alignment.is_power_of_two() {
        complain(r, format_args!("alignment {alignment} is not a power of two; pass one, before the size"));
        return ptr::null_mut();
    }
    allocate(r, size, alignment.max(ALIGNMENT), false)
}

/// Changes the size of a symmetric block, and keeps its contents. All PEs call it with the same arguments. Returns the
/// block, which may have moved, or NULL if there is no room: the old block is then unchanged.
///
/// C: `shmem_realloc`, `shrealloc`
pub unsafe fn realloc(r: Routine, ptr: *mut c_void, size: usize) -> *mut c_void {
    let block = heap::reallocate(Team::world(r).guard(r), ptr.cast(), size);
    block.map_or_else(|failure| refuse(r, failure, size, ALIGNMENT), <*mut u8>::cast)
}

/// Frees a symmetric block. All PEs call it with the same block, and it starts with a barrier. NULL is ignored.
///
/// C: `shmem_free`, `shfree`
/// Skipped at exit.
pub unsafe fn free(r: Routine, ptr: *mut c_void) {
    heap::free(Team::world(r).guard(r), ptr.cast());
}

/// Returns 1 if `addr` is symmetric between this PE and `pe`.
///
/// C: `shmem_addr_accessible`
pub fn addr_accessible(r: Routine, addr: *const c_void, pe: c_int) -> c_int {
    rma::is_accessible(r, addr.cast(), pe).into()
}

/// Returns the address at which plain loads and stores reach `pe`'s copy of a symmetric object. Returns NULL if that PE is
/// on another host, or there is no such PE or object.
///
/// C: `shmem_ptr`
#[inline(always)]
pub fn pointer(r: Routine, dest: *const c_void, pe: c_int) -> *mut c_void {
    let pointer = rma::pointer(r, dest.cast(), pe);
    if pointer.is_null() {
        explain_null(r, dest, pe);
    }
    pointer.cast()
}

#[cold]
fn explain_null(r: Routine, dest: *const c_void, pe: c_int) {
    let pes = job::n_pes(r);
    if !(0..pes).contains(&pe) {
        complain(r, format_args!("PE {pe} is out of range: the job has {pes} PEs, so use 0 to {}", pes - 1));
    } else if !dest.is_null() && !rma::is_accessible(r, dest.cast(), job::my_pe(r)) {
        complain(r, format_args!("address {dest:p} is not symmetric; ask shmem_addr_accessible first"));
    }
}

/// Is like shmem_ptr, with `pe` as a number in the team.
///
/// C: `shmem_team_ptr`
pub unsafe fn team_pointer(r: Routine, team: shmem_team_t, dest: *const c_void, pe: c_int) -> *mut c_void {
    if team == SHMEM_TEAM_WORLD {
        return pointer(r, dest, pe);
    }
    team.valid(r).and_then(|team| team.world_pe(pe)).map_or(ptr::null_mut(), |pe| pointer(r, dest, pe))
}
