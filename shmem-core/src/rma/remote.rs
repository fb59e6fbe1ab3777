//! Operations on memory that is not mapped here, and the choice between active messages and RMA.
#![expect(unsafe_code)]

mod completion;
mod messages;

use shmem_ofi::RmaAddress;

use crate::data::atomic::Atomic;
use crate::data::pieces::pieces;
use crate::net::active_message::KeyReply;
use crate::net::{ActiveMessage, Counter, Direction, Key, Net, Outgoing, Piece, Stream};
use crate::rma::wait;
use crate::runtime::Runtime;
use crate::tuning::{MAX_MAILBOX_DATA, TRANSFER_RMA_FROM};
use crate::{Routine, fail};

/// When an operation returns.
#[derive(Clone, Copy, PartialEq)]
pub enum Return {
    /// Once the source is reusable, or the result is there.
    Blocking,
    /// At once: the buffers are in use until the next quiet.
    Early,
}

/// One PE, as a context reaches it. Its methods need valid local buffers, and offsets that lie in the segment.
#[derive(Clone, Copy)]
pub struct Remote<'a> {
    pub routine: Routine,
    pub runtime: &'a Runtime,
    pub stream: &'a Stream,
    pub pe: usize,
}

impl<'a> Remote<'a> {
    /// The network, unless the PE is a neighbour, whose mailbox serves.
    #[inline(always)]
    pub fn net(self) -> Option<&'a Net> {
        let placement = self.runtime.placement;
        self.runtime.net.as_ref().filter(|_| placement.host_of(self.pe) != placement.host_of(placement.me))
    }

    /// The most data in one message.
    #[inline(always)]
    pub fn max_data(self) -> usize {
        self.net().map_or(MAX_MAILBOX_DATA, Net::max_data)
    }

    /// The network, if `len` contiguous bytes are better off as RMA.
    #[inline(always)]
    pub fn net_for_long(self, len: usize) -> Option<&'a Net> {
        self.net().filter(|net| len >= net.rma_from(TRANSFER_RMA_FROM) && !self.stream.rma.keeps_order)
    }

    /// Whether a transfer is better off as RMA.
    #[inline(always)]
    fn prefers_rma(self, len: usize, awaited: bool) -> Option<&'a Net> {
        self.net().filter(|net| {
            (len >= net.rma_from(TRANSFER_RMA_FROM).min(net.max_data())
                || net.is_direct() && (awaited || self.stream.is_alone(net, self.pe)))
                && !self.stream.rma.keeps_order
        })
    }

    #[inline(always)]
    pub unsafe fn put(self, offset: usize, source: *const u8, len: usize, when: Return) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.prefers_rma(len, false) {
                Some(net) => self.put_by_rma(net, offset, source, len, when),
                None if len <= self.max_data() => self.post(ActiveMessage::Put { offset, data: source, len }),
                None => self.transfer_in_batches(Direction::Write, offset, source.cast_mut(), len),
            }
        }
    }

    /// A put, and then `update` of the word at `flag`. If the put fits in a batch, both travel there, and nothing
    /// waits for the one before it sends the other.
    pub unsafe fn put_signal(
        self,
        offset: usize,
        source: *const u8,
        len: usize,
        flag: usize,
        update: Atomic<u64>,
        width: usize,
        when: Return,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let signal = || self.atomic(flag, update, width, None, Return::Early);
            if !self.batches_atomics() {
                self.put(offset, source, len, when);
                self.stream.count_fence();
            } else if len <= self.max_data() {
                self.push(Outgoing::new(ActiveMessage::Put { offset, data: source, len }), true);
                return signal();
            } else {
                self.put(offset, source, len, when);
            }
            self.tell_after(&self.stream.writes, signal);
        }
    }

    #[inline(never)]
    unsafe fn put_by_rma(self, net: &Net, offset: usize, source: *const u8, len: usize, when: Return) {
        let (direction, when) = match when {
            Return::Early => (Direction::Write, when),
            Return::Blocking if len <= net.max_data() => (Direction::WriteCopy, Return::Early),
            Return::Blocking => (self.blocking_write(net), when),
        };
        self.counted(when, &self.stream.writes, |counter| {
            // SAFETY: the source is copied, or waited for here or by the next quiet.
            unsafe { self.transfer(net, direction, offset, source.cast_mut(), len, counter) };
            self.follow_writes(net, direction, counter);
        });
    }

    /// Has `start` start RMA. A blocking operation gets a counter of its own and is waited for. Another is left to the
    /// stream's `counter`.
    #[inline]
    fn counted(self, when: Return, counter: &Counter, start: impl FnOnce(&Counter)) {
        let own = (when == Return::Blocking).then(Counter::default);
        start(own.as_ref().unwrap_or(counter));
        if let Some(own) = own {
            wait::progress_until(self.runtime, || own.is_zero());
        }
    }

    #[inline(always)]
    pub unsafe fn get(self, dest: *mut u8, offset: usize, len: usize, when: Return) {
        let message = ActiveMessage::Get { offset, into: dest, len };
        // SAFETY: the caller's promise.
        unsafe {
            match self.prefers_rma(len, when == Return::Blocking) {
                Some(net) => self.get_by_rma(net, dest, offset, len, when),
                None if len > self.max_data() => self.transfer_in_batches(Direction::Read, offset, dest, len),
                None if when == Return::Blocking => self.call(message),
                None => self.post(message),
            }
        }
    }

    #[inline(never)]
    unsafe fn get_by_rma(self, net: &Net, dest: *mut u8, offset: usize, len: usize, when: Return) {
        // SAFETY: the destination is waited for here or by the next quiet.
        let read = |counter: &_| unsafe { self.transfer(net, Direction::Read, offset, dest, len, counter) };
        self.counted(when, &self.stream.reads, read);
    }

    /// Reads a word by a message, which needs no registered memory.
    pub fn read_word(self, offset: usize) -> u64 {
        let mut word = 0u64;
        // SAFETY: the call waits for the result.
        unsafe { self.call(ActiveMessage::Get { offset, into: (&raw mut word).cast(), len: 8 }) };
        word
    }

    #[inline(always)]
    pub unsafe fn atomic(self, offset: usize, op: Atomic<u64>, width: usize, into: Option<*mut u8>, when: Return) {
        let message = ActiveMessage::Atomic { offset, op, width, into };
        // SAFETY: the caller's promise.
        unsafe {
            match (self.atomics_provider(), when) {
                (Some(net), _) => self.provider_atomic(net, offset, op, width, into, when),
                (None, Return::Blocking) => self.call(message),
                (None, Return::Early) => self.post(message),
            }
        }
    }

    #[inline(never)]
    unsafe fn provider_atomic(
        self,
        net: &Net,
        offset: usize,
        op: Atomic<u64>,
        width: usize,
        into: Option<*mut u8>,
        when: Return,
    ) {
        let (direction, into) = (Direction::Atomic(op), into.unwrap_or_default());
        let mut when = when;
        if self.stream.rma.keeps_order {
            self.stream.count_fence();
            when = Return::Blocking;
        }
        // SAFETY: the result is waited for here or by the next quiet.
        let start = |counter: &_| unsafe { self.transfer(net, direction, offset, into, width, counter) };
        self.counted(when, &self.stream.writes, start);
    }

    /// The network, if its provider carries out all atomics, even those within a host.
    #[inline(always)]
    fn atomics_provider(self) -> Option<&'a Net> {
        if self.runtime.provider_atomics { self.runtime.net.as_ref() } else { None }
    }

    /// Whether atomics for the PE travel in batches, in order with the other messages there.
    #[inline]
    fn batches_atomics(self) -> bool {
        self.net().is_some() && self.atomics_provider().is_none()
    }

    /// An atomic that fetches nothing, and that the PE is waiting for. It leaves at once, and where it can, it leaves the
    /// context nothing for a quiet to confirm.
    pub fn update_awaited(self, offset: usize, op: Atomic<u64>, width: usize) {
        if self.batches_atomics() {
            self.notify(Outgoing::update(offset, op, width));
        } else {
            // SAFETY: there is no local buffer.
            unsafe { self.atomic(offset, op, width, None, Return::Early) }
        }
    }

    /// Starts a write for `tell_after` to announce, and counts it in `writes`. The announcement must follow soon: a
    /// provider may replace a broken connection unasked, and then only a gap in the requests shows the loss.
    ///
    /// # Safety
    /// The PE is on another host, the range lies in its segment, and the source stays valid until `writes` is zero.
    pub unsafe fn write_to_announce(self, offset: usize, source: *const u8, len: usize, writes: &Counter) {
        let net = self.net().expect("the PE is on another host");
        // SAFETY: the caller vouches for both sides.
        unsafe { self.transfer(net, Self::announced_write(net), offset, source.cast_mut(), len, writes) }
    }

    /// Starts RMA, in pieces that respect chunks and the provider's limit, and counts them in `counter`. What cannot be
    /// registered goes in batches, and is complete on return.
    pub unsafe fn transfer(
        self,
        net: &Net,
        direction: Direction,
        offset: usize,
        local: *mut u8,
        len: usize,
        counter: &Counter,
    ) {
        let (runtime, mut done) = (self.runtime, 0);
        if offset < runtime.space.layout.globals && !runtime.runs_our_program(self.pe) {
            // The PE gave us this offset, as for a collective's buffer. We do not know the chunks of its variables.
            // SAFETY: the caller's promise.
            return unsafe { self.transfer_in_batches(direction, offset, local, len) };
        }
        self.before_rma(net);
        while done < len {
            let (offset, local) = (offset + done, local.wrapping_add(done));
            let (in_chunk, remote) = self.key(net, offset);
            let len = (len - done).min(in_chunk).min(net.max_rma());
            let piece = remote.map(|remote| Piece { pe: self.pe, direction, local, len, remote, counter });
            // SAFETY: the caller's promise.
            unsafe {
                if piece.is_none_or(|piece| wait::progress_until_some(runtime, || net.try_start(&piece)).is_err()) {
                    tracing::debug!(pe = self.pe, len, "memory that cannot be registered goes in batches");
                    self.transfer_in_batches(direction, offset, local, len);
                }
            }
            done += len;
        }
    }

    /// How much of its chunk lies from `offset` on, and its address for RMA. The first use of a chunk asks the PE.
    fn key(self, net: &Net, offset: usize) -> (usize, Option<RmaAddress>) {
        let (chunk, mut key) = net.key(self.pe, offset);
        if matches!(key, Key::Unknown) {
            let mut reply: KeyReply = [0; 3];
            // SAFETY: we wait for the reply.
            let question = unsafe { Outgoing::new(ActiveMessage::Key { offset: chunk.start, into: &raw mut reply }) };
            let receipt = wait::progress_until_some(self.runtime, || net.try_send(self.pe, &question));
            wait::progress_until(self.runtime, || receipt.is_settled());
            key = net.learn_key(self.pe, chunk.start, reply);
            tracing::debug!(pe = self.pe, ?chunk, by_rma = matches!(key, Key::At(_)), "the route to a chunk");
        }
        let Key::At(start) = key else { return (chunk.end - offset, None) };
        (chunk.end - offset, Some(RmaAddress { address: start.address + (offset - chunk.start) as u64, ..start }))
    }

    #[inline(never)]
    unsafe fn transfer_in_batches(self, direction: Direction, offset: usize, local: *mut u8, total: usize) {
        for (start, len) in pieces(total, self.max_data()) {
            let (offset, local) = (offset + start, local.wrapping_add(start));
            let message = match direction {
                Direction::Read => ActiveMessage::Get { offset, into: local, len },
                Direction::Atomic(_) => fail(
                    self.routine,
                    format_args!(
                        "PE {} cannot register memory for SHMEM_OFI_ATOMICS: raise ulimit -l, or unset it",
                        self.pe
                    ),
                ),
                _ => ActiveMessage::Put { offset, data: local, len },
            };
            // SAFETY: the caller's promise; the last message is waited for, and they settle in order.
            unsafe { if start + len == total { self.call(message) } else { self.post(message) } }
        }
    }
}
