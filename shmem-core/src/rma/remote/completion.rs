//! Completion and order between hosts. Only this file knows what a provider's [`Delivery`] and `Order` mean.
//!
//! Active messages from one context to one PE are carried out in order, and a receipt tells when. RMA runs beside them.
//! A write is known to be in place in one of three ways:
//!
//! | [`Proving`] | Where | The proof |
//! |---|---|---|
//! | `Completion` | `Confirmed` and `Ordered` | Its completion, or if it went *ahead* the confirmation of a request behind it |
//! | `Read` | `Posted`, if reads follow writes | The completion of a read behind it |
//! | `Request` | Otherwise | The confirmation of a request that cannot have overtaken it |
//!
//! A fence waits for nothing. The next operation on a PE waits for what it could overtake, unless the provider keeps
//! that order. In a context that keeps program order, an overlap with RMA that is under way acts as a fence too, and so
//! does any message that may not have been carried out.

use std::ops::Range;

use shmem_ofi::Delivery;

use super::Remote;
use crate::event::hang;
use crate::net::ledger::{Account, Proof};
use crate::net::{ActiveMessage, Counter, Lane, Net, Path, Receipt, Stream};
use crate::rma::wait;
use crate::runtime::Runtime;
use crate::tuning::LANE_POLLS;

#[derive(Clone, Copy, PartialEq)]
enum Proving {
    Completion,
    Read,
    Request,
}

#[inline(always)]
fn proving(net: &Net) -> Proving {
    match net.delivery() {
        Delivery::Confirmed | Delivery::Ordered => Proving::Completion,
        Delivery::Posted | Delivery::PostedUnordered if net.order().read_after_write => Proving::Read,
        Delivery::Posted | Delivery::PostedUnordered => Proving::Request,
    }
}

/// Whether a write can be proved with no message, and so by itself on any endpoint.
#[inline(always)]
pub(super) fn proves_writes(net: &Net) -> bool {
    proving(net) != Proving::Request
}

/// Whether a write's completion tells nothing that the read behind it will not. It then needs none.
#[inline(always)]
pub(super) fn proves_by_reading(net: &Net) -> bool {
    proving(net) == Proving::Read
}

/// Whether a word that is written straight after some data can serve as their flag.
#[inline]
pub(super) fn writes_flags(net: &Net) -> bool {
    net.has_hardware_rma() && net.is_direct() && net.order().write_after_write && proves_writes(net)
}

/// Whether a write that a message will announce must ask for its delivery, which the message then waits for.
pub(super) fn is_announced_after_delivery(net: &Net) -> bool {
    !net.order().send_after_write
}

/// How an operation travels, as far as order goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Way {
    Message,
    Read,
    Write,
    /// Stripes and the provider's atomics keep no order with anything.
    Loose,
}

/// An operation that is about to start.
pub(super) struct Next {
    pub way: Way,
    pub offsets: Range<usize>,
    /// Whether it follows all the context's writes and messages to the PE, as if a fence had come.
    pub is_flag: bool,
}

#[inline]
fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

#[inline]
fn cover(a: &Range<usize>, b: Range<usize>) -> Range<usize> {
    a.start.min(b.start)..a.end.max(b.end)
}

/// Waits for RMA. A thread with a lane of its own polls that for a while first, which takes no lock that others want.
#[inline]
pub(super) fn await_rma(runtime: &Runtime, lane: Option<&Lane>, mut is_done: impl FnMut() -> bool) {
    let Some(lane) = lane else { return wait::progress_until(runtime, is_done) };
    let mut poll = || {
        is_done() || {
            lane.poll();
            is_done()
        }
    };
    if runtime.crowded || !(0..LANE_POLLS).any(|_| poll()) {
        wait::progress_until(runtime, poll);
    }
}

/// What an operation must wait for.
impl Remote<'_> {
    /// Whether the provider keeps an operation behind the account's writes.
    #[inline(always)]
    fn follows_writes(self, net: &Net, account: &Account, way: Way) -> bool {
        let order = net.order();
        !account.is_loose
            && match way {
                Way::Message => order.send_after_write && account.lane.is_none() && !self.stream.is_by_host(),
                Way::Read => order.read_after_write,
                Way::Write => order.write_after_write,
                Way::Loose => false,
            }
    }

    #[inline(always)]
    fn would_overtake_writes(self, net: &Net, account: &Account, next: &Next) -> bool {
        account.has_writes()
            && (next.is_flag
                || account.oldest_write != self.stream.fences()
                || self.stream.rma.keeps_order && overlap(&account.written, &next.offsets))
            && !self.follows_writes(net, account, next.way)
    }

    #[inline(always)]
    fn would_overtake_reads(self, account: &Account, next: &Next) -> bool {
        self.stream.rma.keeps_order
            && next.way != Way::Read
            && !account.reads.is_zero()
            && overlap(&account.read, &next.offsets)
    }

    /// Whether the operation must wait for RMA before it starts.
    #[inline(always)]
    pub(super) fn would_overtake_rma(self, net: &Net, account: &Account, next: &Next) -> bool {
        self.would_overtake_writes(net, account, next) || self.would_overtake_reads(account, next)
    }

    /// Whether RMA must wait for the context's messages before it starts.
    #[inline(always)]
    pub(super) fn would_overtake_messages(self, net: &Net, account: &mut Account, next: &Next) -> bool {
        let fences = self.stream.fences();
        if !(next.is_flag || self.stream.rma.keeps_order || account.messages_clear_at != fences) {
            return false;
        }
        // A neighbour, which only the provider's atomics reach this way, has carried out its messages already.
        let has_unsettled = self.net().is_some() && self.stream.has_unsettled(net, self.pe);
        if !has_unsettled {
            account.messages_clear_at = fences;
        }
        has_unsettled
    }

    /// Waits for all that the operation must follow and could overtake.
    #[inline(never)]
    pub(super) fn make_way(self, net: &Net, next: &Next) {
        let fences = self.stream.fences();
        let (writes, reads, messages) = self.with_account(net, |account| {
            let messages = next.way != Way::Message && self.would_overtake_messages(net, account, next);
            (self.would_overtake_writes(net, account, next), self.would_overtake_reads(account, next), messages)
        });
        if writes || reads || messages {
            let mut awaited = Awaited::default();
            if messages {
                awaited.receipts.extend(self.stream.receipt(net, self.pe));
            }
            self.with_account(net, |account| awaited.add(net, self.pe, account, writes, reads));
            awaited.wait(self.runtime);
        }
        if messages {
            self.with_account(net, |account| account.messages_clear_at = fences);
        }
    }

    /// Comes before each message of the context. Unless RMA is under way that the message might overtake, it is one test.
    #[inline(always)]
    pub(super) fn before_message(self, message: &ActiveMessage) {
        if self.stream.rma.holds_messages() {
            std::hint::cold_path();
            let offsets = match *message {
                ActiveMessage::Put { offset, len, .. }
                | ActiveMessage::Get { offset, len, .. }
                | ActiveMessage::Atomic { offset, width: len, .. } => offset..offset + len,
                // Whoever sends a section has made way for all its bytes.
                _ => return,
            };
            self.before_messages(offsets);
        }
    }

    /// As `before_message`, for any number that lie within these offsets.
    #[inline(never)]
    pub fn before_messages(self, offsets: Range<usize>) {
        let (ledger, next) = (&self.stream.rma, Next { way: Way::Message, offsets, is_flag: false });
        if ledger.holds_messages()
            && let Some(net) = self.net()
            && ledger.with_existing(self.pe, |account| self.would_overtake_rma(net, account, &next)) == Some(true)
        {
            self.make_way(net, &next);
        }
    }
}

/// What an operation leaves for later ones to wait for.
impl Remote<'_> {
    /// Comes before each write or provider's atomic of the context starts.
    #[inline(always)]
    pub(super) fn book_write(self, net: &Net, account: &mut Account, offsets: Range<usize>, is_loose: bool) {
        if account.has_writes() {
            (account.written, account.is_loose) = (cover(&account.written, offsets), account.is_loose || is_loose);
        } else {
            (account.written, account.is_loose, account.oldest_write) = (offsets, is_loose, self.stream.fences());
        }
        self.stream.rma.open(!self.follows_writes(net, account, Way::Message));
    }

    /// Comes after a write has started on the account's own lane.
    #[inline(always)]
    pub(super) fn note_written(net: &Net, account: &mut Account, offset: usize) {
        if proves_by_reading(net) {
            (account.proof, account.last_write) = (Proof::Read, offset);
        }
    }

    /// Comes before each read starts that a quiet must complete.
    #[inline(always)]
    pub(super) fn book_read(self, account: &mut Account, offsets: Range<usize>) {
        account.read = if account.reads.is_zero() { offsets } else { cover(&account.read, offsets) };
        self.stream.rma.open(false);
    }

    /// Whether a blocking put from its caller's buffer goes ahead. Unless a quiet is about to wait for the delivery
    /// anyway, the put need not, where a request behind it can stand for that.
    pub(super) fn goes_ahead(self, net: &Net) -> bool {
        let expects_quiet = |account: &mut Account| {
            if matches!(account.proof, Proof::None) {
                account.proof = Proof::Guessed;
            }
            account.quiet_guess.guess()
        };
        net.delivery() == Delivery::Ordered && !self.with_account(net, expects_quiet)
    }

    /// Sees to it that the next quiet proves the writes just started, which `writes` counts.
    pub(super) fn follow_writes(self, net: &Net, went_ahead: bool, writes: &Counter) {
        if proving(net) == Proving::Request && !net.order().send_after_write {
            wait::progress_until(self.runtime, writes.drain());
        }
        if went_ahead || proving(net) == Proving::Request {
            self.with_account(net, |account| {
                account.proof = Proof::Request(net.next_request(self.pe, went_ahead));
                self.stream.rma.open(!self.follows_writes(net, account, Way::Message));
            });
        }
        // What comes next is often the flag for these writes, and costs little beside them.
        self.stream.hurry(net);
    }

    /// Has `writes`, which counts the writes just started, fall only once they are in place.
    pub(super) fn prove_in(self, net: &Net, writes: &Counter) {
        match proving(net) {
            Proving::Completion => {}
            Proving::Read => self.with_account(net, |account| read_behind(net, self.pe, account, Some(writes))),
            Proving::Request => Self::quiet_pes(self.runtime, self.stream, [self.pe]),
        }
    }
}

/// A key that is gone belonged to a block that has been freed, so the writes have been seen to be in place.
#[inline]
fn read_behind(net: &Net, pe: usize, account: &mut Account, counter: Option<&Counter>) {
    if let Some(remote) = account.address(net, pe, account.last_write, 1) {
        net.read_behind(Path { pe, lane: account.lane, counter: counter.unwrap_or(&account.writes) }, remote);
    }
    account.proof = Proof::None;
}

/// Starts what proves the account's writes. They are in place once its counter is zero and any receipt is settled.
#[inline]
fn ask_for_proof(net: &Net, pe: usize, account: &mut Account) -> Option<Receipt> {
    match account.proof {
        Proof::None => {}
        Proof::Guessed => {
            account.quiet_guess.learn(true);
            account.proof = Proof::None;
        }
        Proof::Read => read_behind(net, pe, account, None),
        Proof::Request(number) => {
            account.quiet_guess.learn(true);
            account.proof = Proof::Asked(net.confirmation(pe, number));
        }
        Proof::Asked(_) => {}
    }
    if let Proof::Asked(receipt) = &account.proof { Some(receipt.clone()) } else { None }
}

/// Some of a context's operations.
#[derive(Default)]
struct Awaited {
    receipts: Vec<Receipt>,
    counters: Vec<Counter>,
    lane: Option<&'static Lane>,
}

impl Awaited {
    fn add(&mut self, net: &Net, pe: usize, account: &mut Account, writes: bool, reads: bool) {
        if writes {
            self.receipts.extend(ask_for_proof(net, pe, account));
        }
        let counters = [(writes, &account.writes), (reads, &account.reads)];
        self.counters
            .extend(counters.into_iter().filter(|(is_wanted, c)| *is_wanted && !c.is_zero()).map(|(_, c)| c.clone()));
        self.lane = account.lane;
    }

    fn wait(self, runtime: &Runtime) {
        self.counters.iter().for_each(|counter| await_rma(runtime, self.lane, counter.drain()));
        await_receipts(runtime, self.receipts);
    }
}

#[inline]
fn await_receipts(runtime: &Runtime, mut receipts: Vec<Receipt>) {
    wait::progress_until(runtime, || {
        while receipts.pop_if(|receipt| hang::reply(None, receipt.pe, receipt.is_settled())).is_some() {}
        receipts.is_empty()
    });
}

/// Write, then tell the target.
impl Remote<'_> {
    /// Calls `tell`, which sends the PE a tagged message, once that will find the announced `writes` in place.
    #[inline]
    pub fn tell_after(self, writes: &Counter, tell: impl FnOnce()) {
        if !self.can_tell_now(writes) {
            wait::progress_until(self.runtime, writes.drain());
        }
        tell();
    }

    /// Whether `tell_after` would not wait. A sender with other writes to start does those first if it would.
    pub fn can_tell_now(self, writes: &Counter) -> bool {
        writes.is_zero() || !writes.is_loose()
    }
}

/// Fence and quiet.
impl Remote<'_> {
    #[inline]
    pub fn fence(runtime: &Runtime, stream: &Stream) {
        Self::book_solo(runtime, stream);
        stream.count_fence();
        stream.rma.note_fence(stream.is_by_host());
        if runtime.provider_atomics
            && stream.rma.is_open()
            && let Some(net) = &runtime.net
        {
            // An atomic may be on its way to a neighbour, and what follows it there is a plain store.
            complete_rma(runtime, net, stream, Vec::new());
        }
    }

    /// Completes the stream's messages and RMA.
    #[inline(never)]
    pub fn quiet(runtime: &Runtime, stream: &Stream) {
        let Some(net) = &runtime.net else { return };
        Self::book_solo(runtime, stream);
        let has_messages = stream.has_messages();
        let receipts = if has_messages { stream.receipts(net) } else { Vec::new() };
        if stream.rma.is_open() {
            complete_rma(runtime, net, stream, receipts);
        } else {
            await_receipts(runtime, receipts);
        }
        if has_messages {
            stream.tidy(net);
        }
    }

    /// Completes the stream's messages and RMA for `pes`, and waits for no other PE.
    #[inline(never)]
    pub fn quiet_pes(runtime: &Runtime, stream: &Stream, pes: impl IntoIterator<Item = usize>) {
        let Some(net) = &runtime.net else { return };
        Self::book_solo(runtime, stream);
        let (mut awaited, has_messages, is_open) = (Awaited::default(), stream.has_messages(), stream.rma.is_open());
        for pe in pes {
            if has_messages {
                awaited.receipts.extend(stream.receipt(net, pe));
            }
            if is_open {
                stream.rma.with_existing(pe, |account| awaited.add(net, pe, account, true, true));
            }
        }
        // Tidying walks all the open targets, which a loop of quiets over many targets must not do each time.
        let covers_most = has_messages && 2 * awaited.receipts.len() >= stream.open_targets(net);
        awaited.wait(runtime);
        if covers_most {
            stream.tidy(net);
        }
        if is_open {
            stream.rma.close();
        }
    }
}

/// Waits for all the stream's RMA, and for the `receipts`.
#[inline]
fn complete_rma(runtime: &Runtime, net: &Net, stream: &Stream, mut receipts: Vec<Receipt>) {
    let lane = stream.rma.each_unproved(|pe, account| receipts.extend(ask_for_proof(net, pe, account)));
    await_rma(runtime, lane, stream.rma.all.drain());
    if !receipts.is_empty() {
        await_receipts(runtime, receipts);
    }
    stream.rma.close();
}
