//! The batch that is being filled for one member or one host.
#![expect(unsafe_code)]

use std::cell::Cell;
use std::ptr::{self, NonNull};

use super::batch::{self, Head, Header, LAST_PART, OVERHEAD, PART};
use crate::Src;

/// No message has this length.
const NO_RUN: usize = usize::MAX;

/// While a run is open, `cursor` and `head` lie in the buffer, and a cursor below `limit` has `stride` bytes before it.
#[repr(align(64))]
pub struct Outbox {
    /// Null while the batch is empty.
    cursor: Cell<*mut u8>,
    limit: Cell<*mut u8>,
    /// The length of the open run's messages, their distance and the rank in its head.
    len: Cell<usize>,
    stride: Cell<usize>,
    rank: Cell<u32>,
    capacity: u32,
    /// Where the open run's head and messages start.
    starts: Cell<[u32; 2]>,
    /// A leaked box, which is made for the first message.
    buffer: Cell<Option<NonNull<[u128]>>>,
}

// SAFETY: the pointers lead into the buffer, which the outbox owns.
unsafe impl Send for Outbox {}

impl Outbox {
    pub fn new(capacity: usize) -> Self {
        assert!(capacity.is_multiple_of(16) && (2 * OVERHEAD..LAST_PART).contains(&capacity));
        let (cursor, limit, stride, rank, starts, buffer) = Default::default();
        Self { cursor, limit, len: NO_RUN.into(), stride, rank, capacity: capacity as u32, starts, buffer }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.cursor.get().is_null()
    }

    pub fn has_buffer(&self) -> bool {
        self.buffer.get().is_some()
    }

    #[inline(always)]
    fn first(&self) -> *mut u8 {
        self.buffer.get().map_or(ptr::null_mut(), |buffer| buffer.as_ptr().cast())
    }

    /// Adds a message to the open run, whichever rank that names, if it has the run's length and there is room.
    #[inline(always)]
    pub fn try_extend(&self, message: Src) -> bool {
        let cursor = self.cursor.get();
        if message.len() != self.len.get() || cursor >= self.limit.get() {
            return false;
        }
        self.cursor.set(cursor.wrapping_add(self.stride.get()));
        // SAFETY: there is room for a stride, which is at least the length. Nothing else refers to the buffer.
        unsafe { copy(cursor, message.ptr(), message.len()) };
        true
    }

    /// Adds a message if the batch has been begun and has room.
    #[inline(always)]
    pub fn try_append(&self, rank: usize, message: Src) -> bool {
        let len = message.len();
        rank as u32 == self.rank.get() && self.try_extend(message)
            || len < LAST_PART && self.try_open_run(rank, len, batch::stride(len), message)
    }

    /// Adds a message of any length. `ship` must take the batch whenever it is called.
    pub fn append(&self, rank: usize, message: Src, mut ship: impl FnMut()) {
        let (len, most) = (message.len(), self.capacity as usize - OVERHEAD);
        if len <= most {
            return self.retry(&mut ship, || self.try_append(rank, message));
        }
        for start in (0..len).step_by(most) {
            self.append_part(
                rank,
                if len - start <= most { LAST_PART } else { PART },
                message.piece(start, most),
                &mut ship,
            );
        }
    }

    /// As `append`, for a `PART` or a `LAST_PART`.
    pub fn append_part(&self, rank: usize, kind: usize, part: Src, mut ship: impl FnMut()) {
        self.retry(&mut ship, || self.try_open_run(rank, kind, part.len(), part));
        // No message may join it.
        self.limit.set(ptr::null_mut());
    }

    #[inline(always)]
    fn retry(&self, ship: &mut impl FnMut(), attempt: impl Fn() -> bool) {
        if attempt() {
            return;
        }
        if !self.is_empty() {
            ship();
        }
        self.begin();
        assert!(attempt(), "an empty batch has room");
    }

    fn begin(&self) {
        if !self.has_buffer() {
            self.buffer.set(Some(Box::leak(vec![0; self.capacity as usize / 16].into_boxed_slice()).into()));
        }
        self.cursor.set(self.first().wrapping_add(Header::LEN));
        // The first run closes one that lies in the header's place.
        self.starts.set([0, Header::LEN as u32]);
    }

    /// `stride` is at least the length of `first_message`.
    #[inline(always)]
    fn try_open_run(&self, rank: usize, len: usize, stride: usize, first_message: Src) -> bool {
        if self.is_empty() {
            return false;
        }
        let (first, capacity) = (self.first(), self.capacity as usize);
        let (head, start) = batch::starts(self.cursor.get().addr() - first.addr(), len);
        if start + stride > capacity {
            return false;
        }
        self.close_run();
        self.starts.set([head as u32, start as u32]);
        self.cursor.set(first.wrapping_add(start + stride));
        self.limit.set(first.wrapping_add(capacity - stride + 1));
        self.len.set(len);
        self.stride.set(stride);
        self.rank.set(rank as u32);
        // SAFETY: the head and a stride after it lie in the buffer, and the head is aligned.
        unsafe {
            first.add(head).cast::<Head>().write(Head { bytes: 0, len: len as u16, rank: rank as u32 });
            copy(first.add(start), first_message.ptr(), first_message.len());
        }
        true
    }

    /// For a batch that is not empty.
    #[inline(always)]
    fn close_run(&self) {
        let (first, [head, start]) = (self.first(), self.starts.get().map(|offset| offset as usize));
        let bytes = self.cursor.get().addr() - first.addr() - start;
        // SAFETY: the head lies in the buffer, and is aligned.
        unsafe { (*first.add(head).cast::<Head>()).bytes = bytes as u16 };
    }

    /// Lends the batch, whose header is still to be written, and leaves the outbox empty. Returns whether there was one.
    pub fn take(&self, ship: impl FnOnce(&mut [u8])) -> bool {
        if self.is_empty() {
            return false;
        }
        self.close_run();
        let len = self.cursor.take().addr() - self.first().addr();
        self.limit.set(ptr::null_mut());
        self.len.set(NO_RUN);
        // While the outbox lacks its buffer, nothing that `ship` does can reach that.
        let mut buffer = self.buffer.take().expect("a batch has been begun");
        // SAFETY: this is the only pointer in use.
        ship(&mut bytemuck::cast_slice_mut(unsafe { buffer.as_mut() })[..len]);
        assert!(!self.has_buffer(), "nothing is sent meanwhile");
        self.buffer.set(Some(buffer));
        true
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.get() {
            // SAFETY: `begin` leaked this box.
            drop(unsafe { Box::from_raw(buffer.as_ptr()) });
        }
    }
}

/// The sender has mostly just stored the message's fields, and a load that spans two of them would wait for both. So short
/// messages go in words.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`.
#[inline(always)]
unsafe fn copy(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: each arm stays within `len` bytes.
    unsafe {
        let piece = |at: usize, len: usize| ptr::copy_nonoverlapping(from.add(at), to.add(at), len);
        if (8..=16).contains(&len) {
            piece(0, 8);
            return piece(len - 8, 8);
        }
        std::hint::cold_path();
        match len {
            4..8 => [0, len - 4].into_iter().for_each(|at| piece(at, 4)),
            17..=32 => [0, 8, len - 16, len - 8].into_iter().for_each(|at| piece(at, 8)),
            0 => {}
            _ => piece(0, len),
        }
    }
}

#[cfg(all(test, not(loom)))]
#[test]
fn messages_of_every_length_come_out_whole_and_aligned() {
    use super::batch::Run;
    let (outbox, mut random) = (Outbox::new(256), fastrand::Rng::with_seed(1));
    let (mut sent, mut received, mut parts) = (Vec::new(), Vec::new(), Vec::new());
    let mut read = |batch: &mut [u8]| {
        let mut position = Header::LEN;
        while position < batch.len() {
            let (Head { len, rank, .. }, bytes) = Run::read(batch, &mut position);
            match usize::from(len) {
                PART => parts.extend(bytes),
                LAST_PART => received.push((rank, [&std::mem::take(&mut parts), bytes].concat())),
                len => Run { len, stride: batch::stride(len), bytes }.for_each(|message| {
                    let align = if len.is_multiple_of(16) && len > 0 { 16 } else { len.next_power_of_two().min(8) };
                    assert!(message.as_ptr().addr().is_multiple_of(align), "{len}");
                    received.push((rank, message.to_vec()));
                }),
            }
        }
    };
    for len in (0..700).chain([LAST_PART, PART]).chain((0..700).map(|len| len % 41)) {
        for _ in 0..random.usize(1..4) {
            let (rank, message) = (random.u32(0..2), Vec::from_iter((0..len).map(|_| random.u8(..))));
            outbox.append(rank as usize, Src::of(&message), || assert!(outbox.take(&mut read)));
            sent.push((rank, message));
        }
    }
    assert!(outbox.take(&mut read) && !outbox.take(&mut read));
    assert!(sent == received);
}
