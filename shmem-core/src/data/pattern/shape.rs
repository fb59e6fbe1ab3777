//! Strided sections as users describe them, brought into the form that is quickest to walk.

use std::ops::Range;

use super::{Dim, Pattern};

/// Fortran's 15, and one for the bytes of an element.
pub const MAX_DIMS: usize = 16;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadShape {
    #[error("{0} dimensions are too many: use at most {MAX_DIMS}")]
    TooManyDims(usize),
    #[error("the counts and the strides differ in their number of dimensions: give one of each for every dimension")]
    Ragged,
    #[error("the section is larger than memory: check the counts and the strides")]
    TooLarge,
}

/// The elements of a section on both sides of a transfer.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    run: usize,
    rank: usize,
    dims: [Dim; MAX_DIMS],
}

impl Shape {
    /// Elements of `size` bytes. Strides count elements, and the order of the dimensions does not matter.
    #[inline]
    pub fn new(size: usize, counts: &[usize], remote: &[isize], local: &[isize]) -> Result<Self, BadShape> {
        Self::with_unit(size, size, counts, remote, local)
    }

    /// As `new`, for runs of `len` bytes whose strides count bytes.
    #[inline]
    pub fn of_runs(len: usize, counts: &[usize], remote: &[isize], local: &[isize]) -> Result<Self, BadShape> {
        Self::with_unit(len, 1, counts, remote, local)
    }

    #[inline(always)]
    fn with_unit(
        size: usize,
        unit: usize,
        counts: &[usize],
        remote: &[isize],
        local: &[isize],
    ) -> Result<Self, BadShape> {
        if counts.len() > MAX_DIMS {
            return Err(BadShape::TooManyDims(counts.len()));
        } else if remote.len() != counts.len() || local.len() != counts.len() {
            return Err(BadShape::Ragged);
        }
        let mut shape = Self { run: 0, rank: 0, dims: [Dim::default(); MAX_DIMS] };
        if size != 0 && !counts.contains(&0) {
            shape.fill(size, unit, counts, remote, local).ok_or(BadShape::TooLarge)?;
            shape.merge();
        }
        Ok(shape)
    }

    /// `None` unless the section's bytes, and its span on each side, fit in an `isize`.
    #[inline]
    fn fill(&mut self, size: usize, unit: usize, counts: &[usize], remote: &[isize], local: &[isize]) -> Option<()> {
        self.run = size;
        let (size, unit) = (isize::try_from(size).ok()?, isize::try_from(unit).ok()?);
        let (mut bytes, mut spans) = (size, [size; 2]);
        for ((&count, remote), local) in counts.iter().zip(remote).zip(local).filter(|((count, _), _)| **count > 1) {
            let dim = Dim { count, remote: remote.checked_mul(unit)?, local: local.checked_mul(unit)? };
            let count = isize::try_from(count).ok()?;
            bytes = bytes.checked_mul(count)?;
            for (span, stride) in spans.iter_mut().zip([dim.remote, dim.local]) {
                *span = span.checked_add(stride.checked_abs()?.checked_mul(count - 1)?)?;
            }
            self.dims[self.rank] = dim;
            self.rank += 1;
        }
        Some(())
    }

    /// Puts the shortest remote strides innermost, and joins each dimension that continues the one before.
    #[inline]
    fn merge(&mut self) {
        let given = std::mem::take(&mut self.rank);
        self.dims[..given].sort_unstable_by_key(|dim| dim.remote.unsigned_abs());
        for index in 0..given {
            let dim = self.dims[index];
            let continues = |count: usize, remote: isize, local: isize| {
                [remote, local].map(|stride| stride.checked_mul(count as isize)) == [Some(dim.remote), Some(dim.local)]
            };
            match self.dims[..self.rank].last_mut() {
                None if continues(self.run, 1, 1) => self.run *= dim.count,
                Some(inner) if continues(inner.count, inner.remote, inner.local) => inner.count *= dim.count,
                _ => {
                    self.dims[self.rank] = dim;
                    self.rank += 1;
                }
            }
        }
    }

    #[inline]
    pub fn pattern(&self) -> Pattern<'_> {
        Pattern::strided(self.run, &self.dims[..self.rank])
    }

    /// The bytes from the lowest to the highest on the remote side, counted from its first element.
    pub fn remote_span(&self) -> Range<isize> {
        self.span(|dim| dim.remote)
    }

    pub fn local_span(&self) -> Range<isize> {
        self.span(|dim| dim.local)
    }

    fn span(&self, stride: fn(&Dim) -> isize) -> Range<isize> {
        let (below, len) = Dim::extent(self.run, &self.dims[..self.rank], stride);
        -(below as isize)..(len - below) as isize
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn contiguous_dimensions_merge_in_any_order() {
        let whole = Shape::new(8, &[3, 1, 5, 4], &[20, 77, 1, 5], &[20, -9, 1, 5]).unwrap();
        assert_eq!((whole.run, whole.rank), (480, 0));
        let backwards = Shape::new(4, &[5, 4], &[2, 10], &[-1, -5]).unwrap();
        assert_eq!(backwards.dims[..backwards.rank], [Dim { count: 20, remote: 8, local: -4 }]);
        assert_eq!((backwards.remote_span(), backwards.local_span()), (0..156, -76..4));
    }

    #[test]
    fn what_overflows_is_refused() {
        for (counts, stride) in [([usize::MAX, 2], 0), ([1 << 40, 1 << 40], 0), ([2, 2], isize::MIN), ([3, 3], 1 << 58)]
        {
            assert_eq!(Shape::new(8, &counts, &[stride; 2], &[0; 2]).unwrap_err(), BadShape::TooLarge);
        }
    }
}
