//! The encoding of a batch: active messages, each a whole number of 8-byte words.
//!
//! The first word holds an offset (48 bits), a hint of the length (4), a kind (4) and an argument (8). Those that fetch
//! also hold where the result goes. Only the sender reads that, from its own copy of the batch, when the reply comes.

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
/// The most words of a message whose hint gives its length. A longer one has the hint 0.
const MAX_HINT: usize = 15;
/// An atomic's argument has the operation's code, and these flags.
const OP_CODE: u64 = 15;
const WIDE: u64 = 16;
const FETCHES: u64 = 32;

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
    /// Asks for the RMA key of the chunk that starts at `offset`, on one of the target's rails.
    Key {
        offset: usize,
        rail: u8,
        into: *mut KeyReply,
    },
    /// `shmem_global_exit`, for the target and its neighbours.
    Exit {
        status: i32,
    },
}

impl ActiveMessage {
    /// Where in the segment it works, unless it is for the target's process.
    #[inline(always)]
    pub fn offset(&self) -> Option<usize> {
        match *self {
            Self::Put { offset, .. }
            | Self::Get { offset, .. }
            | Self::Atomic { offset, .. }
            | Self::Section { offset, .. } => Some(offset),
            _ => None,
        }
    }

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
        // SAFETY: the caller's promise.
        unsafe { self.encode_labelled(to, 0) }
    }

    /// As `encode`, and adds to the offset a `label` that names a neighbour of the receiver.
    ///
    /// # Safety
    /// As for `encode`.
    #[inline(always)]
    pub unsafe fn encode_labelled(&self, to: *mut u8, label: usize) -> usize {
        let mut out = Writer(to.wrapping_add(8));
        // SAFETY: no arm writes more than `max_len`.
        unsafe {
            let (kind, offset, argument) = match *self {
                Self::Put { offset, data, len } => {
                    let argument = out.len(len);
                    copy::bytes(out.data(len), data, len);
                    (PUT, offset, argument)
                }
                Self::Get { offset, into, len } => {
                    let argument = out.len(len);
                    out.words([into as u64]);
                    (GET, offset, argument)
                }
                Self::Atomic { offset, op, width, into } => {
                    let flags = if width == 8 { WIDE } else { 0 } | if into.is_some() { FETCHES } else { 0 };
                    let [value, expected] = op.operands();
                    out.words([value]);
                    if matches!(op, Atomic::CompareSwap { .. }) {
                        out.words([expected]);
                    }
                    if let Some(into) = into {
                        out.words([into as u64]);
                    }
                    (ATOMIC, offset, flags | op_code(op))
                }
                Self::Tagged { tag, word, stamp, data, len } => {
                    let argument = out.len(len);
                    out.words([tag, word]);
                    copy::bytes(out.data(len), data, len);
                    (TAGGED, stamp as usize, argument)
                }
                Self::Section { offset, section } => {
                    section.encode(out.data(section.len));
                    (SECTION, offset, 0)
                }
                Self::Key { offset, rail, into } => {
                    out.words([into as u64]);
                    (KEY, offset, rail.into())
                }
                Self::Exit { status } => (EXIT, status as u32 as usize, 0),
            };
            let len = out.0.addr() - to.addr();
            let hint = if len / 8 <= MAX_HINT { len as u64 / 8 } else { 0 };
            to.cast::<u64>().write(((offset + label) as u64) << 16 | hint << 12 | kind << 8 | argument);
            len
        }
    }

    /// Takes the first message off `batch`, and returns its offset. This is quicker than `decode` because it believes the
    /// sender's hint, so its result may only be used to prefetch.
    #[inline(always)]
    pub fn skip(batch: &mut &[u64]) -> Option<usize> {
        #[inline(never)]
        fn after_long(mut batch: &[u64]) -> &[u64] {
            ActiveMessage::decode(&mut batch).map_or(&[], |_| batch)
        }
        let first = *batch.first()?;
        *batch = match first as usize >> 12 & MAX_HINT {
            0 => after_long(batch),
            words => batch.get(words..)?,
        };
        Some((first >> 16) as usize)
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
        Some(match first >> 8 & 15 {
            PUT => {
                let len = len(batch)?;
                Self::Put { offset, data: data(batch, len)?, len }
            }
            GET => Self::Get { offset, len: len(batch)?, into: pointer(batch)? },
            ATOMIC => {
                let [value] = words(batch)?;
                let op = match argument & OP_CODE {
                    0 => Atomic::Fetch,
                    1 => Atomic::Swap(value),
                    2 => Atomic::Add(value),
                    3 => Atomic::And(value),
                    4 => Atomic::Or(value),
                    5 => Atomic::Xor(value),
                    6 => Atomic::CompareSwap { new: value, expected: words::<1>(batch)?[0] },
                    7 => Atomic::Min(value),
                    8 => Atomic::Max(value),
                    9 => Atomic::SignedMin(value),
                    10 => Atomic::SignedMax(value),
                    11 => Atomic::FloatAdd(value),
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
            KEY => Self::Key { offset, rail: argument as u8, into: pointer(batch)?.cast() },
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

    /// A copy for a call that is not inlined. It is made field by field, since a plain one would keep the original in
    /// memory, on the paths that make no call too.
    #[inline(always)]
    pub fn for_call(&self) -> Self {
        use ActiveMessage::{Atomic, Get, Put};
        let message = match self.0 {
            Put { offset, data, len } => Put { offset, data, len },
            Get { offset, into, len } => Get { offset, into, len },
            Atomic { offset, op, width, into } => Atomic { offset, op, width, into },
            other => other,
        };
        Self(message, PhantomData)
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
fn op_code(op: Atomic<u64>) -> u64 {
    match op {
        Atomic::Fetch => 0,
        Atomic::Swap(_) => 1,
        Atomic::Add(_) => 2,
        Atomic::And(_) => 3,
        Atomic::Or(_) => 4,
        Atomic::Xor(_) => 5,
        Atomic::CompareSwap { .. } => 6,
        Atomic::Min(_) => 7,
        Atomic::Max(_) => 8,
        Atomic::SignedMin(_) => 9,
        Atomic::SignedMax(_) => 10,
        Atomic::FloatAdd(_) => 11,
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

    /// Returns the argument that gives a length, and writes the length if that cannot hold it.
    #[inline(always)]
    unsafe fn len(&mut self, len: usize) -> u64 {
        if len >= LONG {
            // SAFETY: there is room.
            unsafe { self.words([len as u64]) };
        }
        len.min(LONG) as u64
    }

    #[inline(always)]
    fn data(&mut self, len: usize) -> *mut u8 {
        let start = self.0;
        self.0 = start.wrapping_add(len.next_multiple_of(8));
        start
    }
}
