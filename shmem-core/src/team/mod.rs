//! Teams: ordered lists of PEs that run collectives together.

#[expect(unsafe_code)]
mod active_set;
pub(crate) mod audit;
#[expect(unsafe_code)]
mod board;
mod collective;
mod draft;
#[expect(unsafe_code)]
mod guard;
pub(crate) mod id;
mod log;
mod nonblocking;
mod registry;
mod split;
mod stall;

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

pub use self::active_set::ActiveSet;
use self::board::Board;
pub use self::collective::{Disagreement, Signature};
pub use self::draft::NoRoomForTeam;
pub use self::guard::CollectiveGuard;
use self::log::CallLog;
pub(crate) use self::log::SAME_CALLS;
pub use self::nonblocking::CollectiveRequest;
use self::nonblocking::Queue;
pub(crate) use self::registry::Teams;
pub use self::split::{BadList, BadSplit};
use self::stall::Stall;
pub(crate) use self::stall::await_partner;
use crate::Routine;
use crate::data::buffer::Src;
use crate::event::hang::State;
use crate::net::Sharing;
use crate::net::match_queue::TaggedMessage;
use crate::rma::context::{Context, Contexts};
use crate::rma::remote::Remote;
use crate::rma::wait::{self, Bed, Departed};
use crate::runtime::Runtime;
use crate::topology::hosts::Hosts;
use crate::topology::members::Members;

/// A member that waits long tells the other which call it is in: at first, and then once in so many periods.
const INQUIRY_PERIODS: u32 = 4;

/// Its collectives are the methods of [`CollectiveGuard`].
pub struct Team {
    pub(crate) runtime: &'static Runtime,
    /// The same on all members, and the tag of the team's messages.
    pub(crate) id: u64,
    pub(crate) members: Members,
    pub(crate) rank: usize,
    pub(crate) hosts: Hosts,
    /// `None` if no other member is on this host.
    board: Option<Board>,
    log: Arc<CallLog>,
    /// Whether a call goes to the log, as between hosts, or to a diagnostic tool, or must first complete the queue. Relaxed:
    /// only the program's holder of the guard uses it.
    notes_calls: AtomicBool,
    /// Present once a non-blocking collective has been started.
    queue: OnceLock<Arc<Queue>>,
    /// The last of this member's posts that the audit has compared with all others.
    audited: AtomicU64,
    /// Who was last asked to hold the board of a team that is split from this one. Boards that lie together share their page
    /// tables. Relaxed: only the holder of the guard uses it.
    last_holder: AtomicU64,
    num_contexts: AtomicI32,
    contexts: Contexts,
}

impl Team {
    /// One that has no number and no board yet. The caller is one of `members`.
    fn new(runtime: &'static Runtime, members: Members) -> Self {
        let hosts = runtime.teams.hosts_of(&members, runtime.placement);
        Self {
            runtime,
            id: 0,
            notes_calls: Self::always_notes_calls(runtime, &hosts).into(),
            queue: OnceLock::new(),
            rank: members.rank_of(runtime.placement.me).expect("the caller is a member"),
            hosts,
            members,
            board: None,
            log: Default::default(),
            audited: 0.into(),
            last_holder: 0.into(),
            num_contexts: 0.into(),
            contexts: Default::default(),
        }
    }

    fn always_notes_calls(runtime: &Runtime, hosts: &Hosts) -> bool {
        hosts.count() > 1 || runtime.watches_calls()
    }

    fn set_has_queued(&self, has_queued: bool) {
        self.notes_calls.store(has_queued || Self::always_notes_calls(self.runtime, &self.hosts), Ordering::Relaxed);
    }

    /// For a blocking call, which comes after the non-blocking ones.
    #[inline]
    fn complete_queue(&self, routine: Routine) {
        if let Some(queue) = self.queue.get() {
            queue.complete_all(routine);
            self.set_has_queued(false);
        }
    }

    /// Ends the job if a non-blocking collective is under way.
    fn require_complete_queue(&self, routine: Routine) {
        self.queue.get().inspect(|queue| queue.require_complete(routine));
    }

    /// All PEs.
    #[inline]
    pub fn world(routine: Routine) -> &'static Team {
        &Runtime::get(routine).teams.predefined()[0]
    }

    /// The PEs of this host.
    #[inline]
    pub fn shared(routine: Routine) -> &'static Team {
        &Runtime::get(routine).teams.predefined()[1]
    }

    #[inline]
    pub fn is_world(&self) -> bool {
        self.id == id::WORLD
    }

    /// The index among this team's hosts of the one that a member is on.
    pub(crate) fn host_index(&self, rank: usize) -> usize {
        self.hosts.index_of(self.runtime.placement.host_of(self.members.pe(rank)))
    }

    /// The first member on each host.
    pub fn leaders(&self) -> impl Iterator<Item = usize> {
        (0..self.hosts.count()).map(|host| self.hosts.leader(host))
    }

    /// A member, for messages and for RMA that no context waits for.
    #[inline]
    pub(crate) fn peer(&self, routine: Routine, rank: usize) -> Remote<'static> {
        Remote { routine, runtime: self.runtime, stream: &self.runtime.stream, pe: self.members.pe(rank) }
    }

    /// The later stages of a wait for something that the PE `pe` brings about. `call` is the word of the collective call
    /// that waits, if one does.
    fn await_long(
        &self,
        routine: Routine,
        call: Option<u64>,
        bed: Option<Bed>,
        pe: &dyn Fn() -> Option<usize>,
        holds: &mut dyn FnMut() -> bool,
    ) -> Result<(), Departed> {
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
        wait::on_pe_slowly(self.runtime, routine, bed, pe, &state, holds, &mut each_period)
    }

    /// For a wait that cannot go on without a member. `call` is as for `await_long`.
    fn end_job_without(&self, departed: Departed, routine: Routine, call: Option<u64>) -> ! {
        departed.end_job(routine, call.map(|word| self.log.describe_own(word)))
    }

    /// Tells a member which call this PE is in. Its audit compares that with its own.
    pub(crate) fn inquire(&self, routine: Routine, pe: usize, word: u64) {
        let (peer, tag) = (Remote { pe, ..self.peer(routine, self.rank) }, id::inquiries_tag(self.id));
        if self.hosts.count() > 1 {
            peer.send_stamped(tag, word, self.log.stamp(), Src::EMPTY);
        }
    }

    pub(crate) fn next_message(&self, routine: Routine, rank: usize, tag: u64) -> TaggedMessage {
        self.next_message_in(routine, None, rank, tag)
    }

    /// `call` is as for `await_long`.
    pub(crate) fn next_message_in(&self, routine: Routine, call: Option<u64>, rank: usize, tag: u64) -> TaggedMessage {
        let message = self.try_next_message(routine, call, rank, tag);
        message.unwrap_or_else(|departed| self.end_job_without(departed, routine, call))
    }

    fn try_next_message(
        &self,
        routine: Routine,
        call: Option<u64>,
        rank: usize,
        tag: u64,
    ) -> Result<TaggedMessage, Departed> {
        let (runtime, pe, mut message) = (self.runtime, self.members.pe(rank), None);
        let mut has_come = || {
            message = runtime.take_message(pe, tag);
            message.is_some()
        };
        if !wait::spin(runtime, &mut has_come) {
            self.await_long(routine, call, None, &|| Some(pe), &mut has_come)?;
        }
        Ok(message.expect("the wait ended"))
    }

    /// Names the element type that the members have given this number, for the line that reports a mismatch.
    pub fn name_element(&self, number: usize, name: String) {
        self.log.name_element(number, name);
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

    /// A context in which PEs have their numbers in this team.
    pub fn new_context(&self, sharing: Sharing) -> Context {
        Context::new(self.runtime, self.members.clone(), sharing)
    }

    /// The contexts that are completed and freed with this team.
    pub fn contexts(&self) -> &Contexts {
        &self.contexts
    }

    /// What the user asked for. It is only read back: memory alone limits contexts. Relaxed, as it guards nothing.
    pub fn num_contexts(&self) -> i32 {
        self.num_contexts.load(Ordering::Relaxed)
    }

    pub fn set_num_contexts(&self, count: i32) {
        self.num_contexts.store(count, Ordering::Relaxed);
    }
}
