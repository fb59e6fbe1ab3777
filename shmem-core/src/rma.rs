//! Puts, gets, atomics and signals.
//!
//! Each tries the window, which is inlined into its caller, and else takes the general route, which also catches
//! misuse. Lengths count elements. Every `unsafe` method needs its local buffer to be valid: until it returns, or
//! for the `_nbi` forms until the next quiet. Remote addresses are checked.
#![allow(clippy::missing_safety_doc, clippy::too_many_arguments)]

use std::mem::MaybeUninit;

use crate::atomic::{Atomic, Word};
use crate::copy::{self, Blocks};
use crate::memory::window::{self, Use};
use crate::remote::{Remote, Return};
use crate::runtime::Runtime;
use crate::{Ctx, Routine, fail};

/// `count` blocks of `block` elements, whose starts are `dest` and `source` elements apart.
#[derive(Clone, Copy, Debug)]
pub struct Strides {
    pub dest: isize,
    pub source: isize,
    pub block: usize,
    pub count: usize,
}

impl Strides {
    /// The blocks of the destination and of the source. What overflows saturates, and so fails the bounds check.
    #[inline]
    pub(crate) fn in_bytes(self, size: usize) -> [Blocks; 2] {
        let (len, count) = (self.block.saturating_mul(size), self.count);
        [self.dest, self.source].map(|stride| Blocks { stride: stride.saturating_mul(size as isize), len, count })
    }
}

/// How a signal word is updated.
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Set(u64),
    Add(u64),
}

/// Where a PE's copy of some symmetric bytes is.
pub(crate) enum Place<'a> {
    Mapped(*mut u8),
    Remote(Remote<'a>, usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
    Atomic,
}

impl Runtime {
    #[inline(always)]
    pub(crate) fn symmetric_offset(&self, routine: Routine, address: usize, len: usize) -> usize {
        self.space.symmetric_offset(address, len).unwrap_or_else(|| self.not_symmetric(routine, address, len))
    }

    #[cold]
    fn not_symmetric(&self, routine: Routine, address: usize, len: usize) -> ! {
        if self.space.symmetric_offset(address, 1).is_some() {
            fail(
                routine,
                format_args!(
                    "{len} bytes at address {address:#x} run past the end of symmetric memory: check the length"
                ),
            );
        } else if self.space.image.holds_constant(address, 1) {
            fail(
                routine,
                format_args!(
                    "address {address:#x} is a constant, which is not symmetric for writing: remove its const"
                ),
            );
        }
        fail(
            routine,
            format_args!("address {address:#x} is not symmetric: use shmem_malloc, or a global or static variable"),
        )
    }

    /// Where a PE's offset is mapped here, if it is.
    #[inline(always)]
    pub(crate) fn mapped(&self, pe: usize, offset: usize) -> Option<*mut u8> {
        let slot = self.placement.slot_of(pe).filter(|_| self.space.is_shared(offset) || pe == self.placement.me)?;
        Some(self.space.address(slot, offset))
    }
}

/// Where `pe`'s copy of `address` is mapped here, or null.
#[inline]
pub fn pointer(routine: Routine, address: *const u8, pe: i32) -> *mut u8 {
    if let Some(mapped) = window::find(Use::Transfer, address.addr(), 1, pe) {
        return mapped as *mut u8;
    }
    let runtime = Runtime::get(routine);
    let pe = Ctx::DEFAULT.checked_pe(routine, runtime, pe);
    match runtime.space.symmetric_offset(address.addr(), 1) {
        Some(offset) => runtime.mapped(pe, offset).unwrap_or_default(),
        None if runtime.space.image.holds_constant(address.addr(), 1) && runtime.placement.slot_of(pe).is_some() => {
            address.cast_mut()
        }
        None => std::ptr::null_mut(),
    }
}

/// Whether `address` is symmetric and `pe` exists.
pub fn is_accessible(routine: Routine, address: *const u8, pe: i32) -> bool {
    let Runtime { space, placement, .. } = Runtime::get(routine);
    let known = space.symmetric_offset(address.addr(), 1).is_some() || space.image.holds_constant(address.addr(), 1);
    known && (pe as usize) < placement.pes()
}

impl<'a> Ctx<'a> {
    #[inline(always)]
    fn window<T>(self, purpose: Use, address: *const T, len: usize, pe: i32) -> Option<*mut T> {
        window::find(purpose, address.addr(), len, self.world_pe(pe)).map(|mapped| mapped as *mut T)
    }

    /// The general route to `len` bytes, which are more than none.
    #[inline(always)]
    pub(crate) fn locate(self, routine: Routine, access: Access, address: usize, len: usize, pe: i32) -> Place<'a> {
        let runtime = Runtime::get(routine);
        let pe = self.checked_pe(routine, runtime, pe);
        let Some(offset) = runtime.space.symmetric_offset(address, len) else {
            // Every PE runs the same program, so our constants are theirs.
            if access == Access::Read && runtime.space.image.holds_constant(address, len) {
                return Place::Mapped(address as *mut u8);
            }
            runtime.not_symmetric(routine, address, len)
        };
        match runtime.mapped(pe, offset) {
            Some(mapped) if !(access == Access::Atomic && runtime.provider_atomics) => Place::Mapped(mapped),
            _ => Place::Remote(Remote { routine, runtime, stream: self.stream(runtime), pe }, offset),
        }
    }

    /// As `locate`, for the first of some blocks.
    #[inline(always)]
    pub(crate) fn locate_blocks(
        self,
        routine: Routine,
        access: Access,
        first: usize,
        blocks: Blocks,
        pe: i32,
    ) -> Place<'a> {
        let (below, len) = blocks.extent();
        match self.locate(routine, access, first.saturating_sub(below), len, pe) {
            Place::Mapped(lowest) => Place::Mapped(lowest.wrapping_add(below)),
            Place::Remote(remote, lowest) => Place::Remote(remote, lowest + below),
        }
    }

    #[inline(always)]
    pub unsafe fn put_value<T: Copy>(self, routine: Routine, dest: *mut T, value: T, pe: i32) {
        /// The argument order lets a C entry point jump here with its registers as they are.
        #[inline(never)]
        unsafe fn general<T: Copy>(dest: *mut T, value: T, pe: i32, ctx: Ctx, routine: Routine) {
            // SAFETY: the value is readable.
            unsafe {
                ctx.put_located(routine, dest.cast(), (&raw const value).cast(), size_of::<T>(), pe, Return::Blocking)
            }
        }
        // SAFETY: the window maps the whole value.
        unsafe {
            match self.window(Use::Transfer, dest, size_of::<T>(), pe) {
                Some(mapped) => copy::write(mapped, value),
                None => general(dest, value, pe, self, routine),
            }
        }
    }

    #[inline(always)]
    pub unsafe fn get_value<T: Copy>(self, routine: Routine, source: *const T, pe: i32) -> T {
        #[inline(never)]
        unsafe fn general<T: Copy>(source: *const T, pe: i32, ctx: Ctx, routine: Routine) -> T {
            let mut value = MaybeUninit::<T>::uninit();
            // SAFETY: the get fills the value.
            unsafe {
                get_general(
                    value.as_mut_ptr().cast(),
                    source.cast(),
                    size_of::<T>(),
                    pe,
                    ctx,
                    routine,
                    Return::Blocking,
                );
                value.assume_init()
            }
        }
        // SAFETY: the window maps the whole value.
        unsafe {
            match self.window(Use::Transfer, source, size_of::<T>(), pe) {
                Some(mapped) => copy::read(mapped),
                None => general(source, pe, self, routine),
            }
        }
    }

    #[inline(always)]
    unsafe fn put_located(self, routine: Routine, dest: *mut u8, source: *const u8, len: usize, pe: i32, when: Return) {
        // SAFETY: `locate` vouches for the destination, and the caller for the source.
        unsafe {
            match self.locate(routine, Access::Write, dest.addr(), len, pe) {
                Place::Mapped(mapped) => copy::bytes(mapped, source, len),
                Place::Remote(remote, offset) => remote.put(offset, source, len, when),
            }
        }
    }

    #[inline(always)]
    unsafe fn put_as<T>(self, routine: Routine, dest: *mut T, source: *const T, count: usize, pe: i32, when: Return) {
        let len = count.saturating_mul(size_of::<T>());
        // SAFETY: the window vouches for the destination, and the caller for the source.
        unsafe {
            match self.window(Use::Transfer, dest, len, pe) {
                Some(mapped) => copy::bytes(mapped.cast(), source.cast(), len),
                None => put_general(dest.cast(), source.cast(), len, pe, self, routine, when),
            }
        }
    }

    #[inline(always)]
    unsafe fn get_as<T>(self, routine: Routine, dest: *mut T, source: *const T, count: usize, pe: i32, when: Return) {
        let len = count.saturating_mul(size_of::<T>());
        // SAFETY: the window vouches for the source, and the caller for the destination.
        unsafe {
            match self.window(Use::Transfer, source, len, pe) {
                Some(mapped) => copy::bytes(dest.cast(), mapped.cast(), len),
                None => get_general(dest.cast(), source.cast(), len, pe, self, routine, when),
            }
        }
    }

    #[inline(always)]
    pub unsafe fn put<T: Copy>(self, routine: Routine, dest: *mut T, source: *const T, count: usize, pe: i32) {
        // SAFETY: the caller's promise.
        unsafe { self.put_as(routine, dest, source, count, pe, Return::Blocking) }
    }

    #[inline(always)]
    pub unsafe fn put_nbi<T: Copy>(self, routine: Routine, dest: *mut T, source: *const T, count: usize, pe: i32) {
        // SAFETY: the caller's promise.
        unsafe { self.put_as(routine, dest, source, count, pe, Return::Early) }
    }

    #[inline(always)]
    pub unsafe fn get<T: Copy>(self, routine: Routine, dest: *mut T, source: *const T, count: usize, pe: i32) {
        // SAFETY: the caller's promise.
        unsafe { self.get_as(routine, dest, source, count, pe, Return::Blocking) }
    }

    #[inline(always)]
    pub unsafe fn get_nbi<T: Copy>(self, routine: Routine, dest: *mut T, source: *const T, count: usize, pe: i32) {
        // SAFETY: the caller's promise.
        unsafe { self.get_as(routine, dest, source, count, pe, Return::Early) }
    }

    #[inline(always)]
    pub unsafe fn put_strided<T: Copy>(
        self,
        routine: Routine,
        dest: *mut T,
        source: *const T,
        strides: Strides,
        pe: i32,
    ) {
        // SAFETY: the caller's promise.
        unsafe { self.put_blocks(routine, dest.cast(), source.cast(), strides, size_of::<T>(), pe) }
    }

    #[inline(never)]
    unsafe fn put_blocks(
        self,
        routine: Routine,
        dest: *mut u8,
        source: *const u8,
        strides: Strides,
        size: usize,
        pe: i32,
    ) {
        let [to, from] = strides.in_bytes(size);
        if to.len == 0 || to.count == 0 {
            return nothing_to_move(routine);
        }
        // SAFETY: `locate_blocks` vouches for the destination, and the caller for the source.
        unsafe {
            match self.locate_blocks(routine, Access::Write, dest.addr(), to, pe) {
                Place::Mapped(mapped) => copy::strided(mapped, to.stride, source, from),
                Place::Remote(remote, offset) => remote.put_strided(offset, to, source, from.stride),
            }
        }
    }

    #[inline(always)]
    pub unsafe fn get_strided<T: Copy>(
        self,
        routine: Routine,
        dest: *mut T,
        source: *const T,
        strides: Strides,
        pe: i32,
    ) {
        // SAFETY: the caller's promise.
        unsafe { self.get_blocks(routine, dest.cast(), source.cast(), strides, size_of::<T>(), pe) }
    }

    #[inline(never)]
    unsafe fn get_blocks(
        self,
        routine: Routine,
        dest: *mut u8,
        source: *const u8,
        strides: Strides,
        size: usize,
        pe: i32,
    ) {
        let [to, from] = strides.in_bytes(size);
        if to.len == 0 || to.count == 0 {
            return nothing_to_move(routine);
        }
        // SAFETY: `locate_blocks` vouches for the source, and the caller for the destination.
        unsafe {
            match self.locate_blocks(routine, Access::Read, source.addr(), from, pe) {
                Place::Mapped(mapped) => copy::strided(dest, to.stride, mapped, from),
                Place::Remote(remote, offset) => remote.get_strided(dest, to.stride, offset, from),
            }
        }
    }

    #[inline(always)]
    pub unsafe fn put_signal<T: Copy>(
        self,
        routine: Routine,
        dest: *mut T,
        source: *const T,
        count: usize,
        flag: *mut u64,
        signal: Signal,
        pe: i32,
    ) {
        let len = count.saturating_mul(size_of::<T>());
        // SAFETY: the caller's promise.
        unsafe { self.put_bytes_signal(routine, dest.cast(), source.cast(), len, flag, signal, pe) }
    }

    /// A signal follows a large payload only once that has arrived, so this waits as the blocking form does.
    #[inline(always)]
    pub unsafe fn put_signal_nbi<T: Copy>(
        self,
        routine: Routine,
        dest: *mut T,
        source: *const T,
        count: usize,
        flag: *mut u64,
        signal: Signal,
        pe: i32,
    ) {
        // SAFETY: the caller's promise.
        unsafe { self.put_signal(routine, dest, source, count, flag, signal, pe) }
    }

    #[inline(never)]
    unsafe fn put_bytes_signal(
        self,
        routine: Routine,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        flag: *mut u64,
        signal: Signal,
        pe: i32,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            self.put(routine, dest, source, len, pe);
            self.fence(routine);
            self.signal(routine, flag, signal, pe);
        }
    }

    #[inline(always)]
    pub unsafe fn signal(self, routine: Routine, flag: *mut u64, signal: Signal, pe: i32) {
        // SAFETY: there is no local buffer.
        unsafe {
            match signal {
                Signal::Set(value) => self.atomic(routine, Atomic::Swap(value), flag, pe),
                Signal::Add(value) => self.atomic(routine, Atomic::Add(value), flag, pe),
            }
        }
    }

    #[inline(always)]
    fn word_in_window<T>(self, word: *mut T, pe: i32) -> Option<*mut u8> {
        if !word.is_aligned() {
            std::hint::cold_path();
            return None;
        }
        self.window(Use::Atomic, word, size_of::<T>(), pe).map(<*mut T>::cast)
    }

    #[inline(always)]
    pub unsafe fn atomic<T: Word>(self, routine: Routine, op: Atomic<T>, dest: *mut T, pe: i32) {
        // SAFETY: the window maps the aligned word.
        unsafe {
            match self.word_in_window(dest, pe) {
                Some(mapped) => _ = op.to_words().apply(mapped, size_of::<T>(), false),
                None => {
                    self.atomic_general(routine, op.to_words(), dest.cast(), size_of::<T>(), None, pe, Return::Early)
                }
            }
        }
    }

    #[inline(always)]
    pub unsafe fn fetch_atomic<T: Word>(self, routine: Routine, op: Atomic<T>, dest: *mut T, pe: i32) -> T {
        // SAFETY: the window maps the aligned word; the general route waits for its result.
        unsafe {
            if let Some(mapped) = self.word_in_window(dest, pe) {
                return T::from_word(op.to_words().apply(mapped, size_of::<T>(), true));
            }
            let mut old = T::default();
            self.atomic_general(
                routine,
                op.to_words(),
                dest.cast(),
                size_of::<T>(),
                Some((&raw mut old).cast()),
                pe,
                Return::Blocking,
            );
            old
        }
    }

    #[inline(always)]
    pub unsafe fn fetch_atomic_nbi<T: Word>(
        self,
        routine: Routine,
        op: Atomic<T>,
        result: *mut T,
        dest: *mut T,
        pe: i32,
    ) {
        // SAFETY: the window maps the aligned word, and the caller vouches for the result.
        unsafe {
            match self.word_in_window(dest, pe) {
                Some(mapped) => copy::write(result, T::from_word(op.to_words().apply(mapped, size_of::<T>(), true))),
                None => self.atomic_general(
                    routine,
                    op.to_words(),
                    dest.cast(),
                    size_of::<T>(),
                    Some(result.cast()),
                    pe,
                    Return::Early,
                ),
            }
        }
    }

    #[inline(never)]
    unsafe fn atomic_general(
        self,
        routine: Routine,
        op: Atomic<u64>,
        word: *mut u8,
        width: usize,
        into: Option<*mut u8>,
        pe: i32,
        when: Return,
    ) {
        let is_constant = || Runtime::get(routine).space.image.holds_constant(word.addr(), width);
        let access = if op == Atomic::Fetch && is_constant() { Access::Read } else { Access::Atomic };
        let place = self.locate(routine, access, word.addr(), width, pe);
        if word.addr() & (width - 1) != 0 {
            fail(routine, format_args!("address {word:p} is misaligned: atomics need a multiple of {width}"));
        }
        // SAFETY: `locate` vouches for the word, and the caller for the result.
        unsafe {
            match place {
                Place::Mapped(mapped) => {
                    let old = op.apply(mapped, width, into.is_some());
                    into.inspect(|&into| crate::atomic::deliver(into, width, old));
                }
                Place::Remote(remote, offset) => remote.atomic(offset, op, width, into, when),
            }
        }
    }
}

/// A transfer of nothing takes any address, but is still a call of the library.
fn nothing_to_move(routine: Routine) {
    Runtime::get(routine);
}

#[inline(never)]
unsafe fn put_general(dest: *mut u8, source: *const u8, len: usize, pe: i32, ctx: Ctx, routine: Routine, when: Return) {
    // SAFETY: the caller's promise.
    if len == 0 { nothing_to_move(routine) } else { unsafe { ctx.put_located(routine, dest, source, len, pe, when) } }
}

#[inline(never)]
unsafe fn get_general(dest: *mut u8, source: *const u8, len: usize, pe: i32, ctx: Ctx, routine: Routine, when: Return) {
    if len == 0 {
        return nothing_to_move(routine);
    }
    // SAFETY: `locate` vouches for the source, and the caller for the destination.
    unsafe {
        match ctx.locate(routine, Access::Read, source.addr(), len, pe) {
            Place::Mapped(mapped) => copy::bytes(dest, mapped, len),
            Place::Remote(remote, offset) => remote.get(dest, offset, len, when),
        }
    }
}
