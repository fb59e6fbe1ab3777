//! Operations on memory that is not mapped here: the choice between batches and RMA, and the order between them.

use shmem_ofi::Delivery;

use crate::data::atomic::Atomic;
use crate::data::pieces::pieces;
use crate::net::active_message::{ActiveMessage, KeyReply};
use crate::net::mailbox;
use crate::net::{Counter, Direction, LONGEST_PIECE, Net, Piece, Receipt, Stream};
use crate::runtime::Runtime;
use crate::{Routine, fail};

/// From this length on, RMA beats the copies of a batch: on RDMA hardware, and in software.
pub const RMA_FROM: [usize; 2] = [4 << 10, 64 << 10];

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

    /// The most data in one record.
    #[inline(always)]
    pub fn most_data(self) -> usize {
        self.net().map_or(mailbox::MOST_DATA, Net::most_data)
    }

    /// Has the PE carry out a record, by the next quiet.
    #[inline(always)]
    pub unsafe fn post(self, record: ActiveMessage) {
        // SAFETY: the caller's promise.
        unsafe { self.push(record, false) }
    }

    /// As `post`. With `more`, the record waits for another, which the caller posts straight away.
    #[inline(always)]
    unsafe fn push(self, record: ActiveMessage, more: bool) {
        // SAFETY: the caller's promise.
        unsafe {
            if !self.net().is_some_and(
                #[inline(always)]
                |net| self.stream.try_push(net, self.pe, &record, more),
            ) {
                self.push_slowly(record, more);
            }
        }
    }

    #[cold]
    unsafe fn push_slowly(self, record: ActiveMessage, more: bool) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.net() {
                Some(net) => self.runtime.wait(|| self.stream.try_push(net, self.pe, &record, more)),
                None => self.call(record),
            }
        }
    }

    /// Has the PE carry out a record, and waits for that.
    pub unsafe fn call(self, record: ActiveMessage) {
        let runtime = self.runtime;
        // SAFETY: the caller's promise; a destination stays valid because we wait.
        unsafe {
            if let Some(net) = self.net() {
                let receipt = runtime.wait_some(|| self.stream.try_call(net, self.pe, &record));
                return runtime.wait(|| receipt.is_settled());
            }
            let slot = runtime.placement.slot_of(self.pe).expect("the PE is a neighbour");
            let posted = runtime.mailbox.post(self.routine, slot, &record);
            runtime.space.control(slot).steward.ring();
            runtime.wait(|| posted.is_done());
            posted.deliver();
        }
    }

    /// Sends a record at once, outside any context. A neighbour carries it out only when it looks for letters.
    pub unsafe fn notify(self, record: ActiveMessage) {
        let runtime = self.runtime;
        // SAFETY: the caller's promise.
        unsafe {
            match self.net() {
                Some(net) => drop(runtime.wait_some(|| net.try_send(self.pe, &record))),
                None => {
                    let slot = runtime.placement.slot_of(self.pe).expect("the PE is a neighbour");
                    runtime.mailbox.abandon(runtime.mailbox.post(self.routine, slot, &record));
                }
            }
        }
    }

    /// Sends a letter, in as many records as it takes.
    pub unsafe fn mail(self, channel: u64, word: u64, data: *const u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.mail_stamped(channel, word, 0, data, len) }
    }

    /// As `mail`, for a collective call.
    pub unsafe fn mail_stamped(self, channel: u64, word: u64, stamp: u64, data: *const u8, len: usize) {
        for (start, len) in pieces(len, self.most_data()).chain((len == 0).then_some((0, 0))) {
            // SAFETY: the caller's promise.
            unsafe { self.notify(ActiveMessage::Letter { channel, word, stamp, data: data.wrapping_add(start), len }) };
        }
    }

    /// As `mail`, from a slice.
    pub fn mail_bytes(self, channel: u64, word: u64, data: &[u8]) {
        // SAFETY: the bytes are readable, and are copied before the call returns.
        unsafe { self.mail(channel, word, data.as_ptr(), data.len()) }
    }

    /// Whether a transfer is better off as RMA.
    #[inline(always)]
    fn prefers_rma(self, len: usize, awaited: bool) -> Option<&'a Net> {
        self.net().filter(|net| {
            len >= RMA_FROM[usize::from(!net.limits.hardware_rma)].min(net.most_data())
                || net.direct && (awaited || self.stream.is_alone(net, self.pe))
        })
    }

    #[inline(always)]
    pub unsafe fn put(self, offset: usize, source: *const u8, len: usize, when: Return) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.prefers_rma(len, false) {
                Some(net) => self.put_by_rma(net, offset, source, len, when),
                None if len <= self.most_data() => self.post(ActiveMessage::Put { offset, data: source, len }),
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
        when: Return,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.runtime.provider_atomics {
                self.put(offset, source, len, when);
                Self::fence(self.runtime, self.stream);
            } else if self.net().is_some_and(|net| len <= net.most_data()) {
                self.push(ActiveMessage::Put { offset, data: source, len }, true);
            } else {
                self.put(offset, source, len, when);
                Self::order_writes(self.runtime, self.stream);
            }
            self.atomic(flag, update, size_of::<u64>(), None, Return::Early);
        }
    }

    #[inline(never)]
    unsafe fn put_by_rma(self, net: &Net, offset: usize, source: *const u8, len: usize, when: Return) {
        let copies = when == Return::Blocking && len <= net.most_data();
        let own = (when == Return::Blocking && !copies).then(Counter::default);
        // Unless a quiet is about to wait for the confirmation anyway, a blocking put need not.
        let goes_ahead =
            own.is_some() && net.limits.delivery == Delivery::Ordered && !self.stream.guess_quiet(net, self.pe);
        let direction = match (copies, goes_ahead) {
            (true, _) => Direction::WriteCopy,
            (_, true) => Direction::WriteAhead,
            _ => Direction::Write,
        };
        let tally = own.as_ref().unwrap_or(&self.stream.writes);
        // SAFETY: the source is copied, or waited for here or by the next quiet.
        unsafe { self.transfer(net, direction, offset, source.cast_mut(), len, tally) };
        self.follow_writes(net, direction, tally);
        own.inspect(|tally| self.runtime.wait(|| tally.is_zero()));
    }

    /// Sees to it that the next quiet confirms the writes just started, which `tally` counts.
    pub fn follow_writes(self, net: &Net, direction: Direction, tally: &Counter) {
        match net.limits.delivery {
            Delivery::Ordered if direction == Direction::WriteAhead => self.stream.follow_now(net, self.pe),
            Delivery::Ordered | Delivery::Confirmed => {}
            Delivery::Posted => self.stream.confirm_later(net, self.pe),
            Delivery::PostedUnordered => {
                self.runtime.wait(tally.drain());
                self.stream.confirm_later(net, self.pe);
            }
        }
        if !net.direct {
            // What comes next is often the flag for these writes, and costs little beside them.
            self.stream.hurry(net);
        }
    }

    #[inline(always)]
    pub unsafe fn get(self, dest: *mut u8, offset: usize, len: usize, when: Return) {
        let record = ActiveMessage::Get { offset, into: dest, len };
        // SAFETY: the caller's promise.
        unsafe {
            match self.prefers_rma(len, when == Return::Blocking) {
                Some(net) => self.get_by_rma(net, dest, offset, len, when),
                None if len > self.most_data() => self.transfer_in_batches(Direction::Read, offset, dest, len),
                None if when == Return::Blocking => self.call(record),
                None => self.post(record),
            }
        }
    }

    #[inline(never)]
    unsafe fn get_by_rma(self, net: &Net, dest: *mut u8, offset: usize, len: usize, when: Return) {
        let own = (when == Return::Blocking).then(Counter::default);
        // SAFETY: the destination is waited for here or by the next quiet.
        unsafe { self.transfer(net, Direction::Read, offset, dest, len, own.as_ref().unwrap_or(&self.stream.reads)) };
        own.inspect(|tally| self.runtime.wait(|| tally.is_zero()));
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
        let record = ActiveMessage::Atomic { offset, op, width, into };
        // SAFETY: the caller's promise.
        unsafe {
            match when {
                _ if self.runtime.provider_atomics => self.provider_atomic(offset, op, width, into, when),
                Return::Blocking => self.call(record),
                Return::Early => self.post(record),
            }
        }
    }

    #[inline(never)]
    unsafe fn provider_atomic(self, offset: usize, op: Atomic<u64>, width: usize, into: Option<*mut u8>, when: Return) {
        let net = self.runtime.net.as_ref().expect("provider atomics have a network");
        let own = (when == Return::Blocking).then(Counter::default);
        let tally = own.as_ref().unwrap_or(&self.stream.writes);
        // SAFETY: the result is waited for here or by the next quiet.
        unsafe { self.transfer(net, Direction::Atomic(op), offset, into.unwrap_or_default(), width, tally) };
        own.inspect(|tally| self.runtime.wait(|| tally.is_zero()));
    }

    /// Starts RMA, in pieces that respect chunks and the provider's limit, and counts them in `tally`. What cannot be
    /// registered goes in batches, and is complete on return.
    pub unsafe fn transfer(
        self,
        net: &Net,
        direction: Direction,
        offset: usize,
        local: *mut u8,
        len: usize,
        tally: &Counter,
    ) {
        let (runtime, mut done) = (self.runtime, 0);
        if offset < runtime.space.layout.globals && !runtime.runs_our_program(self.pe) {
            // The PE gave us this offset, as for a collective's buffer. We do not know the chunks of its variables.
            // SAFETY: the caller's promise.
            return unsafe { self.transfer_in_batches(direction, offset, local, len) };
        }
        self.stream.before_rma(net, self.pe, |receipt| runtime.wait(|| receipt.is_settled()));
        while done < len {
            let (offset, local) = (offset + done, local.wrapping_add(done));
            let (in_chunk, remote) = self.key(net, offset);
            let len = (len - done).min(in_chunk).min(net.limits.max_rma).min(LONGEST_PIECE);
            let piece = remote.map(|remote| Piece { pe: self.pe, direction, local, len, remote, tally });
            // SAFETY: the caller's promise.
            unsafe {
                if !piece.is_some_and(|piece| runtime.wait_some(|| net.try_start(&piece))) {
                    self.transfer_in_batches(direction, offset, local, len);
                }
            }
            done += len;
        }
    }

    /// How much of its chunk lies from `offset` on, and its address for RMA. The first use of a chunk asks the PE.
    fn key(self, net: &Net, offset: usize) -> (usize, Option<shmem_ofi::Remote>) {
        let (chunk, known) = net.key(self.pe, offset);
        let key = known.unwrap_or_else(|| {
            let mut reply: KeyReply = [0; 3];
            let record = ActiveMessage::Key { offset: chunk.start, into: &raw mut reply };
            // SAFETY: we wait for the reply.
            let receipt = self.runtime.wait_some(|| unsafe { net.try_send(self.pe, &record) });
            self.runtime.wait(|| receipt.is_settled());
            let key = (reply[0] != 0).then_some(shmem_ofi::Remote { address: reply[1], key: reply[2] });
            net.learn_key(self.pe, chunk.start, key);
            key
        });
        let advance =
            |key: shmem_ofi::Remote| shmem_ofi::Remote { address: key.address + (offset - chunk.start) as u64, ..key };
        (chunk.end - offset, key.map(advance))
    }

    #[inline(never)]
    unsafe fn transfer_in_batches(self, direction: Direction, offset: usize, local: *mut u8, total: usize) {
        for (start, len) in pieces(total, self.most_data()) {
            let (offset, local) = (offset + start, local.wrapping_add(start));
            let record = match direction {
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
            // SAFETY: the caller's promise; the last record is waited for, and they settle in order.
            unsafe { if start + len == total { self.call(record) } else { self.post(record) } }
        }
    }

    /// Batches keep their order, and RMA waits for them if need be.
    #[inline]
    pub fn fence(runtime: &Runtime, stream: &Stream) {
        stream.fence();
        Self::order_writes(runtime, stream);
    }

    /// Puts the stream's RMA writes before all that follows: by waiting, unless the provider keeps their order.
    #[inline]
    fn order_writes(runtime: &Runtime, stream: &Stream) {
        let is_ordered = |net: &Net| net.limits.delivery == Delivery::Ordered && !runtime.provider_atomics;
        if !stream.writes.is_zero() && !runtime.net.as_ref().is_some_and(is_ordered) {
            runtime.wait(stream.writes.drain());
        }
    }

    /// Completes the stream's records and RMA.
    #[inline(never)]
    pub fn quiet(runtime: &Runtime, stream: &Stream) {
        let Some(net) = &runtime.net else { return };
        Self::await_completion(runtime, stream, stream.receipts(net));
        stream.tidy(net);
    }

    /// Completes the stream's records for `pes`, and all its RMA.
    #[inline(never)]
    pub fn quiet_pes(runtime: &Runtime, stream: &Stream, pes: impl IntoIterator<Item = usize>) {
        let Some(net) = &runtime.net else { return };
        let receipts: Vec<_> = pes.into_iter().filter_map(|pe| stream.receipt(net, pe)).collect();
        // Tidying walks all the open lanes, which a loop of quiets over many targets must not do each time.
        let covers_most = 2 * receipts.len() >= stream.open_lanes(net);
        Self::await_completion(runtime, stream, receipts);
        if covers_most {
            stream.tidy(net);
        }
    }

    fn await_completion(runtime: &Runtime, stream: &Stream, mut receipts: Vec<Receipt>) {
        let (written, read) = (stream.writes.drain(), stream.reads.drain());
        runtime.wait(|| {
            while receipts.pop_if(|receipt| receipt.is_settled()).is_some() {}
            receipts.is_empty() && written() && read()
        });
    }
}
