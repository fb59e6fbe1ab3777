//! Registered buffers for messages and copies, in three sizes. The pool grows to the most that were ever in use at once.

use std::ffi::c_void;
use std::ops::{Deref, DerefMut};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use super::{Access, Endpoint, Error, Local};

const SMALL_LEN: usize = 512;
/// A long transfer that is copied goes in pieces of this length, so that copying one overlaps with sending others.
const PIECE_LEN: usize = 128 << 10;
/// How many pieces of long transfers may be under way. They keep a link of 400 Gbit/s busy for 40 µs.
pub const MAX_PIECES: usize = 16;
/// Other buffers are allocated and registered in slabs of this size.
const SLAB_LEN: usize = 256 << 10;

/// Words that start a cache line, and that the provider may send from or receive into.
pub struct Buffer {
    ptr: *mut u64,
    words: usize,
    descriptor: *mut c_void,
}

// SAFETY: a buffer is the only owner of its words.
unsafe impl Send for Buffer {}

impl Buffer {
    #[inline]
    pub(super) fn byte_len(&self) -> usize {
        self.words * 8
    }

    /// Its first `len` bytes.
    #[inline]
    pub fn local(&self, len: usize) -> Local {
        assert!(len <= self.byte_len());
        Local { ptr: self.ptr.cast(), len, descriptor: self.descriptor }
    }
}

impl Deref for Buffer {
    type Target = [u64];

    #[inline]
    fn deref(&self) -> &[u64] {
        // SAFETY: the words lie in a slab that is never unmapped, and no other buffer has them.
        unsafe { std::slice::from_raw_parts(self.ptr, self.words) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u64] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.ptr, self.words) }
    }
}

/// Maps and registers `count` buffers of `len` bytes. The provider may hold one until the process ends, so they are
/// never freed.
pub fn slab(endpoint: &mut Endpoint, count: usize, len: usize) -> Result<impl Iterator<Item = Buffer> + use<>, Error> {
    let (access, mut descriptor) = (ProtFlags::READ | ProtFlags::WRITE, std::ptr::null_mut());
    // SAFETY: the kernel picks addresses that are not in use.
    let mapped = unsafe { mmap_anonymous(std::ptr::null_mut(), count * len, access, MapFlags::PRIVATE) };
    let start = mapped.map_err(|error| Error(format!("mmap: {error}")))?.cast::<u8>();
    // A provider that pins by itself then finds these pinned already, when it can pin no more.
    if endpoint.limits().takes_descriptors || endpoint.limits().pins {
        // SAFETY: it stays mapped if this succeeds, and otherwise nothing refers to it.
        unsafe {
            let region = endpoint.register(start, count * len, Access::Local);
            descriptor = region.inspect_err(|_| _ = munmap(start.cast(), count * len))?.descriptor();
        }
    }
    let buffer = move |index: usize| Buffer { ptr: start.wrapping_add(index * len).cast(), words: len / 8, descriptor };
    Ok((0..count).rev().map(buffer))
}

pub struct Pool {
    large_len: usize,
    small: Vec<Buffer>,
    large: Vec<Buffer>,
    pieces: Vec<Buffer>,
    /// False once the slab for pieces has been refused, as asking again for each piece would be slow.
    has_pieces: bool,
    bytes_in_use: usize,
}

impl Pool {
    /// It starts with a slab of large buffers, so that an endpoint that can have none fails while there is a choice.
    pub fn new(endpoint: &mut Endpoint, large_len: usize) -> Result<Self, Error> {
        assert!(large_len.is_multiple_of(64) && large_len <= PIECE_LEN);
        let (small, large, pieces) = Default::default();
        let mut pool = Self { large_len, small, large, pieces, has_pieces: true, bytes_in_use: 0 };
        pool.grow(endpoint, large_len.max(SMALL_LEN))?;
        Ok(pool)
    }

    pub fn large_len(&self) -> usize {
        self.large_len
    }

    pub fn bytes_in_use(&self) -> usize {
        self.bytes_in_use
    }

    #[inline]
    fn free_list(&mut self, len: usize) -> &mut Vec<Buffer> {
        match len {
            ..=SMALL_LEN => &mut self.small,
            _ if len <= self.large_len => &mut self.large,
            _ => &mut self.pieces,
        }
    }

    #[inline]
    pub fn take(&mut self, endpoint: &mut Endpoint, len: usize) -> Result<Buffer, Error> {
        assert!(len <= self.large_len);
        self.take_exactly(endpoint, if len > SMALL_LEN { self.large_len } else { SMALL_LEN })
    }

    /// A buffer for as much of `len` bytes as can be had.
    pub fn take_for_piece(&mut self, endpoint: &mut Endpoint, len: usize) -> Result<Buffer, Error> {
        if len > self.large_len && self.has_pieces {
            match self.take_exactly(endpoint, PIECE_LEN) {
                Ok(buffer) => return Ok(buffer),
                Err(_) => self.has_pieces = false,
            }
        }
        self.take(endpoint, len.min(self.large_len))
    }

    #[inline]
    fn take_exactly(&mut self, endpoint: &mut Endpoint, len: usize) -> Result<Buffer, Error> {
        if self.free_list(len).is_empty() {
            self.grow(endpoint, len)?;
        }
        self.bytes_in_use += len;
        Ok(self.free_list(len).pop().expect("the pool has grown"))
    }

    #[inline]
    pub fn give_back(&mut self, buffer: Buffer) {
        self.bytes_in_use -= buffer.byte_len();
        self.free_list(buffer.byte_len()).push(buffer);
    }

    #[cold]
    fn grow(&mut self, endpoint: &mut Endpoint, len: usize) -> Result<(), Error> {
        let buffers =
            slab(endpoint, if len > self.large_len.max(SMALL_LEN) { MAX_PIECES } else { SLAB_LEN / len }, len)?;
        self.free_list(len).extend(buffers);
        Ok(())
    }
}
