//! Teams: ordered lists of PEs that their members alone create.

#[expect(unsafe_code)]
mod active_set;
#[expect(unsafe_code)]
mod board;
#[expect(unsafe_code)]
mod contexts;
mod hosts;
pub(crate) mod id;
mod list;
mod members;
#[expect(unsafe_code)]
mod registry;
mod split;

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};

use parking_lot::Mutex;

pub(crate) use self::board::{BODY, Board, Disagreement};
pub(crate) use self::hosts::Hosts;
pub use self::list::BadList;
pub(crate) use self::members::Members;
pub(crate) use self::registry::{close_session, open_session};
pub use self::split::BadSplit;
use crate::memory::space::Scratch;
use crate::probe::hang::State;
use crate::remote::Remote;
use crate::runtime::Runtime;
use crate::transport::inbox::Letter;
use crate::{Context, Operation, Routine};

/// A board's block starts with a count of the members who have finished with it.
const BOARD_OFFSET: usize = 128;
const MOST_TEAMS_AHEAD: usize = 32;

/// One thread at a time may run a collective on a team.
pub struct Team {
    pub(crate) runtime: &'static Runtime,
    /// The same on all members, and the channel of the team's letters.
    pub(crate) id: u64,
    pub(crate) members: Members,
    pub(crate) rank: usize,
    pub(crate) hosts: Hosts,
    /// `None` if no other member is on this host.
    pub(crate) board: Option<Board>,
    block_start: *mut u8,
    /// The board's memory, in the hands of the host's leader.
    block: Option<Scratch>,
    /// How many teams have been split from this one. Relaxed, as it guards nothing.
    splits: AtomicU64,
    /// Bytes that collectives have sent between hosts with nothing to hold their senders back.
    pub(crate) unsynced: Cell<usize>,
    /// See [`Team::labelled`].
    pub(crate) label: Cell<Option<Operation>>,
    num_contexts: AtomicI32,
    contexts: Mutex<Vec<NonNull<Context>>>,
}

// SAFETY: the cells belong to the one thread that is in a collective, and the pointers are to shared memory or owned.
#[expect(unsafe_code)]
unsafe impl Sync for Team {}
// SAFETY: as above.
#[expect(unsafe_code)]
unsafe impl Send for Team {}

impl Team {
    /// Every member calls this with the same `members` and [`id`].
    /// The leader on each host sets up the board, and mails its place to the others.
    #[expect(unsafe_code)]
    fn form(routine: Routine, runtime: &'static Runtime, members: Members, id: u64) -> Self {
        let mut team = Self {
            runtime,
            id,
            rank: members.rank_of(runtime.placement.me).expect("the caller is a member"),
            hosts: Hosts::new(&members, runtime.placement),
            members,
            board: None,
            block_start: std::ptr::null_mut(),
            block: None,
            splits: 0.into(),
            unsynced: Cell::new(0),
            label: Cell::new(None),
            num_contexts: 0.into(),
            contexts: Mutex::default(),
        };
        let locals = &team.hosts.locals;
        if locals.len() > 1 {
            // The block's offset is even, and its low bit says whether the board is wide.
            let word = if team.hosts.me == 0 {
                // In a loop of splits and destroys nothing else keeps the leader near the others.
                let most = MOST_TEAMS_AHEAD * runtime.placement.neighbours.len();
                runtime.wait_for(std::time::Duration::from_millis(5), || !runtime.mailbox.has_unread(most));
                registry::reclaim_boards();
                let can_afford = || (registry::count() + 1) * board::WIDE_BOARD <= runtime.space.layout.scratch / 64;
                let is_wide = runtime.crowded && can_afford();
                let block = runtime.space.scratch(routine, BOARD_OFFSET + Board::len(locals.len(), is_wide));
                // SAFETY: the block is new, and longer than this.
                unsafe { block.ptr().write_bytes(0, BOARD_OFFSET + Board::headers_len(locals.len())) };
                let word = team.block.insert(block).offset() | usize::from(is_wide);
                for local in &locals[1..] {
                    // SAFETY: the letter has no data.
                    unsafe { team.peer(routine, local.rank).mail(team.id, word as u64, std::ptr::dangling(), 0) };
                }
                word
            } else {
                team.next_letter(routine, locals[0].rank, team.id).word as usize
            };
            team.block_start = runtime.space.address(locals[0].slot, word & !1);
            let start = team.block_start.wrapping_add(BOARD_OFFSET);
            // SAFETY: the leader keeps the block until every member has finished with it.
            team.board = Some(unsafe { Board::new(start, locals.len(), team.hosts.me, word & 1 != 0) });
        }
        team
    }

    /// A member, for letters and for RMA that no context waits for.
    #[inline]
    pub(crate) fn peer(&self, routine: Routine, rank: usize) -> Remote<'static> {
        Remote { routine, runtime: self.runtime, stream: &self.runtime.stream, pe: self.members.pe(rank) }
    }

    /// Waits in a collective for something that the PE `pe` brings about.
    #[inline(always)]
    pub(crate) fn await_member(&self, routine: Routine, pe: impl Fn() -> usize, condition: impl FnMut() -> bool) {
        let state = move || {
            let members = (0..self.members.len()).map(|rank| self.members.pe(rank)).collect();
            State::InCollective { team: self.id, members }
        };
        self.runtime.wait_on_as(routine, pe, state, condition);
    }

    pub(crate) fn next_letter(&self, routine: Routine, rank: usize, channel: u64) -> Letter {
        let (runtime, pe, mut letter) = (self.runtime, self.members.pe(rank), None);
        self.await_member(
            routine,
            || pe,
            || {
                // What stays in the mailbox holds its sender back, so it is emptied only when need be.
                letter = runtime.inbox.take(pe, channel).or_else(|| {
                    runtime.mailbox.serve();
                    runtime.inbox.take(pe, channel)
                });
                letter.is_some()
            },
        );
        letter.expect("the wait ended")
    }

    #[inline]
    pub fn my_pe(&self) -> i32 {
        self.rank as i32
    }

    #[inline]
    pub fn n_pes(&self) -> i32 {
        self.members.len() as i32
    }

    /// A member's number in the world.
    #[inline]
    pub fn world_pe(&self, pe: i32) -> Option<i32> {
        self.members.get(pe).map(|pe| pe as i32)
    }

    /// A member's number in another team.
    pub fn translate(&self, pe: i32, to: &Team) -> Option<i32> {
        to.members.rank_of(self.members.get(pe)?).map(|rank| rank as i32)
    }

    /// What the user asked for. It is only read back: memory alone limits contexts. Relaxed, as it guards nothing.
    pub fn num_contexts(&self) -> i32 {
        self.num_contexts.load(Ordering::Relaxed)
    }

    pub fn set_num_contexts(&self, count: i32) {
        self.num_contexts.store(count, Ordering::Relaxed);
    }
}

#[expect(unsafe_code)]
impl Drop for Team {
    fn drop(&mut self) {
        // SAFETY: `Context::create` leaked these boxes.
        self.contexts.get_mut().drain(..).for_each(|context| drop(unsafe { Box::from_raw(context.as_ptr()) }));
        if let Some(block) = self.block.take() {
            registry::retire_board(block, self.hosts.locals.len() as u64 - 1);
        } else if self.board.is_some() {
            // SAFETY: the leader keeps the block until this count is full. Release pairs with `reclaim_boards`.
            unsafe { AtomicU64::from_ptr(self.block_start.cast()) }.fetch_add(1, Ordering::Release);
        }
    }
}
