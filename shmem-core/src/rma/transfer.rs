//! Puts, gets and accumulates. Lengths count elements.
#![expect(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use super::array::{Action, Pattern, Request, Strides, Transfer};
use super::remote::solo::Soloist;
use super::remote::{Remote, Return};
use super::{Access, Place};
use crate::data::copy;
use crate::data::pattern::Dim;
use crate::event::Completion;
use crate::memory::accumulator::Urgency;
use crate::memory::peer_map::Use;
use crate::net::ActiveMessage;
use crate::net::section::{self, Head};
use crate::os::cpu;
use crate::runtime::Runtime;
use crate::tuning::{ACCUMULATED_AT_ONCE, TRANSFER_RMA_FROM};
use crate::{Ctx, Routine};

impl Ctx<'_> {
    /// # Safety
    /// The [contract](crate::rma) holds. There is no local buffer.
    #[inline(always)]
    pub unsafe fn put_value<T: Copy>(self, routine: Routine, dest: *mut T, value: T, pe: i32) {
        /// The argument order lets a C entry point jump here with its registers as they are. This only jumps on, so each
        /// way pays for its own frame alone.
        #[inline(never)]
        unsafe fn general<T: Copy>(dest: *mut T, value: T, pe: i32, ctx: Ctx, routine: Routine) {
            // SAFETY: the contract is the same.
            unsafe {
                match Runtime::active() {
                    Some(runtime) if ctx == Ctx::DEFAULT && !runtime.stream.has_messages() => {
                        alone(dest, value, pe, routine, runtime)
                    }
                    Some(runtime) if ctx.stream(runtime).has_messages() => {
                        streamed(dest, value, pe, ctx, routine, runtime)
                    }
                    _ => located(dest, value, pe, ctx, routine),
                }
            }
        }
        #[inline(never)]
        unsafe fn streamed<T: Copy>(dest: *mut T, value: T, pe: i32, ctx: Ctx, routine: Routine, runtime: &Runtime) {
            // The copy has an address, so that the value needs none and can be passed on in a register.
            let (copy, len) = (value, size_of::<T>());
            let put = |offset| ActiveMessage::Put { offset, data: (&raw const copy).cast(), len };
            // SAFETY: the value is readable.
            unsafe {
                if !ctx.try_stream_behind_messages(runtime, dest.addr(), len, pe, put) {
                    located(dest, value, pe, ctx, routine)
                }
            }
        }
        /// On the default context. Others go solo from `located`.
        #[inline(never)]
        unsafe fn alone<T: Copy>(dest: *mut T, value: T, pe: i32, routine: Routine, runtime: &Runtime) {
            let (copy, soloist) = (value, Soloist::without_messages(runtime, &runtime.stream));
            // SAFETY: the value is readable.
            unsafe {
                let data = std::slice::from_raw_parts((&raw const copy).cast(), size_of::<T>());
                if !soloist.is_some_and(|soloist| soloist.try_put(dest.addr(), data, pe)) {
                    std::hint::cold_path();
                    located(dest, value, pe, Ctx::DEFAULT, routine)
                }
            }
        }
        #[inline(never)]
        unsafe fn located<T: Copy>(dest: *mut T, value: T, pe: i32, ctx: Ctx, routine: Routine) {
            // SAFETY: the value is readable.
            unsafe {
                ctx.put_located(routine, dest.cast(), (&raw const value).cast(), size_of::<T>(), pe, Return::Blocking)
            }
        }
        // SAFETY: the peer map maps the whole value.
        unsafe {
            match self.find_mapped(Use::Transfer, dest, size_of::<T>(), pe) {
                Some(mapped) => copy::write(mapped, value),
                None => general(dest, value, pe, self, routine),
            }
        }
    }

    /// # Safety
    /// The [contract](crate::rma) holds. There is no local buffer.
    #[inline(always)]
    pub unsafe fn get_value<T: Copy>(self, routine: Routine, source: *const T, pe: i32) -> T {
        #[inline(never)]
        unsafe fn general<T: Copy>(source: *const T, pe: i32, ctx: Ctx, routine: Routine) -> T {
            let mut value = MaybeUninit::<T>::uninit();
            let (dest, len) = (value.as_mut_ptr().cast(), size_of::<T>());
            // SAFETY: the get fills the value.
            unsafe {
                if !ctx.soloist().is_some_and(|soloist| soloist.try_get(dest, source.addr(), len, ctx.world_pe(pe))) {
                    get_located(dest, source.cast(), len, pe, ctx, routine, Return::Blocking);
                }
                value.assume_init()
            }
        }
        // SAFETY: the peer map maps the whole value.
        let value = unsafe {
            match self.find_mapped(Use::Transfer, source, size_of::<T>(), pe) {
                Some(mapped) => copy::read(mapped),
                None => general(source, pe, self, routine),
            }
        };
        cpu::finish_get();
        value
    }

    #[inline(always)]
    unsafe fn put_located(self, routine: Routine, dest: *mut u8, source: *const u8, len: usize, pe: i32, when: Return) {
        if let Some(soloist) = self.soloist()
            // SAFETY: the caller vouches for the source.
            && soloist.try_put(dest.addr(), unsafe { std::slice::from_raw_parts(source, len) }, self.world_pe(pe))
        {
            return;
        }
        if self.is_taken(routine, &Transfer::contiguous(Action::Put, dest, source, len, pe), when.into(), None) {
            return;
        }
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
        // SAFETY: the peer map vouches for the destination, and the caller for the source.
        unsafe {
            match self.find_mapped(Use::Transfer, dest, len, pe) {
                Some(mapped) => copy::bytes(mapped.cast(), source.cast(), len),
                None => put_streamed(dest.cast(), source.cast(), len, pe, self, routine, when),
            }
        }
    }

    #[inline(always)]
    unsafe fn get_as<T>(self, routine: Routine, dest: *mut T, source: *const T, count: usize, pe: i32, when: Return) {
        let len = count.saturating_mul(size_of::<T>());
        // SAFETY: the peer map vouches for the source, and the caller for the destination.
        unsafe {
            match self.find_mapped(Use::Transfer, source, len, pe) {
                Some(mapped) => copy::bytes(dest.cast(), mapped.cast(), len),
                None if when == Return::Early => get_streamed(dest.cast(), source.cast(), len, pe, self, routine),
                None => get_general(dest.cast(), source.cast(), len, pe, self, routine, when),
            }
        }
    }

    /// Returns once `source` may be reused.
    ///
    /// # Safety
    /// The [contract](crate::rma) holds, with `source` as the local buffer.
    #[inline(always)]
    pub unsafe fn put<T: Copy>(self, routine: Routine, dest: *mut T, source: *const T, count: usize, pe: i32) {
        // SAFETY: both methods have the same contract.
        unsafe { self.put_as(routine, dest, source, count, pe, Return::Blocking) }
    }

    /// # Safety
    /// The [contract](crate::rma) holds, with `source` as the local buffer.
    #[inline(always)]
    pub unsafe fn put_nbi<T: Copy>(self, routine: Routine, dest: *mut T, source: *const T, count: usize, pe: i32) {
        // SAFETY: both methods have the same contract.
        unsafe { self.put_as(routine, dest, source, count, pe, Return::Early) }
    }

    /// # Safety
    /// The [contract](crate::rma) holds, with `dest` as the local buffer.
    #[inline(always)]
    pub unsafe fn get<T: Copy>(self, routine: Routine, dest: *mut T, source: *const T, count: usize, pe: i32) {
        // SAFETY: both methods have the same contract.
        unsafe { self.get_as(routine, dest, source, count, pe, Return::Blocking) };
        cpu::finish_get();
    }

    /// # Safety
    /// The [contract](crate::rma) holds, with `dest` as the local buffer.
    #[inline(always)]
    pub unsafe fn get_nbi<T: Copy>(self, routine: Routine, dest: *mut T, source: *const T, count: usize, pe: i32) {
        // SAFETY: both methods have the same contract.
        unsafe { self.get_as(routine, dest, source, count, pe, Return::Early) }
    }

    /// A blocking put or get of evenly spaced blocks. Unlike `transfer`, it has a fast path.
    ///
    /// # Safety
    /// The [contract](crate::rma) holds, with the blocks of `local` as the local buffer.
    #[inline(always)]
    pub unsafe fn strided<T>(
        self,
        routine: Routine,
        action: Action,
        remote: *const T,
        local: *const T,
        blocks: Strides,
        pe: i32,
    ) {
        // What overflows saturates, and so fails the bounds check.
        let [far, near] = [blocks.remote, blocks.local].map(|stride| stride.saturating_mul(size_of::<T>() as isize));
        let dim = Dim { count: blocks.count, remote: far, local: near };
        let pattern = Pattern::blocks(blocks.block.saturating_mul(size_of::<T>()), &dim);
        let (remote, local, (below, len)) = (remote as *mut u8, local as *mut u8, pattern.remote_extent());
        let lowest =
            self.find_mapped(Use::Transfer, remote.wrapping_sub(below), len, pe).filter(|_| !pattern.is_empty());
        // SAFETY: the map covers the whole remote side, and the caller vouches for the local one.
        unsafe {
            match (lowest, action) {
                (Some(lowest), Action::Put) => pattern.put(lowest.add(below), local),
                (Some(lowest), Action::Get) => pattern.get(lowest.add(below), local),
                _ => _ = self.transfer(routine, &Transfer { action, remote, local, pattern, pe }, Completion::OnReturn),
            }
        }
    }
}

/// A transfer of nothing takes any address, but is still a call of the library.
fn nothing_to_move(routine: Routine) {
    Runtime::get(routine);
}

#[inline(never)]
unsafe fn put_streamed(
    dest: *mut u8,
    source: *const u8,
    len: usize,
    pe: i32,
    ctx: Ctx,
    routine: Routine,
    when: Return,
) {
    // SAFETY: the caller vouches for the source, which a batch copies at once.
    unsafe {
        if !ctx.try_stream(dest.addr(), len, pe, |offset| ActiveMessage::Put { offset, data: source, len }) {
            put_general(dest, source, len, pe, ctx, routine, when)
        }
    }
}

#[inline(never)]
unsafe fn get_streamed(dest: *mut u8, source: *const u8, len: usize, pe: i32, ctx: Ctx, routine: Routine) {
    // SAFETY: the caller vouches for the destination until the next quiet.
    unsafe {
        if !ctx.try_stream(source.addr(), len, pe, |offset| ActiveMessage::Get { offset, into: dest, len }) {
            get_general(dest, source, len, pe, ctx, routine, Return::Early)
        }
    }
}

#[inline(never)]
unsafe fn put_general(dest: *mut u8, source: *const u8, len: usize, pe: i32, ctx: Ctx, routine: Routine, when: Return) {
    // SAFETY: the caller vouches for the source.
    if len == 0 { nothing_to_move(routine) } else { unsafe { ctx.put_located(routine, dest, source, len, pe, when) } }
}

#[inline(never)]
unsafe fn get_general(dest: *mut u8, source: *const u8, len: usize, pe: i32, ctx: Ctx, routine: Routine, when: Return) {
    let soloist = ctx.soloist().filter(|_| when == Return::Blocking);
    // SAFETY: the caller vouches for the destination.
    unsafe {
        if !soloist.is_some_and(|soloist| soloist.try_get(dest, source.addr(), len, ctx.world_pe(pe))) {
            get_located(dest, source, len, pe, ctx, routine, when);
        }
    }
}

#[inline(never)]
unsafe fn get_located(dest: *mut u8, source: *const u8, len: usize, pe: i32, ctx: Ctx, routine: Routine, when: Return) {
    if len == 0 {
        return nothing_to_move(routine);
    }
    if ctx.is_taken(routine, &Transfer::contiguous(Action::Get, source, dest, len, pe), when.into(), None) {
        return;
    }
    // SAFETY: `locate` vouches for the source, and the caller for the destination.
    unsafe {
        match ctx.locate(routine, Access::Read, source.addr(), len, pe) {
            Place::Mapped(mapped) => copy::bytes(dest, mapped, len),
            Place::Remote(remote, offset) => remote.get(dest, offset, len, when),
        }
    }
}

impl<'a> Ctx<'a> {
    /// Starts a transfer. The request is of use only with `Completion::ByRequest`, and a quiet completes it too.
    ///
    /// # Safety
    /// The [contract](crate::rma) holds. The local side of the pattern is the local buffer, and is valid until `when` says.
    pub unsafe fn transfer(self, routine: Routine, transfer: &Transfer, when: Completion) -> Request {
        // SAFETY: both methods have the same contract.
        let request = unsafe { self.issue(routine, transfer, when) };
        if when == Completion::ByRequest {
            // As in `quiet`, for an operation on mapped memory, which is complete already.
            fence(Ordering::SeqCst);
        }
        request
    }

    /// Carries out the transfer if its memory is mapped, and else sends it.
    #[inline]
    unsafe fn issue(self, routine: Routine, transfer: &Transfer, when: Completion) -> Request {
        let &Transfer { action, remote, local, pattern, pe } = transfer;
        let runtime = Runtime::get(routine);
        if pattern.is_empty() || self.is_taken(routine, transfer, when, None) {
            return Request::default();
        }
        let (below, len) = pattern.remote_extent();
        let access = if action == Action::Get { Access::Read } else { Access::Write };
        // SAFETY: `locate` vouches for the remote side, and the caller for the local one.
        unsafe {
            match (self.locate(routine, access, remote.addr().saturating_sub(below), len, pe), action) {
                (Place::Remote(remote, lowest), _) => {
                    return send(remote, lowest + below, lowest..lowest + len, transfer, when);
                }
                (Place::Mapped(lowest), Action::Put) => pattern.put(lowest.add(below), local),
                (Place::Mapped(lowest), Action::Get) => pattern.get(lowest.add(below), local),
                (Place::Mapped(lowest), Action::Accumulate(scale)) => {
                    let slot = runtime.placement.slot_of(self.world_pe(pe) as usize).expect("the PE is a neighbour");
                    let (space, first) = (runtime.space, lowest.add(below));
                    let offset = space.offset(remote.addr(), 1).expect("the address is symmetric");
                    pattern.pieces(ACCUMULATED_AT_ONCE, &mut |far, near, piece| {
                        let add = || piece.accumulate(scale, first.offset(far), local.offset(near));
                        space.accumulate(slot, offset.wrapping_add_signed(far), piece, Urgency::Neighbour, add);
                    });
                }
            }
        }
        Request::default()
    }
}

/// Long runs go by RMA, and anything else in active messages that each hold as much of the pattern as fits.
///
/// # Safety
/// As for `Ctx::transfer`. The remote side starts at `offset`, and lies within `offsets` of the PE's segment.
#[inline(never)]
unsafe fn send(remote: Remote, offset: usize, offsets: Range<usize>, transfer: &Transfer, when: Completion) -> Request {
    let &Transfer { action, local, pattern, .. } = transfer;
    if let Some(net) = remote.net()
        && matches!(action, Action::Put | Action::Get)
        && pattern.run() >= net.rma_from(TRANSFER_RMA_FROM)
    {
        // SAFETY: the caller's promise.
        return unsafe { remote.section_by_rma(net, offset, offsets, transfer, when) };
    }
    remote.before_messages(offsets);
    pattern.pieces(remote.max_data() - section::OVERHEAD, &mut |remote_start, local_start, piece| {
        let head = Head::new(action, piece, local.wrapping_offset(local_start));
        let (offset, section) = (offset.wrapping_add_signed(remote_start), head.section(piece));
        // SAFETY: posting encodes the message, and the caller vouches for the local side.
        unsafe { remote.post(ActiveMessage::Section { offset, section }) };
    });
    // Asking for a receipt sends what the context holds for the PE. A neighbour has carried out its messages already.
    let request = || Request { receipt: remote.net().and_then(|net| remote.stream.receipt(net, remote.pe)), rma: None };
    match when {
        Completion::ByRequest => return request(),
        Completion::OnReturn if action == Action::Get => request().wait(remote.routine),
        _ => {}
    }
    Request::default()
}
