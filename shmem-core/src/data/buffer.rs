//! Checked views of bytes that other PEs may be using too. Every access is bounds-checked and goes through `copy`, so
//! algorithms on these types are safe code.
//!
//! Both are like a `&[Cell<u8>]`: they may be copied and may overlap, and a race mixes bytes but does no other harm.
#![expect(unsafe_code)]

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use bytemuck::{AnyBitPattern, NoUninit, Pod};

use super::copy;
use super::pattern::{Dim, Pattern};

#[derive(Clone, Copy)]
pub struct View<'a, const WRITABLE: bool> {
    ptr: *const u8,
    len: usize,
    borrow: PhantomData<&'a [u8]>,
}

/// Bytes that may be read.
pub type Src<'a> = View<'a, false>;
/// Bytes that may be read and written.
pub type Dst<'a> = View<'a, true>;

#[cold]
#[inline(never)]
fn out_of_bounds() -> ! {
    panic!("a part of a buffer lies outside it")
}

impl<'a, const WRITABLE: bool> View<'a, WRITABLE> {
    pub const EMPTY: Self = Self { ptr: std::ptr::dangling(), len: 0, borrow: PhantomData };

    /// # Safety
    /// As far as they are used, the bytes are readable for `'a`. Those of a [`Dst`] are writable too, and any value may be
    /// left in them.
    #[inline(always)]
    pub unsafe fn new<T>(first: *const T, len: usize) -> Self {
        Self { ptr: first.cast(), len, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn src(self) -> Src<'a> {
        Src { ptr: self.ptr, len: self.len, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The `len` bytes from `start` on.
    #[inline(always)]
    pub fn part(self, start: usize, len: usize) -> Self {
        if len > self.len || start > self.len - len {
            out_of_bounds()
        }
        Self { ptr: self.ptr.wrapping_add(start), len, ..self }
    }

    #[inline(always)]
    pub fn slice(self, bytes: Range<usize>) -> Self {
        self.part(bytes.start, bytes.end.wrapping_sub(bytes.start))
    }

    /// At most `most` bytes from `start` on, which may lie past the end.
    #[inline(always)]
    pub fn piece(self, start: usize, most: usize) -> Self {
        self.part(start.min(self.len), most.min(self.len.saturating_sub(start)))
    }
}

impl<'a> Src<'a> {
    #[inline(always)]
    pub fn of<T: NoUninit>(values: &'a [T]) -> Self {
        Self { ptr: values.as_ptr().cast(), len: size_of_val(values), borrow: PhantomData }
    }

    #[inline]
    pub fn overlaps(self, other: Src) -> bool {
        let (first, second) = (self.ptr().addr(), other.ptr().addr());
        first < second + other.len() && second < first + self.len()
    }

    #[inline(always)]
    pub fn ptr(self) -> *const u8 {
        self.ptr
    }

    /// The value at the start.
    #[inline(always)]
    pub fn read<T: AnyBitPattern>(self) -> T {
        // SAFETY: the bytes are readable, and any are a `T`.
        unsafe { copy::read(self.part(0, size_of::<T>()).ptr.cast()) }
    }
}

impl<'a> From<Dst<'a>> for Src<'a> {
    #[inline(always)]
    fn from(dest: Dst<'a>) -> Self {
        dest.src()
    }
}

impl<'a> Dst<'a> {
    #[inline(always)]
    pub fn of<T: Pod>(values: &'a mut [T]) -> Self {
        Self { ptr: values.as_mut_ptr().cast_const().cast(), len: size_of_val(values), borrow: PhantomData }
    }

    #[inline(always)]
    pub fn ptr(self) -> *mut u8 {
        self.ptr.cast_mut()
    }

    /// Copies `source` to the start, unless it lies there already.
    #[inline(always)]
    pub fn copy_from<'b>(self, source: impl Into<Src<'b>>) {
        let source = source.into();
        if self.ptr != source.ptr {
            // SAFETY: both have that many bytes.
            unsafe { copy::bytes(self.part(0, source.len).ptr(), source.ptr, source.len) };
        }
    }

    /// As `copy_from`, for a part of a task that writes `whole` bytes through one cache.
    pub fn stream_from(self, source: Src, whole: usize) {
        if self.ptr != source.ptr {
            // SAFETY: both have that many bytes.
            unsafe { copy::long(self.part(0, source.len).ptr(), source.ptr, source.len, whole) };
        }
    }

    /// Writes a value at the start.
    #[inline(always)]
    pub fn write<T: NoUninit>(self, value: T) {
        // SAFETY: the bytes are writable.
        unsafe { copy::write(self.part(0, size_of::<T>()).ptr().cast(), value) }
    }

    #[inline(always)]
    pub fn zero(self) {
        if !self.is_empty() {
            // SAFETY: the bytes are writable.
            unsafe { self.ptr().write_bytes(0, self.len()) };
        }
    }

    /// Sets each element to `op` of those of `a` and `b`, with the vector instructions that this CPU has.
    #[inline(always)]
    pub fn combine<T: Pod>(self, a: Src, b: Src, op: impl Fn(T, T) -> T) {
        let (out, a, b) = (self.ptr().cast(), a.part(0, self.len()).ptr.cast(), b.part(0, self.len()).ptr.cast());
        // SAFETY: each has that many elements, and any bytes are a `T`, and a `T` has no padding.
        unsafe {
            match self.len() / size_of::<T>() {
                1 => each(out, a, b, 1, op),
                count => each_vectorised(out, a, b, count, op),
            }
        }
    }
}

crate::os::cpu::vectorised!(
    512,
    /// # Safety
    /// As for `each`.
    unsafe fn each_vectorised<T: Copy>(out: *mut T, a: *const T, b: *const T, count: usize, op: impl Fn(T, T) -> T) {
        // The compiler guards a vectorised loop with a test for overlap, which equal pointers fail. It needs no such
        // test between a pointer and itself, so the in-place cases get loops of their own.
        // SAFETY: the caller's promise, with equal pointers substituted.
        unsafe {
            if out.cast_const() == a {
                each(out, out, b, count, op);
            } else if out.cast_const() == b {
                each(out, a, out, count, op);
            } else {
                each(out, a, b, count, op);
            }
        }
    }
);

/// # Safety
/// Each pointer is valid for `count` elements.
#[inline(always)]
unsafe fn each<T: Copy>(out: *mut T, a: *const T, b: *const T, count: usize, op: impl Fn(T, T) -> T) {
    for i in 0..count {
        // SAFETY: `i` is within the `count` elements for which the caller vouches.
        unsafe { out.add(i).write_unaligned(op(a.add(i).read_unaligned(), b.add(i).read_unaligned())) };
    }
}

/// Room on the stack, of which only the part that is used costs time.
#[repr(align(64))]
pub struct StackRoom<const N: usize>(MaybeUninit<[u8; N]>);

impl<const N: usize> StackRoom<N> {
    #[inline(always)]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    /// Its first `len` bytes, zeroed.
    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Dst<'_> {
        // SAFETY: the room is ours, and only the part that is zeroed is handed out.
        let room = unsafe { Dst::new(self.0.as_mut_ptr(), N) }.part(0, len);
        room.zero();
        room
    }
}

/// Elements of one size that lie a stride apart, in a [`Src`] or a [`Dst`].
#[derive(Clone, Copy)]
pub struct Strided<B> {
    first: *const u8,
    /// In bytes.
    stride: isize,
    size: usize,
    count: usize,
    buffer: PhantomData<B>,
}

impl<'a, B: Into<Src<'a>> + Copy> Strided<B> {
    /// # Safety
    /// `count` values from `first` on, `stride` values apart, meet the needs of `B::new`.
    pub unsafe fn new<T>(first: *const T, stride: isize, count: usize) -> Self {
        let size = size_of::<T>();
        Self { first: first.cast(), stride: stride.wrapping_mul(size as isize), size, count, buffer: PhantomData }
    }

    /// The elements of `size` bytes that fill a buffer.
    pub fn packed(buffer: B, size: usize) -> Self {
        let Src { ptr, len, .. } = buffer.into();
        Self { first: ptr, stride: size as isize, size, count: len / size, buffer: PhantomData }
    }

    /// The addresses from the lowest byte to the highest. What overflows saturates.
    pub fn span(self) -> Range<usize> {
        let (Self { stride, size, count, .. }, first) = (self, self.first.addr());
        let last = first.saturating_add_signed(stride.saturating_mul(count.saturating_sub(1) as isize));
        if count == 0 { 0..0 } else { first.min(last)..first.max(last).saturating_add(size) }
    }

    pub fn size(self) -> usize {
        self.size
    }

    pub fn count(self) -> usize {
        self.count
    }

    /// The `count` elements from `index` on.
    pub fn part(self, index: usize, count: usize) -> Self {
        if count > self.count() || index > self.count() - count {
            out_of_bounds()
        }
        let first = self.first.wrapping_offset((index as isize).wrapping_mul(self.stride));
        Self { first, count, ..self }
    }

    /// All the elements, if they follow each other with no gap.
    pub fn as_src(self) -> Option<Src<'a>> {
        let whole = Src { ptr: self.first, len: self.count() * self.size(), borrow: PhantomData };
        (self.stride == self.size() as isize).then_some(whole)
    }
}

impl<'a> Strided<Dst<'a>> {
    pub fn as_dst(self) -> Option<Dst<'a>> {
        self.as_src().map(|Src { ptr, len, .. }| Dst { ptr, len, borrow: PhantomData })
    }

    /// Copies `source` to the first elements.
    pub fn copy_from(self, source: Strided<Src>) {
        assert_eq!(self.size(), source.size());
        let dest = self.part(0, source.count());
        if let Some((dest, source)) = dest.as_dst().zip(source.as_src()) {
            return dest.copy_from(source);
        }
        let dim = Dim { count: source.count, remote: dest.stride, local: source.stride };
        // SAFETY: both have that many elements.
        unsafe { Pattern::blocks(self.size, &dim).put(dest.first.cast_mut(), source.first) }
    }
}

#[cfg(all(test, not(loom)))]
#[test]
fn no_part_reaches_outside_its_buffer() {
    let source = Src::of(&[1u8, 2, 3, 4]);
    for (start, len) in [(0, 5), (4, 1), (5, 0), (usize::MAX, 2), (2, usize::MAX)] {
        assert!(std::panic::catch_unwind(|| source.part(start, len).len()).is_err(), "{start} {len}");
    }
    assert_eq!(
        [source.piece(1, 2).read::<u8>(), source.piece(3, 2).len() as u8, source.piece(9, 2).len() as u8],
        [2, 1, 0]
    );
}
