//! The elements that one side of an assignment names, in Fortran's order, and their packing.

use std::mem::MaybeUninit;
use std::ops::Range;

use shmem_core::{Routine, fail};

use crate::descriptor::{self, Descriptor, Element, MAX_RANK};

#[derive(Clone, Copy)]
pub struct Dim {
    pub count: usize,
    /// In bytes.
    pub stride: isize,
}

pub struct Section {
    /// An address on the image that holds the elements.
    pub base: *mut u8,
    pub element: Element,
    rank: usize,
    /// Filling all of them would double the time of a short transfer.
    dims: [MaybeUninit<Dim>; MAX_RANK],
    /// Behind a vector subscript: each element's distance from `base`. The strides then mean nothing.
    pub list: Option<Vec<isize>>,
}

impl Default for Section {
    #[inline(always)]
    fn default() -> Self {
        Self::scalar(std::ptr::null_mut(), Element::record(0))
    }
}

impl Section {
    #[inline(always)]
    pub fn scalar(base: *mut u8, element: Element) -> Self {
        Self { base, element, rank: 0, dims: [MaybeUninit::uninit(); MAX_RANK], list: None }
    }

    #[inline(always)]
    pub fn packed(base: *mut u8, element: Element, count: usize) -> Self {
        let mut section = Self::scalar(base, element);
        section.push(Dim { count, stride: element.len as isize });
        section
    }

    #[inline(always)]
    pub unsafe fn of(descriptor: *const Descriptor, kind: i32) -> Self {
        let mut section = Self::default();
        section.read(descriptor, kind);
        section
    }

    /// As `of`, for a new section that stays in place. Moving one takes as long as a short transfer.
    #[inline(always)]
    pub unsafe fn read(&mut self, descriptor: *const Descriptor, kind: i32) {
        (self.base, self.element) = ((*descriptor).base, (*descriptor).element(kind));
        let (bounds, unit) = (descriptor::bounds(descriptor), (*descriptor).unit());
        for (dim, bounds) in self.dims[..bounds.len()].iter_mut().zip(bounds) {
            dim.write(Dim { count: bounds.count(), stride: bounds.stride.wrapping_mul(unit) });
        }
        self.rank = bounds.len();
    }

    /// Keeps only the first element.
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.rank, self.list) = (0, None);
    }

    #[inline(always)]
    pub fn dims(&self) -> &[Dim] {
        // SAFETY: whatever raises `rank` has written that many.
        unsafe { std::slice::from_raw_parts(self.dims.as_ptr().cast(), self.rank) }
    }

    /// Adds an outer dimension.
    #[inline(always)]
    pub fn push(&mut self, dim: Dim) {
        if self.list.is_some() {
            return self.push_list(Vec::from_iter((0..dim.count as isize).map(|index| index * dim.stride)));
        }
        self.dims[self.rank].write(dim);
        self.rank += 1;
    }

    /// Adds the dimension `first:last:step`. Its index `lower` lies at `base`, and the next one `stride` bytes on.
    #[inline(always)]
    pub fn push_triplet(&mut self, r: Routine, [first, last, step]: [isize; 3], lower: isize, stride: isize) {
        let count = match step {
            0 => fail(r, "a subscript has the stride 0: give another"),
            1 => last.wrapping_sub(first).wrapping_add(1),
            _ => last.wrapping_sub(first).wrapping_add(step) / step,
        };
        self.advance(first.wrapping_sub(lower).wrapping_mul(stride));
        self.push(Dim { count: count.max(0) as usize, stride: step.wrapping_mul(stride) });
    }

    /// As `push_triplet`, for `count` subscripts of an integer kind.
    pub unsafe fn push_vector(&mut self, vector: *const u8, count: usize, kind: i32, lower: isize, stride: isize) {
        let subscript = |index| crate::convert::read_integer(vector.add(index * kind as usize), kind as usize) as isize;
        self.push_list(Vec::from_iter((0..count).map(|index| (subscript(index) - lower).wrapping_mul(stride))));
    }

    #[inline(never)]
    pub fn push_list(&mut self, outer: Vec<isize>) {
        let mut inner = Vec::with_capacity(self.count());
        self.walk(0, |offset| inner.push(offset));
        self.dims[self.rank].write(Dim { count: outer.len(), stride: 0 });
        self.rank += 1;
        self.list = Some(match inner[..] {
            [0] => outer,
            _ => outer.iter().flat_map(|&far| inner.iter().map(move |&near| far.wrapping_add(near))).collect(),
        });
    }

    #[inline(always)]
    pub fn advance(&mut self, bytes: isize) {
        self.base = self.base.wrapping_offset(bytes);
    }

    #[inline(always)]
    pub fn is_scalar(&self) -> bool {
        self.rank == 0
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.dims().iter().fold(1, |count, dim| count.saturating_mul(dim.count))
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.count().saturating_mul(self.element.len)
    }

    /// How many of the inner dimensions are contiguous, and the bytes that they cover.
    #[inline(always)]
    fn runs(&self) -> (usize, usize) {
        let mut run = self.element.len;
        for (index, dim) in self.dims().iter().enumerate() {
            if self.list.is_some() || dim.count != 1 && dim.stride != run as isize {
                return (index, run);
            }
            run = run.wrapping_mul(dim.count);
        }
        (self.rank, run)
    }

    #[inline(always)]
    pub fn is_contiguous(&self) -> bool {
        self.runs().0 == self.rank
    }

    /// If the section is evenly spaced runs: their length, and the dimension along which they lie.
    #[inline(always)]
    pub fn rows(&self) -> Option<(usize, Dim)> {
        let (inner, run) = self.runs();
        if let ([dim], None) = (&self.dims()[inner..], &self.list) { Some((run, *dim)) } else { None }
    }

    /// From the lowest byte to the highest. The section is not empty.
    #[inline(always)]
    pub fn extent(&self) -> Range<usize> {
        let (mut low, mut high) = (0isize, 0isize);
        if let Some(list) = &self.list {
            (low, high) = list.iter().fold((isize::MAX, isize::MIN), |(low, high), &at| (low.min(at), high.max(at)));
        } else {
            for dim in self.dims() {
                let reach = dim.stride.saturating_mul(dim.count as isize - 1);
                (low, high) = (low.saturating_add(reach.min(0)), high.saturating_add(reach.max(0)));
            }
        }
        let base = self.base.addr();
        base.saturating_add_signed(low)..base.saturating_add_signed(high).saturating_add(self.element.len)
    }

    /// Visits the offset of each element, as if the first `skipped` dimensions were not there.
    #[inline(always)]
    fn walk(&self, skipped: usize, mut visit: impl FnMut(isize)) {
        if let Some(list) = &self.list {
            return list.iter().copied().for_each(visit);
        }
        let Some((inner, outer)) = self.dims()[skipped..].split_first() else { return visit(0) };
        if self.count() == 0 {
            return;
        }
        let (mut indices, mut start) = ([0; MAX_RANK], 0);
        'rows: loop {
            for index in 0..inner.count as isize {
                visit(start + index * inner.stride);
            }
            for (index, dim) in indices.iter_mut().zip(outer) {
                *index += 1;
                start += dim.stride;
                if *index < dim.count {
                    continue 'rows;
                }
                start -= dim.stride * dim.count as isize;
                *index = 0;
            }
            return;
        }
    }

    /// Copies the elements, which are in this process, to `packed` or from it.
    unsafe fn copy<const PACKS: bool>(&self, mut packed: *mut u8) {
        let (skipped, run) = self.runs();
        macro_rules! in_runs_of {
            ($len:expr) => {
                self.walk(skipped, |offset| {
                    let (to, from) = (self.base.offset(offset), packed);
                    if PACKS {
                        from.copy_from(to, $len)
                    } else {
                        to.copy_from(from, $len)
                    }
                    packed = packed.add($len);
                })
            };
        }
        match run {
            0 => {}
            4 => in_runs_of!(4),
            8 => in_runs_of!(8),
            _ => in_runs_of!(run),
        }
    }

    pub unsafe fn pack(&self, packed: *mut u8) {
        self.copy::<true>(packed);
    }

    pub unsafe fn unpack(&self, packed: *const u8) {
        self.copy::<false>(packed.cast_mut());
    }
}

/// Room for packed elements of any type.
pub struct Buffer(Vec<u128>);

impl Buffer {
    pub fn new(r: Routine, len: usize) -> Self {
        let mut room = Vec::new();
        if room.try_reserve_exact(len.div_ceil(16)).is_err() {
            fail(r, format_args!("there is no memory for a copy of {len} bytes: check the subscripts, or move less"));
        }
        Self(room)
    }

    pub unsafe fn packed(r: Routine, section: &Section) -> Self {
        let mut buffer = Self::new(r, section.len());
        section.pack(buffer.ptr());
        buffer
    }

    pub fn ptr(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}
