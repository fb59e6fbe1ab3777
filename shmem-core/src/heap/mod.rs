//! The symmetric heap. Every PE makes the same calls on the same allocator, and the barriers check that they do.
//! How much room there is differs between PEs, because of [`crate::heap::blocks`], so they also vote on success.

pub mod blocks;
mod events;
pub(crate) mod registration;

use std::ops::Range;

use crate::data::copy;
use crate::event::Family;
use crate::heap::blocks::{NoRoom, failure_in, not_a_block, vote_without_room};
use crate::runtime::Runtime;
use crate::team::Signature;
use crate::{CollectiveGuard, Routine, fail};

const SYMMETRIC: events::Owners = (Family::Symmetric, None);

/// A block at the same address on every PE, or null if `size` is 0. All PEs fail if one does.
#[inline(always)]
pub fn allocate(world: CollectiveGuard, size: usize, align: usize, zeroed: bool) -> Result<*mut u8, NoRoom> {
    assert!(world.is_world());
    if size <= world.runtime.zero_unless_heap_has_hooks {
        return allocate_rarely(world, size, align, zeroed);
    }
    Ok(attempt(world, size, align, zeroed)? as *mut u8)
}

#[cold]
fn allocate_rarely(world: CollectiveGuard, size: usize, align: usize, zeroed: bool) -> Result<*mut u8, NoRoom> {
    if size == 0 {
        return Ok(std::ptr::null_mut());
    }
    events::allocate(world.routine(), SYMMETRIC, 0, size, align, |size| {
        let address = attempt(world, size, align, zeroed)?;
        registration::share(world, address..address + size);
        Ok(address)
    })
}

#[inline(always)]
fn attempt(world: CollectiveGuard, size: usize, align: usize, zeroed: bool) -> Result<usize, NoRoom> {
    let heap = &world.runtime.space.heap;
    agree(world, size, align.is_power_of_two().then(|| heap.lock().allocate(size, align, zeroed)).flatten())
}

/// A block that was to be aligned to more than this has failed for that reason, however much room there is.
pub fn largest_alignment(routine: Routine) -> usize {
    let heap = Runtime::get(routine).space.heap_range();
    1 << heap.start.trailing_zeros().min(heap.len().ilog2())
}

/// # Safety
/// The guard is the world's, and no PE uses the block afterwards.
pub unsafe fn free(world: CollectiveGuard, block: *mut u8) {
    if block.addr() <= world.runtime.zero_unless_heap_has_hooks {
        // SAFETY: the caller's promise.
        return unsafe { free_rarely(world, block) };
    }
    let addresses = retire(world, block);
    world.runtime.space.heap.lock().free(addresses.start);
}

#[cold]
unsafe fn free_rarely(world: CollectiveGuard, block: *mut u8) {
    if !block.is_null() {
        let outer = events::outer(block);
        let addresses = retire(world, outer);
        let block = if addresses.start == outer.addr() { block } else { block.with_addr(addresses.start) };
        // SAFETY: the caller makes the promise of `free`.
        unsafe { registration::revoke(world, addresses) };
        if !events::takes_free(world.routine(), SYMMETRIC, block) {
            world.runtime.space.heap.lock().free(block.addr());
        }
    }
}

/// Waits until no PE uses a block, and returns its addresses.
#[inline(always)]
fn retire(world: CollectiveGuard, block: *mut u8) -> Range<usize> {
    let (routine, runtime) = (world.routine(), world.runtime);
    let len = runtime.space.heap.lock().len_of(block.addr());
    let addresses =
        len.map_or_else(|| aligned_by_hand(routine, runtime, block), |len| block.addr()..block.addr() + len);
    world.barrier_as(Signature::free(addresses.start - runtime.space.heap_range().start));
    runtime.teams.active_sets.forget(routine, addresses.clone());
    addresses
}

/// Code that aligns a block itself keeps a pointer to it in the word before the aligned address. Some then frees that
/// address, which Open MPI lets pass. Any other free within a block ends the job, and so does this one under a checker.
#[cold]
fn aligned_by_hand(routine: Routine, runtime: &Runtime, pointer: *mut u8) -> Range<usize> {
    let is_meant = |block: &Range<usize>| {
        let word = pointer.cast::<usize>().wrapping_sub(1);
        // SAFETY: the word is aligned, and lies in a live block.
        word.is_aligned()
            && word.addr() >= block.start
            && (block.start..=pointer.addr()).contains(&unsafe { word.read() })
    };
    let block = {
        let heap = runtime.space.heap.lock();
        heap.block_around(pointer.addr()).and_then(|block| Some(block.start..block.start + heap.len_of(block.start)?))
    };
    let is_checked = events::placed(pointer.addr()).is_some();
    block.filter(|block| !is_checked && is_meant(block)).unwrap_or_else(|| not_a_block(routine, runtime, pointer))
}

/// Changes a block's size, moving it if need be. On failure the block stays.
///
/// # Safety
/// The guard is the world's, and if it succeeds no PE uses the old address afterwards.
pub unsafe fn reallocate(world: CollectiveGuard, block: *mut u8, size: usize) -> Result<*mut u8, NoRoom> {
    if block.is_null() {
        return allocate(world, size, 1, false);
    }
    if size == 0 {
        // SAFETY: the caller's promise.
        unsafe { free(world, block) };
        return Ok(std::ptr::null_mut());
    }
    // A tool sees the use of an old address only if the block moves, and the old one is freed like any other.
    if let Some(old) = events::placed(block.addr()).filter(|old| old.is_live && old.bytes.start == block.addr())
        && let Ok(new) = allocate(world, size, 1, false)
    {
        // SAFETY: both blocks have that many bytes. The allocation's barrier has ended the use of the old one, and that of
        // the free comes before any use of the new one.
        unsafe {
            copy::bytes(new, block, size.min(old.bytes.len()));
            free(world, block);
        }
        return Ok(new);
    }
    let outer = events::outer(block);
    // SAFETY: the caller's promise.
    let resize = |size| unsafe { resize(world, outer, size) };
    events::allocate(world.routine(), SYMMETRIC, block.addr(), size, 1, resize)
}

/// # Safety
/// As for `reallocate`.
unsafe fn resize(world: CollectiveGuard, block: *mut u8, size: usize) -> Result<usize, NoRoom> {
    let (routine, runtime) = (world.routine(), world.runtime);
    let old_len = len_of(routine, runtime, block);
    let (heap, signature) = (&runtime.space.heap, Signature::reallocate(size));
    // SAFETY: each call follows a barrier, after which the caller's promise holds.
    let register_again = || unsafe { registration::resize(world, block.addr(), old_len, size) };
    if size <= old_len {
        world.barrier_as(signature);
        register_again();
        heap.lock().resize(block.addr(), size);
        return Ok(block.addr());
    }
    // Growing disturbs nobody, so it can come before the barrier, which then carries the vote.
    let is_stuck = heap.lock().resize(block.addr(), size).is_none();
    if world.barrier_with_max(signature, [is_stuck.into()]) == [0] {
        register_again();
        return Ok(block.addr());
    }
    heap.lock().resize(block.addr(), old_len);
    let new = heap.lock().allocate(size, 1, false);
    if let Some(new) = new {
        // SAFETY: the new block is the larger.
        unsafe { copy::bytes(new as *mut u8, block, old_len) };
    }
    let new = agree(world, size, new);
    if let Ok(new) = new {
        // SAFETY: the caller's promise.
        unsafe { registration::revoke(world, block.addr()..block.addr() + old_len) };
        runtime.teams.active_sets.forget(routine, block.addr()..block.addr() + old_len);
        heap.lock().free(block.addr());
        registration::share(world, new..new + size);
    }
    new
}

/// # Safety
/// No PE uses the block afterwards.
pub unsafe fn free_local(routine: Routine, block: *mut u8) {
    release(routine, Runtime::get(routine), (Family::Local, None), block);
}

impl CollectiveGuard<'_> {
    /// Starts with a barrier. `mine` is null on a member that has no block.
    ///
    /// # Safety
    /// No PE uses the blocks afterwards.
    pub unsafe fn free_group(self, mine: *mut u8) {
        self.barrier_as(Signature::group_free(0));
        if self.runtime.net.is_some() {
            // SAFETY: the caller's promise.
            unsafe { registration::revoke_group(self, self.addresses_of(mine)) };
        }
        release(self.routine(), self.runtime, (Family::Group, Some(self)), mine);
    }

    /// Starts with a barrier, even for null.
    ///
    /// # Safety
    /// As for `free_group`.
    pub unsafe fn free(self, block: *mut u8) {
        let offset = block.addr().saturating_sub(self.runtime.space.heap_range().start);
        self.barrier_as(Signature::team_free(offset));
        if self.runtime.net.is_some() {
            // SAFETY: the caller's promise.
            unsafe { registration::revoke(self, self.addresses_of(block)) };
        }
        release(self.routine(), self.runtime, (Family::Team, Some(self)), block);
    }

    /// Those of a team's or a group's block, or none if no such block starts there.
    fn addresses_of(self, block: *mut u8) -> Range<usize> {
        let block = events::outer(block);
        block.addr()..block.addr() + self.runtime.space.heap.lock().high_len_of(block.addr()).unwrap_or(0)
    }
}

fn release(routine: Routine, runtime: &Runtime, owners @ (family, _): events::Owners, block: *mut u8) {
    let is_done = events::takes_free(routine, owners, block) || block.is_null();
    if !is_done && !runtime.space.heap.lock().free_high(block.addr(), family) {
        not_a_block(routine, runtime, block);
    }
}

/// The barrier that ends an allocation. If any PE got no block, all give theirs back. Otherwise they must be the same.
fn agree(world: CollectiveGuard, size: usize, block: Option<usize>) -> Result<usize, NoRoom> {
    let (routine, runtime) = (world.routine(), world.runtime);
    let mine = block.unwrap_or_else(|| vote_without_room(runtime)) as u64;
    let [vote] = world.barrier_with_max(Signature::allocate(size), [mine]);
    match block {
        Some(address) if vote == mine => Ok(address),
        _ => Err(give_up(routine, runtime, block, vote as usize)),
    }
}

#[cold]
fn give_up(routine: Routine, runtime: &Runtime, block: Option<usize>, vote: usize) -> NoRoom {
    let Some(failure) = failure_in(vote) else {
        fail(routine, "PEs gave different alignments or blocks: give the same arguments on every PE")
    };
    if let Some(address) = block {
        runtime.space.heap.lock().cancel(address);
    }
    failure
}

fn len_of(routine: Routine, runtime: &Runtime, block: *mut u8) -> usize {
    let len = runtime.space.heap.lock().len_of(block.addr());
    len.unwrap_or_else(|| not_a_block(routine, runtime, block))
}
