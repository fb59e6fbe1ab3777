//! One PE's part of an array, and the puts and gets on it.

use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

use bytemuck::Pod;
use shmem_core::{Ctx, Routine};

use crate::mode::{Plain, Readable};
use crate::tools::{direct, enter};

/// The elements of an array that one PE holds, or a run of them. It is cheap to make and to copy.
///
/// A get returns with the data. A put returns once its source can be used again, and takes effect by the next
/// [`quiet`](crate::quiet), barrier or phase; until then a get may not see it. A [`fence`](crate::fence) orders puts.
///
/// ```
/// shmem::testing::run(2, |world| {
///     let array = world.array::<u16>(6)?;
///     if world.me() == 0 {
///         array.at(1).put(0, 7);
///         array.at(1).write(2, &[1, 2, 3]);
///     }
///     world.barrier();
///     assert_eq!(array.at(1).slice(..4).to_vec(), [7, 0, 1, 2]);
///     Ok(())
/// });
/// ```
///
/// # Panics
/// Every method panics if an element that it names lies outside the part.
pub struct Part<'a, T, M = Plain> {
    pub(crate) ctx: Ctx<'a>,
    /// A symmetric address. The raw pointer also keeps a part on its thread, as a private context requires.
    start: *mut T,
    len: usize,
    /// In the world.
    pub(crate) pe: i32,
    pub(crate) is_mine: bool,
    mode: PhantomData<M>,
}

impl<T, M> Clone for Part<'_, T, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, M> Copy for Part<'_, T, M> {}

impl<T: Pod, M> Part<'_, T, M> {
    /// # Safety
    /// `pe` has `len` elements at `start`, which may be reached as the mode allows during the part's lifetime and up to
    /// the next barrier that names their array. `is_mine` says whether it is this PE.
    #[inline(always)]
    pub(crate) unsafe fn new(start: *mut T, len: usize, pe: i32, is_mine: bool) -> Self {
        Self { ctx: Ctx::DEFAULT, start, len, pe, is_mine, mode: PhantomData }
    }

    /// The number of elements.
    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Some of the elements, numbered from 0.
    #[inline(always)]
    #[track_caller]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        let range = resolve(range, self.len);
        Self { start: self.start.wrapping_add(range.start), len: range.end - range.start, ..self }
    }

    /// As [`quiet`](crate::quiet), for the operations on this part's PE alone, in this part's context.
    #[track_caller]
    pub fn quiet(self) {
        let (routine, _call) = enter(&"Part::quiet");
        self.ctx.quiet_pes(routine, &[self.pe]);
    }

    /// The symmetric address of `count` elements from `first` on.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn span(self, first: usize, count: usize) -> *mut T {
        if first > self.len || count > self.len - first {
            outside(first, count, self.len);
        }
        self.start.wrapping_add(first)
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn element(self, index: usize) -> *mut T {
        if index >= self.len {
            outside(index, 1, self.len);
        }
        self.start.wrapping_add(index)
    }
}

impl<T: Pod, M: Readable> Part<'_, T, M> {
    /// Returns one element.
    #[inline(always)]
    #[track_caller]
    pub fn get(self, index: usize) -> T {
        let element = self.element(index);
        // SAFETY: the element is the part's, and any bytes are a `T`.
        unsafe { direct!(self.ctx => get_value(Routine(&"Part::get"), element; self.pe), is_atomic: false) }
    }

    /// Fills `dest` with the elements from `first` on.
    #[inline(always)]
    #[track_caller]
    pub fn read(self, first: usize, dest: &mut [T]) {
        let source = self.span(first, dest.len());
        // SAFETY: the elements are the part's, and the get has filled the slice when it returns.
        unsafe {
            direct!(self.ctx => get(Routine(&"Part::read"), dest.as_mut_ptr(), source, dest.len(); self.pe), is_atomic: false)
        }
    }

    /// Returns all the elements.
    #[track_caller]
    pub fn to_vec(self) -> Vec<T> {
        let mut elements = vec![T::zeroed(); self.len];
        self.read(0, &mut elements);
        elements
    }
}

impl<T: Pod> Part<'_, T> {
    /// Sets one element.
    #[inline(always)]
    #[track_caller]
    pub fn put(self, index: usize, value: T) {
        let element = self.element(index);
        // SAFETY: the element is the part's.
        unsafe { direct!(self.ctx => put_value(Routine(&"Part::put"), element, value; self.pe), is_atomic: false) }
    }

    /// Copies `source` to the elements from `first` on.
    #[inline(always)]
    #[track_caller]
    pub fn write(self, first: usize, source: &[T]) {
        let dest = self.span(first, source.len());
        // SAFETY: the elements are the part's, and the put has finished with the slice when it returns.
        unsafe {
            direct!(self.ctx => put(Routine(&"Part::write"), dest, source.as_ptr(), source.len(); self.pe), is_atomic: false)
        }
    }
}

/// The indexes that `range` names among `len` elements. Each bound is asked for once, since it might change.
#[inline(always)]
#[track_caller]
pub(crate) fn resolve(range: impl RangeBounds<usize>, len: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    if start > end || end > len {
        bad_range(start, end, len);
    }
    start..end
}

#[cold]
#[track_caller]
fn bad_range(start: usize, end: usize, len: usize) -> ! {
    panic!("the range {start}..{end} lies outside a part of {len} elements")
}

#[cold]
#[track_caller]
pub(crate) fn outside(first: usize, count: usize, len: usize) -> ! {
    match count {
        1 => panic!("index {first} lies outside a part of {len} elements"),
        _ => panic!("{count} elements from index {first} lie outside a part of {len} elements"),
    }
}

impl<T, M> std::fmt::Debug for Part<'_, T, M> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Part")
            .field("world_pe", &self.pe)
            .field("address", &self.start)
            .field("len", &self.len)
            .finish()
    }
}
