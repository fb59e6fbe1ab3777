//! Puts and gets of evenly spaced blocks.

use bytemuck::Pod;
use shmem_core::array::Action;
use shmem_core::rma;

use crate::Part;
use crate::mode::Readable;
use crate::tools::enter;

/// Evenly spaced blocks of elements, in a [`Part`] and in a local slice.
///
/// ```
/// use shmem::Strides;
///
/// shmem::run(|world| {
///     let matrix = world.array_from_fn(12, |i| i)?;
///     let mut column = [0; 3];
///     matrix.at(0).read_strided(1, &mut column, Strides::new(3, 4));
///     assert_eq!(column, [1, 5, 9]);
///     let mut corner = [0; 4];
///     matrix.at(0).read_strided(6, &mut corner, Strides::blocks(2, 2, 4));
///     assert_eq!(corner, [6, 7, 10, 11]);
///     Ok(())
/// });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strides {
    /// The number of blocks.
    pub count: usize,
    /// The number of elements in a block.
    pub block: usize,
    /// The distance between the starts of blocks in the part.
    pub remote: usize,
    /// The same in the slice.
    pub local: usize,
}

impl Strides {
    /// `count` elements that are `stride` apart in the part, and adjacent in the slice.
    #[inline]
    pub fn new(count: usize, stride: usize) -> Self {
        Self::blocks(count, 1, stride)
    }

    /// `count` blocks of `block` elements that start `stride` apart in the part, and are adjacent in the slice.
    #[inline]
    pub fn blocks(count: usize, block: usize, stride: usize) -> Self {
        Self { count, block, remote: stride, local: block }
    }

    /// Checks the blocks against a part and a slice. Returns the first one's address, and the core's strides.
    #[inline]
    #[track_caller]
    fn check<T: Pod, M>(self, part: Part<T, M>, first: usize, slice_len: usize) -> (*mut T, rma::Strides) {
        let Self { count, block, .. } = self;
        // A stride that is never taken may be anything.
        let [remote, local] = if count > 1 && block > 0 { [self.remote, self.local] } else { [block; 2] };
        assert!(remote.min(local) >= block, "the blocks of {self:?} overlap");
        let extent =
            |stride: usize| count.checked_sub(1).map_or(0, |gaps| gaps.saturating_mul(stride).saturating_add(block));
        assert!(extent(local) <= slice_len, "{self:?} reaches outside a slice of {slice_len} elements");
        (
            part.span(first, extent(remote)),
            rma::Strides { remote: remote as isize, local: local as isize, block, count },
        )
    }
}

impl<T: Pod, M: Readable> Part<'_, T, M> {
    /// Gets blocks, of which the first starts at index `first`.
    ///
    /// # Panics
    /// If the blocks overlap, or reach outside the part or the slice.
    #[inline]
    #[track_caller]
    pub fn read_strided(self, first: usize, dest: &mut [T], strides: Strides) {
        let (source, strides) = strides.check(self, first, dest.len());
        let (routine, _call) = enter(&"Part::read_strided");
        // SAFETY: the blocks lie in the part and the slice, and the get has filled them when it returns.
        unsafe { self.ctx.strided(routine, Action::Get, source, dest.as_mut_ptr(), strides, self.pe) }
    }
}

impl<T: Pod> Part<'_, T> {
    /// Puts blocks, of which the first starts at index `first`.
    ///
    /// # Panics
    /// If the blocks overlap, or reach outside the part or the slice.
    #[inline]
    #[track_caller]
    pub fn write_strided(self, first: usize, source: &[T], strides: Strides) {
        let (dest, strides) = strides.check(self, first, source.len());
        let (routine, _call) = enter(&"Part::write_strided");
        // SAFETY: the blocks lie in the part and the slice, and the put has finished with the slice when it returns.
        unsafe { self.ctx.strided(routine, Action::Put, dest, source.as_ptr(), strides, self.pe) }
    }
}
