//! Runs of bytes of one length, each with a place on the remote side and on the local side.

#[expect(unsafe_code)]
mod accumulate;
#[expect(unsafe_code)]
mod copies;
#[expect(unsafe_code)]
pub mod section;
mod shape;

use bytemuck::{Pod, Zeroable};

pub use self::accumulate::{Accumulable, Scale};
pub use self::shape::{BadShape, MAX_DIMS, Shape};
use crate::data::copy::Blocks;
use crate::data::pieces::pieces;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Put,
    Get,
    /// `remote += scale * local`. Each element changes atomically with respect to other accumulates.
    Accumulate(Scale),
}

/// Strides are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Dim {
    pub count: usize,
    pub remote: isize,
    pub local: isize,
}

impl Dim {
    /// As `Blocks::extent`, for one side.
    #[inline]
    pub fn extent(run: usize, dims: &[Dim], stride: impl Fn(&Dim) -> isize) -> (usize, usize) {
        dims.iter().fold((0, run), |(below, len), dim| {
            let (further, len) = Blocks { stride: stride(dim), len, count: dim.count }.extent();
            (further.saturating_add(below), len)
        })
    }
}

#[derive(Clone, Copy)]
enum Places<'a> {
    /// Innermost first. No count is 0.
    Strided(&'a [Dim]),
    /// Remote runs start at multiples of `unit`. Local ones follow each other.
    Indexed { unit: usize, indices: &'a [usize] },
}

/// What a transfer moves. It comes from a [`Shape`], or from the functions here.
#[derive(Clone, Copy)]
pub struct Pattern<'a> {
    run: usize,
    places: Places<'a>,
}

impl<'a> Pattern<'a> {
    /// `len` bytes on both sides.
    #[inline]
    pub fn contiguous(len: usize) -> Self {
        Self::strided(len, &[])
    }

    /// Blocks of `block` elements of `size` bytes. Remotely they start at the elements that `indices` name, and
    /// locally they follow each other.
    pub fn indexed(size: usize, block: usize, indices: &'a [usize]) -> Result<Self, BadShape> {
        let pattern = size.checked_mul(block).map(|run| Self { run, places: Places::Indexed { unit: size, indices } });
        pattern.filter(|pattern| pattern.bytes() <= isize::MAX as usize).ok_or(BadShape::TooLarge)
    }

    #[inline]
    fn strided(run: usize, dims: &'a [Dim]) -> Self {
        Self { run, places: Places::Strided(dims) }
    }

    #[inline]
    pub(crate) fn run(self) -> usize {
        self.run
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.run == 0 || matches!(self.places, Places::Indexed { indices: [], .. })
    }

    /// How many bytes it moves. What overflows saturates.
    #[inline]
    pub fn bytes(self) -> usize {
        match self.places {
            Places::Strided(dims) => dims.iter().fold(self.run, |bytes, dim| bytes.saturating_mul(dim.count)),
            Places::Indexed { indices, .. } => self.run.saturating_mul(indices.len()),
        }
    }

    /// How far the remote side reaches below its address, and its length from there. What overflows saturates.
    #[inline]
    pub fn remote_extent(self) -> (usize, usize) {
        match self.places {
            Places::Strided(dims) => Dim::extent(self.run, dims, |dim| dim.remote),
            Places::Indexed { unit, indices } => (
                0,
                indices.iter().fold(0, |last, &index| index.max(last)).saturating_mul(unit).saturating_add(self.run),
            ),
        }
    }

    /// The same runs, following each other on the side that `stride` picks. Indexed ones must be packed locally.
    fn packed<R>(self, stride: fn(&mut Dim) -> &mut isize, work: impl FnOnce(Pattern) -> R) -> R {
        let Places::Strided(given) = self.places else { return work(self) };
        let (mut dims, mut inner) = ([Dim::default(); MAX_DIMS], self.run);
        for (dim, given) in dims.iter_mut().zip(given) {
            *dim = *given;
            *stride(dim) = inner as isize;
            inner *= given.count;
        }
        work(Pattern::strided(self.run, &dims[..given.len()]))
    }

    /// Calls `visit` with the remote and the local offset of each run. Inlined, so that each visitor gets its own loop.
    #[inline(always)]
    pub(crate) fn each_run(self, mut visit: impl FnMut(isize, isize)) {
        let dims = match self.places {
            Places::Strided(dims) => dims,
            Places::Indexed { unit, indices } => {
                for (i, &index) in indices.iter().enumerate() {
                    visit((index * unit) as isize, (i * self.run) as isize);
                }
                return;
            }
        };
        let (inner, outer) = dims.split_first().unwrap_or((&Dim { count: 1, remote: 0, local: 0 }, &[]));
        let (inner, mut position, mut remote, mut local) = (*inner, [0; MAX_DIMS], 0, 0);
        'rows: loop {
            for i in 0..inner.count as isize {
                visit(remote + i * inner.remote, local + i * inner.local);
            }
            for (dim, position) in outer.iter().zip(&mut position) {
                if *position + 1 < dim.count as isize {
                    (*position, remote, local) = (*position + 1, remote + dim.remote, local + dim.local);
                    continue 'rows;
                }
                (remote, local) = (remote - *position * dim.remote, local - *position * dim.local);
                *position = 0;
            }
            return;
        }
    }

    /// Cuts it into patterns of at most `most` bytes, indices included, and gives each with its remote and local
    /// offset. No element of an accumulate is cut.
    pub(crate) fn pieces(self, most: usize, visit: &mut dyn FnMut(isize, isize, Pattern)) {
        let most = most / 16 * 16;
        match self.places {
            Places::Indexed { unit, indices } if self.run + 8 <= most => {
                for (first, count) in pieces(indices.len(), most / (self.run + 8)) {
                    let places = Places::Indexed { unit, indices: &indices[first..first + count] };
                    visit(0, (first * self.run) as isize, Pattern { places, ..self });
                }
            }
            Places::Strided(_) if self.bytes() <= most => visit(0, 0, self),
            Places::Strided(given) if self.run <= most => {
                let inner_bytes = |rank: usize| Self::strided(self.run, &given[..rank]).bytes();
                let cut = (1..given.len()).take_while(|&rank| inner_bytes(rank) <= most).count();
                let mut dims = [Dim::default(); MAX_DIMS];
                dims[..given.len()].copy_from_slice(given);
                Self::strided(self.run, &given[cut + 1..]).each_run(|remote, local| {
                    for (first, count) in pieces(given[cut].count, most / inner_bytes(cut)) {
                        dims[cut].count = count;
                        let (first, piece) = (first as isize, Pattern::strided(self.run, &dims[..=cut]));
                        visit(remote + first * dims[cut].remote, local + first * dims[cut].local, piece);
                    }
                });
            }
            _ => self.each_run(|remote, local| {
                for (start, len) in pieces(self.run, most) {
                    visit(remote + start as isize, local + start as isize, Pattern::contiguous(len));
                }
            }),
        }
    }
}
