//! The receives that a port keeps posted.

use std::ptr::null_mut;

use crate::buffers::{self, Buffer};
use crate::{Completion, Endpoint, Error, OpContext};

/// Receives of one message each take about this much memory together.
const RECEIVE_BYTES: usize = 1 << 20;
/// Where one receive takes many messages, there are this many, of this length. One fills while the others are read.
const SHARED_RECEIVES: (usize, usize) = (3, 512 << 10);

/// A message that has arrived. Its memory is the holder's until [`Port::recycle`](super::Port::recycle).
pub struct Incoming {
    receive: *mut Receive,
    words: *const [u64],
}

impl Incoming {
    #[inline]
    pub fn words(&self) -> &[u64] {
        // SAFETY: the memory is never unmapped, and its receive is not posted again while this exists.
        unsafe { &*self.words }
    }
}

#[repr(C)]
struct Receive {
    context: OpContext,
    buffer: Buffer,
    /// One for each `Incoming` that lies in it, and one while the provider has it.
    holders: usize,
}

pub struct Inbox {
    /// Never freed, as the provider may hold them until the process ends.
    receives: *mut [Receive],
    /// Those without holders.
    unposted: Vec<*mut Receive>,
    are_shared: bool,
}

impl Default for Inbox {
    fn default() -> Self {
        Self { receives: std::ptr::slice_from_raw_parts_mut(null_mut(), 0), unposted: Vec::new(), are_shared: false }
    }
}

impl Inbox {
    pub fn new(endpoint: &mut Endpoint, message_len: usize) -> Result<Self, Error> {
        let are_shared = endpoint.share_receives(message_len);
        let (count, len) = if are_shared { SHARED_RECEIVES } else { (RECEIVE_BYTES / message_len, message_len) };
        let count = count.min(endpoint.limits().receive_depth);
        let receive = |buffer| Receive { context: OpContext::default(), buffer, holders: 0 };
        let receives: *mut [Receive] = Box::into_raw(buffers::slab(endpoint, count, len)?.map(receive).collect());
        let unposted = (0..count).map(|index| receives.cast::<Receive>().wrapping_add(index)).collect();
        Ok(Self { receives, unposted, are_shared })
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.receives.is_empty()
    }

    /// Whether the context is that of one of these receives.
    #[inline]
    pub fn has(&self, context: *mut OpContext) -> bool {
        context.addr().wrapping_sub(self.receives.addr()) < self.receives.len() * size_of::<Receive>()
    }

    /// Posts what is free, as far as the provider takes it.
    #[inline]
    pub fn post(&mut self, endpoint: &mut Endpoint) -> Result<(), Error> {
        while let Some(&receive) = self.unposted.last() {
            // SAFETY: it starts with its context, nobody holds it, and it stays in place.
            unsafe {
                let (buffer, context) = (&(*receive).buffer, receive.cast());
                let local = buffer.local(buffer.byte_len());
                let accepted = if self.are_shared {
                    endpoint.receive_many(local, context)
                } else {
                    endpoint.receive(local, context)
                };
                if !accepted? {
                    break;
                }
                (*receive).holders = 1;
            }
            self.unposted.pop();
        }
        Ok(())
    }

    /// The message of a completion that this inbox `has`. A receive that fails was not ours, or is reported at its sender.
    #[inline]
    pub fn complete(&mut self, completion: &Completion) -> Result<Option<Incoming>, Error> {
        let receive = completion.context.cast::<Receive>();
        // SAFETY: it is one of ours, and the provider touches only its context and the buffer's contents.
        let (buffer, holders) = unsafe { (&(*receive).buffer, &mut (*receive).holders) };
        let has_message = completion.error.is_none() && completion.len > 0;
        let start = if self.are_shared { completion.start } else { buffer.local(0).ptr };
        let message = if !has_message {
            Ok(None)
        } else if start.cast::<u64>().is_aligned() {
            *holders += 1;
            Ok(Some(Incoming { receive, words: std::ptr::slice_from_raw_parts(start.cast(), completion.len / 8) }))
        } else {
            Err(Error("the provider has put a message at an address that is no multiple of 8".into()))
        };
        if !self.are_shared || completion.releases_buffer {
            self.let_go(receive);
        }
        message
    }

    #[inline]
    pub fn recycle(&mut self, message: Incoming) {
        assert!(self.has(message.receive.cast()), "the message came from another port");
        self.let_go(message.receive);
    }

    #[inline]
    fn let_go(&mut self, receive: *mut Receive) {
        // SAFETY: it is one of ours, and the provider does not touch this field.
        let holders = unsafe { &mut (*receive).holders };
        *holders -= 1;
        if *holders == 0 {
            self.unposted.push(receive);
        }
    }
}
