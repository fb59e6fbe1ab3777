//! One small operation at a time that passes by the port's queues, for a caller that will poll for it alone.
//!
//! It has a context and a buffer that last for ever, so it needs no token. A caller that cannot go on polling gives it
//! one with [`Port::bequeath_express`], and it then ends like any other operation.

use std::mem::MaybeUninit;

use libfabric_sys::*;

use super::Port;
use crate::buffers::Pool;
use crate::{Buffer, Completion, Endpoint, Error, OpContext, RmaAddress, leaks};

/// The longest express operation.
pub const MAX_EXPRESS_LEN: usize = 512;

pub struct Express<T> {
    /// Never freed, as the provider may hold it until the process ends.
    context: *mut OpContext,
    buffer: Buffer,
    /// The peer of the operation that is under way, if one is.
    peer: Option<usize>,
    /// Its token, and where the data that it reads goes.
    heir: Option<(T, *mut [u8])>,
}

impl<T> Express<T> {
    pub(super) fn new(pool: &mut Pool, endpoint: &mut Endpoint) -> Result<Self, Error> {
        // The pool's shortest buffers are long enough, even where its owner asks for nothing as long.
        let buffer = pool.take(endpoint, 1)?;
        assert!(buffer.byte_len() >= MAX_EXPRESS_LEN);
        Ok(Self { context: Box::into_raw(Box::default()), buffer, peer: None, heir: None })
    }

    #[inline]
    pub(super) fn has(&self, context: *mut OpContext) -> bool {
        self.context == context
    }
}

impl<T> Port<T> {
    /// Has `post` give the provider the express operation, unless that would overtake another. The usual way then
    /// reports any error.
    #[inline(always)]
    fn post_express(&mut self, peer: usize, post: impl FnOnce(&mut Self, fi_addr_t) -> bool) -> bool {
        let is_posted = self.express.peer.is_none()
            && self.transmit_room > 0
            && !self.has_backlog()
            && !self.is_holding
            && post(self, self.peers[peer].address.0);
        if is_posted {
            (self.express.peer, self.transmit_room) = (Some(peer), self.transmit_room - 1);
        }
        is_posted
    }

    /// Starts a write that completes when it is delivered, if the provider takes it now. The data is free on return.
    #[inline(always)]
    pub fn express_write(&mut self, peer: usize, data: &[u8], remote: RmaAddress) -> bool {
        (1..=MAX_EXPRESS_LEN).contains(&data.len())
            && self.post_express(
                peer,
                #[inline(always)]
                |Self { endpoint, express: Express { context, buffer, .. }, .. }, to| {
                    let (to, copy) = (crate::Address(to), buffer.local(data.len()));
                    // SAFETY: no other operation has the context or the buffer, which stay in place.
                    let posted = unsafe {
                        if data.len() <= endpoint.limits().max_inject {
                            endpoint.inject(to, data, remote, true, *context)
                        } else {
                            copy.ptr.copy_from_nonoverlapping(data.as_ptr(), data.len());
                            endpoint.write(to, copy, remote, true, *context)
                        }
                    };
                    matches!(posted, Ok(true))
                },
            )
    }

    /// Starts a read for `express_data`, if the provider takes it now.
    #[inline(always)]
    pub fn express_read(&mut self, peer: usize, len: usize, RmaAddress { address, key }: RmaAddress) -> bool {
        len <= MAX_EXPRESS_LEN
            && self.post_express(
                peer,
                #[inline(always)]
                |port, to| {
                    let (Express { context, buffer, .. }, ep) = (&port.express, port.endpoint.objects.ep);
                    let into = buffer.local(0);
                    // SAFETY: no other operation has the context or the buffer, which is long enough. Both stay in place.
                    unsafe { fi_read(ep, into.ptr.cast(), len, into.descriptor, to, address, key, context.cast()) == 0 }
                },
            )
    }

    /// Whether the caller's express operation is still under way. Any poll may have completed it.
    #[inline(always)]
    pub fn is_express_pending(&self) -> bool {
        self.express.peer.is_some()
    }

    /// Polls until the express operation completes, and returns whether it has. It gives up when `may_go_on` says so or
    /// anything else completes. Call `poll` then.
    #[inline(always)]
    pub fn await_express(&mut self, mut may_go_on: impl FnMut() -> bool) -> bool {
        let (queue, mut entry) = (self.endpoint.objects.cq, MaybeUninit::<fi_cq_data_entry>::uninit());
        let count = leaks::excused(
            #[inline(always)]
            || {
                loop {
                    // SAFETY: the queue has this format, or one that is the start of it.
                    let count = unsafe { fi_cq_read(queue, entry.as_mut_ptr().cast(), 1) } as i32;
                    if count != -FI_EAGAIN || !may_go_on() {
                        return count;
                    }
                }
            },
        );
        if count != 1 {
            return false;
        }
        // SAFETY: the provider has filled the entry.
        unsafe {
            if !self.express.has((*entry.as_ptr()).op_context.cast()) {
                std::hint::cold_path();
                self.completions.push(self.endpoint.completion_of(entry.as_ptr()));
                return false;
            }
        }
        assert!(self.express.heir.is_none(), "an operation with a token ends in an event");
        (self.express.peer, self.transmit_room) = (None, self.transmit_room + 1);
        true
    }

    /// What the last express read has brought, at the start of these words.
    #[inline(always)]
    pub fn express_data(&self) -> *const u8 {
        self.express.buffer.as_ptr().cast()
    }

    /// Gives the pending express operation a token, which an event returns once what it reads is in `dest`.
    ///
    /// # Safety
    /// `dest` is no longer than the read, and is the port's until then.
    pub unsafe fn bequeath_express(&mut self, dest: *mut [u8], token: T) {
        assert!(self.is_express_pending() && self.express.heir.is_none());
        (self.express.heir, self.under_way) = (Some((token, dest)), self.under_way + 1);
    }

    /// As `complete`, for a completion that the express operation `has`.
    #[inline(never)]
    pub(super) fn complete_express(&mut self, Completion { error, .. }: Completion) -> Option<(usize, T)> {
        self.transmit_room += 1;
        if let Some(error) = error {
            // It stays pending, so nobody takes it for a success.
            self.fail(self.express.peer, error);
            return None;
        }
        let peer = self.express.peer.take()?;
        let (token, dest) = self.express.heir.take()?;
        // SAFETY: the promise of `bequeath_express`.
        unsafe { dest.cast::<u8>().copy_from_nonoverlapping(self.express_data(), dest.len()) };
        self.under_way -= 1;
        Some((peer, token))
    }
}
