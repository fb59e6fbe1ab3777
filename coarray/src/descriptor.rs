//! gfortran's array descriptors and types.

use std::mem::offset_of;

pub const MAX_RANK: usize = 15;

/// The compiler's numbers for types.
pub const INTEGER: u8 = 1;
pub const LOGICAL: u8 = 2;
pub const REAL: u8 = 3;
pub const COMPLEX: u8 = 4;
pub const DERIVED: u8 = 5;
pub const CHARACTER: u8 = 6;
pub const CLASS: u8 = 7;
pub const UNSIGNED: u8 = 14;

/// The type of an array's elements.
#[derive(Clone, Copy, PartialEq)]
pub struct Element {
    pub len: usize,
    pub class: u8,
    pub kind: u8,
}

impl Element {
    #[inline(always)]
    pub fn new(class: u8, kind: i32, len: usize) -> Self {
        if matches!(class, DERIVED | CLASS) { Self::record(len) } else { Self { len, class, kind: kind as u8 } }
    }

    #[inline(always)]
    pub fn record(len: usize) -> Self {
        Self { len, class: DERIVED, kind: 0 }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct Bounds {
    /// Counts spans.
    pub stride: isize,
    pub lower: isize,
    pub upper: isize,
}

impl Bounds {
    #[inline(always)]
    pub fn count(self) -> usize {
        self.upper.wrapping_sub(self.lower).wrapping_add(1).max(0) as usize
    }
}

/// The start of a descriptor. The bounds of its dimensions follow it.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct Descriptor {
    pub base: *mut u8,
    pub offset: isize,
    pub element_len: usize,
    pub version: i32,
    pub rank: u8,
    pub class: u8,
    pub attribute: i16,
    pub span: isize,
}

impl Descriptor {
    #[inline(always)]
    pub const fn len_for(rank: usize) -> usize {
        offset_of!(Full, bounds) + rank * size_of::<Bounds>()
    }

    /// The bytes that a stride of 1 stands for. The compiler does not always set the span.
    #[inline(always)]
    pub fn unit(&self) -> isize {
        self.span.max(self.element_len as isize)
    }

    #[inline(always)]
    pub fn element(&self, kind: i32) -> Element {
        Element::new(self.class, kind, self.element_len)
    }
}

#[inline(always)]
pub unsafe fn bounds<'a>(descriptor: *const Descriptor) -> &'a [Bounds] {
    std::slice::from_raw_parts(descriptor.add(1).cast(), (*descriptor).rank.into())
}

pub unsafe fn bytes<'a>(descriptor: *const Descriptor) -> &'a [u8] {
    std::slice::from_raw_parts(descriptor.cast(), Descriptor::len_for((*descriptor).rank.into()))
}

/// The descriptor that starts `room` bytes of a record, if they pass for that of an array component.
#[inline(always)]
pub unsafe fn recognise(start: *const u8, room: usize) -> Option<Descriptor> {
    let head = (room >= Descriptor::len_for(1)).then(|| start.cast::<Descriptor>().read())?;
    let is_sound = (head.version, head.attribute) == (0, 0)
        && (1..=MAX_RANK).contains(&head.rank.into())
        && (INTEGER..=UNSIGNED).contains(&head.class)
        && room >= Descriptor::len_for(head.rank.into());
    let first = |sum: isize, bounds: &Bounds| sum.wrapping_add(bounds.lower.wrapping_mul(bounds.stride));
    (is_sound && bounds(start.cast()).iter().fold(head.offset, first) == 0).then_some(head)
}

/// As `recognise`, for an array that could be allocated. Also gives the bytes of its elements.
pub unsafe fn recognise_allocatable(start: *const u8, room: usize) -> Option<(Descriptor, usize)> {
    let head = recognise(start, room).filter(|head| !head.base.is_null() && head.base.addr().is_multiple_of(16))?;
    let grow = |count: usize, bounds: &Bounds| {
        count.checked_mul(bounds.count()).filter(|_| count == 0 || bounds.stride as usize == count)
    };
    Some((head, bounds(start.cast()).iter().try_fold(1, grow)?.checked_mul(head.element_len)?))
}

/// Makes a descriptor describe contiguous elements at `base`, with this lower bound in each dimension.
pub unsafe fn describe(descriptor: *mut Descriptor, base: *mut u8, lower: isize, counts: impl Iterator<Item = usize>) {
    let (mut stride, mut offset) = (1, 0);
    for (dimension, count) in counts.enumerate() {
        let upper = lower + count as isize - 1;
        descriptor.add(1).cast::<Bounds>().add(dimension).write(Bounds { stride, lower, upper });
        offset -= lower * stride;
        stride *= count as isize;
    }
    ((*descriptor).base, (*descriptor).offset, (*descriptor).span) = (base, offset, (*descriptor).element_len as isize);
}

/// A descriptor of our own, with room for any rank.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct Full {
    pub head: Descriptor,
    pub bounds: [Bounds; MAX_RANK],
}

impl Full {
    #[inline(always)]
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut full = Self::default();
        assert!(bytes.len() <= size_of::<Self>());
        // SAFETY: they fit, and any bytes are valid.
        unsafe { full.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        full
    }

    #[inline(always)]
    pub unsafe fn copy_of(descriptor: *const Descriptor) -> Self {
        Self::from_bytes(bytes(descriptor))
    }

    pub fn as_ptr(&self) -> *const Descriptor {
        std::ptr::from_ref(self).cast()
    }

    pub fn as_mut_ptr(&mut self) -> *mut Descriptor {
        std::ptr::from_mut(self).cast()
    }
}

/// Memory that the program frees.
pub fn malloc(r: shmem_core::Routine, len: usize) -> *mut u8 {
    // SAFETY: any length may be asked for.
    let block = unsafe { libc::malloc(len.max(1)) };
    if block.is_null() {
        shmem_core::fail(r, format_args!("there is no memory for a result of {len} bytes: move less at a time"));
    }
    block.cast()
}
