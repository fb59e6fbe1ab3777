//! The ways to make a team. A split is collective on the parent, and ends in one vote of its members, which compares the
//! arguments, numbers the new teams, and tells all if a host has no room. A list needs only the PEs that it names.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::draft::{Draft, NoRoomForTeam, until_there_is_room};
use super::{Team, id};
use crate::topology::members::Members;
use crate::{CollectiveGuard, Signature, fail};

/// Why a list gives no team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadList {
    #[error("the list of PEs is empty: name at least one")]
    Empty,
    #[error("PE {pe} is out of range: the team has {pes} PEs, so use 0 to {}", pes - 1)]
    Unknown { pe: i32, pes: i32 },
    #[error("PE {0} is repeated in the list: name each PE once")]
    Repeated(i32),
    #[error(transparent)]
    NoRoom(#[from] NoRoomForTeam),
}

#[derive(Debug, thiserror::Error)]
pub enum BadSplit {
    #[error("the split does not describe distinct members of the team")]
    NoSuchMembers,
    #[error(transparent)]
    NoRoom(#[from] NoRoomForTeam),
}

impl Team {
    /// Checks that `pes` are distinct members.
    #[inline]
    pub(crate) fn check_list(&self, pes: &[i32]) -> Result<(), BadList> {
        if let Some(&pe) = pes.iter().find(|&&pe| self.members.get(pe).is_none()) {
            return Err(BadList::Unknown { pe, pes: self.n_pes() });
        }
        let repeated = if pes.len() <= 16 {
            (1..pes.len()).find(|&i| pes[..i].contains(&pes[i])).map(|i| pes[i])
        } else {
            let mut sorted = pes.to_vec();
            sorted.sort_unstable();
            sorted.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0])
        };
        repeated.map_or(Ok(()), |pe| Err(BadList::Repeated(pe)))
    }
}

impl CollectiveGuard<'_> {
    /// The team of these members, in this order, if the caller is one. Only they need call it, and two PEs make the
    /// calls that they share in the same order.
    pub fn create_from_list(self, pes: &[i32]) -> Result<Option<Arc<Team>>, BadList> {
        if pes.is_empty() {
            return Err(BadList::Empty);
        }
        self.check_list(pes)?;
        let Some(mut draft) = self.draft(&Vec::from_iter(pes.iter().map(|&pe| pe as usize))) else { return Ok(None) };
        let verdict = draft.agree(self.routine(), Signature::create_team(0), id::lists_tag(self.id), |_| true)?;
        Ok(Some(draft.register(self.routine(), verdict.id)))
    }

    fn draft(self, ranks: &[usize]) -> Option<Draft> {
        let members = || Members::new(ranks.iter().map(|&rank| self.members.pe(rank) as u32).collect());
        ranks.contains(&self.rank).then(|| Draft::new(self.runtime, members()))
    }

    /// The team of the members `start`, `start + stride` and so on, for those who are in it.
    pub fn split_strided(self, start: i32, stride: i32, size: i32) -> Result<Option<Arc<Team>>, BadSplit> {
        let last = i64::from(start) + i64::from(stride) * (i64::from(size) - 1);
        let exists = |rank: i64| (0..self.members.len() as i64).contains(&rank);
        let is_valid =
            size == 1 && exists(start.into()) || size > 1 && stride != 0 && exists(start.into()) && exists(last);
        let ranks = (0..if is_valid { size } else { 0 }).map(|i| (start + i * stride) as usize).collect();
        let arguments = format!("a strided split with start {start}, stride {stride}, size {size}");
        let [team] = self.split(Signature::split_strided(0), &arguments, [ranks])?;
        if is_valid { Ok(team) } else { Err(BadSplit::NoSuchMembers) }
    }

    /// The caller's row and column, in a grid of the members that is `xrange` wide.
    pub fn split_2d(self, xrange: i32) -> Result<(Arc<Team>, Arc<Team>), BadSplit> {
        let len = self.members.len();
        let lines = match usize::try_from(xrange).map(|width| width.min(len)) {
            Ok(width @ 1..) => {
                let (x, row_start) = (self.rank % width, self.rank / width * width);
                [(row_start..len.min(row_start + width)).collect(), (x..len).step_by(width).collect()]
            }
            _ => Default::default(),
        };
        let [row, column] = self.split(Signature::split_2d(0), &format!("a split into rows of {xrange} PEs"), lines)?;
        row.zip(column).ok_or(BadSplit::NoSuchMembers)
    }

    /// The team of the members with the caller's `color`, in order of `key` and then of rank. With no colour the caller
    /// joins none.
    pub fn split_color(self, color: Option<u64>, key: i128) -> Result<Option<Arc<Team>>, NoRoomForTeam> {
        let (signature, color) = (Signature::split_color(0), color.map_or(-1, i128::from));
        let all = self.gather_as(signature, [color, key]);
        let mut ranks: Vec<usize> = (0..all.len()).filter(|&rank| color >= 0 && all[rank][0] == color).collect();
        ranks.sort_by_key(|&rank| all[rank][1]);
        self.split(signature, "", [ranks]).map(|[team]| team)
    }

    /// The team of the first member on each host, in this team's order, if the caller is one.
    pub fn split_leaders(self) -> Result<Option<Arc<Team>>, NoRoomForTeam> {
        self.split(Signature::split_leaders(0), "", [self.leaders().collect()]).map(|[team]| team)
    }

    /// Makes the teams of those `lists` of distinct ranks that hold the caller. Given equal arguments, members whose
    /// lists in one place overlap have the same list there.
    fn split<const N: usize>(
        self,
        signature: Signature,
        arguments: &str,
        lists: [Vec<usize>; N],
    ) -> Result<[Option<Arc<Team>>; N], NoRoomForTeam> {
        let mut drafts = lists.each_ref().map(|ranks| self.draft(ranks));
        let first_id = if self.rank == 0 { id::draw_several(self.runtime, N * self.members.len()) } else { 0 };
        // With one board for all members, the vote can carry its place, which saves a tree of messages.
        let has_one_board = N == 1 && self.hosts.count() == 1 && lists[0].len() == self.members.len();
        let (first_id, place) = until_there_is_room(self.last_holder.load(Relaxed), |holder| {
            self.last_holder.store(holder.index, Relaxed);
            let lacks_room = !drafts.iter_mut().flatten().all(|draft| draft.reserve_board(holder));
            let place = drafts[0].as_ref().map_or(0, Draft::own_place) as u64;
            let ([first_id, anyone_lacks_room, place], comparison) =
                self.vote_and_compare(signature, [first_id, lacks_room.into(), place], arguments);
            comparison.unwrap_or_else(|error| fail(self.routine(), error));
            if anyone_lacks_room == 0 { Ok((first_id, place as usize)) } else { Err(first_id) }
        })?;
        if let Some(draft) = &mut drafts[0] {
            draft.voted_place = has_one_board.then_some(place);
        }
        // A team's first member and its place among the lists give it a number that no other has.
        let id_of = |place: usize| id::nth(self.runtime, first_id, lists[place][0] * N + place);
        Ok(std::array::from_fn(|place| Some(drafts[place].take()?.register(self.routine(), id_of(place)))))
    }
}
