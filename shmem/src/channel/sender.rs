//! Sending during an exchange.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;
use shmem_core::Src;
use shmem_core::channel::{Channel, Group, Shortcut};

use crate::team::no_such_pe;
use crate::tools::enter;

/// Sends messages during an [exchange](crate::Channel::exchange). Its calls are also where this PE's handlers run.
///
/// A handler's own sender never waits. If what it sends piles up, the handler gets no more messages for a while.
pub struct Sender<'a, 'job, M: ?Sized> {
    shortcut: Shortcut<'a>,
    channel: &'a Channel,
    group: Group<'a>,
    job: PhantomData<&'job ()>,
    message: PhantomData<fn(&M)>,
}

impl<M: Pod> Sender<'_, '_, M> {
    /// Queues a message for a member, which may be this PE. It leaves when its batch is full or flushed.
    ///
    /// # Panics
    /// If there is no such member.
    #[inline(always)]
    #[track_caller]
    pub fn send(&mut self, pe: usize, message: M) {
        if !self.shortcut.try_send(pe, Src::of(&[message])) {
            std::hint::cold_path();
            // A copy of its own keeps the message in registers on the way above.
            send(self.channel, self.group, pe, Src::of(&[message]));
        }
    }
}

impl<T: Pod> Sender<'_, '_, [T]> {
    /// As [`send`](Sender::send), for a copy of a slice of any length.
    #[inline(always)]
    #[track_caller]
    pub fn send_slice(&mut self, pe: usize, message: &[T]) {
        if !self.shortcut.try_send(pe, Src::of(message)) {
            send(self.channel, self.group, pe, Src::of(message));
        }
    }
}

#[inline(never)]
#[track_caller]
fn send(channel: &Channel, group: Group, pe: usize, message: Src) {
    if channel.try_send(pe, message) {
        return;
    }
    if pe >= channel.size() {
        no_such_pe(pe, channel.size());
    }
    let (routine, _call) = enter(&"Sender::send");
    if channel.send(routine, pe as i32, message) {
        group.make_room(routine, channel);
    }
}

impl<'a, M: ?Sized> Sender<'a, '_, M> {
    #[inline]
    pub(super) fn new(channel: &'a Channel, group: Group<'a>) -> Self {
        Self { shortcut: channel.shortcut(), channel, group, job: PhantomData, message: PhantomData }
    }

    /// Sends every queued message now.
    #[track_caller]
    pub fn flush(&mut self) {
        let (routine, _call) = enter(&"Sender::flush");
        self.group.flush(routine, self.channel);
    }

    /// Handles the messages that have arrived. A member that computes for long lets its senders go on with this. A handler
    /// is never run inside itself.
    #[track_caller]
    pub fn poll(&mut self) {
        let (routine, _call) = enter(&"Sender::poll");
        self.group.poll(routine, self.channel);
    }
}

impl<M: ?Sized> fmt::Debug for Sender<'_, '_, M> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Sender").field("channel", &self.channel.serial()).finish_non_exhaustive()
    }
}
