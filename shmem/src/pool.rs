//! Blocks that one PE allocates alone. They are built on the safe API.

#![forbid(unsafe_code)]

use std::sync::{Mutex, MutexGuard};

use bytemuck::{Pod, Zeroable};
use shmem_core::allocator::{Allocator, GRAIN};

use crate::mode::Plain;
use crate::{Error, Part, Sym};

/// An array from whose part each PE allocates [`Block`]s by itself, for lists, trees and queues that span PEs.
///
/// A block is plain data, which can be stored and sent like a pointer. One that is stale or made up reaches other
/// elements of the pool, or panics, and nothing worse.
///
/// ```
/// use shmem::{Block, Pool};
///
/// shmem::testing::run(3, |world| {
///     let (pool, directory) = (Pool::new(world.array::<u8>(1 << 20)?), world.value(Block::default())?);
///     if world.me() == 2 {
///         let name = pool.allocate(5)?;
///         pool.at(name).write(0, b"hello");
///         directory.put(0, name);
///     }
///     world.barrier();
///     assert_eq!(pool.at(directory.get(0)).to_vec(), b"hello");
///     Ok(())
/// });
/// ```
#[must_use = "its memory stays allocated until a later allocation reclaims it"]
pub struct Pool<'job, T, M = Plain> {
    array: Sym<'job, T, M>,
    /// Counts a grain for each element.
    allocator: Mutex<Allocator>,
}

/// Some elements of a [`Pool`]. The default has none, and so can stand for a null pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
#[must_use = "the block stays allocated until it is given to `Pool::free`"]
pub struct Block {
    /// The member of the array's team that holds them.
    pub pe: usize,
    /// The index of the first in that member's part.
    pub first: usize,
    /// How many they are.
    pub len: usize,
}

impl<'job, T: Pod, M> Pool<'job, T, M> {
    /// Hands out this PE's part of `array`, which may be of any mode, and uneven.
    pub fn new(array: Sym<'job, T, M>) -> Self {
        Self { array, allocator: Mutex::default() }
    }

    /// Allocates `len` elements on this PE, which hold what they held before. Any thread may call it.
    pub fn allocate(&self, len: usize) -> Result<Block, Error> {
        let (mut allocator, limit) = (self.allocator(), self.array.len().saturating_mul(GRAIN));
        // If the array has shrunk, some gaps lie beyond its end, and only the lowest fit is sure to avoid them.
        let mut start = if allocator.top() <= limit {
            allocator.allocate(grains(len), GRAIN, limit)
        } else {
            allocator.allocate_from(0, grains(len), GRAIN, limit)
        };
        if let Some(beyond) = start.take_if(|start| *start + grains(len) > limit) {
            allocator.free(beyond);
        }
        start.map(|start| Block { pe: self.array.me(), first: start / GRAIN, len }).ok_or(Error::PoolFull { len })
    }

    /// Lets a block's elements be allocated again.
    ///
    /// # Panics
    /// Unless this PE has allocated the block, and has not freed it since.
    #[track_caller]
    pub fn free(&self, block: Block) {
        let (mut allocator, start) = (self.allocator(), block.first.saturating_mul(GRAIN));
        let is_live = block.pe == self.array.me() && allocator.len_of(start) == Some(grains(block.len));
        assert!(is_live, "{block:?} is not allocated on this PE: free each block once, where it was allocated");
        allocator.free(start);
    }

    /// The elements of any member's block.
    ///
    /// # Panics
    /// If they lie outside the array.
    #[inline]
    #[track_caller]
    pub fn at(&self, block: Block) -> Part<'_, T, M> {
        self.array.at(block.pe).slice(block.first..block.first.saturating_add(block.len))
    }

    /// The whole array, for waits.
    pub fn array(&self) -> &Sym<'job, T, M> {
        &self.array
    }

    /// The whole array, for phases and to [resize](Sym::resize) it. A block that a smaller array cuts off can still be
    /// freed, but not reached.
    pub fn array_mut(&mut self) -> &mut Sym<'job, T, M> {
        &mut self.array
    }

    /// Gives the array back, to be freed.
    pub fn into_array(self) -> Sym<'job, T, M> {
        self.array
    }

    /// A refused free leaves the records as they were, so its poison means nothing.
    fn allocator(&self) -> MutexGuard<'_, Allocator> {
        self.allocator.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

/// Even a block of no elements needs a place of its own.
fn grains(len: usize) -> usize {
    len.max(1).saturating_mul(GRAIN)
}

impl<T, M> std::fmt::Debug for Pool<'_, T, M> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Pool").field("array", &self.array).finish_non_exhaustive()
    }
}
