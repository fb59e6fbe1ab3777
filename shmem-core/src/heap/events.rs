//! Shows allocations and frees to the diagnostic tools.

use super::blocks::NoRoom;
use crate::event::{self, Block, Event, Family, Placed};
use crate::{CollectiveGuard, Routine};

/// A block's family, with its team if the family has one.
pub type Owners<'a> = (Family, Option<CollectiveGuard<'a>>);

/// Runs `attempt` for `size` bytes, or lets a tool run it. `old` is the block that it resizes, or 0.
#[inline(always)]
pub fn allocate(
    routine: Routine,
    owners: Owners,
    old: usize,
    size: usize,
    align: usize,
    attempt: impl FnMut(usize) -> Result<usize, NoRoom>,
) -> Result<*mut u8, NoRoom> {
    allocate_outer(routine, owners, old, size, align, attempt).map(|(outer, margin)| (outer + margin) as *mut u8)
}

/// As `allocate`. Returns what `attempt` did, and the margin that a tool keeps before the program's block.
#[inline(always)]
pub fn allocate_outer(
    routine: Routine,
    owners: Owners,
    old: usize,
    size: usize,
    align: usize,
    mut attempt: impl FnMut(usize) -> Result<usize, NoRoom>,
) -> Result<(usize, usize), NoRoom> {
    let Some(observer) = event::is_on().then(event::observer).flatten() else { return Ok((attempt(size)?, 0)) };
    let mut failure = None;
    let attempt = &mut |size| attempt(size).map_err(|error| failure = Some(error)).ok();
    match with_block(owners, old, align, |block| observer.allocate(routine, block, size, attempt)) {
        Some(place) => Ok(place),
        None => Err(failure.expect("an observer gives up only after an attempt")),
    }
}

/// Whether a tool takes the free of a block that no PE uses any more.
#[inline(always)]
pub fn takes_free(routine: Routine, owners: Owners, block: *mut u8) -> bool {
    event::is_on() && with_block(owners, block.addr(), 1, |block| event::offer(routine, &Event::Free(block)))
}

/// The block that a tool has placed around an address.
pub fn placed(address: usize) -> Option<Placed> {
    event::is_on().then(event::observer)??.placed(address)
}

/// The allocator's name for a block of the program's.
pub fn outer(block: *mut u8) -> *mut u8 {
    placed(block.addr()).filter(|placed| placed.bytes.start == block.addr()).map_or(block, |placed| placed.outer as _)
}

#[cold]
fn with_block<R>((family, team): Owners, address: usize, align: usize, work: impl FnOnce(&Block) -> R) -> R {
    let team = team.map(CollectiveGuard::observed);
    work(&Block { family, team: team.as_ref().map(|team| team as _), address, align })
}
