//! Teams of any members: from a list, by colour, and of the hosts' leaders.

use std::ptr::NonNull;

use super::{Members, Team, id};
use crate::tree::binomial_tree;
use crate::{Routine, Turn, fail};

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
        let id = self.agree_on_list(routine, pes, bytemuck::cast_slice(&members.description()));
        Ok(Some(Team::create(routine, self.runtime, members, id)))
    }

    /// Returns the new team's number. The lowest member draws it, and it goes down a tree together with the `list`, so
    /// all who get one number have one list.
    ///
    /// Members with different lists could wait for each other for ever, so each also shows its list to the next at
    /// once, unless the tree does. Both go by the parent's order, which does not depend on the list's.
    fn agree_on_list(&self, routine: Routine, pes: &[i32], list: &[u8]) -> u64 {
        let mut ranks: Vec<usize> = pes.iter().map(|&pe| pe as usize).collect();
        ranks.sort_unstable();
        let (me, count, channel) = (ranks.partition_point(|&rank| rank < self.rank), ranks.len(), self.id ^ LISTS);
        let send = |to: usize, id| self.peer(routine, ranks[to]).mail_bytes(channel, id, list);
        let receive = |from: usize| self.receive_list(routine, ranks[from], channel, list);
        let (parent, children) = binomial_tree(me, count);
        let (next, previous) = ((me + 1) % count, (me + count - 1) % count);
        if next != me && !children.contains(&next) {
            send(next, 0);
        }
        let id = parent.map_or_else(|| id::draw(self.runtime), receive);
        children.into_iter().for_each(|child| send(child, id));
        if previous != me && parent != Some(previous) {
            receive(previous);
        }
        id
    }

    /// Returns the word that a member sends with its list, which must be ours.
    fn receive_list(&self, routine: Routine, rank: usize, channel: u64, mut list: &[u8]) -> u64 {
        loop {
            let letter = self.next_letter(routine, rank, channel);
            match list.strip_prefix(&letter.data[..]) {
                Some([]) => return letter.word,
                Some(rest) => list = rest,
                None => {
                    let pe = self.members.pe(rank);
                    fail(
                        routine,
                        format_args!("PE {pe} gave another list than this PE: give the same list on every member"),
                    )
                }
            }
        }
    }

    /// The team of the members with the caller's `color`, in order of `key` and then of rank. A negative colour joins
    /// none. Every member calls it.
    pub fn split_color(&self, routine: Routine, color: i32, key: i32) -> Option<NonNull<Team>> {
        let all = self.gather(routine, [color, key]);
        let mut ranks: Vec<usize> = (0..all.len()).filter(|&rank| color >= 0 && all[rank][0] == color).collect();
        ranks.sort_by_key(|&rank| all[rank][1]);
        self.split(routine, ranks.into_iter())
    }

    /// The team of the first member on each host, in this team's order, if the caller is one. Every member calls it.
    pub fn split_leaders(&self, routine: Routine) -> Option<NonNull<Team>> {
        self.split(routine, (0..self.hosts.count()).map(|host| self.hosts.leader(host)))
    }
}
