//! Registered buffers for messages, in two sizes. The pool grows to the most that were ever in use at once.

use std::ffi::c_void;
use std::ops::{Deref, DerefMut};

use super::{Access, Endpoint, Error, Local};

const SMALL_LEN: usize = 512;
/// Buffers are allocated and registered in slabs of this size.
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
    /// Its first `len` bytes.
    pub fn local(&self, len: usize) -> Local {
        assert!(len <= self.words * 8);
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

pub struct Pool {
    large_len: usize,
    small: Vec<Buffer>,
    large: Vec<Buffer>,
    bytes_in_use: usize,
}

impl Pool {
    pub fn new(large_len: usize) -> Self {
        assert!(large_len.is_multiple_of(64) && large_len <= SLAB_LEN);
        Self { large_len, small: Vec::new(), large: Vec::new(), bytes_in_use: 0 }
    }

    pub fn bytes_in_use(&self) -> usize {
        self.bytes_in_use
    }

    fn free_list(&mut self, len: usize) -> &mut Vec<Buffer> {
        if len > SMALL_LEN { &mut self.large } else { &mut self.small }
    }

    #[inline]
    pub fn take(&mut self, endpoint: &mut Endpoint, len: usize) -> Result<Buffer, Error> {
        assert!(len <= self.large_len);
        let len = if len > SMALL_LEN { self.large_len } else { SMALL_LEN };
        if self.free_list(len).is_empty() {
            self.grow(endpoint, len)?;
        }
        self.bytes_in_use += len;
        Ok(self.free_list(len).pop().expect("the pool has grown"))
    }

    #[inline]
    pub fn give_back(&mut self, buffer: Buffer) {
        self.bytes_in_use -= buffer.words * 8;
        self.free_list(buffer.words * 8).push(buffer);
    }

    #[cold]
    fn grow(&mut self, endpoint: &mut Endpoint, len: usize) -> Result<(), Error> {
        let slab = memmap2::MmapMut::map_anon(SLAB_LEN).map_err(|error| Error(format!("mmap: {error}")))?;
        // The provider may hold a buffer until the process ends, so a slab is never freed.
        let slab = Box::leak(Box::new(slab)).as_mut_ptr();
        let mut descriptor = std::ptr::null_mut();
        if endpoint.limits().takes_descriptors {
            // SAFETY: the slab stays mapped.
            descriptor = unsafe { endpoint.register(slab, SLAB_LEN, Access::Local) }?.descriptor();
        }
        let buffer = |index: usize| Buffer { ptr: slab.wrapping_add(index * len).cast(), words: len / 8, descriptor };
        self.free_list(len).extend((0..SLAB_LEN / len).rev().map(buffer));
        Ok(())
    }
}
