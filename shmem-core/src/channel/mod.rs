//! Channels: messages of any length, in batches, to handlers on other members of a team.
//!
//! A message joins a `batch` in the `outbox` that the `routes` give. The `flow` sends full batches as credits allow. A
//! [`Group`] of channels runs their handlers and has all the waits, and its finish ends with a `wave` that finds nothing
//! under way. Outside those calls, `upkeep` keeps senders from waiting for a PE that waits for them.
//!
//! No member writes to another's channel, so a channel may be dropped at any time.

mod batch;
mod flow;
mod group;
mod outbox;
mod routes;
mod upkeep;
mod wave;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::MutexGuard;
use rustc_hash::FxHashMap;
use shmem_ofi::tracing;

pub use self::batch::Run;
use self::batch::{Head, Header};
use self::flow::Flow;
pub use self::group::{Group, Receiver};
use self::outbox::Outbox;
use self::routes::Routes;
pub(crate) use self::upkeep::Channels;
use self::upkeep::Shared;
use self::wave::Step;
use crate::event::{self, Event};
use crate::net::channel_queue::{AlignedBytes, ChannelQueue};
use crate::rma::context::bad_pe;
use crate::runtime::Runtime;
use crate::team::{SAME_CALLS, id};
use crate::tuning::{
    CHANNEL_BATCH_ON_ONE_HOST, CHANNEL_BATCHES, CHANNEL_WINDOW, CHANNELS_IN_SCRATCH, MAX_DIRECT_TARGETS,
    SMALLEST_CHANNEL_BATCH,
};
use crate::{CollectiveGuard, Routine, Signature, Src, Team, fail};

/// One thread at a time uses it. It outlives its team, if need be.
pub struct Channel {
    outboxes: Box<[Outbox]>,
    routes: Arc<Routes>,
    /// Whether a tool must see each message.
    is_observed: bool,
    /// The same on all members: the tag of its waves, the number that error lines give it, and its team's number.
    id: u64,
    serial: usize,
    team: u64,
    steps: Vec<Step>,
    queue: Arc<ChannelQueue>,
    shared: Arc<Shared>,
    runtime: &'static Runtime,
    session: u64,
    is_in_handler: Cell<bool>,
    /// How many batches have joined a clogged backlog.
    clogs: Cell<u64>,
    interrupted: Cell<Option<PartlyHandled>>,
    /// The start of a long message from each member.
    parts: RefCell<FxHashMap<usize, AlignedBytes>>,
}

/// A batch, what is left of its present run, and that run's head unless nothing is.
type PartlyHandled = (AlignedBytes, Range<usize>, Option<Head>);

/// The outboxes that take messages with no look at the routes. A sender's loop keeps it in registers.
#[derive(Clone, Copy)]
pub struct Shortcut<'a>(&'a [Outbox]);

impl Shortcut<'_> {
    pub const NONE: Self = Self(&[]);

    /// Queues a message that is as long as the last one for that member, if its batch has room. `rank` may be any number.
    #[inline(always)]
    pub fn try_send(self, rank: usize, message: Src) -> bool {
        self.0.get(rank).is_some_and(
            #[inline(always)]
            |outbox| outbox.try_extend(message),
        )
    }
}

/// Whether to send by host, and the length of a batch, as this member would have them.
fn plan(team: &Team) -> (bool, usize) {
    let (Team { runtime, hosts, .. }, size) = (team, team.members.len());
    let sizes = || (0..hosts.count()).map(|host| hosts.positions(host).len());
    let (smallest, largest) = (sizes().min().unwrap_or(1), sizes().max().unwrap_or(1));
    let by_host =
        hosts.count() > 1 && largest > 1 && runtime.settings.by_host.unwrap_or(size - smallest > MAX_DIRECT_TARGETS);
    let outboxes = if by_host { 2 * largest + hosts.count() } else { size };
    let in_scratch = runtime.space.layout.scratch / CHANNELS_IN_SCRATCH / CHANNEL_WINDOW / largest;
    let share = (CHANNEL_BATCHES / outboxes).min(in_scratch).max(SMALLEST_CHANNEL_BATCH);
    let net = runtime.net.as_ref().filter(|_| hosts.count() > 1);
    (by_host, share.min(net.map_or(CHANNEL_BATCH_ON_ONE_HOST, |net| net.max_data())) / 16 * 16)
}

impl Channel {
    /// Collective. If any member says that it `cannot` have one, none does.
    pub fn create(team: CollectiveGuard, cannot: bool) -> Option<Self> {
        let (runtime, (by_host, batch_len)) = (team.runtime, plan(&team));
        let serial = runtime.channels.next_serial.load(Relaxed);
        let votes = [id::draw(runtime), serial, by_host.into(), !(batch_len as u64), cannot.into()];
        let [id, serial, by_host, batch_len, cannot] = team.barrier_with_max(Signature::create_channel(0), votes);
        if cannot != 0 {
            return None;
        }
        runtime.channels.next_serial.fetch_max(serial + 1, Relaxed);
        let (routes, batch_len) =
            (Arc::new(Routes::new(&team.members, &team.hosts, by_host != 0)), !batch_len as usize);
        let queue = runtime.match_queue.channels.open(id);
        // Nobody sends before every queue is open.
        team.barrier_as(Signature::create_channel(0));
        Some(Self {
            outboxes: routes.targets.iter().map(|_| Outbox::new(batch_len)).collect(),
            is_observed: event::is_on(),
            id,
            serial: serial as usize,
            team: team.id,
            steps: wave::steps(&team.hosts),
            shared: runtime.channels.insert(Flow::new(runtime, id, routes.clone(), queue.clone(), batch_len)),
            queue,
            routes,
            runtime,
            session: runtime.session.load(Relaxed),
            is_in_handler: false.into(),
            clogs: 0.into(),
            interrupted: None.into(),
            parts: RefCell::default(),
        })
    }

    /// The same on all members, and on no other channel of the team.
    pub fn serial(&self) -> usize {
        self.serial
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> usize {
        self.routes.members.len()
    }

    pub fn is_of(&self, team: &Team) -> bool {
        self.team == team.id && self.is_of_this_session()
    }

    pub fn is_of_this_session(&self) -> bool {
        Runtime::active().is_some_and(|runtime| runtime.session.load(Relaxed) == self.session)
    }

    fn runtime(&self, routine: Routine) -> &'static Runtime {
        let runtime = Runtime::get(routine);
        if !self.is_of_this_session() {
            fail(routine, "the channel was released by an earlier shmem_finalize: create it again");
        }
        runtime
    }

    fn flow(&self) -> MutexGuard<'_, Flow> {
        self.shared.flow.lock()
    }

    /// Takes in what has arrived, on the thread that is to handle it. Returns whether there was anything.
    fn attend(&self, routine: Routine) -> bool {
        self.shared.claim();
        let has_set_aside = self.shared.has_set_aside.load(Relaxed) && self.shared.has_set_aside.swap(false, Relaxed);
        self.queue.has_batches() && self.flow().collect(routine) || has_set_aside
    }

    fn has_news(&self) -> bool {
        self.queue.has_batches() || self.shared.has_set_aside.load(Relaxed)
    }

    #[inline]
    pub fn shortcut(&self) -> Shortcut<'_> {
        if self.is_observed || self.routes.is_by_host() { Shortcut::NONE } else { Shortcut(&self.outboxes) }
    }

    /// Queues a message if its batch has been begun and has room. `rank` may be any number.
    #[inline(always)]
    pub fn try_send(&self, rank: usize, message: Src) -> bool {
        let outbox = self.outboxes.get(self.routes.outbox(rank)).filter(|_| !self.is_observed);
        outbox.is_some_and(
            #[inline(always)]
            |outbox| outbox.try_append(rank, message),
        )
    }

    /// Queues any message, and waits for no other PE's program. If it returns true, [`Group::make_room`] must follow.
    #[must_use]
    pub fn send(&self, routine: Routine, pe: i32, message: Src) -> bool {
        self.runtime(routine);
        let Some(world_pe) = self.routes.members.get(pe) else { bad_pe(routine, pe, "channel's team", self.size()) };
        event::buffer(routine, "message", message.ptr().addr(), message.len());
        event::emit(routine, || Event::Message { pe: Some(world_pe), bytes: message.len() });
        let (index, mut has_shipped) = (self.routes.outbox(pe as usize), false);
        if self.outboxes[index].is_empty() {
            self.shared.claim();
            self.flow().has_sent = true;
        }
        self.outboxes[index].append(pe as usize, message, || has_shipped = self.ship(routine, index, false));
        has_shipped
    }

    fn ship(&self, routine: Routine, index: usize, is_flushed: bool) -> bool {
        self.outboxes[index].take(|batch| {
            let flags = Header { is_flushed: is_flushed.into(), ..Header::default() };
            let is_clogged = self.flow().ship(routine, self.routes.targets[index] as usize, batch, flags);
            self.clogs.update(|clogs| clogs + u64::from(is_clogged));
        })
    }

    /// Ships every batch that has been begun, and returns whether there was one.
    fn flush(&self, routine: Routine) -> bool {
        // Members start at different outboxes, so that they do not all turn to the same receiver at once.
        let (count, next) = (self.outboxes.len(), self.routes.outbox(self.routes.me) + 1);
        (next..count).chain(0..next).fold(false, |any, index| self.ship(routine, index, true) | any)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let (peers, relays) = self.flow().census();
        let buffers = relays + self.outboxes.iter().filter(|outbox| outbox.has_buffer()).count();
        tracing::debug!(buffers, peers, "a channel's totals");
        self.runtime.match_queue.channels.close(self.id);
        self.runtime.channels.remove(&self.shared);
    }
}

#[cold]
fn report_mismatch(routine: Routine, ours: Signature, pe: usize, theirs: Signature) -> ! {
    fail(routine, format_args!("this PE calls {ours}, but PE {pe} calls {theirs}: {SAME_CALLS}"))
}
