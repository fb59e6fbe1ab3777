//! The layout of a batch: a header, and then *runs*. A run is a head and messages of one length, for one PE.
//!
//! A message of 8 bytes or more starts at a multiple of 8, and of 16 if its length is one. A shorter one starts at a
//! multiple of its length, rounded up to a power of two. A message that no batch holds is cut into *parts*, each a run.

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    /// The rank of the member that sent the batch.
    pub from: u32,
    /// How many finishes the sender has left, and to how many waves it has added its counts.
    pub round: u32,
    pub wave: u32,
    /// How many of the receiver's batches the sender has taken up since it last said so.
    pub credits: u8,
    /// If not 0, the sender's backlog for the receiver is too long. See [`Pressure`](super::flow::Pressure).
    pub level: u8,
    /// Whether the heads name the messages' senders. If not, they name their receivers.
    pub is_relayed: u8,
    /// Whether a gateway must pass the messages on without waiting for more.
    pub is_flushed: u8,
}

impl Header {
    pub const LEN: usize = size_of::<Self>();

    pub fn of(batch: &[u8]) -> Self {
        bytemuck::pod_read_unaligned(&batch[..Self::LEN])
    }

    pub fn store(self, batch: &mut [u8]) {
        batch[..Self::LEN].copy_from_slice(bytemuck::bytes_of(&self));
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    /// Of the whole run, without the head and its padding.
    pub bytes: u16,
    /// Of each message, or one of the two values below.
    pub len: u16,
    pub rank: u32,
}

pub const PART: usize = u16::MAX as usize;
pub const LAST_PART: usize = PART - 1;
/// What a batch needs beside the bytes of its only message: the header, and a head with its padding.
pub const OVERHEAD: usize = Header::LEN + 16;

/// The distance between the messages of a run.
#[inline(always)]
pub fn stride(len: usize) -> usize {
    if len > 4 { len.next_multiple_of(8) } else { len + usize::from(len == 0 || len == 3) }
}

/// Where a run's head and its messages start, if the run before it ends at `end`.
#[inline(always)]
pub fn starts(end: usize, len: usize) -> (usize, usize) {
    let head = (end + 7) & !7;
    (head, head + size_of::<Head>() + if len.is_multiple_of(16) { !head & 8 } else { 0 })
}

/// Messages of one length.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub(super) len: usize,
    pub(super) stride: usize,
    pub(super) bytes: &'a [u8],
}

impl<'a> Run<'a> {
    /// The head of the run that follows `position`, and its bytes. The position moves to their end.
    #[inline(always)]
    pub(super) fn read(batch: &'a [u8], position: &mut usize) -> (Head, &'a [u8]) {
        let head: Head = bytemuck::pod_read_unaligned(&batch[starts(*position, 1).0..][..size_of::<Head>()]);
        let start = starts(*position, head.len.into()).1;
        *position = start + usize::from(head.bytes);
        (head, &batch[start..*position])
    }

    #[inline(always)]
    pub fn for_each(self, mut handle: impl FnMut(&'a [u8])) {
        let Self { len, stride, mut bytes } = self;
        assert!(len <= stride);
        while let Some((slot, rest)) = bytes.split_at_checked(stride) {
            handle(&slot[..len]);
            bytes = rest;
        }
    }

    /// As `for_each`, for messages that are known to be values of one type.
    #[inline(always)]
    pub fn for_each_value<T: Pod>(self, mut handle: impl FnMut(T)) {
        let len = size_of::<T>();
        assert_eq!(self.len, len, "the members have compared their types");
        if self.bytes.len() == len {
            return handle(bytemuck::pod_read_unaligned(self.bytes));
        }
        self.bytes.chunks_exact(stride(len)).for_each(|slot| handle(bytemuck::pod_read_unaligned(&slot[..len])));
    }
}
