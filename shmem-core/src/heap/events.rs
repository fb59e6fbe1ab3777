//! Shows allocations and frees to the diagnostic tools.

use super::blocks::NoRoom;
use crate::event::{self, Block, Event, Family};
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
    mut attempt: impl FnMut(usize) -> Result<usize, NoRoom>,
) -> Result<*mut u8, NoRoom> {
    let Some(observer) = event::is_on().then(event::observer).flatten() else { return Ok(attempt(size)? as *mut u8) };
    let mut failure = None;
    let attempt = &mut |size| attempt(size).map_err(|error| failure = Some(error)).ok();
    match with_block(owners, old, |block| observer.allocate(routine, block, size, attempt)) {
        Some(address) => Ok(address as *mut u8),
        None => Err(failure.expect("an observer gives up only after an attempt")),
    }
}

/// Whether a tool takes the free of a block that no PE uses any more.
#[inline(always)]
pub fn takes_free(routine: Routine, owners: Owners, block: *mut u8) -> bool {
    event::is_on() && with_block(owners, block.addr(), |block| event::offer(routine, &Event::Free(block)))
}

#[cold]
fn with_block<R>((family, team): Owners, address: usize, work: impl FnOnce(&Block) -> R) -> R {
    let team = team.map(CollectiveGuard::observed);
    work(&Block { family, team: team.as_ref().map(|team| team as _), address })
}
