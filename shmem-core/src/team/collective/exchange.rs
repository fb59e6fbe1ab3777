//! Messages between members, for the level between hosts.
//!
//! A short message travels as letters. For a long one the receiver says where it goes, the sender writes it there by
//! RMA, and a letter says that it has arrived. Both sides give the same length.

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use shmem_ofi::Delivery;

use super::Operation;
use super::call::Call;
use crate::data::copy;
use crate::net::match_queue::Letter;
use crate::net::{Counter, Direction};
use crate::rma::remote::Remote;
use crate::team::id::replies_channel;

/// From this length on RMA wins despite its handshake: on RDMA hardware, and in software.
const RMA_FROM: [usize; 2] = [16 << 10, 128 << 10];
/// The same for data that goes one way. There the receiver's copies of letters overlap the sending.
const ONE_WAY_RMA_FROM: [usize; 2] = [16 << 10, 384 << 10];
/// How far a sender may run ahead of a receiver, over all teams, and what a letter costs beyond its data.
const RUN_AHEAD: usize = 2 << 20;
const LETTER_COST: usize = 1024;
/// Beside a letter's word: the sender waits to hear that it has been read.
const ACKNOWLEDGE: u64 = 1 << 63;

/// The cost of the one-way letters that each PE has been sent since it last acknowledged one.
static UNACKNOWLEDGED: Mutex<FxHashMap<usize, usize>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

/// Counts a one-way letter, and returns whether its sender must now wait for the receiver.
fn is_too_far_ahead(pe: usize, len: usize) -> bool {
    let mut all = UNACKNOWLEDGED.lock();
    let cost = all.entry(pe).or_default();
    *cost += LETTER_COST + len;
    let is_too_far = *cost > RUN_AHEAD;
    if is_too_far {
        *cost = 0;
    }
    is_too_far
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    /// Every sender also waits to hear from the others, which keeps it from running ahead.
    BothWays,
    OneWay,
}

/// A message to or from the member `rank`. One that is received at a null pointer is dropped.
#[derive(Clone, Copy)]
pub struct Message {
    pub rank: usize,
    pub ptr: *mut u8,
    pub len: usize,
}

impl Message {
    pub fn new(rank: usize, base: *const u8, bytes: std::ops::Range<usize>) -> Self {
        Self { rank, ptr: base.cast_mut().wrapping_add(bytes.start), len: bytes.len() }
    }

    /// Its part from `start` on, of at most `most` bytes. An empty message has one part.
    fn piece(&self, start: usize, most: usize) -> Option<Self> {
        let ptr = if self.ptr.is_null() { self.ptr } else { self.ptr.wrapping_add(start) };
        (start < self.len.max(1)).then(|| Self { ptr, len: most.min(self.len - start), ..*self })
    }
}

impl Call<'_> {
    fn peer(&self, message: &Message) -> Remote<'static> {
        self.team.peer(self.routine, message.rank)
    }

    /// Sends a letter of this call. `flags` go beside its word.
    pub unsafe fn mail(&self, rank: usize, channel: u64, flags: u64, data: *const u8, len: usize) {
        let (word, stamp) = (self.word | flags, self.team.stamp.get());
        // SAFETY: the caller's promise.
        unsafe { self.team.peer(self.routine, rank).mail_stamped(channel, word, stamp, data, len) }
    }

    pub fn letter(&self, rank: usize, channel: u64) -> Letter {
        let letter = self.team.next_letter_in(self.routine, Some(self.word), rank, channel);
        if (letter.word & Operation::WORD, letter.stamp) != (self.word, self.team.stamp.get()) {
            self.reconcile_letter(self.team.members.pe(rank), &letter);
        }
        letter
    }

    /// Sends and receives, and returns when all the buffers are free. Messages between two members match in order.
    pub unsafe fn exchange(&self, sends: &[Message], receives: &[Message]) {
        // SAFETY: the caller's promise.
        unsafe { self.deliver(sends, receives, Flow::BothWays) }
    }

    /// As `exchange`, along the edges of a tree, with one message for a member at most. Both ends must use it.
    pub unsafe fn pass_on(&self, sends: &[Message], receives: &[Message]) {
        // SAFETY: the caller's promise.
        unsafe { self.deliver(sends, receives, Flow::OneWay) }
    }

    /// Long messages go in rounds of a piece each, because a private buffer is filled through working space.
    unsafe fn deliver(&self, sends: &[Message], receives: &[Message], flow: Flow) {
        let most = self.piece_len() / 2;
        let longest = sends.iter().chain(receives).map(|message| message.len).max().unwrap_or(0);
        // SAFETY: the caller's promise; a piece lies in its message.
        unsafe {
            if longest <= most {
                return self.deliver_whole(sends, receives, flow);
            }
            for start in (0..longest).step_by(most) {
                let pieces = |all: &[Message]| Vec::from_iter(all.iter().filter_map(|one| one.piece(start, most)));
                self.deliver_whole(&pieces(sends), &pieces(receives), flow);
            }
        }
    }

    unsafe fn deliver_whole(&self, sends: &[Message], receives: &[Message], flow: Flow) {
        let rma_from = if flow == Flow::OneWay { ONE_WAY_RMA_FROM } else { RMA_FROM };
        let by_rma = |message: &Message| {
            self.peer(message).net().filter(|net| message.len >= rma_from[usize::from(!net.limits.hardware_rma)])
        };
        let (data, replies, nothing) = (self.team.id, replies_channel(self.team.id), std::ptr::dangling());
        // SAFETY: the caller vouches for the buffers, and we wait until the provider has finished with them.
        unsafe {
            let mut landings = Vec::new();
            for &Message { rank, ptr, len } in receives.iter().filter(|receive| by_rma(receive).is_some()) {
                let landing = if ptr.is_null() { self.spare(len) } else { self.output(ptr, len) };
                self.mail(rank, replies, 0, (&raw const landing.offset).cast(), 8);
                landings.push(landing);
            }
            let (mut writes, mut unannounced, mut acknowledgers) = (None, Vec::new(), Vec::new());
            for send in sends {
                let Some(net) = by_rma(send) else {
                    let mut flags = 0;
                    if flow == Flow::OneWay && is_too_far_ahead(self.peer(send).pe, send.len) {
                        acknowledgers.push(send.rank);
                        flags = ACKNOWLEDGE;
                    }
                    // Behind a write that is still to be announced, a letter would be taken for the announcement.
                    if unannounced.is_empty() {
                        self.mail(send.rank, data, flags, send.ptr, send.len)
                    } else {
                        unannounced.push((*send, flags))
                    }
                    continue;
                };
                let offset = bytemuck::pod_read_unaligned(&self.letter(send.rank, replies).data);
                let (writes, direction) =
                    (writes.get_or_insert_with(Counter::default), Direction::announced(net.limits.delivery));
                self.peer(send).transfer(net, direction, offset, send.ptr, send.len, writes);
                if net.limits.delivery == Delivery::Ordered {
                    self.mail(send.rank, data, 0, nothing, 0)
                } else {
                    unannounced.push((Message { len: 0, ..*send }, 0))
                }
            }
            if let Some(writes) = writes {
                self.team.runtime.wait(|| writes.is_zero());
            }
            for (send, flags) in unannounced {
                self.mail(send.rank, data, flags, send.ptr, send.len);
            }
            for receive in receives {
                self.receive_letters(if by_rma(receive).is_some() { Message { len: 0, ..*receive } } else { *receive });
            }
            for rank in acknowledgers {
                self.letter(rank, replies);
            }
        }
    }

    unsafe fn receive_letters(&self, Message { rank, ptr, len }: Message) {
        let mut arrived = 0;
        let wants_acknowledgement = loop {
            let Letter { word, data, .. } = self.letter(rank, self.team.id);
            if arrived + data.len() > len {
                crate::fail(self.routine, "members disagree on the size of an element: give the same on every PE");
            }
            if !ptr.is_null() {
                // SAFETY: the caller vouches for `len` bytes.
                unsafe { copy::bytes(ptr.add(arrived), data.as_ptr(), data.len()) };
            }
            arrived += data.len();
            if arrived == len {
                break word & ACKNOWLEDGE != 0;
            }
        };
        if wants_acknowledgement {
            // SAFETY: there is no data.
            unsafe { self.mail(rank, replies_channel(self.team.id), 0, std::ptr::dangling(), 0) };
        }
    }

    /// The index of the host `distance` after ours, round the ring.
    pub fn host_after(&self, distance: usize) -> usize {
        (self.hosts().mine + distance) % self.hosts().count()
    }

    pub fn host_before(&self, distance: usize) -> usize {
        self.host_after(self.hosts().count() - distance)
    }

    /// The messages for the parts of `count` hosts from `first` on. They are two where the ring wraps. `edge` gives
    /// the offset at which a host's part starts, and for the number of hosts the end.
    pub fn parts(
        &self,
        peer: usize,
        base: *const u8,
        first: usize,
        count: usize,
        edge: &dyn Fn(usize) -> usize,
    ) -> Vec<Message> {
        let hosts = self.hosts().count();
        let ranges = [edge(first)..edge(hosts.min(first + count)), 0..edge((first + count).saturating_sub(hosts))];
        ranges
            .into_iter()
            .filter(|bytes| !bytes.is_empty())
            .map(|bytes| Message::new(self.hosts().leader(peer), base, bytes))
            .collect()
    }

    /// The rounds in which each leader doubles the number of parts that it has: the distance to the leader that it
    /// gets them from, and how many. Together they take logarithmic time, and move each part once to each host.
    pub fn doubling_rounds(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> + use<> {
        let hosts = self.hosts().count();
        (0..hosts.next_power_of_two().ilog2()).map(move |round| (1 << round, (1 << round).min(hosts - (1 << round))))
    }

    /// For leaders: gives every host all the parts of `buffer`, of which each has its own.
    pub unsafe fn gather_between_hosts(&self, buffer: *mut u8, edge: &dyn Fn(usize) -> usize) {
        for (distance, count) in self.doubling_rounds() {
            let (to, from) = (self.host_before(distance), self.host_after(distance));
            // SAFETY: the parts lie in the buffer.
            unsafe {
                self.exchange(
                    &self.parts(to, buffer, self.hosts().mine, count, edge),
                    &self.parts(from, buffer, from, count, edge),
                )
            };
        }
    }

    /// The part of a barrier that follows the hosts' own.
    #[inline(never)]
    pub fn sync_hosts(&self) {
        let signal = |host| [Message::new(self.hosts().leader(host), std::ptr::dangling(), 0..0)];
        // SAFETY: there is no data.
        unsafe {
            for (distance, _) in self.doubling_rounds().filter(|_| self.hosts().me == 0) {
                self.exchange(&signal(self.host_before(distance)), &signal(self.host_after(distance)));
            }
            self.publish(0, std::ptr::dangling(), 0, |_| {});
        }
    }
}
