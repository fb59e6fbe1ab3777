//! From a symmetric address and a PE to the place of that PE's copy, or to the error that says why there is none.

use crate::copy::Blocks;
use crate::memory::window::{self, Use};
use crate::remote::Remote;
use crate::runtime::Runtime;
use crate::{Ctx, Routine, fail};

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
    pub(super) fn window<T>(self, purpose: Use, address: *const T, len: usize, pe: i32) -> Option<*mut T> {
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
}
