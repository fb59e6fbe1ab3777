//! Non-blocking collectives.
//!
//! A start only appends an *operation* to its team's [`queue`]. Operations are the blocking algorithms, and run in the order
//! of their starts, on whichever thread gets there first: one of the [`workers`], or one of the program's that waits. A
//! blocking call first completes the queue, so all of a team's calls share one order, one board and one log.

mod habit;
#[expect(unsafe_code)]
mod operation;
mod queue;
mod workers;

use std::sync::Arc;

pub(super) use self::queue::Queue;
pub(super) use self::workers::Workers;
use crate::Routine;

/// A collective that has started. Dropping it leaves the collective under way, until a later call on the team is complete.
pub struct CollectiveRequest {
    queue: Arc<Queue>,
    /// Counts the team's operations up to this one.
    ticket: u64,
}

impl CollectiveRequest {
    /// Whether it is complete, and with it all that were started before it on the team.
    pub fn test(&self, routine: Routine) -> bool {
        self.queue.test(routine, self.ticket)
    }

    pub fn wait(&self, routine: Routine) {
        self.queue.complete(routine, self.ticket);
    }
}
