//! The encoding of a batch: active messages, each a whole number of 8-byte words.
//!
//! The first word holds an offset (48 bits), a kind (8) and an argument (8). Those that fetch also hold where the
//! result goes. Only the sender reads that, from its own copy of the batch, when the reply comes.

use std::marker::PhantomData;
use std::ops::Deref;

use super::section::Section;
use crate::data::atomic::{self, Atomic};
use crate::data::buffer::Src;
use crate::data::copy;

/// The most that a message takes beyond its data.
pub const OVERHEAD: usize = 56;
/// The reply to a [`ActiveMessage::Key`]: whether there is a key, the address and the key.
pub type KeyReply = [u64; 3];

const PUT: u64 = 1;
const GET: u64 = 2;
const ATOMIC: u64 = 5;
const TAGGED: u64 = 6;
const KEY: u64 = 7;
const EXIT: u64 = 8;
const SECTION: u64 = 9;
/// As the argument: the length is in the next word.
const LONG: usize = 255;
const WIDE: u64 = 8;
const FETCHES: u64 = 16;

/// One operation. A decoded message's `data` points into the batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ActiveMessage {
    Put {
        offset: usize,
        data: *const u8,
        len: usize,
    },
    Get {
        offset: usize,
        into: *mut u8,
        len: usize,
    },
    Atomic {
        offset: usize,
        op: Atomic<u64>,
        width: usize,
        into: Option<*mut u8>,
    },
    /// A put, get or accumulate of part of an array.
    Section {
        offset: usize,
        section: Section,
    },
    /// For the target's match queue.
    Tagged {
        tag: u64,
        word: u64,
        /// 48 bits that tell which of a team's calls sent it, or 0.
        stamp: u64,
        data: *const u8,
        len: usize,
    },
    /// Asks for the RMA key of the chunk that starts at `offset`.
    Key {
        offset: usize,
        into: *mut KeyReply,
    },
    /// `shmem_global_exit`, for the target and its neighbours.
    Exit {
        status: i32,
    },
}

impl ActiveMessage {
    /// Room enough for the encoded message.
    #[inline(always)]
    pub fn max_len(&self) -> usize {
        OVERHEAD
            + match *self {
                Self::Put { len, .. } | Self::Tagged { len, .. } => len,
                Self::Section { section, .. } => section.len,
                _ => 0,
            }
    }

    /// What it adds to the batch's reply.
    #[inline(always)]
    pub fn reply_len(&self) -> usize {
        match *self {
            Self::Get { len, .. } => len,
            Self::Atomic { into: Some(_), .. } => 8,
            Self::Section { section, .. } => section.reply_len,
            Self::Key { .. } => size_of::<KeyReply>(),
            _ => 0,
        }
    }

    /// Writes the message, and returns its length.
    ///
    /// # Safety
    /// `to` is aligned and has room for `max_len`, and the message's data is readable.
    #[inline(always)]
    pub unsafe fn encode(&self, to: *mut u8) -> usize {
        let mut out = Writer(to);
        // SAFETY: no arm writes more than `max_len`.
        unsafe {
            match *self {
                Self::Put { offset, data, len } => {
                    out.head_with_len(PUT, offset, len);
                    copy::bytes(out.data(len), data, len);
                }
                Self::Get { offset, into, len } => {
                    out.head_with_len(GET, offset, len);
                    out.words([into as u64]);
                }
                Self::Atomic { offset, op, width, into } => {
                    let flags = if width == 8 { WIDE } else { 0 } | if into.is_some() { FETCHES } else { 0 };
                    let [value, expected] = op.operands();
                    out.words([head(ATOMIC, offset, flags | op_code(op)), value]);
                    if matches!(op, Atomic::CompareSwap { .. }) {
                        out.words([expected]);
                    }
                    if let Some(into) = into {
                        out.words([into as u64]);
                    }
                }
                Self::Tagged { tag, word, stamp, data, len } => {
                    out.head_with_len(TAGGED, stamp as usize, len);
                    out.words([tag, word]);
                    copy::bytes(out.data(len), data, len);
                }
                Self::Section { offset, section } => {
                    out.words([head(SECTION, offset, 0)]);
                    section.encode(out.data(section.len));
                }
                Self::Key { offset, into } => out.words([head(KEY, offset, 0), into as u64]),
                Self::Exit { status } => out.words([head(EXIT, status as u32 as usize, 0)]),
            }
        }
        out.0.addr() - to.addr()
    }

    /// Takes the first message off `batch`. `None` means that it is malformed.
    #[inline(always)]
    pub fn decode(batch: &mut &[u64]) -> Option<Self> {
        let [first] = words(batch)?;
        let (offset, argument) = ((first >> 16) as usize, first & 255);
        let len = |batch: &mut &[u64]| match argument as usize {
            LONG => words(batch).map(|[len]| len as usize),
            short => Some(short),
        };
        let data = |batch: &mut &[u64], len: usize| Some(batch.split_off(..len.div_ceil(8))?.as_ptr().cast::<u8>());
        let pointer = |batch: &mut &[u64]| words(batch).map(|[address]| address as *mut u8);
        Some(match first >> 8 & 255 {
            PUT => {
                let len = len(batch)?;
                Self::Put { offset, data: data(batch, len)?, len }
            }
            GET => Self::Get { offset, len: len(batch)?, into: pointer(batch)? },
            ATOMIC => {
                let [value] = words(batch)?;
                let op = match argument & 7 {
                    0 => Atomic::Fetch,
                    1 => Atomic::Swap(value),
                    2 => Atomic::Add(value),
                    3 => Atomic::And(value),
                    4 => Atomic::Or(value),
                    5 => Atomic::Xor(value),
                    6 => Atomic::CompareSwap { new: value, expected: words::<1>(batch)?[0] },
                    _ => return None,
                };
                let into = if argument & FETCHES != 0 { Some(pointer(batch)?) } else { None };
                Self::Atomic { offset, op, width: if argument & WIDE != 0 { 8 } else { 4 }, into }
            }
            TAGGED => {
                let (len, [tag, word]) = (len(batch)?, words(batch)?);
                Self::Tagged { tag, word, stamp: offset as u64, data: data(batch, len)?, len }
            }
            SECTION => {
                let section = Section::decode(batch)?;
                data(batch, section.len)?;
                Self::Section { offset, section }
            }
            KEY => Self::Key { offset, into: pointer(batch)?.cast() },
            EXIT => Self::Exit { status: offset as i32 },
            _ => return None,
        })
    }
}

/// An active message that may be sent: its data can be read for `'a`, and its result has somewhere to go.
#[derive(Clone, Copy)]
pub struct Outgoing<'a>(ActiveMessage, PhantomData<&'a [u8]>);

impl<'a> Outgoing<'a> {
    /// # Safety
    /// The message's data is readable for `'a`. If it fetches, then each time that it is sent, its destination stays
    /// valid until the target's reply has been stored.
    #[inline(always)]
    pub unsafe fn new(message: ActiveMessage) -> Self {
        Self(message, PhantomData)
    }

    #[inline]
    pub fn tagged(tag: u64, word: u64, stamp: u64, data: Src<'a>) -> Self {
        Self(ActiveMessage::Tagged { tag, word, stamp, data: data.ptr(), len: data.len() }, PhantomData)
    }

    /// An atomic operation that fetches nothing.
    pub fn update(offset: usize, op: Atomic<u64>, width: usize) -> Self {
        Self(ActiveMessage::Atomic { offset, op, width, into: None }, PhantomData)
    }

    pub fn exit(status: i32) -> Self {
        Self(ActiveMessage::Exit { status }, PhantomData)
    }

    /// Makes a batch of this one message at the start of `to`, which must have room for `max_len`.
    #[inline]
    pub fn encode_alone<'b>(&self, to: &'b mut [u64]) -> Batch<'b> {
        assert!(self.max_len() <= size_of_val(to));
        // SAFETY: there is room, and the data is readable.
        let len = unsafe { self.encode(to.as_mut_ptr().cast()) };
        Batch { words: &to[..len / 8], reply_len: self.reply_len() }
    }
}

impl Deref for Outgoing<'_> {
    type Target = ActiveMessage;

    #[inline(always)]
    fn deref(&self) -> &ActiveMessage {
        &self.0
    }
}

/// Outgoing messages that this PE has encoded.
pub struct Batch<'a> {
    words: &'a [u64],
    reply_len: usize,
}

impl<'a> Batch<'a> {
    /// # Safety
    /// The words are the encodings of [`Outgoing`] messages, whose replies take `reply_len` bytes.
    pub unsafe fn new(words: &'a [u64], reply_len: usize) -> Self {
        Self { words, reply_len }
    }

    pub fn words(&self) -> &'a [u64] {
        self.words
    }

    /// The length of its reply and where that goes, if it has one.
    #[inline]
    pub fn fetch(self) -> Option<(usize, Destinations)> {
        (self.reply_len > 0).then(|| (self.reply_len, Destinations(self.words.to_vec())))
    }
}

/// The sender's copy of a batch, which says where the results go.
pub struct Destinations(Vec<u64>);

impl Destinations {
    /// `None` means that the reply is too short.
    pub fn deliver(self, reply: &[u8]) -> Option<()> {
        // SAFETY: the words are a batch's, so whoever made its messages keeps the destinations until now.
        unsafe { deliver(&self.0, reply) }
    }
}

/// Stores the results in `reply` where the messages of `batch` asked for them. `None` means that it is too short.
///
/// # Safety
/// This PE encoded `batch`, and its destinations are still valid.
pub unsafe fn deliver(mut batch: &[u64], mut reply: &[u8]) -> Option<()> {
    while !batch.is_empty() {
        let message = ActiveMessage::decode(&mut batch)?;
        let result = reply.split_off(..message.reply_len())?;
        // SAFETY: `result` is as long as the destination.
        unsafe {
            match message {
                ActiveMessage::Get { into, len, .. } => copy::bytes(into, result.as_ptr(), len),
                ActiveMessage::Atomic { width, into: Some(into), .. } => {
                    atomic::deliver(into, width, bytemuck::pod_read_unaligned(result))
                }
                ActiveMessage::Section { section, .. } => section.deliver(result.as_ptr()),
                ActiveMessage::Key { into, .. } => into.write(bytemuck::pod_read_unaligned(result)),
                _ => {}
            }
        }
    }
    Some(())
}

#[inline(always)]
fn head(kind: u64, offset: usize, argument: u64) -> u64 {
    (offset as u64) << 16 | kind << 8 | argument
}

#[inline(always)]
fn op_code(op: Atomic<u64>) -> u64 {
    match op {
        Atomic::Fetch => 0,
        Atomic::Swap(_) => 1,
        Atomic::Add(_) => 2,
        Atomic::And(_) => 3,
        Atomic::Or(_) => 4,
        Atomic::Xor(_) => 5,
        Atomic::CompareSwap { .. } => 6,
    }
}

#[inline(always)]
fn words<const N: usize>(batch: &mut &[u64]) -> Option<[u64; N]> {
    let (first, rest) = batch.split_first_chunk()?;
    *batch = rest;
    Some(*first)
}

/// Its methods need room at the position.
struct Writer(*mut u8);

impl Writer {
    #[inline(always)]
    unsafe fn words<const N: usize>(&mut self, words: [u64; N]) {
        // SAFETY: the position is aligned and has room.
        unsafe { self.data(8 * N).cast::<[u64; N]>().write(words) }
    }

    #[inline(always)]
    unsafe fn head_with_len(&mut self, kind: u64, offset: usize, len: usize) {
        // SAFETY: there is room.
        unsafe {
            self.words([head(kind, offset, len.min(LONG) as u64)]);
            if len >= LONG {
                self.words([len as u64]);
            }
        }
    }

    #[inline(always)]
    fn data(&mut self, len: usize) -> *mut u8 {
        let start = self.0;
        self.0 = start.wrapping_add(len.next_multiple_of(8));
        start
    }
}
