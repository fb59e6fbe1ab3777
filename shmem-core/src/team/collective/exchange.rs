//! Messages between members, for the level between hosts. Both ends of a message give the same length, and messages
//! between two members match in order.
//!
//! - A short message is *eager*: it is sent at once, and waits in the receiver's match queue if it comes early.
//! - A long one takes a *rendezvous*: the receiver replies with a place, the sender writes the data there by RMA, and
//!   an empty message then says that it has arrived. The place is an offset in the receiver's segment, or the key of a
//!   private buffer that it lends.
//!
//! In a broadcast a sender never hears from its receivers, so eager messages could pile up at one that is late. After
//! `RUN_AHEAD` bytes the sender therefore asks for an acknowledgement, and waits for it.

use std::ops::Range;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shmem_ofi::RmaAddress;

use super::call::Call;
use super::{Signature, mismatch};
use crate::data::buffer::{Dst, Src};
use crate::data::pieces::pieces;
use crate::net::Counter;
use crate::net::match_queue::TaggedMessage;
use crate::rma::wait::{self, Departed};
use crate::team::id::replies_tag;
use crate::tuning::{EAGER_MESSAGE_COST, EXCHANGE_RMA_FROM, ONE_WAY_RMA_FROM, PEERS_AT_ONCE, RUN_AHEAD};

/// Beside a message's word: the sender waits to hear that it has been read.
const ACKNOWLEDGE: u64 = 1 << 63;
/// Beside a message's word: it is no mistake if the receiver never reads it, as it may have left or given the team up.
pub const MAY_STAY_UNREAD: u64 = 1 << 62;

/// The cost of the one-way eager messages that each PE has been sent, on any team, since it last acknowledged one.
#[derive(Default)]
pub struct RunAhead(Mutex<FxHashMap<usize, usize>>);

impl RunAhead {
    /// Counts a message, and returns whether its sender must now wait for the receiver.
    fn is_too_far(&self, pe: usize, len: usize) -> bool {
        let mut all = self.0.lock();
        let cost = all.entry(pe).or_default();
        *cost += EAGER_MESSAGE_COST + len;
        let is_too_far = *cost > RUN_AHEAD;
        if is_too_far {
            *cost = 0;
        }
        is_too_far
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    /// Every sender also waits to hear from the others, which keeps it from running ahead.
    BothWays,
    /// Along the edges of a tree, with one message for a member at most.
    OneWay,
}

/// Where a message goes.
#[derive(Clone, Copy)]
pub enum Landing<'a> {
    At(Dst<'a>),
    /// A message of this length is dropped.
    Nowhere(usize),
}

impl<'a> From<Dst<'a>> for Landing<'a> {
    fn from(dest: Dst<'a>) -> Self {
        Self::At(dest)
    }
}

impl Landing<'_> {
    fn len(self) -> usize {
        match self {
            Self::At(dest) => dest.len(),
            Self::Nowhere(len) => len,
        }
    }

    fn piece(self, start: usize, most: usize) -> Self {
        match self {
            Self::At(dest) => Self::At(dest.piece(start, most)),
            Self::Nowhere(len) => Self::Nowhere(most.min(len.saturating_sub(start))),
        }
    }
}

/// `flags` go beside the call's word.
fn send_on(call: &Call, rank: usize, tag: u64, flags: u64, data: Src) {
    call.team.peer(call.routine, rank).send_stamped(tag, call.word() | flags, call.team.log.stamp(), data)
}

fn receive_on(call: &Call, rank: usize, tag: u64) -> TaggedMessage {
    compared(call, rank, call.team.next_message_in(call.routine, Some(call.word()), rank, tag))
}

/// Ends the job unless the message belongs to this call.
fn compared(call: &Call, rank: usize, message: TaggedMessage) -> TaggedMessage {
    if (message.word & Signature::WORD, message.stamp) != (call.word(), call.team.log.stamp()) {
        mismatch::reconcile_message(call, call.team.members.pe(rank), message.word & Signature::WORD, message.stamp);
    }
    message
}

/// Sends one eager message whose length the receiver does not know.
pub fn send_message(call: &Call, rank: usize, data: Src) {
    send_on(call, rank, call.team.id, 0, data);
}

pub fn receive_message(call: &Call, rank: usize) -> Vec<u8> {
    receive_on(call, rank, call.team.id).data
}

/// Sends to and receives from the members of these ranks, and returns when all the buffers are free. Long messages go in
/// rounds of a piece each, because a private buffer may be filled through working space.
pub fn deliver<'a, L: Into<Landing<'a>> + Copy>(
    call: &Call,
    flow: Flow,
    sends: &[(usize, Src)],
    receives: &[(usize, L)],
) {
    let (piece, receives) = (call.piece_len() / 2, receives.iter().map(|&(rank, landing)| (rank, landing.into())));
    let longest = sends.iter().map(|send| send.1.len()).chain(receives.clone().map(|(_, landing)| landing.len())).max();
    for start in (0..longest.unwrap_or(0).max(1)).step_by(piece) {
        // An empty message takes part in the first round.
        let sends = sends.iter().filter(|send| start < send.1.len().max(1));
        let receives = receives.clone().filter(|(_, landing)| start < landing.len().max(1));
        let (sends, receives) = (
            sends.map(|&(rank, data)| (rank, data.piece(start, piece))),
            receives.map(|(rank, landing)| (rank, landing.piece(start, piece))),
        );
        deliver_round(call, flow, sends, receives);
    }
}

#[expect(unsafe_code)]
fn deliver_round<'a, 'b>(
    call: &Call,
    flow: Flow,
    sends: impl Iterator<Item = (usize, Src<'a>)> + Clone,
    receives: impl Iterator<Item = (usize, Landing<'b>)> + Clone,
) {
    let rma_from = if flow == Flow::OneWay { ONE_WAY_RMA_FROM } else { EXCHANGE_RMA_FROM };
    let (team, peer) = (call.team, |rank| call.team.peer(call.routine, rank));
    let by_rma = |rank, len| peer(rank).net().is_some_and(|net| len >= net.rma_from(rma_from));
    let (replies, mut outputs, mut bins, mut loans) = (replies_tag(team.id), Vec::new(), Vec::new(), Vec::new());
    for (rank, landing) in receives.clone().filter(|&(rank, landing)| by_rma(rank, landing.len())) {
        if let Landing::At(dest) = landing
            && call.reachable(dest.src()).is_none()
            // In a call whose `dest` is its `source`, the data could land on what has not left yet.
            && !sends.clone().any(|(_, data)| data.overlaps(dest.src()))
            // SAFETY: we wait below for the message that says that the data has arrived, or else end the job.
            && let Some(loan) = peer(rank).net().and_then(|net| unsafe { net.lend(dest) })
        {
            send_on(call, rank, replies, 0, Src::of(&[loans.push_mut(loan).start]));
            continue;
        }
        let offset = match landing {
            Landing::At(dest) => outputs.push_mut(call.output(dest)).offset,
            Landing::Nowhere(len) => bins.push_mut(call.spare(len)).offset(),
        };
        send_on(call, rank, replies, 0, Src::of(&[offset]));
    }
    let (mut writes, mut unannounced, mut acknowledgers) = (None, Vec::new(), Vec::new());
    for (rank, mut data) in sends {
        let (peer, mut flags, mut can_send) = (peer(rank), 0, true);
        if by_rma(rank, data.len()) {
            let place = receive_on(call, rank, replies).data;
            let writes = writes.get_or_insert_with(Counter::default);
            // SAFETY: the receiver has named the place, and we wait below until the provider has read the data.
            unsafe {
                if place.len() == size_of::<RmaAddress>() {
                    peer.write_to_loan(Src::of(&place).read(), data.ptr(), data.len(), writes);
                } else {
                    peer.write_to_announce(Src::of(&place).read(), data.ptr(), data.len(), writes);
                }
            }
            (data, can_send) = (Src::EMPTY, peer.can_tell_now(writes));
        } else if flow == Flow::OneWay && team.runtime.teams.run_ahead.is_too_far(peer.pe, data.len()) {
            acknowledgers.push(rank);
            flags = ACKNOWLEDGE;
        }
        // Behind a write that is still to be announced, a message would be taken for the announcement.
        if can_send && unannounced.is_empty() {
            send_on(call, rank, team.id, flags, data);
        } else {
            unannounced.push((rank, flags, data));
        }
    }
    if let Some(writes) = writes {
        for (rank, flags, data) in unannounced {
            peer(rank).tell_after(&writes, || send_on(call, rank, team.id, flags, data));
        }
        wait::progress_until(team.runtime, || writes.is_zero());
    }
    for (rank, landing) in receives {
        receive_eagerly(call, rank, if by_rma(rank, landing.len()) { Landing::Nowhere(0) } else { landing });
    }
    acknowledgers.into_iter().for_each(|rank| _ = receive_on(call, rank, replies));
}

/// A message that is longer than a batch arrives in several parts.
fn receive_eagerly(call: &Call, rank: usize, landing: Landing) {
    let mut arrived = 0;
    loop {
        let TaggedMessage { word, data, .. } = receive_on(call, rank, call.team.id);
        if let Landing::At(dest) = landing {
            dest.part(arrived, data.len()).copy_from(Src::of(&data));
        }
        arrived += data.len();
        if arrived >= landing.len() {
            if word & ACKNOWLEDGE != 0 {
                send_on(call, rank, replies_tag(call.team.id), 0, Src::EMPTY);
            }
            return;
        }
    }
}

/// Exchanges at most one message each way with every member on another host.
pub fn exchange_with_other_hosts<'a, 'b>(
    call: &Call,
    send: &dyn Fn(usize) -> Option<Src<'a>>,
    receive: &dyn Fn(usize) -> Option<Landing<'b>>,
) {
    call.log_algorithm("a message for each member on another host");
    let (members, me) = (call.size(), call.team.rank);
    let is_away = |&rank: &usize| call.team.host_index(rank) != call.hosts().mine;
    for (first, count) in pieces(members - 1, PEERS_AT_ONCE) {
        let distances = || first + 1..=first + count;
        let to = distances().map(|distance| (me + distance) % members).filter(is_away);
        let from = distances().map(|distance| (me + members - distance) % members).filter(is_away);
        let sends = Vec::from_iter(to.filter_map(|rank| Some((rank, send(rank)?))));
        deliver(call, Flow::BothWays, &sends, &Vec::from_iter(from.filter_map(|rank| Some((rank, receive(rank)?)))));
    }
}

/// The index of the host `distance` after ours, round the ring.
pub fn host_after(call: &Call, distance: usize) -> usize {
    (call.hosts().mine + distance) % call.hosts().count()
}

pub fn host_before(call: &Call, distance: usize) -> usize {
    host_after(call, call.hosts().count() - distance)
}

/// The bytes of the parts of `count` hosts from `first` on, which are two ranges where the ring wraps. `edge` gives the
/// offset at which a host's part starts, and for the number of hosts the end.
pub fn ring_parts(
    call: &Call,
    first: usize,
    count: usize,
    edge: &dyn Fn(usize) -> usize,
) -> impl Iterator<Item = Range<usize>> + use<> {
    let hosts = call.hosts().count();
    let ranges = [edge(first)..edge(hosts.min(first + count)), 0..edge((first + count).saturating_sub(hosts))];
    ranges.into_iter().filter(|bytes| !bytes.is_empty())
}

/// The rounds in which each leader doubles the number of parts that it has: the distance to the leader that it gets them
/// from, and how many. Together they take logarithmic time, and move each part once to each host.
pub fn doubling_rounds(call: &Call) -> impl DoubleEndedIterator<Item = (usize, usize)> + use<> {
    let hosts = call.hosts().count();
    (0..hosts.next_power_of_two().ilog2()).map(move |round| (1 << round, (1 << round).min(hosts - (1 << round))))
}

/// For leaders: gives every host all the parts of `buffer`, of which each has its own.
pub fn gather_between_hosts(call: &Call, buffer: Dst, edge: &dyn Fn(usize) -> usize) {
    call.log_algorithm("Bruck's all-gather between hosts");
    let hosts = call.hosts();
    for (distance, count) in doubling_rounds(call) {
        let (to, from) = (host_before(call, distance), host_after(call, distance));
        let sends =
            ring_parts(call, hosts.mine, count, edge).map(|bytes| (hosts.leader(to), buffer.src().slice(bytes)));
        let receives = ring_parts(call, from, count, edge).map(|bytes| (hosts.leader(from), buffer.slice(bytes)));
        deliver(call, Flow::BothWays, &Vec::from_iter(sends), &Vec::from_iter(receives));
    }
}

/// A barrier's message, from a leader that may know that the barrier will never end.
pub fn tell_arrival(call: &Call, rank: usize, outcome: Result<(), Departed>) {
    send_on(call, rank, call.team.id, MAY_STAY_UNREAD, Src::of(outcome.err().map(Departed::pack).as_slice()));
}

pub fn hear_arrival(call: &Call, rank: usize) -> Result<(), Departed> {
    let message = call.team.try_next_message(call.routine, Some(call.word()), rank, call.team.id)?;
    let news = compared(call, rank, message).data;
    Departed::unpack(if news.is_empty() { 0 } else { Src::of(&news).read() }).map_or(Ok(()), Err)
}

/// The part of a barrier that follows the hosts' own.
#[inline(never)]
pub fn sync_hosts(call: &Call) {
    call.log_algorithm("a dissemination barrier between hosts");
    let hosts = call.hosts();
    for (distance, _) in doubling_rounds(call).filter(|_| hosts.me == 0) {
        send_message(call, hosts.leader(host_before(call, distance)), Src::EMPTY);
        if let Err(departed) = hear_arrival(call, hosts.leader(host_after(call, distance))) {
            call.team.end_job_without(departed, call.routine, Some(call.word()));
        }
    }
    call.publish(0, Src::EMPTY, 0, |_| {});
}
