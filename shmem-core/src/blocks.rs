//! Blocks of one PE, of a group and of a team. They grow from the top of the heap, where they do not move the symmetric
//! ones. The heap has one address on all PEs, so a block's pointer works in any operation aimed at its PE.

use std::ptr::{NonNull, null_mut};

use crate::collective::Operation;
use crate::memory::arena::Owner;
use crate::runtime::Runtime;
use crate::{Routine, Team, Turn, fail};

/// In a vote, instead of a block.
const NO_ROOM: usize = usize::MAX;

/// A member could not get its block, so none has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the heap of PE {pe} has no room for its block: free some, or raise SHMEM_SYMMETRIC_SIZE")]
pub struct NoRoom {
    /// Its number in the world.
    pub pe: i32,
}

/// A block of this PE alone, or null if `size` is 0 or there is no room. It is aligned to 16 bytes, and to 64 if
/// `size` is a multiple of 64.
pub fn allocate_local(routine: Routine, size: usize) -> *mut u8 {
    let heap = &Runtime::get(routine).space.heap;
    let block = (size > 0).then(|| heap.lock().allocate_high(size, Owner::Pe)).flatten();
    block.map_or(null_mut(), |address| address as *mut u8)
}

/// # Safety
/// No PE uses the block afterwards.
#[expect(unsafe_code)]
pub unsafe fn free_local(routine: Routine, block: *mut u8) {
    release(routine, Runtime::get(routine), block, Owner::Pe);
}

impl Turn<'_> {
    /// Gives each member a block of its own `size`, aligned like a local one, and fills `blocks`, which has an entry
    /// for each member. An entry is null for size 0, and all are on failure. Ends with a barrier.
    pub fn allocate_group(self, routine: Routine, size: usize, blocks: &mut [*mut u8]) -> Result<(), NoRoom> {
        let heap = &self.runtime.space.heap;
        let mine = if size == 0 { 0 } else { heap.lock().allocate_high(size, Owner::Group).unwrap_or(NO_ROOM) };
        self.share_addresses(routine, Operation::group_allocate(0), mine, blocks);
        let Some(rank) = blocks.iter().position(|block| block.addr() == NO_ROOM) else { return Ok(()) };
        if mine != NO_ROOM {
            release(routine, self.runtime, mine as *mut u8, Owner::Group);
        }
        blocks.fill(null_mut());
        Err(NoRoom { pe: self.members.pe(rank) as i32 })
    }

    /// A block at the same address on every member, aligned like a local one, or null on every member. Ends with a
    /// barrier.
    pub fn allocate(self, routine: Routine, size: usize) -> *mut u8 {
        let (heap, operation) = (&self.runtime.space.heap, Operation::team_allocate(size));
        // Each member reserves its first fit. All then try again from the deepest of those, until they coincide.
        let mut least_depth = 0;
        loop {
            let mine = (size > 0).then(|| heap.lock().reserve_high(size, least_depth)).flatten();
            let vote = mine.unwrap_or(NO_ROOM) as u64;
            let [deepest, shallowest_inverted] = self.barrier_with_max(routine, operation, [vote, !vote]);
            match mine {
                Some(depth) if deepest == !shallowest_inverted => {
                    return heap.lock().confirm_high(depth, Owner::Team) as *mut u8;
                }
                Some(depth) => heap.lock().cancel_high(depth),
                None => {}
            }
            least_depth = deepest as usize;
            if least_depth == NO_ROOM {
                return null_mut();
            }
        }
    }
}

#[expect(unsafe_code)]
impl Team {
    /// Starts with a barrier. `mine` is null on a member that has no block.
    ///
    /// # Safety
    /// A team runs one collective at a time, and no PE uses the blocks afterwards.
    pub unsafe fn free_group(&self, routine: Routine, mine: *mut u8) {
        self.barrier_as(routine, Operation::group_free(0));
        release(routine, self.runtime, mine, Owner::Group);
    }

    /// Starts with a barrier, even for null.
    ///
    /// # Safety
    /// As for `free_group`.
    pub unsafe fn free(&self, routine: Routine, block: *mut u8) {
        let offset = block.addr().saturating_sub(self.runtime.space.heap_range().start);
        self.barrier_as(routine, Operation::team_free(offset));
        release(routine, self.runtime, block, Owner::Team);
    }
}

fn release(routine: Routine, runtime: &Runtime, block: *mut u8, owner: Owner) {
    let Some(block) = NonNull::new(block) else { return };
    if !runtime.space.heap.lock().free_high(block.addr().get(), owner) {
        not_a_block(routine, runtime, block.as_ptr());
    }
}

/// Ends a program that frees what `routine` cannot.
#[cold]
pub(crate) fn not_a_block(routine: Routine, runtime: &Runtime, block: *mut u8) -> ! {
    let heap = runtime.space.heap.lock();
    let cause = match heap.owner_of(block.addr()) {
        Some(Owner::Pe) => "is a block of this PE alone: free it with shmemx_local_free",
        Some(Owner::Group) => "is a block of a group: free it with shmemx_group_free",
        Some(Owner::Team) => "is a block of a team: free it with shmemx_team_free",
        None if heap.len_of(block.addr()).is_some() => "is a block of all PEs: free it with shmem_free",
        None if runtime.space.heap_range().contains(&block.addr()) => {
            "was freed already, or is not the start of a block of this PE: free each block once"
        }
        None => "is not in the symmetric heap: free only what the library allocated",
    };
    drop(heap);
    fail(routine, format_args!("address {block:p} {cause}"))
}
