//! Messages between members, for the level between hosts.
//!
//! A short message travels as letters. For a long one the receiver says where it goes, the sender writes it there by
//! RMA, and a letter says that it has arrived. Both sides give the same length.

use super::Operation;
use super::call::Call;
use crate::copy;
use crate::fabric::Delivery;
use crate::remote::Remote;
use crate::transport::inbox::Letter;
use crate::transport::net::{Direction, Tally};

/// From this length on RMA wins despite its handshake: on RDMA hardware, and in software.
const RMA_FROM: [usize; 2] = [16 << 10, 128 << 10];
/// The same for data that goes one way. There the receiver's copies of letters overlap the sending.
const ONE_WAY_RMA_FROM: [usize; 2] = [16 << 10, 384 << 10];
/// How much a sender may run ahead of the receivers, and what a letter costs beyond its data.
const RUN_AHEAD: usize = 2 << 20;
const LETTER_COST: usize = 1024;

/// A message to or from the member `rank`.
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
}

impl Call<'_> {
    fn peer(&self, message: &Message) -> Remote<'static> {
        self.team.peer(self.routine, message.rank)
    }

    pub fn letter(&self, rank: usize, channel: u64) -> Letter {
        let letter = self.team.next_letter(self.routine, rank, channel);
        if letter.word != self.operation.0 {
            self.reconcile(self.operation, rank, Operation(letter.word));
        }
        letter
    }

    /// Sends and receives, and returns when all the buffers are free. Messages between two members match in order.
    pub unsafe fn exchange(&self, sends: &[Message], receives: &[Message]) {
        // SAFETY: the caller's promise.
        unsafe { self.deliver(sends, receives, RMA_FROM) }
    }

    /// As `exchange`, along the edges of a tree. Both ends of a message must use it.
    pub unsafe fn pass_on(&self, sends: &[Message], receives: &[Message]) {
        // SAFETY: the caller's promise.
        unsafe { self.deliver(sends, receives, ONE_WAY_RMA_FROM) }
    }

    unsafe fn deliver(&self, sends: &[Message], receives: &[Message], rma_from: [usize; 2]) {
        let by_rma = |message: &Message| {
            self.peer(message).net().filter(|net| message.len >= rma_from[usize::from(!net.limits.hardware_rma)])
        };
        let (data, places, word) = (self.team.id, !self.team.id, self.operation.0);
        let nothing = std::ptr::dangling();
        // SAFETY: the caller vouches for the buffers, and we wait until the provider has finished with them.
        unsafe {
            let mut landings = Vec::new();
            for receive in receives.iter().filter(|receive| by_rma(receive).is_some()) {
                landings.push(self.output(receive.ptr, receive.len));
                let offset = landings[landings.len() - 1].offset;
                self.peer(receive).mail(places, word, (&raw const offset).cast(), 8);
            }
            let (mut writes, mut unannounced) = (None, Vec::new());
            for send in sends {
                let Some(net) = by_rma(send) else {
                    // Behind a write that is still to be announced, a letter would be taken for the announcement.
                    if unannounced.is_empty() {
                        self.peer(send).mail(data, word, send.ptr, send.len)
                    } else {
                        unannounced.push((send, send.len))
                    }
                    continue;
                };
                let offset = bytemuck::pod_read_unaligned(&self.letter(send.rank, places).data);
                let writes = writes.get_or_insert_with(Tally::default);
                self.peer(send).transfer(
                    net,
                    Direction::announced(net.limits.delivery),
                    offset,
                    send.ptr,
                    send.len,
                    writes,
                );
                if net.limits.delivery == Delivery::Ordered {
                    self.peer(send).mail(data, word, nothing, 0)
                } else {
                    unannounced.push((send, 0))
                }
            }
            if let Some(writes) = writes {
                self.team.runtime.wait(|| writes.is_zero());
            }
            unannounced.into_iter().for_each(|(send, len)| self.peer(send).mail(data, word, send.ptr, len));
            for receive in receives {
                let (len, mut arrived) = (if by_rma(receive).is_some() { 0 } else { receive.len }, 0);
                loop {
                    let piece = self.letter(receive.rank, data).data;
                    assert!(arrived + piece.len() <= len, "members disagree on the length of a message");
                    copy::bytes(receive.ptr.add(arrived), piece.as_ptr(), piece.len());
                    arrived += piece.len();
                    if arrived == len {
                        break;
                    }
                }
            }
        }
    }

    /// Ends a collective in which senders of `len` bytes do not wait. Now and then all meet, so that unread letters
    /// stay bounded.
    pub fn limit_run_ahead(&self, len: usize) {
        let unsynced = self.team.unsynced.get() + LETTER_COST + if len < ONE_WAY_RMA_FROM[1] { len } else { 0 };
        self.team.unsynced.set(if unsynced > RUN_AHEAD { 0 } else { unsynced });
        if unsynced > RUN_AHEAD {
            // Under the call's own word, a member whose count differs could take these letters for the call's.
            Call { operation: Operation::BARRIER, ..*self }.sync_team();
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
