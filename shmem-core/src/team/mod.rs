//! Teams: ordered lists of PEs that their members alone create.

#[expect(unsafe_code)]
mod active_set;
mod audit;
#[expect(unsafe_code)]
mod board;
pub(crate) mod collective;
#[expect(unsafe_code)]
mod contexts;
mod draft;
#[expect(unsafe_code)]
pub(crate) mod guard;
pub(crate) mod id;
mod list;
pub(crate) mod log;
#[expect(unsafe_code)]
mod registry;
mod split;
mod stall;

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};

use parking_lot::Mutex;

pub use self::active_set::ActiveSet;
pub(crate) use self::active_set::forget_active_sets;
pub(crate) use self::audit::{audit, audit_finally, audit_in_background};
pub(crate) use self::board::{BODY, Board, Disagreement};
use self::draft::BoardBlock;
pub use self::draft::NoRoomForTeam;
pub use self::list::BadList;
use self::log::CallLog;
pub(crate) use self::registry::{close_session, open_session};
pub use self::split::BadSplit;
use self::stall::Stall;
use crate::net::match_queue::Letter;
use crate::probe::hang::State;
use crate::rma::remote::Remote;
use crate::rma::wait;
use crate::runtime::Runtime;
pub(crate) use crate::topology::hosts::Hosts;
pub(crate) use crate::topology::members::Members;
use crate::{Context, Operation, Routine};

/// A board's block starts with a count of the members who have finished with it.
const BOARD_OFFSET: usize = 128;
/// A member that waits long tells the other which call it is in: at first, and then once in so many periods.
const INQUIRY_PERIODS: u32 = 4;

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
    block: Option<BoardBlock>,
    pub(crate) log: Arc<CallLog>,
    /// For the letters of the call in progress. It stays 0 on a team of one host, which sends none.
    pub(crate) stamp: Cell<u64>,
    /// The last of this member's posts that the audit has compared with all others.
    audited: AtomicU64,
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
    /// A member, for letters and for RMA that no context waits for.
    #[inline]
    pub(crate) fn peer(&self, routine: Routine, rank: usize) -> Remote<'static> {
        Remote { routine, runtime: self.runtime, stream: &self.runtime.stream, pe: self.members.pe(rank) }
    }

    /// Waits for something that the PE `pe` brings about. `call` is the word of the collective call that waits, if one
    /// does.
    #[inline(always)]
    pub(crate) fn await_member(
        &self,
        routine: Routine,
        call: Option<u64>,
        pe: impl Fn() -> usize,
        mut condition: impl FnMut() -> bool,
    ) {
        if !wait::spin(self.runtime, &mut condition) {
            self.await_long(routine, call, &pe, &mut condition);
        }
    }

    #[inline(never)]
    fn await_long(&self, routine: Routine, call: Option<u64>, pe: &dyn Fn() -> usize, holds: &mut dyn FnMut() -> bool) {
        let state = move || {
            let members = (0..self.members.len()).map(|rank| self.members.pe(rank)).collect();
            State::InCollective { team: self.id, members }
        };
        let mut stall = call.map(|word| Stall::new(self, routine, word));
        let mut each_period = |pe: usize| {
            if let Some((stall, word)) = stall.as_mut().zip(call)
                && stall.note_period(pe) % INQUIRY_PERIODS == 1
            {
                self.inquire(routine, pe, word);
            }
        };
        if let Err(departed) = wait::on_pe_slowly(self.runtime, routine, pe, &state, holds, &mut each_period) {
            departed.end_job(routine, call.map(|word| self.log.describe_own(word)));
        }
    }

    /// Tells a member which call this PE is in. Its audit compares that with its own.
    #[expect(unsafe_code)]
    pub(crate) fn inquire(&self, routine: Routine, pe: usize, word: u64) {
        let (peer, channel) = (Remote { pe, ..self.peer(routine, self.rank) }, id::inquiries_channel(self.id));
        if self.stamp.get() != 0 {
            // SAFETY: the letter has no data.
            unsafe { peer.mail_stamped(channel, word, self.stamp.get(), std::ptr::dangling(), 0) };
        }
    }

    pub(crate) fn next_letter(&self, routine: Routine, rank: usize, channel: u64) -> Letter {
        self.next_letter_in(routine, None, rank, channel)
    }

    /// `call` is as for `await_member`.
    pub(crate) fn next_letter_in(&self, routine: Routine, call: Option<u64>, rank: usize, channel: u64) -> Letter {
        let (runtime, pe, mut letter) = (self.runtime, self.members.pe(rank), None);
        let has_come = || {
            letter = runtime.inbox.take(pe, channel).or_else(|| {
                runtime.mailbox.serve();
                runtime.inbox.take(pe, channel)
            });
            letter.is_some()
        };
        self.await_member(routine, call, || pe, has_come);
        letter.expect("the wait ended")
    }

    /// Names the element type that the members have given this number, for the line that reports a mismatch.
    pub fn name_element(&self, number: usize, name: String) {
        self.log.name_element(number, name);
    }

    /// Says what this member's next comparison of arguments is about, for the same line.
    pub fn set_claim(&self, claim: String) {
        self.log.set_claim(claim);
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
