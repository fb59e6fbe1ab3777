//! Collectives that move data.

use bytemuck::Pod;
use shmem_core::{Element, Operation, Routine};

use crate::Team;
use crate::job::without_unwinding;
use crate::mode::Plain;
use crate::team::no_such_pe;

/// The core's element for a call whose label names the type.
const LABELLED: Element = Element::NONE;

/// # Moving data
/// These are collective, and take any slices. Large ones are fastest when they come from a
/// [phase](crate::Sym::exclusive), because other PEs then reach them without a copy.
///
/// ```
/// shmem::testing::run(3, |world| {
///     let me = world.me();
///     assert_eq!(world.broadcast_value(2, me * 10), 20);
///     assert_eq!(world.all_gather_value(me), [0, 1, 2]);
///     assert_eq!(world.concat(&vec![me; me]), [1, 2, 2]);
///     let mut received = [0; 3];
///     world.all_to_all(&[me, 10 + me, 20 + me], &mut received);
///     assert_eq!(received, [10 * me, 10 * me + 1, 10 * me + 2]);
///     Ok(())
/// });
/// ```
impl Team<'_> {
    /// Copies the root's `buffer` to every other member's.
    ///
    /// # Panics
    /// If `root` is not a member.
    #[inline]
    #[track_caller]
    pub fn broadcast<T: Pod>(&mut self, root: usize, buffer: &mut [T]) {
        // SAFETY: the buffer is writable.
        unsafe { self.broadcast_raw(root, buffer) }
    }

    /// The root's side of a [`broadcast`](Self::broadcast), for data that it may only read.
    #[inline]
    #[track_caller]
    pub fn broadcast_send<T: Pod>(&mut self, source: &[T]) {
        // SAFETY: this PE is the root.
        unsafe { self.broadcast_raw(self.me(), std::ptr::from_ref(source).cast_mut()) }
    }

    /// Returns the root's `value`.
    #[inline]
    #[track_caller]
    pub fn broadcast_value<T: Pod>(&mut self, root: usize, mut value: T) -> T {
        self.broadcast(root, std::slice::from_mut(&mut value));
        value
    }

    /// # Safety
    /// `buffer` is readable on the root, and writable elsewhere.
    #[inline(always)]
    #[track_caller]
    unsafe fn broadcast_raw<T: Pod>(&mut self, root: usize, buffer: *mut [T]) {
        let (routine, len) = (Routine(&"Team::broadcast"), buffer.len() * size_of::<T>());
        if root >= self.size() {
            no_such_pe(root, self.size());
        }
        // SAFETY: the caller's promise; the length and the root are compared.
        unsafe {
            self.checked::<T, Plain, _>(routine, Operation::broadcast(len), root, |team| {
                team.broadcast(routine, LABELLED, buffer.cast(), buffer.cast(), len, root as i32, false)
            })
        }
    }

    /// Fills `dest` with every member's `source`, in the members' order.
    ///
    /// # Panics
    /// Unless `dest` is [`size`](Self::size) times as long as `source`.
    #[inline]
    #[track_caller]
    pub fn all_gather<T: Pod>(&mut self, source: &[T], dest: &mut [T]) {
        let (routine, len) = (Routine(&"Team::all_gather"), size_of_val(source));
        assert!(
            source.len().checked_mul(self.size()) == Some(dest.len()),
            "gathering {} elements from each of {} PEs does not fill a slice of {}",
            source.len(),
            self.size(),
            dest.len()
        );
        // SAFETY: `dest` has room for every member's bytes, whose length is compared.
        unsafe {
            self.checked::<T, Plain, _>(routine, Operation::fcollect(len), 0, |team| {
                team.fcollect(routine, LABELLED, dest.as_mut_ptr().cast(), source.as_ptr().cast(), len)
            })
        }
    }

    /// Returns every member's `value`, in the members' order.
    #[track_caller]
    pub fn all_gather_value<T: Pod>(&mut self, value: T) -> Vec<T> {
        let mut values = vec![value; self.size()];
        self.all_gather(&[value], &mut values);
        values
    }

    /// Returns every member's `source`, joined in the members' order. Their lengths may differ.
    #[track_caller]
    pub fn concat<T: Pod>(&mut self, source: &[T]) -> Vec<T> {
        let (routine, len) = (Routine(&"Team::concat"), size_of_val(source));
        // Under one label, so that the lengths that are added up are the ones that the core then exchanges.
        // SAFETY: members agree on the type, so their parts are whole elements, which fill the room made for them.
        unsafe {
            self.checked::<T, Plain, _>(routine, Operation::collect(0), 0, |team| {
                let (mut joined, mut count) = (Vec::<T>::new(), 0);
                let make_room = |total: usize| {
                    count = total / size_of::<T>();
                    without_unwinding(routine, || joined.reserve_exact(count));
                    joined.as_mut_ptr().cast()
                };
                team.collect(routine, LABELLED, make_room, source.as_ptr().cast(), len);
                joined.set_len(count);
                joined
            })
        }
    }

    /// Cuts `source` into a block for each member, and fills `dest` with the blocks that the members cut for this PE.
    ///
    /// # Panics
    /// Unless the slices have one length, which is a multiple of [`size`](Self::size).
    #[inline]
    #[track_caller]
    pub fn all_to_all<T: Pod>(&mut self, source: &[T], dest: &mut [T]) {
        let (routine, block) = (Routine(&"Team::all_to_all"), source.len() / self.size());
        assert!(
            source.len() == dest.len() && block * self.size() == source.len(),
            "slices of {} and {} elements are not {} equal blocks each",
            source.len(),
            dest.len(),
            self.size()
        );
        let len = block * size_of::<T>();
        // SAFETY: both slices have a block for each member, whose length is compared.
        unsafe {
            self.checked::<T, Plain, _>(routine, Operation::alltoall(len), 0, |team| {
                team.alltoall(routine, LABELLED, dest.as_mut_ptr().cast(), source.as_ptr().cast(), len)
            })
        }
    }

    /// As [`all_to_all`](Self::all_to_all) for blocks of `count` elements, with the elements of all blocks a stride apart.
    ///
    /// ```
    /// shmem::testing::run(2, |world| {
    ///     let (me, mut received) = (world.me(), [9; 4]);
    ///     world.all_to_all_strided(&[me, 0, 10 + me], 2, &mut received, 3, 1);
    ///     assert_eq!(received, [10 * me, 9, 9, 10 * me + 1]);
    ///     Ok(())
    /// });
    /// ```
    ///
    /// # Panics
    /// If a stride is 0, or the elements reach outside their slice.
    #[track_caller]
    pub fn all_to_all_strided<T: Pod>(
        &mut self,
        source: &[T],
        source_stride: usize,
        dest: &mut [T],
        dest_stride: usize,
        count: usize,
    ) {
        let (routine, total) = (Routine(&"Team::all_to_all_strided"), count.saturating_mul(self.size()));
        let from = checked_stride(source_stride, total, source.len());
        let to = checked_stride(dest_stride, total, dest.len());
        // SAFETY: both slices have a block for each member, whose length is compared. The core packs them locally.
        unsafe {
            self.checked::<T, Plain, _>(routine, Operation::alltoall_strided(count * size_of::<T>()), 0, |team| {
                let (dest, source) = (dest.as_mut_ptr().cast(), source.as_ptr().cast());
                team.alltoall_strided(routine, LABELLED, dest, source, to, from, count, size_of::<T>())
            })
        }
    }

    /// Sends `blocks[pe]` to each member, and returns the blocks that came, in the members' order. Lengths may differ.
    ///
    /// # Panics
    /// Unless there is a block for each member.
    #[track_caller]
    pub fn all_to_all_uneven<T: Pod>(&mut self, blocks: &[impl AsRef<[T]>]) -> Vec<Vec<T>> {
        let (routine, blocks) = (Routine(&"Team::all_to_all_uneven"), Vec::from_iter(blocks.iter().map(AsRef::as_ref)));
        assert!(blocks.len() == self.size(), "{} blocks are not one for each of {} PEs", blocks.len(), self.size());
        let (mut came, mut counts) = (vec![Vec::<T>::new(); blocks.len()], vec![0; blocks.len()]);
        let block_for = |pe: usize| (blocks[pe].as_ptr().cast(), size_of_val(blocks[pe]));
        let make_room = |pe: usize, len: usize| {
            counts[pe] = len / size_of::<T>();
            without_unwinding(routine, || came[pe].reserve_exact(counts[pe]));
            Some(came[pe].as_mut_ptr().cast())
        };
        // SAFETY: members agree on the type, so each block is whole elements, which fill the room made for them.
        unsafe {
            self.checked::<T, Plain, _>(routine, Operation::alltoallv(0), 0, |team| {
                team.alltoallv(routine, LABELLED, block_for, make_room)
            });
            came.iter_mut().zip(counts).for_each(|(block, count)| block.set_len(count));
        }
        came
    }
}

/// The core's form of the stride of `count` elements among `len`. One that is never taken becomes 1.
#[track_caller]
fn checked_stride(stride: usize, count: usize, len: usize) -> isize {
    assert!(stride > 0, "a stride cannot be 0");
    let fits = count.checked_sub(1).is_none_or(|gaps| gaps.saturating_mul(stride) < len);
    assert!(fits, "{count} elements with a stride of {stride} reach outside a slice of {len}");
    if count > 1 { stride as isize } else { 1 }
}
