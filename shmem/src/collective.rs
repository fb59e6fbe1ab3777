//! Collectives that move data.

use bytemuck::Pod;
use shmem_core::{Dst, Element, Routine, Signature, Src, Strided};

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
        let buffer = Dst::of(buffer);
        self.broadcast_buffers::<T>(root, buffer, buffer.src())
    }

    /// The root's side of a [`broadcast`](Self::broadcast), for data that it may only read.
    #[inline]
    #[track_caller]
    pub fn broadcast_send<T: Pod>(&mut self, source: &[T]) {
        self.broadcast_buffers::<T>(self.me(), Dst::EMPTY, Src::of(source))
    }

    /// Returns the root's `value`.
    #[inline]
    #[track_caller]
    pub fn broadcast_value<T: Pod>(&mut self, root: usize, mut value: T) -> T {
        self.broadcast(root, std::slice::from_mut(&mut value));
        value
    }

    #[inline(always)]
    #[track_caller]
    fn broadcast_buffers<T: Pod>(&mut self, root: usize, dest: Dst, source: Src) {
        let (routine, len) = (Routine(&"Team::broadcast"), source.len());
        if root >= self.size() {
            no_such_pe(root, self.size());
        }
        // SAFETY: the length and the root are compared.
        unsafe {
            self.checked::<T, Plain, _>(routine, Signature::broadcast(len), root, |team| {
                team.broadcast(LABELLED, dest, source, root as i32, false)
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
            self.checked::<T, Plain, _>(routine, Signature::fcollect(len), 0, |team| {
                team.fcollect(LABELLED, Dst::of(dest), Src::of(source))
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
        let routine = Routine(&"Team::concat");
        // Under one label, so that the lengths that are added up are the ones that the core then exchanges.
        // SAFETY: members agree on the type, so their parts are whole elements, which fill the room made for them.
        unsafe {
            self.checked::<T, Plain, _>(routine, Signature::collect(0), 0, |team| {
                let (mut joined, mut count) = (Vec::<T>::new(), 0);
                let make_room = |total: usize| {
                    count = total / size_of::<T>();
                    without_unwinding(routine, || joined.reserve_exact(count));
                    Dst::new(joined.as_mut_ptr(), count * size_of::<T>())
                };
                team.collect(LABELLED, make_room, Src::of(source));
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
            self.checked::<T, Plain, _>(routine, Signature::alltoall(len), 0, |team| {
                team.alltoall(LABELLED, Dst::of(dest), Src::of(source), len)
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
            self.checked::<T, Plain, _>(routine, Signature::alltoall_strided(count * size_of::<T>()), 0, |team| {
                team.alltoall_strided(
                    LABELLED,
                    Strided::new(dest.as_mut_ptr(), to, total),
                    Strided::new(source.as_ptr(), from, total),
                )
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
        let block_for = |pe: usize| Src::of(blocks[pe]);
        let make_room = |pe: usize, len: usize| {
            counts[pe] = len / size_of::<T>();
            without_unwinding(routine, || came[pe].reserve_exact(counts[pe]));
            // SAFETY: the room is that of a vector which is not touched again during the call.
            Some(unsafe { Dst::new(came[pe].as_mut_ptr(), counts[pe] * size_of::<T>()) })
        };
        // SAFETY: members agree on the type, so each block is whole elements, which fill the room made for them.
        unsafe {
            self.checked::<T, Plain, _>(routine, Signature::alltoallv(0), 0, |team| {
                team.alltoallv(LABELLED, block_for, make_room)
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
