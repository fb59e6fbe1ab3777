//! A short cut through the general route, for a thread that streams small operations to other hosts.
//!
//! Once a thread is a buffer's streamer, the route to the PE is known and its next small operation is sure to join the
//! batch. Only the address is left to check. Whatever is in doubt takes the general route, which also reports misuse.
#![expect(unsafe_code)]

use crate::Ctx;
use crate::event;
use crate::net::{ActiveMessage, Outgoing};
use crate::runtime::Runtime;
use crate::tuning::MAX_STREAMED_LEN;

impl Ctx<'_> {
    /// Returns whether it has posted the message that `message` makes from the offset of `len` bytes at `address`.
    ///
    /// # Safety
    /// The message's local buffer is valid as the [contract](crate::rma) demands for an operation that returns early.
    #[inline(always)]
    pub(super) unsafe fn try_stream(
        self,
        address: usize,
        len: usize,
        pe: i32,
        message: impl FnOnce(usize) -> ActiveMessage,
    ) -> bool {
        let Some(runtime) = Runtime::active() else { return false };
        // SAFETY: the caller's promise.
        self.stream(runtime).has_messages()
            && unsafe { self.try_stream_behind_messages(runtime, address, len, pe, message) }
    }

    /// As `try_stream`, for a caller that has seen that the context has messages.
    #[inline(always)]
    pub(super) unsafe fn try_stream_behind_messages(
        self,
        runtime: &Runtime,
        address: usize,
        len: usize,
        pe: i32,
        message: impl FnOnce(usize) -> ActiveMessage,
    ) -> bool {
        let (stream, space) = (self.stream(runtime), runtime.space);
        if event::is_on() || stream.rma.holds_messages() {
            return false;
        }
        let (Some(net), Some(offset), 1..=MAX_STREAMED_LEN) = (&runtime.net, space.symmetric_offset(address, len), len)
        else {
            return false;
        };
        // SAFETY: the caller's promise.
        let message = unsafe { Outgoing::new(message(offset)) };
        (offset >= space.layout.globals || space.programs.is_one())
            && !(matches!(*message, ActiveMessage::Atomic { .. }) && runtime.provider_atomics)
            && stream.try_append(net, self.world_pe(pe) as usize, &message)
    }
}
