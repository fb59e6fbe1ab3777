//! The making of a team. Each host's leader sets a board aside, the members vote on whether all could, and the leaders
//! then tell their hosts where the boards are. The vote also keeps a PE from running ahead through short-lived teams.

use std::sync::Arc;

use super::board::{Board, BoardBlock};
use super::{Team, audit, id};
use crate::runtime::Runtime;
use crate::topology::members::Members;
use crate::{Routine, Signature, fail};

/// In a vote, beside a team's number, which leaves both bits clear.
const NO_ROOM: u64 = 1 << 63;
const OBJECTION: u64 = 1;

/// A host's leader could not set a board aside, so no member has the team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a host's working space has no room for another team: destroy some teams, or run fewer PEs on each host")]
pub struct NoRoomForTeam;

/// A team that has no number and no board yet.
pub struct Draft {
    team: Team,
    block: Option<BoardBlock>,
}

/// What the members of a draft have agreed on among themselves.
pub struct Verdict {
    pub id: u64,
    pub is_unanimous: bool,
}

impl Draft {
    /// The caller is one of `members`.
    pub fn new(runtime: &'static Runtime, members: Members) -> Self {
        Self { team: Team::new(runtime, members), block: None }
    }

    pub fn board_len(&self) -> usize {
        self.block.as_ref().map_or(0, BoardBlock::len)
    }

    /// Returns whether this member has what it needs.
    pub fn reserve_board(&mut self) -> bool {
        let Team { runtime, hosts, .. } = &self.team;
        if hosts.me != 0 || hosts.locals.len() == 1 || self.block.is_some() {
            return true;
        }
        runtime.teams.reclaim_boards();
        self.block = BoardBlock::reserve(runtime, hosts.locals.len());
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
        with_second_try(|| {
            let room = if self.reserve_board() { 0 } else { NO_ROOM };
            let vote = self.spread(routine, signature, &ring, id | room | if consents(self) { 0 } else { OBJECTION });
            (vote & NO_ROOM == 0).then_some(Verdict { id: vote & !OBJECTION, is_unanimous: vote & OBJECTION == 0 })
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
    pub fn finish(self, routine: Routine, id: u64) -> Team {
        let mut team = Team { id, ..self.team };
        let (runtime, locals) = (team.runtime, &team.hosts.locals);
        if locals.len() > 1 {
            let place = if let Some(place) = self.block.as_ref().map(BoardBlock::place) {
                locals[1..].iter().for_each(|local| team.peer(routine, local.rank).send_tagged(id, place as u64, &[]));
                place
            } else {
                team.next_message(routine, locals[0].rank, id).word as usize
            };
            team.board = Some(Board::join(runtime, locals[0].slot, place, locals.len(), team.hosts.me, self.block));
        }
        audit::watch(&team);
        team
    }

    /// As `finish`, for a team that lasts until it is destroyed or the session ends.
    pub fn register(self, routine: Routine, id: u64) -> Arc<Team> {
        let team = self.finish(routine, id);
        audit::audit(team.runtime);
        team.runtime.teams.insert(team)
    }
}

/// A leader may have looked for room before the other members had destroyed their last team. They have by the vote.
pub fn with_second_try<T>(mut vote: impl FnMut() -> Option<T>) -> Result<T, NoRoomForTeam> {
    vote().or_else(vote).ok_or(NoRoomForTeam)
}
