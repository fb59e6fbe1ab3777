//! Channels that are served together, and every wait of theirs. Each wait runs handlers, so members cannot block each other.

use std::sync::atomic::Ordering::Relaxed;

use scopeguard::defer;

use super::Channel;
use super::batch::{self, Header, LAST_PART, PART, Run};
use super::flow::Pressure;
use super::wave::Step;
use crate::rma::wait;
use crate::runtime::Runtime;
use crate::team::await_partner;
use crate::tuning::MESSAGES_BETWEEN_LOOKS;
use crate::{Ctx, Routine, Signature};

/// A channel with its handler.
pub trait Receiver {
    fn channel(&self) -> &Channel;

    /// Handles messages from the member `from`. It is never called inside itself, and must not unwind.
    fn handle(&self, group: Group, from: usize, run: Run);
}

/// Channels of one team, at least one, whose handlers may send on each other. All members group the same ones.
#[derive(Clone, Copy)]
pub struct Group<'a>(pub &'a [&'a dyn Receiver]);

impl<'a> Group<'a> {
    fn channels(self) -> impl Iterator<Item = &'a Channel> {
        self.0.iter().map(|receiver| receiver.channel())
    }

    fn is_in_handler(self) -> bool {
        self.channels().any(|channel| channel.is_in_handler.get())
    }

    /// Handles what has arrived, and returns once all full batches have left. A handler's call does nothing, as the batches
    /// that it would wait for may lie behind its own.
    pub fn make_room(self, routine: Routine, channel: &Channel) {
        if !self.is_in_handler() {
            let (runtime, signature) = (channel.runtime(routine), Signature::send_on_channel(channel.serial));
            loop {
                let has_served = self.serve(routine, runtime);
                let Some(pe) = self.creditor() else { return };
                if !has_served {
                    self.await_batches(routine, runtime, signature, pe, || false);
                }
            }
        }
    }

    /// Sends every message of the channel now.
    pub fn flush(self, routine: Routine, channel: &Channel) {
        channel.runtime(routine);
        channel.flush(routine);
        if channel.flow().creditor().is_some() {
            self.make_room(routine, channel);
        }
    }

    /// Handles what has arrived, for a program that computes or waits in a loop of its own.
    pub fn poll(self, routine: Routine, channel: &Channel) {
        let runtime = channel.runtime(routine);
        self.attending(|| wait::idle(routine));
        self.serve(routine, runtime);
    }

    /// Returns when every member is here and all messages of the group are handled, with the default context complete. The
    /// members name the same channel, in the same kind of call. No handler may call it.
    pub fn finish(self, routine: Routine, channel: &Channel, kind: fn(usize) -> Signature) {
        assert!(!self.is_in_handler(), "a handler does not finish its channel");
        let (runtime, signature) = (channel.runtime(routine), kind(channel.serial));
        // Flushing only when there is nothing to handle keeps the batches of handlers' messages full.
        let advance = || self.serve(routine, runtime) || self.flush_all(routine);
        loop {
            loop {
                while advance() {}
                let Some(pe) = self.creditor() else { break };
                self.await_batches(routine, runtime, signature, pe, || false);
            }
            Ctx::DEFAULT.complete(runtime);
            let count = self.channels().map(|channel| channel.flow().tally.cut()).fold(0, u64::wrapping_add);
            if self.sum(routine, channel, signature, count, &advance) == 0 {
                return self.channels().for_each(|channel| channel.flow().begin_next_round());
            }
        }
    }

    /// One wave.
    fn sum(
        self,
        routine: Routine,
        channel: &Channel,
        signature: Signature,
        mut sum: u64,
        advance: &dyn Fn() -> bool,
    ) -> u64 {
        let (runtime, call) = (channel.runtime(routine), signature.pack().0);
        let receive = |rank: usize| {
            let (pe, mut message) = (channel.routes.members.pe(rank), None);
            loop {
                if let Some(message) = message.take().or_else(|| runtime.take_message(pe, channel.id)) {
                    let [theirs, sum]: [u64; 2] = bytemuck::pod_read_unaligned(&message.data);
                    if theirs != call {
                        super::report_mismatch(routine, signature, pe, Signature::unpack(theirs));
                    }
                    return sum;
                }
                if !advance() {
                    self.await_batches(routine, runtime, signature, self.creditor().unwrap_or(pe), || {
                        message = runtime.match_queue.take(pe, channel.id);
                        message.is_some()
                    });
                }
            }
        };
        for &step in &channel.steps {
            match step {
                Step::Send(rank) => {
                    channel.flow().remote(routine, rank).send_tagged(channel.id, 0, bytemuck::bytes_of(&[call, sum]))
                }
                Step::Add(rank) => sum = sum.wrapping_add(receive(rank)),
                Step::Take(rank) => sum = receive(rank),
            }
        }
        sum
    }

    fn flush_all(self, routine: Routine) -> bool {
        let flush = |channel: &Channel| channel.flush(routine) | channel.flow().flush_relayed(routine);
        self.channels().fold(false, |any, channel| flush(channel) | any)
    }

    /// A PE whose credits this one waits for.
    fn creditor(self) -> Option<usize> {
        self.channels().find_map(|channel| channel.flow().creditor().map(|rank| channel.routes.members.pe(rank)))
    }

    /// Keeps the waits in `work` from setting the group's batches aside.
    fn attending(self, work: impl FnOnce()) {
        let set =
            |is_attended| self.channels().for_each(|channel| channel.shared.is_attended.store(is_attended, Relaxed));
        // The handler that is running may be waiting for a sender that its own channel holds up.
        set(!self.is_in_handler());
        defer!(set(false));
        work()
    }

    /// Waits for a batch, a credit or `is_done`. The call as a whole cannot end without `pe`.
    fn await_batches(
        self,
        routine: Routine,
        runtime: &Runtime,
        call: Signature,
        pe: usize,
        mut is_done: impl FnMut() -> bool,
    ) {
        self.attending(|| {
            let has_news = || {
                runtime.mailbox.serve();
                self.channels().any(Channel::has_news) || is_done()
            };
            await_partner(runtime, routine, call, pe, has_news)
                .unwrap_or_else(|departed| departed.end_job(routine, None))
        })
    }

    fn pressure(self) -> Pressure {
        if self.channels().any(|channel| channel.flow().is_clogged()) {
            return self.channels().map(|channel| channel.flow().pressure()).max().unwrap_or_default();
        }
        self.channels().for_each(|channel| channel.flow().feeds_clog = false);
        Pressure::default()
    }

    /// Relays and handles what has arrived and is not held back. Returns whether it did anything, and so must look again.
    fn serve(self, routine: Routine, runtime: &Runtime) -> bool {
        if let Some(net) = &runtime.net {
            net.poll();
        }
        runtime.mailbox.serve();
        let mut has_served = self.channels().fold(false, |any, channel| channel.attend(routine) | any);
        let mut pressure = self.pressure();
        for &receiver in self.0 {
            let channel = receiver.channel();
            while channel.routes.is_by_host() && channel.flow().relay(routine, pressure) {
                (has_served, pressure) = (true, self.pressure());
            }
            if channel.routes.is_by_host() && channel.flow().is_flush_due {
                has_served |= channel.flow().flush_relayed(routine);
                pressure = self.pressure();
            }
            // What comes meanwhile is left for the next call, or a busy receiver would never get back to its program.
            let turns = if channel.is_in_handler.get() { 0 } else { channel.flow().to_handle() + 1 };
            for _ in 0..turns {
                let is_held = pressure.holds_back() && channel.flow().feeds_clog;
                if is_held || !self.handle_batch(routine, receiver) {
                    break;
                }
                (has_served, pressure) = (true, self.pressure());
            }
        }
        if pressure != Pressure::default() {
            self.channels().for_each(|channel| channel.flow().tell_pressure(routine, pressure));
        }
        has_served
    }

    /// Handles the oldest batch, or as much of it as feeds no clog. Returns whether there was one.
    fn handle_batch(self, routine: Routine, receiver: &dyn Receiver) -> bool {
        let channel = receiver.channel();
        let next = || Some((channel.flow().next_to_handle(routine)?, Header::LEN..Header::LEN, None));
        let Some((batch, mut unread, mut head)) = channel.interrupted.take().or_else(next) else { return false };
        let (all, header) = (batch.get(), Header::of(batch.get()));
        let clogs = || self.channels().map(|channel| channel.clogs.get()).fold(0, u64::wrapping_add);
        let (clogs_before, mut between_looks, mut allowance) = (clogs(), 1, 1);
        channel.is_in_handler.set(true);
        while unread.start < all.len() {
            let current = head.take().unwrap_or_else(|| {
                let (head, bytes) = Run::read(all, &mut unread.end);
                unread.start = unread.end - bytes.len();
                head
            });
            let (from, len) =
                (if header.is_relayed != 0 { current.rank } else { header.from } as usize, current.len.into());
            let (mut bytes, stride) = (&all[unread.clone()], batch::stride(len));
            if len >= LAST_PART {
                channel.parts.borrow_mut().entry(from).or_default().extend(bytes);
                if len != PART {
                    let whole = channel.parts.borrow_mut().remove(&from).expect("it has just been extended");
                    let len = whole.get().len();
                    receiver.handle(self, from, Run { len, stride: len, bytes: whole.get() });
                }
            } else {
                if bytes.len() > stride * between_looks {
                    (bytes, head) = (&bytes[..stride * between_looks], Some(current));
                }
                receiver.handle(self, from, Run { len, stride, bytes });
            }
            unread.start += bytes.len();
            allowance = if bytes.len() > stride { 0 } else { allowance - 1 };
            if allowance == 0 {
                if clogs() != clogs_before {
                    break;
                }
                between_looks = (2 * between_looks).min(MESSAGES_BETWEEN_LOOKS);
                allowance = between_looks;
            }
        }
        channel.is_in_handler.set(false);
        let mut flow = channel.flow();
        flow.feeds_clog |= clogs() != clogs_before;
        if unread.start < all.len() {
            channel.interrupted.set(Some((batch, unread, head)));
        } else {
            flow.note_handled(batch);
        }
        true
    }
}
