//! Owns the buffers of a session's halos, so that the last finalize can release those that are left.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::Routine;
use crate::memory::space::Scratch;
use crate::runtime::Runtime;

/// Every buffer's block, by its offset.
static BLOCKS: Mutex<BTreeMap<usize, Scratch>> = Mutex::new(BTreeMap::new());

/// Working space that lasts until it is freed or its session ends. Dropping it frees nothing, because another PE or the
/// network may still be using it.
pub struct Buffer {
    address: usize,
    offset: usize,
}

impl Buffer {
    pub fn new(routine: Routine, runtime: &Runtime, len: usize) -> Self {
        let block = runtime.space.scratch(routine, len);
        let buffer = Self { address: block.ptr() as usize, offset: block.offset() };
        BLOCKS.lock().insert(buffer.offset, block);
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
        BLOCKS.lock().remove(&self.offset);
    }
}

pub fn free_all() {
    BLOCKS.lock().clear();
}
