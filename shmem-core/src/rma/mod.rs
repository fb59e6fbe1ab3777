//! Puts and gets, and in `atomics` the operations on one word.
//!
//! Each tries the window, which is inlined into its caller, and else takes the general route, which also catches
//! misuse. Lengths count elements. Every `unsafe` method needs its local buffer to be valid: until it returns, or
//! for the `_nbi` forms until the next quiet. Remote addresses are checked.
#![allow(clippy::missing_safety_doc, clippy::too_many_arguments)]

#[expect(unsafe_code)]
pub mod array;
#[expect(unsafe_code)]
mod atomics;
pub(crate) mod context;
pub(crate) mod liveness;
#[expect(unsafe_code)]
pub(crate) mod remote;
mod route;
pub mod wait;
#[expect(unsafe_code)]
pub mod watch;

use std::mem::MaybeUninit;

pub use self::atomics::Signal;
pub(crate) use self::route::{Access, Place};
pub use self::route::{is_accessible, is_pe_accessible, pointer};
use crate::data::copy::{self, Blocks};
pub use crate::memory::globals::share_variables;
use crate::memory::window::Use;
use crate::os::cpu;
use crate::rma::remote::Return;
use crate::runtime::Runtime;
use crate::{Ctx, Routine};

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

#[expect(unsafe_code)]
impl Ctx<'_> {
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
        let value = unsafe {
            match self.window(Use::Transfer, source, size_of::<T>(), pe) {
                Some(mapped) => copy::read(mapped),
                None => general(source, pe, self, routine),
            }
        };
        cpu::finish_get();
        value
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
        unsafe { self.get_as(routine, dest, source, count, pe, Return::Blocking) };
        cpu::finish_get();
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
        unsafe { self.get_blocks(routine, dest.cast(), source.cast(), strides, size_of::<T>(), pe) };
        cpu::finish_get();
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
}

/// A transfer of nothing takes any address, but is still a call of the library.
fn nothing_to_move(routine: Routine) {
    Runtime::get(routine);
}

#[inline(never)]
#[expect(unsafe_code)]
unsafe fn put_general(dest: *mut u8, source: *const u8, len: usize, pe: i32, ctx: Ctx, routine: Routine, when: Return) {
    // SAFETY: the caller's promise.
    if len == 0 { nothing_to_move(routine) } else { unsafe { ctx.put_located(routine, dest, source, len, pe, when) } }
}

#[inline(never)]
#[expect(unsafe_code)]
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
