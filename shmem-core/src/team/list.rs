//! Teams of any members: from a list, by colour, and of the hosts' leaders.

use std::ptr::NonNull;

use super::{Members, Team};
use crate::{Routine, fail};

/// Sets the letters that compare lists apart from those of the parent's collectives.
const LISTS: u64 = 1;

/// Why a list does not name distinct members of a team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadList {
    #[error("the list of PEs is empty: name at least one")]
    Empty,
    #[error("PE {pe} is out of range: the team has {pes} PEs, so use 0 to {}", pes - 1)]
    Unknown { pe: i32, pes: i32 },
    #[error("PE {0} is repeated in the list: name each PE once")]
    Repeated(i32),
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

    /// The team of these members, in this order, if the caller is one. Only they need call it, and two PEs make the
    /// calls that they share in the same order.
    pub fn create_from_list(&self, routine: Routine, pes: &[i32]) -> Result<Option<NonNull<Team>>, BadList> {
        if pes.is_empty() {
            return Err(BadList::Empty);
        }
        self.check_list(pes)?;
        if !pes.contains(&self.my_pe()) {
            return Ok(None);
        }
        let members = Members::new(pes.iter().map(|&pe| self.members.pe(pe as usize) as u32).collect());
        let list = members.identity(self.id);
        self.compare_lists(routine, pes, list);
        let serial = *self.lists.lock().entry(list).and_modify(|count| *count += 1).or_default();
        Ok(Some(Self::create(routine, self.runtime, members, ("list", self.id, serial))))
    }

    /// Members with different lists would wait for each other for ever, so each shows its own to the next. The ring
    /// goes by the parent's order, which does not depend on the list's.
    fn compare_lists(&self, routine: Routine, pes: &[i32], list: u64) {
        let others = || pes.iter().map(|&pe| pe as usize).filter(|&rank| rank != self.rank);
        let distance = |rank: &usize| rank.wrapping_sub(self.rank);
        let Some((next, previous)) = others().min_by_key(distance).zip(others().max_by_key(distance)) else { return };
        // SAFETY: the letter has no data.
        unsafe { self.peer(routine, next).mail(self.id ^ LISTS, list, std::ptr::dangling(), 0) };
        if self.next_letter(routine, previous, self.id ^ LISTS).word != list {
            let pe = self.members.pe(previous);
            fail(routine, format_args!("PE {pe} gave another list than this PE: give the same list on every member"));
        }
    }

    /// The team of the members with the caller's `color`, in order of `key` and then of rank. A negative colour joins
    /// none. Every member calls it.
    pub fn split_color(&self, routine: Routine, color: i32, key: i32) -> Option<NonNull<Team>> {
        let (mine, mut all) = ([color, key], vec![[0; 2]; self.members.len()]);
        // SAFETY: there is room for a pair from each member.
        unsafe { self.fcollect(routine, all.as_mut_ptr().cast(), mine.as_ptr().cast(), size_of_val(&mine)) };
        let mut ranks: Vec<usize> = (0..all.len()).filter(|&rank| color >= 0 && all[rank][0] == color).collect();
        ranks.sort_by_key(|&rank| all[rank][1]);
        self.split(routine, ranks.into_iter())
    }

    /// The team of the first member on each host, in this team's order, if the caller is one. Every member calls it.
    pub fn split_leaders(&self, routine: Routine) -> Option<NonNull<Team>> {
        self.split(routine, (0..self.hosts.count()).map(|host| self.hosts.leader(host)))
    }
}
