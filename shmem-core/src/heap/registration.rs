//! On an RDMA network a large block is registered whole when it is allocated, and its key goes to the team then, so that
//! no access to it has to ask for one.
//!
//! Only members hold its key, and they all forget it in the free. Any PE
//! may hold the key of a chunk, so those are taken back only when the whole job frees a block.

use std::ops::Range;

use shmem_ofi::RmaAddress;

use crate::CollectiveGuard;
use crate::net::{Net, Window};
use crate::runtime::Runtime;
use crate::team::Signature;
use crate::tuning::WHOLE_BLOCK_FROM;

/// The network, if the team's large blocks are registered whole. All members come to the same answer.
fn network<'a>(team: CollectiveGuard<'a>) -> Option<&'a Net> {
    team.runtime.net.as_ref().filter(|net| net.is_hardware() && team.hosts.count() > 1)
}

/// The offsets of a block of the heap, which are none unless it is large.
fn offsets_if_large(runtime: &Runtime, block: &Range<usize>) -> Range<usize> {
    let start = runtime.space.offset(block.start, block.len()).filter(|_| block.len() >= WHOLE_BLOCK_FROM);
    start.map_or(0..0, |start| start..start + block.len())
}

/// Follows the allocation of a block that has the same addresses on all members. It is collective if the block is large.
pub fn share(team: CollectiveGuard, block: Range<usize>) {
    if block.len() >= WHOLE_BLOCK_FROM {
        share_group(team, block);
    }
}

/// Follows the allocation of a group's blocks, where `mine` may be empty. It is collective.
#[cold]
pub fn share_group(team: CollectiveGuard, mine: Range<usize>) {
    let Some(net) = network(team) else { return };
    let offsets = offsets_if_large(team.runtime, &mine);
    let remote = (!offsets.is_empty()).then(|| net.register_block(offsets.clone())).flatten();
    let entry = remote.map_or([0; 4], |remote| [offsets.start as u64, offsets.end as u64, remote.address, remote.key]);
    let entries = team.gather_as(Signature::group_allocate(1), entry).into_iter().enumerate();
    let windows = entries.map(|(rank, [start, end, address, key])| {
        (team.members.pe(rank), Window { offsets: start as usize..end as usize, start: RmaAddress { address, key } })
    });
    net.keys.learn_blocks(windows.filter(|(_, window)| !window.offsets.is_empty()));
}

/// Undoes `share`. It comes after the barrier of the free, and before the allocator takes the block back. It is
/// collective if the block is large.
///
/// # Safety
/// No PE uses the block afterwards.
#[cold]
pub unsafe fn revoke(team: CollectiveGuard, block: Range<usize>) {
    let offsets = offsets_if_large(team.runtime, &block);
    let Some(net) = network(team).filter(|_| !offsets.is_empty()) else { return };
    net.keys.forget_blocks((0..team.members.len()).map(|rank| (team.members.pe(rank), offsets.start)));
    if team.is_world() {
        net.keys.forget_chunks(&offsets);
    }
    // SAFETY: the caller's promise. The barrier keeps the bytes from a new use while any thread can find the old keys.
    unsafe { net.deregister(&offsets, team.is_world()) };
    team.barrier_as(Signature::team_free(offsets.start));
}

/// Undoes `share_group`, at the same place as `revoke`. It is collective.
///
/// # Safety
/// As there.
#[cold]
pub unsafe fn revoke_group(team: CollectiveGuard, mine: Range<usize>) {
    let Some(net) = network(team) else { return };
    let offsets = offsets_if_large(team.runtime, &mine);
    let starts = team.gather_as(Signature::group_free(1), offsets.start);
    if starts.iter().any(|&start| start != 0) {
        net.keys.forget_blocks(starts.into_iter().enumerate().map(|(rank, start)| (team.members.pe(rank), start)));
        // SAFETY: as in `revoke`.
        unsafe { net.deregister(&offsets, false) };
        team.barrier_as(Signature::group_free(2));
    }
}

/// Follows a barrier in which a block has changed its length in place, and comes before the allocator takes back any of
/// it. It is collective if the block was or is large.
///
/// # Safety
/// No PE uses the block during the call, or what is cut off afterwards.
#[cold]
pub unsafe fn resize(world: CollectiveGuard, start: usize, old_len: usize, new_len: usize) {
    // SAFETY: the caller's promise.
    unsafe { revoke(world, start..start + old_len) };
    share(world, start..start + new_len);
}

/// Revokes the blocks that a session has left allocated.
///
/// # Safety
/// All PEs have passed the session's last barrier.
pub(crate) unsafe fn close_session(runtime: &Runtime) {
    if let Some(net) = runtime.net.as_ref().filter(|net| net.is_hardware()) {
        net.keys.forget_all_blocks();
        // SAFETY: the caller's promise.
        unsafe { net.deregister(&(0..usize::MAX), false) };
    }
}
