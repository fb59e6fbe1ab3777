//! Blocks of one PE, of a group and of a team. They grow from the top of the heap, where they do not move the symmetric
//! ones. The heap has one address on all PEs, so a block's pointer works in any operation aimed at its PE.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use super::{events, registration};
use crate::event::Family;
use crate::runtime::Runtime;
use crate::team::Signature;
use crate::tuning::ROUNDS_IN_GAPS;
use crate::{CollectiveGuard, Ctx, Routine, fail};

/// In a vote, instead of a block.
const NO_ROOM: usize = usize::MAX;

/// A vote that beats every block, and among its like the one of the lowest PE wins.
pub(crate) fn vote_without_room(runtime: &Runtime) -> usize {
    NO_ROOM - runtime.placement.me
}

/// The failure that a vote stands for, if it came from `vote_without_room`.
pub(crate) fn failure_in(vote: usize) -> Option<NoRoom> {
    Some(NoRoom { pe: (NO_ROOM - vote).try_into().ok()? })
}

/// A PE could not get its block, so none has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the heap of PE {pe} has no room for its block: free some, or raise SHMEM_SYMMETRIC_SIZE")]
pub struct NoRoom {
    /// Its number in the world.
    pub pe: i32,
}

impl NoRoom {
    /// Which limit the block met, and the cure, for a front end whose program is about to see the failure. Only that PE
    /// gets it, and only at the first failure that it asks about, so that a job prints one line.
    #[cold]
    pub fn shortage(self, routine: Routine) -> Option<String> {
        let Runtime { space, placement, .. } = Runtime::get(routine);
        let is_first = !space.has_explained_limit.swap(true, Relaxed);
        (is_first && self.pe as usize == placement.me).then(|| space.heap_shortage())
    }
}

/// A block of this PE alone, or null if `size` is 0. It is aligned to 16 bytes, and to 64 if `size` is a multiple of 64.
pub fn allocate_local(routine: Routine, size: usize) -> Result<*mut u8, NoRoom> {
    let runtime = Runtime::get(routine);
    if size == 0 {
        return Ok(null_mut());
    }
    events::allocate(routine, (Family::Local, None), 0, size, 1, |size| {
        runtime.space.heap.lock().allocate_high(size, Family::Local).ok_or(NoRoom { pe: runtime.placement.me as i32 })
    })
}

impl CollectiveGuard<'_> {
    /// Gives each member a block of its own `size`, aligned like a local one, and fills `blocks`, which has an entry
    /// for each member. An entry is null for size 0, and all are on failure. Ends with a barrier.
    pub fn allocate_group(self, size: usize, blocks: &mut [*mut u8]) -> Result<(), NoRoom> {
        let attempt = |size| {
            self.try_group(size, blocks)?;
            let mine = blocks[self.rank].addr();
            registration::share_group(self, mine..mine + size);
            Ok(mine)
        };
        let (_, margin) = events::allocate_outer(self.routine(), (Family::Group, Some(self)), 0, size, 1, attempt)?;
        blocks.iter_mut().filter(|block| !block.is_null()).for_each(|block| *block = block.wrapping_add(margin));
        Ok(())
    }

    fn try_group(self, size: usize, blocks: &mut [*mut u8]) -> Result<(), NoRoom> {
        let heap = &self.runtime.space.heap;
        let mine = if size == 0 { 0 } else { heap.lock().allocate_high(size, Family::Group).unwrap_or(NO_ROOM) };
        Ctx::DEFAULT.complete(self.runtime);
        let all = self.gather_as(Signature::group_allocate(0), mine);
        assert_eq!(blocks.len(), all.len(), "there is an entry for each member");
        blocks.iter_mut().zip(all).for_each(|(block, address)| *block = address as *mut u8);
        let Some(rank) = blocks.iter().position(|block| block.addr() == NO_ROOM) else { return Ok(()) };
        if mine != NO_ROOM {
            heap.lock().free_high(mine, Family::Group);
        }
        blocks.fill(null_mut());
        Err(NoRoom { pe: self.members.pe(rank) as i32 })
    }

    /// A block at the same address on every member, aligned like a local one, or null if `size` is 0. Ends with a
    /// barrier.
    pub fn allocate(self, size: usize) -> Result<*mut u8, NoRoom> {
        let block = events::allocate(self.routine(), (Family::Team, Some(self)), 0, size, 1, |size| {
            let address = self.find_place(size)?;
            registration::share(self, address..address + size);
            Ok(address)
        });
        if size == 0 { Ok(null_mut()) } else { block }
    }

    fn find_place(self, size: usize) -> Result<usize, NoRoom> {
        // Each member reserves its first fit. All then try again from the deepest of those, until they coincide.
        let (mut least_depth, mut rounds) = (0, 0);
        loop {
            match self.try_from(size, least_depth) {
                Ok(address) => return Ok(address),
                Err(vote) => least_depth = vote,
            }
            if let Some(failure) = failure_in(least_depth) {
                return Err(failure);
            }
            rounds += 1;
            // Members whose gaps alternate would need a round for each gap. Only a full heap is searched to the end.
            if rounds == ROUNDS_IN_GAPS {
                let mine = self.runtime.space.heap.lock().depth_below_all(size) as u64;
                let [below_all, _] = self.barrier_with_max(Signature::team_allocate(size), [mine, 0]);
                if let Ok(address) = self.try_from(size, below_all as usize) {
                    return Ok(address);
                }
            }
        }
    }

    /// One round, which ends alike on every member: with the block, or with the vote that won.
    fn try_from(self, size: usize, least_depth: usize) -> Result<usize, usize> {
        let heap = &self.runtime.space.heap;
        let mine = (size > 0).then(|| heap.lock().reserve_high(size, least_depth)).flatten();
        let vote = mine.unwrap_or_else(|| vote_without_room(self.runtime)) as u64;
        let [deepest, shallowest_inverted] = self.barrier_with_max(Signature::team_allocate(size), [vote, !vote]);
        match mine {
            Some(depth) if deepest == !shallowest_inverted => return Ok(heap.lock().confirm_high(depth, Family::Team)),
            Some(depth) => heap.lock().cancel_high(depth),
            None => {}
        }
        Err(deepest as usize)
    }
}

/// Ends a program that frees what `routine` cannot.
#[cold]
pub(crate) fn not_a_block(routine: Routine, runtime: &Runtime, block: *mut u8) -> ! {
    let (outer, placed) = (events::outer(block).addr(), events::placed(block.addr()));
    let heap = runtime.space.heap.lock();
    let around = placed.map(|placed| placed.bytes).or_else(|| heap.block_around(block.addr()));
    let [for_all, for_team, for_group, for_pe] = crate::error::words().free;
    let cause = match heap.owner_of(outer) {
        Some(Family::Local) => &format!("is a block of this PE alone: free it with {for_pe}"),
        Some(Family::Group) => &format!("is a block of a group: free it with {for_group}"),
        Some(Family::Team) => &format!("is a block of a team: free it with {for_team}"),
        _ if heap.len_of(outer).is_some() => &format!("is a block of all PEs: free it with {for_all}"),
        _ if runtime.space.heap_range().contains(&block.addr()) => {
            match around.filter(|whole| whole.start < block.addr()) {
                Some(whole) => &format!(
                    "is {} bytes into the block at {:#x}: pass the start of a block",
                    block.addr() - whole.start,
                    whole.start
                ),
                None => "was freed already, or is no block of this PE: free each block once",
            }
        }
        _ => "is not in the symmetric heap: free only what the library allocated",
    };
    drop(heap);
    fail(routine, format_args!("address {block:p} {cause}"))
}
