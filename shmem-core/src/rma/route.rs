//! From a symmetric address and a PE to the place of that PE's copy, or to the error that says why there is none.

use crate::error::words;
use crate::event::{self, Event};
use crate::memory::peer_map::{self, Use};
use crate::os::loader;
use crate::rma::remote::Remote;
use crate::runtime::Runtime;
use crate::{Ctx, Routine, fail};

/// Where a PE's copy of some symmetric bytes is.
pub(crate) enum Place<'a> {
    Mapped(*mut u8),
    /// The PE, and the offset in its segment.
    Remote(Remote<'a>, usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
    Atomic,
}

/// The offset in the segment of `len` symmetric bytes. Any others end the job.
#[inline(always)]
pub(crate) fn symmetric_offset(runtime: &Runtime, routine: Routine, address: usize, len: usize) -> usize {
    runtime.space.symmetric_offset(address, len).unwrap_or_else(|| not_symmetric(runtime, routine, address, len))
}

/// As `symmetric_offset`, for a word that all PEs of the job use together, such as a lock.
#[inline(always)]
pub(crate) fn offset_on_all_pes(runtime: &Runtime, routine: Routine, address: usize, len: usize) -> usize {
    let (offset, space) = (symmetric_offset(runtime, routine, address, len), runtime.space);
    if !space.programs.is_one()
        && offset < space.layout.globals
        && let Some(pe) = space.programs.first_unlike(runtime.placement.me)
    {
        other_program(runtime, routine, address, pe);
    }
    offset
}

#[cold]
fn other_program(runtime: &Runtime, routine: Routine, address: usize, pe: usize) -> ! {
    let [ours, theirs] = [runtime.placement.me, pe].map(|pe| runtime.space.programs.of(pe));
    let cure = format_args!("between different programs, use memory from {}", words().allocator);
    fail(routine, format_args!("address {address:#x} is a global of {ours}, but PE {pe} runs {theirs}: {cure}"))
}

/// The offset of a copy of `pe`'s constant, or `None` if our own has the same bytes. Anything else ends the job.
#[inline(never)]
fn constant_offset(
    runtime: &Runtime,
    routine: Routine,
    access: Access,
    address: usize,
    len: usize,
    pe: usize,
) -> Option<usize> {
    if access != Access::Read || !runtime.space.image.holds_constant(address, len) {
        not_symmetric(runtime, routine, address, len);
    }
    if !runtime.runs_our_program(pe) {
        other_program(runtime, routine, address, pe);
    }
    runtime.space.constant_offset(address, len).filter(|_| pe != runtime.placement.me)
}

#[cold]
fn not_symmetric(runtime: &Runtime, routine: Routine, address: usize, len: usize) -> ! {
    let (place, allocator) = (format!("address {address:#x}"), words().allocator);
    let library = || loader::find_map(|object| object.contains(address).then(|| object.path.to_owned()));
    let message = if runtime.space.symmetric_offset(address, 1).is_some() {
        format!("{len} bytes at {place} run past the end of symmetric memory: check the length")
    } else if runtime.space.image.holds_constant(address, 1) {
        format!("{place} is a constant, which is not symmetric for writing: remove its const")
    } else if let Some(library) = library().filter(|path| !path.is_empty()) {
        let library = library.to_string_lossy().escape_debug().to_string();
        format!(
            "{place} is in the shared library {library}, whose variables are not symmetric: use {allocator}, or link \
             that library statically"
        )
    } else {
        format!("{place} is not symmetric: use {allocator}, or a global or static variable that is not thread-local")
    };
    fail(routine, message)
}

/// Where a PE's offset is mapped here, if it is.
#[inline(always)]
pub(crate) fn mapped(&Runtime { space, placement, .. }: &Runtime, pe: usize, offset: usize) -> Option<*mut u8> {
    let slot = placement.slot_of(pe).filter(|_| space.is_shared(offset) || pe == placement.me)?;
    Some(space.address(slot, offset))
}

/// Ends the job unless the `len` bytes at `address` are symmetric.
#[inline]
pub fn require_symmetric(routine: Routine, address: *const u8, len: usize) {
    let runtime = Runtime::get(routine);
    if len != 0 {
        symmetric_offset(runtime, routine, address.addr(), len);
    }
}

/// Where `pe`'s copy of `address` is mapped here, or null.
#[inline]
pub fn pointer(routine: Routine, address: *const u8, pe: i32) -> *mut u8 {
    super::near_pointer(address, pe).unwrap_or_else(|| pointer_in_general(routine, address, pe))
}

#[inline(never)]
fn pointer_in_general(routine: Routine, address: *const u8, pe: i32) -> *mut u8 {
    if !is_accessible(routine, address, pe) {
        return std::ptr::null_mut();
    }
    let (runtime, pe) = (Runtime::get(routine), pe as usize);
    event::emit(routine, || Event::Pointer { pe });
    let constant = || constant_offset(runtime, routine, Access::Read, address.addr(), 1, pe);
    match runtime.space.symmetric_offset(address.addr(), 1).or_else(constant) {
        Some(offset) => mapped(runtime, pe, offset).unwrap_or_default(),
        None if runtime.placement.slot_of(pe).is_some() => address.cast_mut(),
        None => std::ptr::null_mut(),
    }
}

/// Whether `pe` exists, and `address` is symmetric between it and this PE.
#[inline]
pub fn is_accessible(routine: Routine, address: *const u8, pe: i32) -> bool {
    let Runtime { space, placement, .. } = Runtime::get(routine);
    if space.heap_range().contains(&address.addr()) {
        return (pe as usize) < placement.pes();
    }
    let is_global = space.image.holds_variable(address.addr(), 1) || space.image.holds_constant(address.addr(), 1);
    is_global && is_pe_accessible(routine, pe)
}

/// Whether `pe` exists and runs the same program as this PE, so that all symmetric objects can be reached there.
#[inline]
pub fn is_pe_accessible(routine: Routine, pe: i32) -> bool {
    let runtime = Runtime::get(routine);
    (pe as usize) < runtime.placement.pes() && runtime.runs_our_program(pe as usize)
}

impl<'a> Ctx<'a> {
    /// The fast path to `len` bytes.
    #[inline(always)]
    pub(super) fn find_mapped<T>(self, purpose: Use, address: *const T, len: usize, pe: i32) -> Option<*mut T> {
        peer_map::find(purpose, address.addr(), len, self.world_pe(pe)).map(|mapped| mapped as *mut T)
    }

    /// The general route to `len` bytes, where `len` is not 0. A bad address or PE ends the job.
    #[inline(always)]
    pub(crate) fn locate(self, routine: Routine, access: Access, address: usize, len: usize, pe: i32) -> Place<'a> {
        let runtime = Runtime::get(routine);
        let pe = self.checked_pe(routine, runtime, pe);
        let offset = match runtime.space.symmetric_offset(address, len) {
            Some(offset) if offset >= runtime.space.layout.globals || runtime.runs_our_program(pe) => offset,
            Some(_) => other_program(runtime, routine, address, pe),
            None => match constant_offset(runtime, routine, access, address, len, pe) {
                Some(offset) => offset,
                None => return Place::Mapped(address as *mut u8),
            },
        };
        match mapped(runtime, pe, offset) {
            Some(mapped) if !(access == Access::Atomic && runtime.provider_atomics) => Place::Mapped(mapped),
            _ => Place::Remote(Remote { routine, runtime, stream: self.stream(runtime), pe }, offset),
        }
    }
}
