//! The first words of every message between hosts.

use bytemuck::{Pod, Zeroable};

/// A *request* holds a batch of active messages. A *response* holds the reply to one request, or nothing.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    /// The job's secret. A message without it is dropped.
    pub secret: u64,
    /// A request's number, counted from 1 on each connection. A response has the number of its request.
    pub number: u64,
    /// The sender has carried out all of the receiver's requests up to this one.
    pub confirms: u64,
    /// The sender's PE.
    pub from: u32,
    /// `RESPONSE`, or for a request the length of its reply, with `CONFIRM` to ask for a response in any case.
    pub kind: u32,
}

pub const RESPONSE: u32 = 1 << 31;
pub const CONFIRM: u32 = 1 << 30;

impl Header {
    pub const LEN: usize = size_of::<Self>();
    pub const WORDS: usize = Self::LEN / 8;

    /// A message's header and its body, unless it is too short.
    #[inline]
    pub fn split(message: &[u64]) -> Option<(Self, &[u64])> {
        let (header, body) = message.split_first_chunk::<{ Self::WORDS }>()?;
        Some((bytemuck::cast(*header), body))
    }

    #[inline]
    pub fn words(self) -> [u64; Self::WORDS] {
        bytemuck::cast(self)
    }

    pub fn wants_response(self) -> bool {
        self.kind != 0
    }

    /// The length of a request's reply, unless the response would be longer than `max_message`.
    pub fn reply_len(self, max_message: usize) -> Option<usize> {
        Some((self.kind & !CONFIRM) as usize).filter(|len| Self::LEN + len <= max_message)
    }
}
