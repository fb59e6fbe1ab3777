//! Teams of any members, which only they need create.

use std::ptr::NonNull;

use super::draft::{Draft, NoRoomForTeam};
use super::{Members, Team, id};
use crate::{Operation, Routine, Turn};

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

impl Turn<'_> {
    /// The team of these members, in this order, if the caller is one. Only they need call it, and two PEs make the
    /// calls that they share in the same order. It compares their lists.
    pub fn create_from_list(&self, routine: Routine, pes: &[i32]) -> Result<Option<NonNull<Team>>, BadList> {
        if pes.is_empty() {
            return Err(BadList::Empty);
        }
        self.check_list(pes)?;
        if !pes.contains(&self.my_pe()) {
            return Ok(None);
        }
        let members = Members::new(pes.iter().map(|&pe| self.members.pe(pe as usize) as u32).collect());
        let mut draft = Draft::new(self.runtime, members);
        let verdict = draft.agree(routine, Operation::create_team(0), id::lists_channel(self.id), |_| true)?;
        Ok(Some(draft.finish(routine, verdict.id)))
    }
}
