//! The making of a team. Each host's leader sets a board aside, the members vote on whether all could, and the leaders
//! then tell their hosts where the boards are. The vote also keeps a PE from running ahead through short-lived teams.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::board::{self, Board};
use super::{BOARD_OFFSET, Hosts, Members, Team, audit, id, registry};
use crate::memory::space::Scratch;
use crate::runtime::Runtime;
use crate::{Operation, Routine, fail};

/// In a vote, beside a team's number, which leaves both bits clear.
const NO_ROOM: u64 = 1 << 63;
const OBJECTION: u64 = 1;

/// The length of all boards that this PE holds. Relaxed: it guards nothing.
static BOARD_BYTES: AtomicUsize = AtomicUsize::new(0);

/// A host's leader could not set a board aside, so no member has the team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a host's working space has no room for another team: destroy some teams, or run fewer PEs on each host")]
pub struct NoRoomForTeam;

/// The memory of a board.
pub struct BoardBlock {
    pub scratch: Scratch,
    len: usize,
    is_wide: bool,
}

impl BoardBlock {
    #[expect(unsafe_code)]
    fn reserve(runtime: &'static Runtime, members: usize) -> Option<Self> {
        let (held, room) = (BOARD_BYTES.load(Relaxed), runtime.space.layout.scratch);
        let is_wide = runtime.crowded && held + board::WIDE_BOARD <= room / 64;
        let len = BOARD_OFFSET + Board::len(members, is_wide);
        // The rest is for the collectives of the teams that exist.
        let scratch = (held + len <= room / 6 * 5).then(|| runtime.space.try_scratch(len))??;
        // SAFETY: the block is new, and longer than this.
        unsafe { scratch.ptr().write_bytes(0, BOARD_OFFSET + Board::headers_len(members)) };
        BOARD_BYTES.fetch_add(len, Relaxed);
        Some(Self { scratch, len, is_wide })
    }
}

impl Drop for BoardBlock {
    fn drop(&mut self) {
        BOARD_BYTES.fetch_sub(self.len, Relaxed);
    }
}

/// A team that has no number and no board yet.
pub struct Draft(Team);

/// What the members of a draft have agreed on among themselves.
pub struct Verdict {
    pub id: u64,
    pub is_unanimous: bool,
}

impl Draft {
    /// The caller is one of `members`.
    pub fn new(runtime: &'static Runtime, members: Members) -> Self {
        Self(Team {
            runtime,
            id: 0,
            rank: members.rank_of(runtime.placement.me).expect("the caller is a member"),
            hosts: Hosts::new(&members, runtime.placement),
            members,
            board: None,
            block_start: std::ptr::null_mut(),
            block: None,
            log: Default::default(),
            stamp: Default::default(),
            audited: 0.into(),
            label: Default::default(),
            num_contexts: 0.into(),
            contexts: Default::default(),
        })
    }

    pub fn board_len(&self) -> usize {
        self.0.block.as_ref().map_or(0, |block| block.len)
    }

    /// Returns whether this member has what it needs.
    pub fn reserve_board(&mut self) -> bool {
        let team = &mut self.0;
        if team.hosts.me != 0 || team.hosts.locals.len() == 1 || team.block.is_some() {
            return true;
        }
        registry::reclaim_boards();
        team.block = BoardBlock::reserve(team.runtime, team.hosts.locals.len());
        team.block.is_some()
    }

    /// Reserves the board and votes, among the members alone and on `channel`. It compares their lists, and tells
    /// whether every member `consents` to some further question.
    pub fn agree(
        &mut self,
        routine: Routine,
        operation: Operation,
        channel: u64,
        consents: impl Fn(&Self) -> bool,
    ) -> Result<Verdict, NoRoomForTeam> {
        self.0.id = channel;
        // The order must not depend on the list's, in which members may differ.
        let mut ring: Vec<usize> = (0..self.0.members.len()).collect();
        ring.sort_unstable_by_key(|&rank| self.0.members.pe(rank));
        let id = if ring[0] == self.0.rank { id::draw(self.0.runtime) } else { 0 };
        with_second_try(|| {
            let room = if self.reserve_board() { 0 } else { NO_ROOM };
            let vote = self.spread(routine, operation, &ring, id | room | if consents(self) { 0 } else { OBJECTION });
            (vote & NO_ROOM == 0).then_some(Verdict { id: vote & !OBJECTION, is_unanimous: vote & OBJECTION == 0 })
        })
    }

    /// Returns the bits that any member has set. In each round the distance round the ring doubles. Every letter holds
    /// its sender's list, so nobody finishes unless all have the same.
    fn spread(&self, routine: Routine, operation: Operation, ring: &[usize], mut bits: u64) -> u64 {
        let (team, description) = (&self.0, self.0.members.description());
        let me = ring.iter().position(|&rank| rank == team.rank).expect("the caller is a member");
        for distance in (0..ring.len().next_power_of_two().ilog2()).map(|round| 1 << round) {
            let (to, from) = (ring[(me + distance) % ring.len()], ring[(me + ring.len() - distance) % ring.len()]);
            let mut list: &[u8] = bytemuck::cast_slice(&description);
            team.peer(routine, to).mail_bytes(team.id, bits, list);
            while !list.is_empty() {
                let letter = team.next_letter_in(routine, Some(operation.pack().0), from, team.id);
                list = list.strip_prefix(&letter.data[..]).unwrap_or_else(|| {
                    let (pe, what) = (team.members.pe(from), if team.id & 1 == 0 { "active set" } else { "list" });
                    fail(
                        routine,
                        format_args!("PE {pe} gave another {what} than this PE: give the same on every member"),
                    )
                });
                bits |= letter.word;
            }
        }
        bits
    }

    /// Every member calls this with the same `id`, once all are known to have reserved their boards.
    #[expect(unsafe_code)]
    pub fn finish(self, routine: Routine, id: u64) -> NonNull<Team> {
        let mut team = self.0;
        team.id = id;
        let (runtime, locals) = (team.runtime, &team.hosts.locals);
        if locals.len() > 1 {
            // The block's offset is even, and its low bit says whether the board is wide.
            let place = if let Some(block) = &team.block {
                let place = block.scratch.offset() | usize::from(block.is_wide);
                locals[1..].iter().for_each(|local| team.peer(routine, local.rank).mail_bytes(id, place as u64, &[]));
                place
            } else {
                team.next_letter(routine, locals[0].rank, id).word as usize
            };
            team.block_start = runtime.space.address(locals[0].slot, place & !1);
            let start = team.block_start.wrapping_add(BOARD_OFFSET);
            // SAFETY: the leader keeps the block until every member has finished with it.
            team.board = Some(unsafe { Board::new(start, locals.len(), team.hosts.me, place & 1 != 0) });
        }
        audit::watch(&team);
        audit::audit(runtime);
        registry::insert(team)
    }
}

/// A leader may have looked for room before the other members had destroyed their last team. They have by the vote.
pub fn with_second_try<T>(mut vote: impl FnMut() -> Option<T>) -> Result<T, NoRoomForTeam> {
    vote().or_else(vote).ok_or(NoRoomForTeam)
}
