//! Sending. Every wait here handles the messages that arrive meanwhile, so members cannot block each other.

use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;
use shmem_core::{Routine, wait};

use super::link::Link;
use crate::team::no_such_pe;
use crate::tools::enter;

/// Looking for mail costs a load for each member, so large teams look once in several batches.
const MEMBERS_PER_BATCH: usize = 32;

/// What a member does with incoming messages. It is called for whole batches, so its handler is inlined.
pub trait Receiver<M> {
    fn drain(&mut self, link: &mut Link<M>);

    /// Whether `drain` has work on another link.
    fn has_other_mail(&self) -> bool {
        false
    }
}

/// Sends messages during an [exchange](crate::Channel::exchange). Its calls are also where this PE's handlers run.
pub struct Sender<'a, 'job, M> {
    link: &'a mut Link<'job, M>,
    receiver: &'a mut dyn Receiver<M>,
    batches_unpolled: usize,
}

impl<'a, 'job, M: Pod> Sender<'a, 'job, M> {
    pub(super) fn new(link: &'a mut Link<'job, M>, receiver: &'a mut dyn Receiver<M>) -> Self {
        Self { link, receiver, batches_unpolled: 0 }
    }

    /// Queues a message for a member, which may be this PE. It leaves when its batch is full or flushed.
    ///
    /// # Panics
    /// If there is no such member.
    #[inline(always)]
    #[track_caller]
    pub fn send(&mut self, pe: usize, message: M) {
        match self.link.outboxes.get_mut(pe) {
            Some(outbox) if outbox.len() < outbox.capacity() => outbox.push(message),
            _ => self.send_in_new_batch(pe, message),
        }
    }

    #[cold]
    #[track_caller]
    fn send_in_new_batch(&mut self, pe: usize, message: M) {
        if pe >= self.link.pes() {
            no_such_pe(pe, self.link.pes());
        }
        self.post(pe);
        self.batches_unpolled += 1;
        if self.batches_unpolled * MEMBERS_PER_BATCH >= self.link.pes() {
            self.batches_unpolled = 0;
            self.receiver.drain(self.link);
        }
        let (batch_len, outbox) = (self.link.batch_len(), &mut self.link.outboxes[pe]);
        outbox.reserve_exact(batch_len);
        outbox.push(message);
    }

    /// Sends every queued message now.
    pub fn flush(&mut self) {
        self.link.intake.peers().for_each(|pe| self.post(pe));
    }

    /// Handles the messages that have arrived. A member that computes for long lets its senders go on with this.
    pub fn poll(&mut self) {
        wait::idle(Routine(&"Sender::poll"));
        self.receiver.drain(self.link);
    }

    fn post(&mut self, pe: usize) {
        if !self.link.outboxes[pe].is_empty() {
            self.drain_until(|link| link.has_room(pe));
            self.link.post(pe);
        }
    }

    /// Returns when every member has stopped sending, and every message has been handled.
    pub(super) fn finish(mut self) {
        self.flush();
        self.link.intake.peers().for_each(|pe| self.drain_until(|link| link.unhandled(pe) == 0));
        for round in self.link.start_meeting() {
            self.link.arrive(round);
            self.drain_until(|link| link.has_met(round));
        }
        // A handler of the other channel may have set some of ours aside since the last drain.
        self.drain_until(|link| !link.intake.has_mail());
    }

    fn drain_until(&mut self, done: impl Fn(&Link<M>) -> bool) {
        while !done(self.link) {
            let (routine, _call) = enter(&"Channel::exchange");
            self.link.intake.is_sender_waiting.store(true, Relaxed);
            wait::until(routine, || done(self.link) || self.link.intake.has_mail() || self.receiver.has_other_mail());
            self.link.intake.is_sender_waiting.store(false, Relaxed);
            self.receiver.drain(self.link);
        }
    }
}
