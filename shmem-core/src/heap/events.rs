//! Shows allocations and frees to the diagnostic tools.

use crate::event::{self, Attempt, Block, Event, Family};
use crate::{CollectiveGuard, Routine};

/// Runs `attempt` for `size` bytes, or lets a tool run it. `old` is the block that it resizes, or 0. `team` is for the
/// families that have one.
#[inline(always)]
pub fn allocate(
    routine: Routine,
    family: Family,
    team: Option<CollectiveGuard>,
    old: usize,
    size: usize,
    mut attempt: impl FnMut(usize) -> Option<usize>,
) -> Option<usize> {
    #[cold]
    fn observed(
        routine: Routine,
        family: Family,
        team: Option<CollectiveGuard>,
        old: usize,
        size: usize,
        attempt: Attempt,
    ) -> Option<usize> {
        let observer = event::observer().expect("init has installed one");
        with_block(family, team, old, |block| observer.allocate(routine, block, size, attempt))
    }
    if event::is_on() { observed(routine, family, team, old, size, &mut { attempt }) } else { attempt(size) }
}

/// Whether a tool takes the free of a block that no PE uses any more.
#[inline(always)]
pub fn takes_free(routine: Routine, family: Family, team: Option<CollectiveGuard>, block: *mut u8) -> bool {
    event::is_on() && {
        std::hint::cold_path();
        with_block(family, team, block.addr(), |block| event::offer(routine, &Event::Free(block)))
    }
}

fn with_block<R>(family: Family, team: Option<CollectiveGuard>, address: usize, work: impl FnOnce(&Block) -> R) -> R {
    let team = team.map(CollectiveGuard::observed);
    work(&Block { family, team: team.as_ref().map(|team| team as _), address })
}
