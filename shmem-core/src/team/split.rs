//! Splits, which every member of the parent calls. They end in one vote of the parent's, which compares the arguments,
//! numbers the new teams, and tells all if a host has no room.

use std::ptr::NonNull;

use super::draft::{Draft, NoRoomForTeam, with_second_try};
use super::log::SAME_CALLS;
use super::{Members, Team, id};
use crate::{Operation, Routine, Turn, fail};

#[derive(Debug, thiserror::Error)]
pub enum BadSplit {
    #[error("the split does not describe distinct members of the team")]
    NoSuchMembers,
    #[error(transparent)]
    NoRoom(#[from] NoRoomForTeam),
}

/// The arguments that the members of a split must all give, with their names.
type Arguments<'a> = &'a [(&'a str, i32)];

impl Turn<'_> {
    /// The team of the members `start`, `start + stride` and so on, for those who are in it.
    pub fn split_strided(
        self,
        routine: Routine,
        start: i32,
        stride: i32,
        size: i32,
    ) -> Result<Option<NonNull<Team>>, BadSplit> {
        let last = i64::from(start) + i64::from(stride) * (i64::from(size) - 1);
        let exists = |rank: i64| (0..self.members.len() as i64).contains(&rank);
        let is_valid =
            size == 1 && exists(start.into()) || size > 1 && stride != 0 && exists(start.into()) && exists(last);
        let ranks = (0..if is_valid { size } else { 0 }).map(|i| (start + i * stride) as usize).collect();
        let arguments = [("start", start), ("stride", stride), ("size", size)];
        let [team] = self.split(routine, Operation::split_strided(0), &arguments, [ranks])?;
        if is_valid { Ok(team) } else { Err(BadSplit::NoSuchMembers) }
    }

    /// The caller's row and column, in a grid of the members that is `xrange` wide.
    pub fn split_2d(self, routine: Routine, xrange: i32) -> Result<(NonNull<Team>, NonNull<Team>), BadSplit> {
        let len = self.members.len();
        let lines = match usize::try_from(xrange).map(|width| width.min(len)) {
            Ok(width @ 1..) => {
                let (x, row_start) = (self.rank % width, self.rank / width * width);
                [(row_start..len.min(row_start + width)).collect(), (x..len).step_by(width).collect()]
            }
            _ => Default::default(),
        };
        let [row, column] = self.split(routine, Operation::split_2d(0), &[("xrange", xrange)], lines)?;
        row.zip(column).ok_or(BadSplit::NoSuchMembers)
    }

    /// The team of the members with the caller's `color`, in order of `key` and then of rank. With no colour the caller
    /// joins none.
    pub fn split_color(
        self,
        routine: Routine,
        color: Option<u64>,
        key: i128,
    ) -> Result<Option<NonNull<Team>>, NoRoomForTeam> {
        let (operation, color) = (Operation::split_color(0), color.map_or(-1, i128::from));
        let all = self.gather_as(routine, operation, [color, key]);
        let mut ranks: Vec<usize> = (0..all.len()).filter(|&rank| color >= 0 && all[rank][0] == color).collect();
        ranks.sort_by_key(|&rank| all[rank][1]);
        self.split(routine, operation, &[], [ranks]).map(|[team]| team)
    }

    /// The team of the first member on each host, in this team's order, if the caller is one.
    pub fn split_leaders(self, routine: Routine) -> Result<Option<NonNull<Team>>, NoRoomForTeam> {
        let leaders = (0..self.hosts.count()).map(|host| self.hosts.leader(host)).collect();
        self.split(routine, Operation::split_leaders(0), &[], [leaders]).map(|[team]| team)
    }

    /// Makes the teams of those `lists` of distinct ranks that hold the caller. Given equal arguments, members whose
    /// lists in one place overlap have the same list there.
    fn split<const N: usize>(
        self,
        routine: Routine,
        operation: Operation,
        arguments: Arguments,
        lists: [Vec<usize>; N],
    ) -> Result<[Option<NonNull<Team>>; N], NoRoomForTeam> {
        let mut place = 0;
        let mut drafts = lists.map(|ranks| {
            place += 1;
            let members = || Members::new(ranks.iter().map(|&rank| self.members.pe(rank) as u32).collect());
            ranks.contains(&self.rank).then(|| (Draft::new(self.runtime, members()), ranks[0] * N + place - 1))
        });
        let first_id = if self.rank == 0 { id::draw_several(self.runtime, N * self.members.len()) } else { 0 };
        let packed = arguments.iter().fold(0, |packed, &(_, value)| packed << 32 | u128::from(value as u32));
        let me = self.runtime.placement.me as u128;
        let first_id = with_second_try(|| {
            let has_room = drafts.iter_mut().flatten().all(|(draft, _)| draft.reserve_board());
            let mut vote = [packed << 32 | me, !packed << 32 | me, first_id.into(), (!has_room).into()];
            self.greatest_as(routine, operation, &mut vote);
            for (theirs, pe) in [(vote[0] >> 32, vote[0] as u32), (!vote[1] >> 32, vote[1] as u32)] {
                if theirs != packed {
                    let (ours, theirs) = (list_arguments(arguments, packed), list_arguments(arguments, theirs));
                    fail(
                        routine,
                        format_args!("this PE calls {operation} with {ours}, but PE {pe} with {theirs}: {SAME_CALLS}"),
                    );
                }
            }
            (vote[3] == 0).then_some(vote[2] as u64)
        })?;
        Ok(drafts
            .map(|draft| draft.map(|(draft, index)| draft.finish(routine, id::nth(self.runtime, first_id, index)))))
    }
}

/// The names of `arguments`, with the values that are `packed`.
fn list_arguments(arguments: Arguments, packed: u128) -> String {
    let values = (0..arguments.len()).rev().map(|place| (packed >> (32 * place)) as i32);
    Vec::from_iter(arguments.iter().zip(values).map(|((name, _), value)| format!("{name} {value}"))).join(", ")
}
