//! Owns the buffers of a session's halos, so that the last finalize can release those that are left.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::Routine;
use crate::memory::space::Scratch;
use crate::runtime::Runtime;

/// Every buffer's block, by its offset.
#[derive(Default)]
pub struct Buffers(Mutex<BTreeMap<usize, Scratch>>);

impl Buffers {
    pub fn free_all(&self) {
        self.0.lock().clear();
    }
}

/// Working space that lasts until it is freed or its session ends. Dropping it frees nothing, because another PE or the
/// network may still be using it.
pub struct Buffer {
    owner: &'static Buffers,
    address: usize,
    offset: usize,
}

impl Buffer {
    pub fn new(routine: Routine, runtime: &'static Runtime, len: usize) -> Self {
        let (owner, block) = (&runtime.halos.buffers, runtime.space.scratch(routine, len));
        let buffer = Self { owner, address: block.ptr() as usize, offset: block.offset() };
        owner.0.lock().insert(buffer.offset, block);
        buffer
    }

    #[inline]
    pub fn ptr(&self) -> *mut u8 {
        self.address as *mut u8
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn free(self) {
        self.owner.0.lock().remove(&self.offset);
    }
}
