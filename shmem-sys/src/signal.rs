//! Signals, alone or after a put.

use std::ffi::c_int;

use shmem_core::rma::{Return, Signal};
use shmem_core::watch::Watched;
use shmem_core::{Routine, fail};

use crate::constants::{SHMEM_SIGNAL_ADD, SHMEM_SIGNAL_SET};
use crate::{shmem_ctx_t, wait};

#[inline]
fn update(r: Routine, sig_op: c_int, signal: u64) -> Signal {
    match sig_op {
        SHMEM_SIGNAL_SET => Signal::Set(signal),
        SHMEM_SIGNAL_ADD => Signal::Add(signal),
        _ => fail(r, format_args!("{sig_op} is not a signal operator; pass SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD")),
    }
}

/// Puts `nelems` elements, and then updates the symmetric word `sig_addr` on the same PE. A PE that sees the update finds
/// the data in place. `sig_op` is SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD. After an _nbi routine `source` is in use until the
/// next quiet.
///
/// C: `shmem_{ctx_}{RMA}_put_signal(|_nbi)`, `shmem_{ctx_}put{BITS}_signal(|_nbi)`, `shmem_{ctx_}put{MEM}_signal(|_nbi)`
/// C11: `shmem_put_signal()`
#[inline(never)]
pub unsafe fn put_signal<T: Copy + 'static, const NBI: bool>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    sig_addr: *mut u64,
    signal: u64,
    sig_op: c_int,
    pe: c_int,
) {
    let (ctx, len) = (ctx.get(r), nelems.saturating_mul(size_of::<T>()));
    let when = if NBI { Return::Early } else { Return::Blocking };
    ctx.put_signal(r, dest.cast(), source.cast(), len, sig_addr, update(r, sig_op, signal), pe, when);
}

/// Sets or adds to a signal on `pe`, atomically, by the next quiet.
///
/// C: `shmem_{ctx_}signal_(set|add)`
#[inline(always)]
pub unsafe fn set_or_add<const ADD: bool>(r: Routine, ctx: shmem_ctx_t, sig_addr: *mut u64, signal: u64, pe: c_int) {
    ctx.get(r).atomic(r, if ADD { Signal::Add(signal) } else { Signal::Set(signal) }.into(), sig_addr, pe);
}

/// Returns the value of a signal on this PE.
///
/// C: `shmem_signal_fetch`
pub unsafe fn fetch(r: Routine, sig_addr: *const u64) -> u64 {
    let signal = &wait::variables(r, sig_addr, 1)[0];
    // The program may be polling the signal.
    shmem_core::wait::idle(r);
    u64::load(signal)
}

/// Waits until a signal on this PE compares with `cmp_value` as `cmp` says. Returns the value that did. `cmp` is one of the
/// SHMEM_CMP_ constants.
///
/// C: `shmem_signal_wait_until`
pub unsafe fn wait_until(r: Routine, sig_addr: *mut u64, cmp: c_int, cmp_value: u64) -> u64 {
    wait::watch_one(r, sig_addr, cmp, cmp_value).wait_at(0)
}
