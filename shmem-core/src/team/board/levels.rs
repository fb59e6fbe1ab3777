//! How a step completes on a board in levels.
//!
//! A member that has posted counts itself in at its smallest group. The last to do so compares the headers of the group's
//! parts, and counts the group in at the next level. The last of all posts the *release*, which is the one header that
//! the others watch. So nobody waits for a particular member to run, and a member reads a few lines at each level.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::{Disagreement, Seat};
use crate::topology::levels::Group;

impl Seat {
    #[inline(always)]
    pub fn has_levels(&self) -> bool {
        self.has_levels
    }

    /// Follows each post. For each group of `path` that this member is the last to reach, `combine` may read and write
    /// the posts of all in it. Returns whether this member has released the step.
    pub fn climb(
        &self,
        path: &[Group],
        excuse: impl Fn(Disagreement) -> bool,
        mut combine: impl FnMut(&Group),
    ) -> bool {
        for group in path {
            if group.parts.len() > 1 {
                let counter = self.counter(group.number);
                // AcqRel passes the posts of each part, and what `combine` made of them, to the last that arrives.
                if counter.fetch_add(1, AcqRel) as usize + 1 < group.parts.len() {
                    return false;
                }
                // Relaxed: nobody counts again before seeing the release.
                counter.store(0, Relaxed);
                for &member in &group.parts {
                    assert!(self.has_posted(member).unwrap_or_else(&excuse), "a part posts before it is counted");
                }
            }
            combine(group);
        }
        // Release pairs with `is_released`.
        self.release().store(self.posted.get(), Release);
        self.seen.set(self.members);
        true
    }

    /// Whether every member has posted the current step. Their words have then been compared.
    #[inline(always)]
    pub fn is_released(&self) -> bool {
        let is_released = self.release().load(Acquire) as u8 == self.posted.get() as u8;
        if is_released {
            self.seen.set(self.members);
        }
        is_released
    }

    /// The first member that has not posted the current step, for a long wait. It compares the words of all that have.
    pub fn first_absent(&self, excuse: impl Fn(Disagreement) -> bool) -> Option<usize> {
        (0..self.members).filter(|&member| !self.has_posted(member).unwrap_or_else(&excuse)).min()
    }
}
