//! Contiguous puts, gets and accumulates, the route that all transfers share, flags and atomics.
//!
//! An operation on a neighbour is complete on return, so it needs neither the session's context nor its handle.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use shmem_core::array::{Action, Completion, Pattern, Transfer};
use shmem_core::atomic::{Atomic, Word};
use shmem_core::{Ctx, Routine, fail, rma};

use crate::arguments::{Operation, require, require_rank, unknown_constant};
use crate::completion::Handle;
use crate::session::Session;

/// From this many bytes on, a non-blocking put or get is followed by itself, and leaves at once. It fills a batch anyway.
/// A shorter put is copied, which frees its source without a round trip, and a shorter get joins a batch.
const LONG: usize = 64 << 10;

/// When a routine returns.
#[derive(Clone, Copy)]
pub enum Return {
    /// Once its local buffer is free.
    Blocking,
    /// At once. If the handle is null, only `ARMCI_WaitAll` and its like tell when the buffer is free.
    Early(*mut Handle),
}

/// The context for an operation at `address` on `proc` that has missed the fast path. Misuse ends the job.
#[inline]
pub fn context_for(r: Routine, address: *const u8, proc: c_int) -> Ctx<'static> {
    #[cold]
    fn not_remote(r: Routine, address: *const u8, proc: c_int) -> ! {
        let cure = "use the pointer that ARMCI_Malloc gave for that rank, and pass the source before the destination";
        fail(r, format_args!("address {address:p} is in no block of rank {proc}: {cure}"))
    }
    let session = Session::get(r);
    require_rank(r, proc, session.ranks());
    if !rma::is_accessible(r, address, proc) {
        not_remote(r, address, proc);
    }
    if session.is_reordered {
        // The tool does not keep program order. It still holds the last operation back, which shows a missing fence.
        session.ctx().quiet_pes(r, &[proc]);
    }
    session.ctx()
}

/// Carries out or starts any transfer.
#[inline(never)]
pub unsafe fn start(r: Routine, transfer: &Transfer, when: Return) {
    let &Transfer { action, remote, local, pattern, pe } = transfer;
    if pattern.is_empty() {
        Session::get(r);
        return;
    }
    require(r, if action == Action::Get { "dst" } else { "src" }, local);
    if rma::is_near(remote, pe) {
        Ctx::DEFAULT.transfer(r, transfer, Completion::OnReturn);
        return;
    }
    let (ctx, bytes) = (context_for(r, remote, pe), pattern.bytes());
    let completion = match (when, action) {
        (Return::Blocking, _) | (_, Action::Accumulate(_)) => Completion::OnReturn,
        (_, Action::Put) if bytes < LONG => Completion::OnReturn,
        (Return::Early(handle), _) if handle.is_null() => Completion::ByQuiet,
        (Return::Early(handle), _) if bytes < LONG => {
            (*handle).note_batched(pe);
            Completion::ByQuiet
        }
        (Return::Early(handle), _) => {
            let request = ctx.transfer(r, transfer, Completion::ByRequest);
            return Session::get(r).requests.add(&mut *handle, request);
        }
    };
    // One run has shorter messages than a section, and where the adapter does RMA a lone one takes that.
    match (bytes == pattern.run() && !pattern.is_indexed(), action, completion) {
        (true, Action::Put, Completion::OnReturn) => ctx.put(r, remote, local, bytes, pe),
        (true, Action::Get, Completion::OnReturn) => ctx.get(r, local, remote, bytes, pe),
        (true, Action::Get, _) => ctx.get_nbi(r, local, remote, bytes, pe),
        _ => _ = ctx.transfer(r, transfer, completion),
    }
}

/// Moves one run of `len` bytes.
#[inline(always)]
pub unsafe fn run(
    r: Routine,
    op: Operation,
    source: *mut c_void,
    dest: *mut c_void,
    len: usize,
    pe: c_int,
    when: Return,
) {
    let (remote, local) = op.sides(source.cast::<u8>(), dest.cast());
    let is_quick = rma::is_near(remote, pe) && !local.is_null();
    match op.action {
        Action::Put if is_quick => Ctx::DEFAULT.put(r, remote, local, len, pe),
        Action::Get if is_quick => Ctx::DEFAULT.get(r, local, remote, len, pe),
        Action::Accumulate(scale) if is_quick && rma::accumulate_if_near(scale, remote, local, len, pe) => {}
        action => start(r, &Transfer { action, remote, local, pattern: Pattern::contiguous(len), pe }, when),
    }
}

#[inline(always)]
pub unsafe fn contiguous(
    r: Routine,
    op: Operation,
    source: *mut c_void,
    dest: *mut c_void,
    bytes: c_int,
    proc: c_int,
    when: Return,
) -> c_int {
    run(r, op, source, dest, op.run(r, "bytes", bytes), proc, when);
    0
}

/// The value is copied, so a handle has nothing to wait for.
#[inline(always)]
pub unsafe fn put_value<T>(r: Routine, mut value: T, dest: *mut c_void, proc: c_int) -> c_int {
    run(r, Operation::PUT, (&raw mut value).cast(), dest, size_of::<T>(), proc, Return::Blocking);
    0
}

#[inline(always)]
pub unsafe fn get_value<T>(r: Routine, source: *mut c_void, proc: c_int) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    run(r, Operation::GET, source, value.as_mut_ptr().cast(), size_of::<T>(), proc, Return::Blocking);
    value.assume_init()
}

/// Stores `value` in `flag` behind all earlier puts to `proc`. It leaves at once, since the target is polling for it.
pub unsafe fn raise_flag(r: Routine, flag: *mut c_int, value: c_int, proc: c_int) -> c_int {
    let ctx = context_for(r, flag.cast(), proc);
    ctx.fence(r);
    ctx.atomic(r, Atomic::Swap(value), flag, proc);
    ctx.flush(r);
    0
}

/// `op` is one of `ARMCI_FETCH_AND_ADD` and its like. A swap takes its new value from `local`, where the old one goes.
#[inline(always)]
pub unsafe fn read_modify_write(
    r: Routine,
    op: c_int,
    local: *mut c_void,
    remote: *mut c_void,
    value: c_int,
    proc: c_int,
) -> c_int {
    #[inline(always)]
    unsafe fn apply<T: Word>(r: Routine, op: Atomic<T>, local: *mut c_void, remote: *mut c_void, proc: c_int) {
        let ctx = if rma::is_near(remote.cast(), proc) { Ctx::DEFAULT } else { context_for(r, remote.cast(), proc) };
        local.cast::<T>().write_unaligned(ctx.fetch_atomic(r, op, remote.cast(), proc));
    }
    require(r, "ploc", local);
    match op {
        0 => apply::<i32>(r, Atomic::Add(value), local, remote, proc),
        1 => apply::<i64>(r, Atomic::Add(value.into()), local, remote, proc),
        2 => apply::<i32>(r, Atomic::Swap(local.cast::<i32>().read_unaligned()), local, remote, proc),
        3 => apply::<i64>(r, Atomic::Swap(local.cast::<i64>().read_unaligned()), local, remote, proc),
        _ => unknown_constant(r, "op", op, "ARMCI_FETCH_AND_ADD to ARMCI_SWAP_LONG"),
    }
    0
}
