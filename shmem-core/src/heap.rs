//! The symmetric heap. Every PE makes the same calls on the same allocator, and the barriers check that they do.

use crate::collective::Operation;
use crate::runtime::Runtime;
use crate::{Routine, Team, copy, fail};

/// A block at the same address on every PE, or null on every PE.
pub fn allocate(routine: Routine, size: usize, align: usize, zeroed: bool) -> *mut u8 {
    let runtime = Runtime::get(routine);
    if size == 0 {
        return std::ptr::null_mut();
    }
    let block = align.is_power_of_two().then(|| runtime.space.heap.lock().allocate(size, align, zeroed)).flatten();
    agree(routine, Operation::allocate(size), block);
    block.map_or(std::ptr::null_mut(), |address| address as *mut u8)
}

/// # Safety
/// No PE uses the block afterwards.
pub unsafe fn free(routine: Routine, block: *mut u8) {
    let runtime = Runtime::get(routine);
    if !block.is_null() {
        let offset = block.addr().wrapping_sub(runtime.space.heap_range().start);
        len_of(routine, runtime, block);
        Team::world(routine).barrier_as(routine, Operation::free(offset));
        runtime.space.heap.lock().free(block.addr());
    }
}

/// Changes a block's size, moving it if need be. On failure it returns null, and the block stays.
///
/// # Safety
/// If it succeeds, no PE uses the old address afterwards.
pub unsafe fn reallocate(routine: Routine, block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        return allocate(routine, size, 1, false);
    }
    if size == 0 {
        // SAFETY: the caller's promise.
        unsafe { free(routine, block) };
        return std::ptr::null_mut();
    }
    let runtime = Runtime::get(routine);
    let old_len = len_of(routine, runtime, block);
    Team::world(routine).barrier_as(routine, Operation::reallocate(size));
    let mut heap = runtime.space.heap.lock();
    let new = heap.resize(block.addr(), size).map(|()| block.addr()).or_else(|| {
        let new = heap.allocate(size, 1, false)?;
        // SAFETY: the new block is the larger, or the old would have shrunk in place.
        unsafe { copy::bytes(new as *mut u8, block, old_len) };
        heap.free(block.addr());
        Some(new)
    });
    drop(heap);
    agree(routine, Operation::allocate(size), new);
    new.map_or(std::ptr::null_mut(), |address| address as *mut u8)
}

/// The barrier that ends an allocation. It also checks that every PE got the same block, or none.
fn agree(routine: Routine, operation: Operation, block: Option<usize>) {
    let mine = block.map_or(u64::MAX, |address| address as u64);
    if Team::world(routine).barrier_with_max(routine, operation, mine) != mine {
        fail(routine, "PEs gave different alignments or blocks: give the same arguments on every PE");
    }
}

fn len_of(routine: Routine, runtime: &Runtime, block: *mut u8) -> usize {
    let len = runtime.space.heap.lock().len_of(block.addr());
    len.unwrap_or_else(|| {
        let cause = if runtime.space.heap_range().contains(&block.addr()) {
            "was freed already, or is not the start of a block"
        } else {
            "is not in the symmetric heap"
        };
        fail(routine, format_args!("address {block:p} {cause}: free each pointer from shmem_malloc once"))
    })
}
