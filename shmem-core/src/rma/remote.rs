//! Operations on memory that is not mapped here, and the choice between active messages and RMA.
//!
//! | Operation | Route |
//! |---|---|
//! | A long put or get | RMA, in `long` |
//! | A small one that is alone, where the adapter carries out RMA | RMA, in `lone`, or in `solo` if nothing else is open |
//! | Anything else | An active message, in `messages` |
//!
//! `completion` keeps the routes in order, and completes them.
#![expect(unsafe_code)]

mod completion;
mod lone;
mod long;
mod messages;
pub mod solo;

use self::completion::{Next, Way};
use crate::Routine;
use crate::data::atomic::Atomic;
use crate::data::pieces::pieces;
use crate::net::{ActiveMessage, Net, Outgoing, Stream};
use crate::runtime::Runtime;
use crate::tuning::MAX_MAILBOX_DATA;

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

    #[inline(always)]
    pub unsafe fn put(self, offset: usize, source: *const u8, len: usize, when: Return) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.net() {
                Some(net) if net.is_long(len) => self.put_by_rma(net, offset, source, len, when),
                Some(net) if net.is_direct() && self.try_put_alone(net, offset, source, len) => {}
                None if len > MAX_MAILBOX_DATA => self.post_in_batches(false, offset, source.cast_mut(), len),
                _ => self.post(ActiveMessage::Put { offset, data: source, len }),
            }
        }
    }

    /// A put, and then `update` of the `width` bytes at `flag`. Where writes keep their order, a lone put or a long one
    /// is followed by a write that sets the flag. Otherwise a put that fits in a batch travels there with its signal, so
    /// that nothing waits for the one before it sends the other.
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
            let Some(net) = self.net().filter(|_| self.batches_atomics()) else {
                self.put(offset, source, len, when);
                Self::fence(self.runtime, self.stream);
                return signal();
            };
            // An adapter stores an aligned word whole, which is as atomic against a processor as a swap is.
            let value = match update {
                Atomic::Swap(value) if completion::writes_flags(net) => Some(value),
                _ => None,
            };
            if len > net.max_data() || value.is_some() && net.is_long(len) {
                self.put_by_rma(net, offset, source, len, when);
            } else if !(value.is_some() && self.try_put_alone(net, offset, source, len)) {
                self.push(Outgoing::new(ActiveMessage::Put { offset, data: source, len }), true);
                return signal();
            }
            if let Some(value) = value {
                let (wide, narrow) = (value.to_ne_bytes(), (value as u32).to_ne_bytes());
                if self.try_write_flag(net, flag, if width == wide.len() { &wide } else { &narrow }) {
                    return;
                }
            }
            self.make_way(net, &Next { way: Way::Message, offsets: flag..flag + width, is_flag: true });
            signal();
        }
    }

    #[inline(always)]
    pub unsafe fn get(self, dest: *mut u8, offset: usize, len: usize, when: Return) {
        let message = ActiveMessage::Get { offset, into: dest, len };
        // SAFETY: the caller's promise.
        unsafe {
            match self.net() {
                Some(net) if net.is_long(len) => self.get_by_rma(net, dest, offset, len, when),
                Some(net) if net.is_direct() && self.try_get_alone(net, dest, offset, len, when) => {}
                None if len > MAX_MAILBOX_DATA => self.post_in_batches(true, offset, dest, len),
                _ if when == Return::Blocking => self.call(message),
                _ => self.post(message),
            }
        }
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

    /// Posts a get or else a put, in as many messages as it takes.
    #[inline(never)]
    unsafe fn post_in_batches(self, is_get: bool, offset: usize, local: *mut u8, total: usize) {
        for (start, len) in pieces(total, self.max_data()) {
            let (offset, local) = (offset + start, local.wrapping_add(start));
            let get = ActiveMessage::Get { offset, into: local, len };
            // SAFETY: the caller's promise.
            unsafe { self.post(if is_get { get } else { ActiveMessage::Put { offset, data: local, len } }) }
        }
    }
}
