//! The making of a team. A member on each host sets a board aside, the members vote on whether all could, and the holders
//! then tell their hosts where the boards are. The vote also keeps a PE from running ahead through short-lived teams.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::board::{Board, BoardBlock};
use super::{Team, audit, id};
use crate::runtime::Runtime;
use crate::topology::members::Members;
use crate::tuning::{FAN_IN, HOLDERS_ASKED};
use crate::{Routine, Signature, fail};

/// In a vote, beside a team's number, which leaves both bits clear.
const NO_ROOM: u64 = 1 << 63;
const OBJECTION: u64 = 1;

/// No member that was asked on some host could set a board aside, so nobody has the team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a host's working space has no room for another team: destroy some teams, or run fewer PEs on each host")]
pub struct NoRoomForTeam;

/// A team that has no number and no board yet.
pub struct Draft {
    team: Team,
    /// The index among this host's members of the one that is to hold the board.
    holder: usize,
    block: Option<BoardBlock>,
    /// The board's place, if the vote has told it to all members.
    pub voted_place: Option<usize>,
}

/// Who is asked to hold the board on each host.
#[derive(Clone, Copy)]
pub struct Holder {
    /// Among the host's members, modulo their number.
    pub index: u64,
    /// If not, it refuses when it holds many boards already.
    pub is_needed: bool,
}

/// What the members of a draft have agreed on among themselves.
pub struct Verdict {
    pub id: u64,
    pub is_unanimous: bool,
}

impl Draft {
    /// The caller is one of `members`.
    pub fn new(runtime: &'static Runtime, members: Members) -> Self {
        Self { team: Team::new(runtime, members), holder: 0, block: None, voted_place: None }
    }

    pub fn board_len(&self) -> usize {
        self.block.as_ref().map_or(0, BoardBlock::len)
    }

    /// Where the board lies on the member that holds it, and on the others 0.
    pub fn own_place(&self) -> usize {
        self.block.as_ref().map_or(0, BoardBlock::place)
    }

    /// Returns whether this member has what it needs.
    pub fn reserve_board(&mut self, holder: Holder) -> bool {
        let Team { runtime, hosts, .. } = &self.team;
        self.block = None;
        self.holder = holder.index as usize % hosts.locals.len();
        if hosts.me != self.holder || hosts.locals.len() == 1 {
            return true;
        }
        runtime.teams.reclaim_boards();
        self.block = BoardBlock::reserve(runtime, hosts, holder.is_needed);
        self.block.is_some()
    }

    /// Reserves the board and votes, among the members alone and with `tag`. It compares their lists, and tells
    /// whether every member `consents` to some further question.
    pub fn agree(
        &mut self,
        routine: Routine,
        signature: Signature,
        tag: u64,
        consents: impl Fn(&Self) -> bool,
    ) -> Result<Verdict, NoRoomForTeam> {
        self.team.id = tag;
        // The order must not depend on the list's, in which members may differ.
        let mut ring: Vec<usize> = (0..self.team.members.len()).collect();
        ring.sort_unstable_by_key(|&rank| self.team.members.pe(rank));
        let id = if ring[0] == self.team.rank { id::draw(self.team.runtime) } else { 0 };
        until_there_is_room(0, |holder| {
            let room = if self.reserve_board(holder) { 0 } else { NO_ROOM };
            let vote = self.spread(routine, signature, &ring, id | room | if consents(self) { 0 } else { OBJECTION });
            let id = vote & !(NO_ROOM | OBJECTION);
            if vote & NO_ROOM == 0 { Ok(Verdict { id, is_unanimous: vote & OBJECTION == 0 }) } else { Err(id) }
        })
    }

    /// Returns the bits that any member has set. In each round the distance round the ring doubles. Every message holds
    /// its sender's list, so nobody finishes unless all have the same.
    fn spread(&self, routine: Routine, signature: Signature, ring: &[usize], mut bits: u64) -> u64 {
        let (team, description) = (&self.team, self.team.members.description());
        let me = ring.iter().position(|&rank| rank == team.rank).expect("the caller is a member");
        for distance in (0..ring.len().next_power_of_two().ilog2()).map(|round| 1 << round) {
            let (to, from) = (ring[(me + distance) % ring.len()], ring[(me + ring.len() - distance) % ring.len()]);
            let mut list: &[u8] = bytemuck::cast_slice(&description);
            team.peer(routine, to).send_tagged(team.id, bits, list);
            while !list.is_empty() {
                let message = team.next_message_in(routine, Some(signature.pack().0), from, team.id);
                list = list.strip_prefix(&message.data[..]).unwrap_or_else(|| {
                    let (pe, what) = (team.members.pe(from), if team.id & 1 == 0 { "active set" } else { "list" });
                    fail(
                        routine,
                        format_args!("PE {pe} gave another {what} than this PE: give the same on every member"),
                    )
                });
                bits |= message.word;
            }
        }
        bits
    }

    /// Every member calls this with the same `id`, once all are known to have reserved their boards.
    pub fn finish(mut self, routine: Routine, id: u64) -> Team {
        self.team.id = id;
        if self.team.hosts.locals.len() > 1 {
            let place = self.voted_place.unwrap_or_else(|| self.spread_place(routine));
            self.team.board = Some(Board::join(self.team.runtime, &self.team.hosts, self.holder, place, self.block));
        }
        audit::watch(&self.team);
        self.team
    }

    /// The place goes down a tree from the holder, so that nobody touches the memory of many neighbours.
    fn spread_place(&self, routine: Routine) -> usize {
        let (team, locals) = (&self.team, &self.team.hosts.locals);
        let node = (team.hosts.me + locals.len() - self.holder) % locals.len();
        let rank_at = |node: usize| locals[(self.holder + node) % locals.len()].rank;
        let place = match node {
            0 => self.own_place(),
            _ => team.next_message(routine, rank_at((node - 1) / FAN_IN), team.id).word as usize,
        };
        for child in (node * FAN_IN + 1..locals.len()).take(FAN_IN) {
            team.peer(routine, rank_at(child)).send_tagged(team.id, place as u64, &[]);
        }
        place
    }

    /// As `finish`, for a team that lasts until it is destroyed or the session ends.
    pub fn register(self, routine: Routine, id: u64) -> Arc<Team> {
        let team = self.finish(routine, id);
        audit::audit(team.runtime);
        team.runtime.teams.insert(team)
    }
}

/// Repeats a `vote` with other holders than the `usual` one until it finds room on every host. If it does not, it gives the
/// new team's number, from which all members work out whom to ask next. By then each has also let go of the teams that it
/// destroyed before.
pub fn until_there_is_room<T>(usual: u64, mut vote: impl FnMut(Holder) -> Result<T, u64>) -> Result<T, NoRoomForTeam> {
    vote(Holder { index: usual, is_needed: false }).or_else(|id| {
        let first = FxBuildHasher.hash_one(id) >> 1;
        let mut others = (first..first + HOLDERS_ASKED).map(|index| Holder { index, is_needed: true });
        others.find_map(|holder| vote(holder).ok()).ok_or(NoRoomForTeam)
    })
}
