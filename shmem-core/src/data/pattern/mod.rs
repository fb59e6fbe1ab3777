//! Patterns: runs of bytes of one length, each with a place on the remote side and on the local side.
//!
//! Every strided or indexed transfer is a pattern, from an `iput` to a section of 16 dimensions.

mod loops;
mod scale;
mod shape;

use bytemuck::{Pod, Zeroable};

pub use self::scale::{Accumulable, Scale};
pub use self::shape::{BadShape, MAX_DIMS, Shape};
use crate::data::pieces::pieces;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Put,
    Get,
    /// `remote += scale * local`. Each element changes atomically with respect to other accumulates.
    Accumulate(Scale),
}

/// One dimension of a pattern, with its stride on each side in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Dim {
    pub count: usize,
    pub remote: isize,
    pub local: isize,
}

impl Dim {
    /// Whether runs of this length follow each other with no gap on either side.
    #[inline]
    fn continues(&self, run: usize) -> bool {
        self.remote == run as isize && self.local == run as isize
    }

    #[inline(always)]
    fn step(&self, remote: *mut u8, local: *mut u8, steps: isize) -> (*mut u8, *mut u8) {
        (remote.wrapping_offset(steps * self.remote), local.wrapping_offset(steps * self.local))
    }

    /// On the side that `stride` picks, how far the lowest run lies below the first, and the length from there to the end
    /// of the highest. What overflows saturates, and so fails any bounds check.
    #[inline(always)]
    fn extent(run: usize, dims: &[Dim], stride: impl Fn(&Dim) -> isize) -> (usize, usize) {
        dims.iter().fold((0, run), |(below, len), dim| {
            let reach = stride(dim).unsigned_abs().saturating_mul(dim.count.saturating_sub(1));
            (if stride(dim) < 0 { reach.saturating_add(below) } else { below }, reach.saturating_add(len))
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

    /// Runs of `len` bytes along one dimension, which are moved in their order.
    #[inline]
    pub(crate) fn blocks(len: usize, dim: &'a Dim) -> Self {
        if dim.count == 0 || dim.continues(len) {
            return Self::contiguous(len.saturating_mul(dim.count));
        }
        Self::strided(len, std::slice::from_ref(dim))
    }

    /// The pattern as words for a message: the unit of its indices and those indices, or 0 and its dimensions.
    pub(crate) fn to_words(self) -> (usize, &'a [u64]) {
        match self.places {
            Places::Strided(dims) => (0, bytemuck::cast_slice(dims)),
            Places::Indexed { unit, indices } => (unit, bytemuck::cast_slice(indices)),
        }
    }

    /// The inverse of `to_words`. `None` means that the words are malformed.
    pub(crate) fn from_words(run: usize, unit: usize, list: &'a [u64]) -> Option<Self> {
        let places = match unit {
            0 => Places::Strided(bytemuck::try_cast_slice(list).ok().filter(|dims| dims.len() <= MAX_DIMS)?),
            unit => Places::Indexed { unit, indices: bytemuck::cast_slice(list) },
        };
        Some(Self { run, places })
    }

    #[inline]
    fn strided(run: usize, dims: &'a [Dim]) -> Self {
        Self { run, places: Places::Strided(dims) }
    }

    /// The length of each run.
    #[inline]
    pub fn run(self) -> usize {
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
    #[inline(always)]
    pub fn remote_extent(self) -> (usize, usize) {
        match self.places {
            Places::Strided(dims) => Dim::extent(self.run, dims, |dim| dim.remote),
            Places::Indexed { unit, indices } => (
                0,
                indices.iter().fold(0, |last, &index| index.max(last)).saturating_mul(unit).saturating_add(self.run),
            ),
        }
    }

    /// As `remote_extent`, for the local side.
    #[inline]
    pub fn local_extent(self) -> (usize, usize) {
        match self.places {
            Places::Strided(dims) => Dim::extent(self.run, dims, |dim| dim.local),
            Places::Indexed { .. } => (0, self.bytes()),
        }
    }

    pub fn is_indexed(self) -> bool {
        matches!(self.places, Places::Indexed { .. })
    }

    /// Gives `work` the same pattern with packed data as its local side, as the target of a message sees it.
    pub(crate) fn with_local_packed<R>(self, work: impl FnOnce(Pattern) -> R) -> R {
        match self.places {
            Places::Strided(dims) => self.packed(dims, |dim| &mut dim.local, work),
            Places::Indexed { .. } => work(self),
        }
    }

    /// Gives `work` the same pattern with packed data as its remote side, as the sender of a message sees it.
    pub(crate) fn with_remote_packed<R>(self, work: impl FnOnce(Pattern) -> R) -> R {
        match self.places {
            Places::Strided(dims) => self.packed(dims, |dim| &mut dim.remote, work),
            Places::Indexed { .. } => work(Pattern::contiguous(self.bytes())),
        }
    }

    fn packed<R>(self, given: &[Dim], stride: fn(&mut Dim) -> &mut isize, work: impl FnOnce(Pattern) -> R) -> R {
        let (mut dims, mut inner) = ([Dim::default(); MAX_DIMS], self.run);
        for (dim, given) in dims.iter_mut().zip(given) {
            *dim = *given;
            *stride(dim) = inner as isize;
            inner *= given.count;
        }
        // Where the other side has no gaps either, as for the source of most strided puts, the runs join into long copies.
        let (mut run, mut dims) = (self.run, &dims[..given.len()]);
        while let [dim, outer @ ..] = dims
            && dim.continues(run)
        {
            (run, dims) = (run * dim.count, outer);
        }
        work(Pattern::strided(run, dims))
    }

    /// Calls `visit` with the remote and the local offset of each run. Inlined, so that each visitor gets its own loop.
    #[inline(always)]
    pub fn each_run(self, mut visit: impl FnMut(isize, isize)) {
        self.walk::<1>(
            std::ptr::null_mut(),
            std::ptr::null_mut(),
            #[inline(always)]
            |far, near| visit(far.addr() as isize, near.addr() as isize),
        );
    }

    /// As `each_run`, but steps the addresses themselves, and makes `N` visits in each turn of the innermost loop.
    #[inline(always)]
    fn walk<const N: usize>(self, mut remote: *mut u8, mut local: *mut u8, mut visit: impl FnMut(*mut u8, *mut u8)) {
        let dims = match self.places {
            Places::Strided(dims) => dims,
            Places::Indexed { unit, indices } => {
                for (i, &index) in indices.iter().enumerate() {
                    visit(remote.wrapping_add(index * unit), local.wrapping_add(i * self.run));
                }
                return;
            }
        };
        let (inner, outer) = dims.split_first().unwrap_or((&Dim { count: 1, remote: 0, local: 0 }, &[]));
        let (inner, mut position) = (*inner, [0; MAX_DIMS]);
        'rows: loop {
            let (mut far, mut near) = (remote, local);
            for _ in 0..inner.count / N {
                for _ in 0..N {
                    visit(far, near);
                    (far, near) = inner.step(far, near, 1);
                }
            }
            for _ in 0..inner.count % N {
                visit(far, near);
                (far, near) = inner.step(far, near, 1);
            }
            for (dim, position) in outer.iter().zip(&mut position) {
                if *position + 1 < dim.count as isize {
                    *position += 1;
                    (remote, local) = dim.step(remote, local, 1);
                    continue 'rows;
                }
                (remote, local) = dim.step(remote, local, -std::mem::take(position));
            }
            return;
        }
    }

    /// Cuts it into patterns of at most `max_len` bytes, indices included, and gives each with its remote and local
    /// offset. No element of an accumulate is cut.
    pub(crate) fn pieces(self, max_len: usize, visit: &mut dyn FnMut(isize, isize, Pattern)) {
        let max_len = max_len / 16 * 16;
        match self.places {
            Places::Indexed { unit, indices } if self.run + 8 <= max_len => {
                for (first, count) in pieces(indices.len(), max_len / (self.run + 8)) {
                    let places = Places::Indexed { unit, indices: &indices[first..first + count] };
                    visit(0, (first * self.run) as isize, Pattern { places, ..self });
                }
            }
            Places::Strided(_) if self.bytes() <= max_len => visit(0, 0, self),
            Places::Strided(given) if self.run <= max_len => {
                let inner_bytes = |rank: usize| Self::strided(self.run, &given[..rank]).bytes();
                let cut = (1..given.len()).take_while(|&rank| inner_bytes(rank) <= max_len).count();
                let mut dims = [Dim::default(); MAX_DIMS];
                dims[..given.len()].copy_from_slice(given);
                Self::strided(self.run, &given[cut + 1..]).each_run(|remote, local| {
                    for (first, count) in pieces(given[cut].count, max_len / inner_bytes(cut)) {
                        dims[cut].count = count;
                        let (first, piece) = (first as isize, Pattern::strided(self.run, &dims[..=cut]));
                        visit(remote + first * dims[cut].remote, local + first * dims[cut].local, piece);
                    }
                });
            }
            _ => self.each_run(|remote, local| {
                for (start, len) in pieces(self.run, max_len) {
                    visit(remote + start as isize, local + start as isize, Pattern::contiguous(len));
                }
            }),
        }
    }
}
