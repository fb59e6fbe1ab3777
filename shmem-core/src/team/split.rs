//! The standard's ways to split a team. Every member can tell whether a split is valid, so nobody votes on it.

use std::ptr::NonNull;
use std::sync::atomic::Ordering;

use super::{Members, Team, id};
use crate::{Routine, Turn};

/// The arguments do not describe distinct members of the parent.
#[derive(Debug, thiserror::Error)]
#[error("the split does not describe distinct members of the team")]
pub struct BadSplit;

impl Turn<'_> {
    /// The team of the members `start`, `start + stride` and so on, for those who are in it.
    pub fn split_strided(
        &self,
        routine: Routine,
        start: i32,
        stride: i32,
        size: i32,
    ) -> Result<Option<NonNull<Team>>, BadSplit> {
        let last = i64::from(start) + i64::from(stride) * (i64::from(size) - 1);
        let exists = |rank: i64| (0..self.members.len() as i64).contains(&rank);
        if size < 1 || (stride == 0 && size > 1) || !exists(start.into()) || !exists(last) {
            return Err(BadSplit);
        }
        Ok(self.split(routine, (0..size).map(|i| (start + i * stride) as usize)))
    }

    /// The caller's row and column, in a grid of the members that is `xrange` wide.
    pub fn split_2d(&self, routine: Routine, xrange: i32) -> Result<(NonNull<Team>, NonNull<Team>), BadSplit> {
        let len = self.members.len();
        let width = usize::try_from(xrange).ok().filter(|&width| width > 0).ok_or(BadSplit)?.min(len);
        let (x, row_start) = (self.rank % width, self.rank / width * width);
        let row = self.split(routine, row_start..len.min(row_start + width));
        row.zip(self.split(routine, (x..len).step_by(width))).ok_or(BadSplit)
    }

    /// The team of these distinct ranks, if the caller is one. Every member of the parent calls it equally often.
    pub(super) fn split(&self, routine: Routine, ranks: impl Iterator<Item = usize>) -> Option<NonNull<Team>> {
        let origin = (self.id, self.splits.fetch_add(1, Ordering::Relaxed));
        let pes: Vec<u32> = ranks.map(|rank| self.members.pe(rank) as u32).collect();
        let is_member = pes.contains(&(self.runtime.placement.me as u32));
        let members = is_member.then(|| Members::new(pes))?;
        let id = id::hashed(&members, origin);
        Some(Team::create(routine, self.runtime, members, id))
    }
}
