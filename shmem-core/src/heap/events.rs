//! Shows allocations and frees to the diagnostic tools.

use crate::event::{self, Attempt, Block, Event, Family};
use crate::{CollectiveGuard, Routine};

/// A block's family, with its team if the family has one.
pub type Owners<'a> = (Family, Option<CollectiveGuard<'a>>);

/// Runs `attempt` for `size` bytes, or lets a tool run it. `old` is the block that it resizes, or 0.
#[inline(always)]
pub fn allocate(routine: Routine, owners: Owners, old: usize, size: usize, attempt: Attempt) -> *mut u8 {
    let block = match event::is_on().then(event::observer).flatten() {
        Some(observer) => with_block(owners, old, |block| observer.allocate(routine, block, size, attempt)),
        None => attempt(size),
    };
    block.unwrap_or(0) as *mut u8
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
