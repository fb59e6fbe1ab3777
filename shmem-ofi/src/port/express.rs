//! One small operation at a time that passes by the port's queues, for a caller that will poll for it alone.
//!
//! It has a context and a buffer that last for ever, so it needs no token. A caller that cannot go on polling gives it
//! one with [`Port::bequeath_express`], and it then ends like any other operation.

use std::mem::MaybeUninit;

use libfabric_sys::*;

use super::Port;
use crate::buffers::Pool;
use crate::transfer::StandingWrite;
use crate::{Address, Buffer, Completion, Endpoint, Error, OpContext, RmaAddress, leaks};

/// The longest express operation.
pub const MAX_EXPRESS_LEN: usize = 512;

/// A peer of express operations.
#[derive(Clone, Copy, Default)]
pub struct ExpressPeer {
    index: usize,
    address: fi_addr_t,
}

pub struct Express<T> {
    /// Its context serves the reads too.
    write: *mut StandingWrite,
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
        Ok(Self { write: StandingWrite::leak(buffer.local(MAX_EXPRESS_LEN)), buffer, peer: None, heir: None })
    }

    #[inline]
    pub(super) fn has(&self, context: *mut OpContext) -> bool {
        self.write.cast() == context
    }
}

impl<T> Port<T> {
    /// `None` under a leak checker, as express polls do not excuse the provider's leaks.
    pub fn express_peer(&self, index: usize) -> Option<ExpressPeer> {
        (!leaks::are_checked()).then(|| ExpressPeer { index, address: self.peers[index].address.0 })
    }

    /// Whether an operation that is posted now overtakes none. The owner does not come here between `hold` and `release`.
    #[inline(always)]
    fn is_clear(&self) -> bool {
        debug_assert!(!self.is_holding);
        !self.has_backlog()
    }

    /// Has `post` give the provider the express operation. If it is refused, the usual way reports any error.
    #[inline(always)]
    fn post_express(&mut self, peer: ExpressPeer, post: impl FnOnce(&mut Self) -> bool) -> bool {
        let is_posted = self.express.peer.is_none() && self.transmit_room > 0 && self.is_clear() && post(self);
        if is_posted {
            (self.express.peer, self.transmit_room) = (Some(peer.index), self.transmit_room - 1);
        }
        is_posted
    }

    /// As `inject_write`.
    #[inline(always)]
    pub fn express_inject(&mut self, peer: ExpressPeer, data: &[u8], remote: RmaAddress) -> bool {
        data.len().wrapping_sub(1) < self.limits().max_inject
            && self.is_clear()
            && self.endpoint.inject_unreported(Address(peer.address), data, remote)
    }

    /// Starts a write that completes when it is delivered, if the provider takes it now. The data is free on return.
    #[inline(always)]
    pub fn express_write(&mut self, peer: ExpressPeer, data: &[u8], remote: RmaAddress) -> bool {
        (1..=MAX_EXPRESS_LEN).contains(&data.len())
            && self.post_express(
                peer,
                // SAFETY: no other operation has the context or the buffer, which is long enough. Both stay in place.
                #[inline(always)]
                |Self { endpoint, express, .. }| unsafe {
                    express.buffer.local(0).ptr.copy_from_nonoverlapping(data.as_ptr(), data.len());
                    endpoint.write_again(express.write, Address(peer.address), data.len(), remote)
                },
            )
    }

    /// Starts a read for `express_data`, if the provider takes it now.
    #[inline(always)]
    pub fn express_read(&mut self, peer: ExpressPeer, len: usize, RmaAddress { address, key }: RmaAddress) -> bool {
        len <= MAX_EXPRESS_LEN
            && self.post_express(
                peer,
                #[inline(always)]
                |Self { endpoint, express, .. }| {
                    let (ep, into, context) = (endpoint.objects.ep, express.buffer.local(0), express.write.cast());
                    // SAFETY: as in `express_write`.
                    unsafe {
                        fi_read(ep, into.ptr.cast(), len, into.descriptor, peer.address, address, key, context) == 0
                    }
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
        let count = loop {
            // SAFETY: the queue has this format, or one that is the start of it.
            let count = unsafe { fi_cq_read(queue, entry.as_mut_ptr().cast(), 1) } as i32;
            if count != -FI_EAGAIN || !may_go_on() {
                break count;
            }
        };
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
        debug_assert!(self.express.heir.is_none(), "an operation with a token ends in an event");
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
