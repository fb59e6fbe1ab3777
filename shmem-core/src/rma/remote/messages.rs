//! Sends active messages: through the context's stream to another host, and through the mailbox to a neighbour.

use super::Remote;
use crate::data::buffer::Src;
use crate::data::pieces::pieces;
use crate::event::hang;
use crate::net::{ActiveMessage, Net, Outgoing};
use crate::rma::wait;

impl Remote<'_> {
    /// Has the PE carry out a message, by the next quiet.
    #[inline(always)]
    pub unsafe fn post(self, message: ActiveMessage) {
        // SAFETY: the caller's promise.
        self.push(unsafe { Outgoing::new(message) }, false)
    }

    /// As `post`. With `more`, the message waits for another, which the caller posts straight away.
    #[inline(always)]
    pub(super) fn push(self, message: Outgoing, more: bool) {
        self.before_message(&message);
        if !self.net().is_some_and(
            #[inline(always)]
            |net| self.stream.try_push(net, self.pe, &message, more),
        ) {
            self.push_slowly(message.for_call(), more);
        }
    }

    #[cold]
    fn push_slowly(self, message: Outgoing, more: bool) {
        match self.net() {
            Some(net) => self.until_taken(net, || self.stream.try_push(net, self.pe, &message, more).then_some(())),
            None => self.call_neighbour(&message),
        }
    }

    /// Has the PE carry out a message, and waits for that.
    #[inline(always)]
    pub unsafe fn call(self, message: ActiveMessage) {
        // SAFETY: the caller's promise; a destination stays valid because we wait.
        self.send_and_wait(unsafe { Outgoing::new(message) }.for_call())
    }

    fn send_and_wait(self, message: Outgoing) {
        let Some(net) = self.net() else { return self.call_neighbour(&message) };
        self.before_message(&message);
        let receipt = self.until_taken(net, || self.stream.try_call(net, self.pe, &message));
        wait::progress_until(self.runtime, || self.replies(receipt.is_settled()));
    }

    /// Repeats `attempt` until the stream takes its message. A stream that is changing the way that its batches go takes
    /// none until all that went the old way is complete.
    fn until_taken<T>(self, net: &Net, mut attempt: impl FnMut() -> Option<T>) -> T {
        loop {
            let taken_or_change = || attempt().map(Ok).or_else(|| self.stream.begin_change(net).map(Err));
            match wait::progress_until_some(self.runtime, taken_or_change) {
                Ok(taken) => return taken,
                Err(change) => {
                    Self::quiet(self.runtime, self.stream);
                    self.stream.finish_change(net, change);
                }
            }
        }
    }

    fn call_neighbour(self, message: &Outgoing) {
        let posted = self.runtime.mailbox.post(self.routine, self.slot(), message);
        self.runtime.space.control(self.slot()).service.ring();
        wait::progress_until(self.runtime, || self.replies(posted.is_done()));
        posted.deliver();
    }

    /// For the condition of a wait for this PE, so that a hang report can name it.
    #[inline(always)]
    pub(super) fn replies(self, has_come: bool) -> bool {
        hang::reply(Some(self.routine), self.pe, has_come)
    }

    fn slot(self) -> usize {
        self.runtime.placement.slot_of(self.pe).expect("the PE is a neighbour")
    }

    /// Sends a message at once, outside any context. A neighbour carries it out only when it looks for tagged messages.
    pub fn notify(self, message: Outgoing) {
        let runtime = self.runtime;
        match self.net() {
            Some(net) => drop(wait::progress_until_some(runtime, || net.try_send(self.pe, &message))),
            None => runtime.mailbox.abandon(runtime.mailbox.post(self.routine, self.slot(), &message)),
        }
    }

    /// Sends data to the PE's match queue, in as many tagged messages as it takes. Each carries `word`.
    pub fn send_tagged(self, tag: u64, word: u64, data: &[u8]) {
        self.send_stamped(tag, word, 0, Src::of(data))
    }

    /// As `send_tagged`, for a collective call.
    pub fn send_stamped(self, tag: u64, word: u64, stamp: u64, data: Src) {
        for (start, len) in pieces(data.len(), self.max_data()).chain(data.is_empty().then_some((0, 0))) {
            self.notify(Outgoing::tagged(tag, word, stamp, data.part(start, len)));
        }
    }
}
