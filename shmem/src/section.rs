//! Puts and gets of many-dimensional sections, and of listed elements.

use std::ops::Range;

use bytemuck::Pod;
use shmem_core::Routine;
use shmem_core::array::{Action, Completion, Pattern, Request, Shape, Transfer};

use crate::Part;
use crate::mode::Readable;
use crate::tools::Call;

/// A box of elements in `N` dimensions, within a [`Part`] or a slice. `N` is at most 16.
///
/// A transfer has a section on each side, with the same counts. Between hosts it travels as one message.
///
/// ```
/// use shmem::Section;
///
/// shmem::run(|world| {
///     let matrix = world.array_from_fn(4 * 5, |i| i)?;
///     let (tile, mut copy) = (Section::of([4, 5], [1..3, 2..5]), [0; 6]);
///     matrix.at(0).read_section(&tile, &mut copy, &tile.packed());
///     assert_eq!(copy, [7, 8, 9, 12, 13, 14]);
///
///     let transposed = Section { first: 0, counts: [2, 3], strides: [1, 2] };
///     matrix.at(0).read_section(&tile, &mut copy, &transposed);
///     assert_eq!(copy, [7, 12, 8, 13, 9, 14]);
///     Ok(())
/// });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Section<const N: usize> {
    /// The index of the element whose coordinates are all 0.
    pub first: usize,
    /// The number of elements along each dimension.
    pub counts: [usize; N],
    /// The distance between neighbours along each dimension, in elements.
    pub strides: [isize; N],
}

impl<const N: usize> Section<N> {
    /// These ranges of an array of the given `shape`, whose last index varies fastest.
    ///
    /// # Panics
    /// If a range lies outside its dimension, or the shape is larger than memory.
    #[track_caller]
    pub fn of(shape: [usize; N], ranges: [Range<usize>; N]) -> Self {
        let (mut section, mut stride) = (Self { first: 0, counts: [0; N], strides: [0; N] }, 1usize);
        for (d, range) in ranges.into_iter().enumerate().rev() {
            assert!(
                range.start <= range.end && range.end <= shape[d],
                "{range:?} lies outside dimension {d} of {shape:?}"
            );
            let outer = stride.checked_mul(shape[d]).filter(|&len| isize::try_from(len).is_ok());
            let Some(outer) = outer else { panic!("an array of {shape:?} is larger than memory") };
            section.first = section.first.saturating_add(range.start * stride);
            (section.counts[d], section.strides[d], stride) = (range.len(), stride as isize, outer);
        }
        section
    }

    /// A section of the same counts that fills an array of its own.
    #[track_caller]
    pub fn packed(&self) -> Self {
        Self::of(self.counts, self.counts.map(|count| 0..count))
    }

    /// The address of the first element in `elements`, after a check that all lie there.
    #[track_caller]
    pub(crate) fn start_in<T>(&self, elements: *const [T]) -> *mut u8 {
        let (mut lowest, mut highest) = (self.first as i128, self.first as i128);
        for (&count, &stride) in self.counts.iter().zip(&self.strides) {
            let reach = (count as i128 - 1).saturating_mul(stride as i128);
            (lowest, highest) = (lowest.saturating_add(reach.min(0)), highest.saturating_add(reach.max(0)));
        }
        let (is_empty, len) = (self.counts.contains(&0), elements.len());
        assert!(is_empty || lowest >= 0 && highest < len as i128, "{self:?} reaches outside {len} elements");
        elements.cast::<T>().cast_mut().wrapping_add(if is_empty { 0 } else { self.first }).cast()
    }

    #[track_caller]
    pub(crate) fn require_counts_of(&self, other: &Self) {
        assert!(self.counts == other.counts, "sections of {:?} and {:?} elements differ", self.counts, other.counts);
    }
}

impl<T: Pod, M> Part<'_, T, M> {
    /// The symmetric address of a section's first element, after a check that all lie in this part.
    #[track_caller]
    pub(crate) fn start_of<const N: usize>(self, section: &Section<N>) -> *mut u8 {
        section.start_in(std::ptr::slice_from_raw_parts(self.span(0, 0), self.len()))
    }

    /// Starts a transfer, after checks that its sides lie in this part and in `local`.
    ///
    /// # Safety
    /// The part allows the action, and `local` is valid for it until `when` says.
    #[track_caller]
    pub(crate) unsafe fn move_section<const N: usize>(
        self,
        routine: Routine,
        action: Action,
        remote_section: &Section<N>,
        local: *const [T],
        local_section: &Section<N>,
        when: Completion,
    ) -> Request {
        remote_section.require_counts_of(local_section);
        let (remote, local) = (self.start_of(remote_section), local_section.start_in(local));
        match Shape::new(size_of::<T>(), &local_section.counts, &remote_section.strides, &local_section.strides) {
            Ok(shape) => {
                let _call = Call::of_caller(routine);
                let transfer = Transfer { action, remote, local, pattern: shape.pattern(), pe: self.pe };
                // SAFETY: both sides have been checked, and the caller vouches for their use.
                unsafe { self.ctx.transfer(routine, &transfer, when) }
            }
            Err(error) => panic!("{error}"),
        }
    }

    /// Starts a transfer between the elements of this part that `indexes` name and all of `local`.
    ///
    /// # Safety
    /// As for `move_section`.
    #[track_caller]
    pub(crate) unsafe fn move_indexed(
        self,
        routine: Routine,
        action: Action,
        indexes: &[usize],
        local: *const [T],
        when: Completion,
    ) {
        assert!(indexes.len() == local.len(), "{} indexes do not match {} elements", indexes.len(), local.len());
        if let Some(&last) = indexes.iter().max() {
            self.element(last);
        }
        let pattern = Pattern::indexed(size_of::<T>(), 1, indexes).expect("the elements fit in a slice");
        let _call = Call::of_caller(routine);
        let (remote, local) = (self.span(0, 0).cast(), local.cast_mut().cast());
        // SAFETY: as in `move_section`.
        unsafe { self.ctx.transfer(routine, &Transfer { action, remote, local, pattern, pe: self.pe }, when) };
    }
}

impl<T: Pod, M: Readable> Part<'_, T, M> {
    /// Gets the section `from` of this part into the section `to` of `dest`.
    ///
    /// # Panics
    /// If the counts differ, or a section reaches outside its elements.
    #[track_caller]
    pub fn read_section<const N: usize>(self, from: &Section<N>, dest: &mut [T], to: &Section<N>) {
        let (routine, dest) = (Routine(&"Part::read_section"), std::ptr::from_mut(dest));
        // SAFETY: the sections lie in the part and the slice, and the get has filled it when it returns.
        unsafe { self.move_section(routine, Action::Get, from, dest, to, Completion::OnReturn) };
    }

    /// Fills `dest` with the elements that `indexes` name.
    ///
    /// # Panics
    /// Unless the slices are equally long.
    #[track_caller]
    pub fn gather(self, indexes: &[usize], dest: &mut [T]) {
        let (routine, dest) = (Routine(&"Part::gather"), std::ptr::from_mut(dest));
        // SAFETY: as in `read_section`.
        unsafe { self.move_indexed(routine, Action::Get, indexes, dest, Completion::OnReturn) };
    }
}

impl<T: Pod> Part<'_, T> {
    /// Puts the section `from` of `source` into the section `to` of this part.
    ///
    /// # Panics
    /// If the counts differ, or a section reaches outside its elements.
    #[track_caller]
    pub fn write_section<const N: usize>(self, to: &Section<N>, source: &[T], from: &Section<N>) {
        let routine = Routine(&"Part::write_section");
        // SAFETY: the sections lie in the part and the slice, and the put has finished with it when it returns.
        unsafe { self.move_section(routine, Action::Put, to, source, from, Completion::OnReturn) };
    }

    /// Puts `source` into the elements that `indexes` name.
    ///
    /// # Panics
    /// Unless the slices are equally long.
    #[track_caller]
    pub fn scatter(self, indexes: &[usize], source: &[T]) {
        let routine = Routine(&"Part::scatter");
        // SAFETY: as in `write_section`.
        unsafe { self.move_indexed(routine, Action::Put, indexes, source, Completion::OnReturn) };
    }
}
