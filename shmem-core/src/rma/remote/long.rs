//! RMA of any length: in pieces that respect keys and the provider's limit, and striped over the rails if it is long.
//! What has no key yet goes in batches, until the key has come.

use std::ops::Range;

use shmem_ofi::RmaAddress;

use super::completion::{self, Next, Way, await_rma};
use super::{Remote, Return};
use crate::data::atomic::Atomic;
use crate::data::pattern::Action;
use crate::data::pieces::pieces;
use crate::fail;
use crate::net::{Counter, Direction, Lane, Net, Path, Piece, Window};
use crate::rma::array::{Completion, Request, Transfer};
use crate::rma::wait;
use crate::tuning::{STRIPE_UNIT, STRIPES_FROM};

/// One operation, which may have many runs of bytes.
struct Operation<'a> {
    remote: Remote<'a>,
    net: &'a Net,
    direction: Direction,
    counter: Counter,
    /// Whether it is in the context's ledger, for fences and quiets to see.
    is_booked: bool,
    lane: Option<&'static Lane>,
    rails: Vec<&'static Lane>,
    /// How many pieces have started by RMA, and whether any went in a batch.
    pieces: usize,
    has_batched: bool,
}

impl<'a> Operation<'a> {
    /// An operation of the context within `offsets`, whose turn has come on return. With `own_counter`, its counter
    /// counts nothing else.
    fn booked(
        remote: Remote<'a>,
        net: &'a Net,
        direction: Direction,
        offsets: Range<usize>,
        run: usize,
        own_counter: bool,
    ) -> Self {
        let rails = rails_for(remote, net, &offsets, run);
        let way = match direction {
            Direction::Read if rails.is_empty() => Way::Read,
            Direction::Write { .. } | Direction::WriteCopy { .. } if rails.is_empty() => Way::Write,
            _ => Way::Loose,
        };
        remote.make_way(net, &Next { way, offsets, is_flag: false });
        let (counter, lane) = remote.with_account(net, |account| {
            let whole = if direction == Direction::Read { &account.reads } else { &account.writes };
            (if own_counter { whole.part() } else { whole.clone() }, account.lane)
        });
        Self { remote, net, direction, counter, is_booked: true, lane, rails, pieces: 0, has_batched: false }
    }

    /// An operation that only its caller knows of.
    fn unbooked(remote: Remote<'a>, net: &'a Net, direction: Direction, counter: &Counter) -> Self {
        let (counter, rails) = (counter.clone(), Vec::new());
        Self { remote, net, direction, counter, is_booked: false, lane: None, rails, pieces: 0, has_batched: false }
    }

    /// An unbooked write that a message will announce.
    fn to_announce(remote: Remote<'a>, net: &'a Net, rails: Vec<&'static Lane>, writes: &Counter) -> Self {
        let is_loose = !rails.is_empty() || completion::is_announced_after_delivery(net);
        if is_loose {
            writes.set_loose();
        }
        Self { rails, ..Self::unbooked(remote, net, Direction::Write { delivered: is_loose }, writes) }
    }

    /// # Safety
    /// The run lies in the PE's segment, and its local side stays valid until the operation is complete.
    unsafe fn start_run(&mut self, offset: usize, local: *mut u8, len: usize) {
        let (pe, net) = (self.remote.pe, self.net);
        // Gets in batches would wait behind a queue of writes, so a provider that takes no reads gets no writes either.
        let takes_rma = knows_chunks(self.remote, offset) && net.takes_reads();
        let ways = self.rails.len() + 1;
        let (most, mut done) = (len.div_ceil(ways).next_multiple_of(STRIPE_UNIT).min(net.max_rma()), 0);
        while done < len {
            let (offset, local, left) = (offset + done, local.wrapping_add(done), len - done);
            let rail = (self.pieces % ways).checked_sub(1).map(|index| self.rails[index]);
            let window = takes_rma.then(|| net.keys.known(pe, rail.map_or(0, |rail| rail.rail), offset)).flatten();
            // SAFETY: the caller's promise.
            done += unsafe {
                if let Some(window) = window {
                    self.start_piece(rail, &window, offset, local, left.min(most))
                } else {
                    if takes_rma && !net.keys.is_refused(pe, offset) {
                        net.seek_keys(pe, 0, offset..offset + left);
                    }
                    self.has_batched = true;
                    let len = left.min(self.remote.max_data());
                    self.remote.post_in_batches(self.direction == Direction::Read, offset, local, len);
                    len
                }
            };
        }
    }

    /// Starts as much of `len` bytes as lies in the window, and returns how much that is.
    unsafe fn start_piece(
        &mut self,
        rail: Option<&'static Lane>,
        window: &Window,
        offset: usize,
        local: *mut u8,
        len: usize,
    ) -> usize {
        let Self { remote, net, direction, .. } = *self;
        let len = len.min(window.offsets.end - offset);
        let (is_write, is_atomic) = (direction != Direction::Read, matches!(direction, Direction::Atomic(_)));
        let path = Path { pe: remote.pe, lane: rail.or(self.lane), counter: &self.counter };
        let start = || {
            let piece = Piece { direction, local, len, remote: window.address(offset) };
            // SAFETY: as for `start_run`.
            let has_started = unsafe { net.try_start(path, piece) };
            if has_started && is_write && rail.is_some() && completion::proves_by_reading(net) {
                net.read_behind(path, piece.remote);
            }
            has_started
        };
        await_rma(remote.runtime, self.lane, || {
            if !self.is_booked {
                return start();
            }
            remote.with_account(net, |account| {
                if is_write {
                    remote.book_write(net, account, offset..offset + len, rail.is_some() || is_atomic);
                } else {
                    remote.book_read(account, offset..offset + len);
                }
                let has_started = start();
                if has_started && is_write && !is_atomic && rail.is_none() {
                    Remote::note_written(net, account, offset);
                }
                has_started
            })
        });
        self.pieces += 1;
        len
    }

    /// Waits until the local side is the caller's again.
    fn await_buffer(self) {
        if self.direction == Direction::Read {
            self.await_batches();
        }
        await_rma(self.remote.runtime, self.lane, || self.remote.replies(self.counter.is_zero()));
    }

    fn await_batches(&self) {
        if self.has_batched
            && let Some(receipt) = self.remote.stream.receipt(self.net, self.remote.pe)
        {
            wait::progress_until(self.remote.runtime, || self.remote.replies(receipt.is_settled()));
        }
    }
}

/// A collective's buffer may be a variable of another program, whose chunks we do not know.
fn knows_chunks(Remote { runtime, pe, .. }: Remote, offset: usize) -> bool {
    offset >= runtime.space.layout.globals || runtime.runs_our_program(pe)
}

/// The rails that share runs of this length with the usual endpoint.
fn rails_for(remote: Remote, net: &Net, offsets: &Range<usize>, run: usize) -> Vec<&'static Lane> {
    if run >= STRIPES_FROM && knows_chunks(remote, offsets.start) && completion::proves_writes(net) {
        net.ready_rails(remote.pe, offsets)
    } else {
        Vec::new()
    }
}

impl Remote<'_> {
    #[inline(never)]
    pub(super) unsafe fn put_by_rma(self, net: &Net, offset: usize, source: *const u8, len: usize, when: Return) {
        let is_copied = when == Return::Blocking && len <= net.max_data();
        let is_awaited = when == Return::Blocking && !is_copied;
        let goes_ahead = is_awaited && self.goes_ahead(net);
        let delivered = !(goes_ahead || completion::proves_by_reading(net));
        let direction = if is_copied { Direction::WriteCopy { delivered } } else { Direction::Write { delivered } };
        let mut operation = Operation::booked(self, net, direction, offset..offset + len, len, is_awaited);
        // SAFETY: the source is copied, or waited for here or by the next quiet.
        unsafe { operation.start_run(offset, source.cast_mut(), len) };
        if operation.pieces > 0 {
            self.follow_writes(net, goes_ahead, &operation.counter);
        }
        if is_awaited {
            operation.await_buffer();
        }
    }

    #[inline(never)]
    pub(super) unsafe fn get_by_rma(self, net: &Net, dest: *mut u8, offset: usize, len: usize, when: Return) {
        let is_awaited = when == Return::Blocking;
        let mut operation = Operation::booked(self, net, Direction::Read, offset..offset + len, len, is_awaited);
        // SAFETY: the destination is waited for here or by the next quiet.
        unsafe { operation.start_run(offset, dest, len) };
        if is_awaited {
            operation.await_buffer();
        }
    }

    /// A put or get of a section with long runs, whose remote side starts at `offset` and lies within `offsets`.
    ///
    /// # Safety
    /// As for `Ctx::transfer`.
    pub unsafe fn section_by_rma(
        self,
        net: &Net,
        offset: usize,
        offsets: Range<usize>,
        &Transfer { action, local, pattern, .. }: &Transfer,
        when: Completion,
    ) -> Request {
        let write = Direction::Write { delivered: !completion::proves_by_reading(net) };
        let direction = if action == Action::Get { Direction::Read } else { write };
        let own_counter = when != Completion::ByQuiet;
        // Stripes need the keys of all that the section spans, which would pin the gaps of a sparse one too.
        let striped_run = if offsets.len() / 4 <= pattern.bytes() { pattern.run() } else { 0 };
        let mut operation = Operation::booked(self, net, direction, offsets, striped_run, own_counter);
        // SAFETY: the caller vouches for the local side until the operation is complete.
        pattern.each_run(|remote_start, local_start| unsafe {
            operation.start_run(offset.wrapping_add_signed(remote_start), local.offset(local_start), pattern.run());
        });
        let has_written = direction == write && operation.pieces > 0;
        if has_written {
            self.follow_writes(net, false, &operation.counter);
        }
        match when {
            Completion::ByQuiet => {}
            Completion::OnReturn => operation.await_buffer(),
            Completion::ByRequest => {
                if has_written {
                    self.prove_in(net, &operation.counter);
                }
                let receipt = operation.has_batched.then(|| self.stream.receipt(net, self.pe)).flatten();
                return Request { receipt, rma: Some(operation.counter) };
            }
        }
        Request::default()
    }

    /// Unlike all else, an atomic waits for its key, as it would not be atomic against one that went in a batch.
    #[inline(never)]
    pub(super) unsafe fn provider_atomic(
        self,
        net: &Net,
        offset: usize,
        op: Atomic<u64>,
        width: usize,
        into: Option<*mut u8>,
        when: Return,
    ) {
        let (pe, offsets) = (self.pe, offset..offset + width);
        let window = wait::progress_until_some(self.runtime, || {
            if !net.seek_keys(pe, 0, offsets.clone()) && net.keys.is_refused(pe, offset) {
                let cure = "raise ulimit -l, or unset it";
                fail(self.routine, format_args!("PE {pe} cannot register memory for SHMEM_OFI_ATOMICS: {cure}"));
            }
            net.keys.known(pe, 0, offset)
        });
        // What follows it on a neighbour is a plain load or store, which waits for nothing.
        let is_awaited = when == Return::Blocking || self.stream.rma.keeps_order && self.net().is_none();
        let mut operation = Operation::booked(self, net, Direction::Atomic(op), offsets, width, is_awaited);
        // SAFETY: the result is waited for here or by the next quiet.
        unsafe { operation.start_piece(None, &window, offset, into.unwrap_or_default(), width) };
        if is_awaited {
            operation.await_buffer();
        }
    }

    /// Starts a write for `tell_after` to announce, and counts it in `writes`. The announcement must follow soon: a
    /// provider may replace a broken connection unasked, and then only a gap in the requests shows the loss.
    ///
    /// # Safety
    /// The PE is on another host, the range lies in its segment, and the source stays valid until `writes` is zero.
    pub unsafe fn write_to_announce(self, offset: usize, source: *const u8, len: usize, writes: &Counter) {
        let net = self.net().expect("the PE is on another host");
        let rails = rails_for(self, net, &(offset..offset + len), len);
        let mut operation = Operation::to_announce(self, net, rails, writes);
        // SAFETY: the caller vouches for both sides.
        unsafe { operation.start_run(offset, source.cast_mut(), len) };
        operation.await_batches();
    }

    /// As `write_to_announce`, to private memory that the PE has lent.
    ///
    /// # Safety
    /// As there. The loan has room for `len` bytes.
    pub unsafe fn write_to_loan(self, start: RmaAddress, source: *const u8, len: usize, writes: &Counter) {
        let net = self.net().expect("the PE is on another host");
        let (mut operation, loan) =
            (Operation::to_announce(self, net, Vec::new(), writes), Window { offsets: 0..len, start });
        for (offset, len) in pieces(len, net.max_rma()) {
            // SAFETY: the caller vouches for both sides.
            unsafe { operation.start_piece(None, &loan, offset, source.add(offset).cast_mut(), len) };
        }
    }

    /// Writes `len` bytes, and behind them `value` to the word at `flag`, which lies before them. Unless the provider
    /// keeps that order and the keys are known, it does nothing and returns false.
    ///
    /// # Safety
    /// As for `write_to_announce`.
    pub unsafe fn try_write_flagged(
        self,
        offset: usize,
        source: *const u8,
        len: usize,
        (flag, value): (usize, u64),
        writes: &Counter,
    ) -> bool {
        let net = self.net().expect("the PE is on another host");
        if !(completion::writes_flags(net) && net.seek_keys(self.pe, 0, flag..offset + len)) {
            return false;
        }
        let delivered = completion::is_announced_after_delivery(net);
        if delivered {
            writes.set_loose();
        }
        let mut operation = Operation::unbooked(self, net, Direction::Write { delivered: false }, writes);
        // SAFETY: the caller vouches for the data, and the value is copied.
        unsafe {
            operation.start_run(offset, source.cast_mut(), len);
            operation.direction = Direction::WriteCopy { delivered };
            operation.start_run(flag, (&raw const value).cast_mut().cast(), size_of::<u64>());
        }
        true
    }

    /// Asks for the keys that RMA on these offsets will need, and waits for nothing.
    pub fn seek_keys(self, offsets: Range<usize>) {
        if let Some(net) = self.net().filter(|net| net.has_hardware_rma()) {
            net.seek_keys(self.pe, 0, offsets);
        }
    }
}
