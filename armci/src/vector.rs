//! Vector calls, in which each segment has its own address on both sides.

use std::ffi::{c_int, c_void};

use shmem_core::array::{Action, Pattern, Transfer};
use shmem_core::{Routine, fail, rma};

use crate::arguments::{Operation, array, length, require};
use crate::completion::{self, Handle};
use crate::session::Session;
use crate::transfer::{self, Return};

/// Segments of up to this length are packed and go as one pattern: the copy costs less than a lock or a header for each.
const SHORT_SEGMENT: usize = 256;
/// A packed get waits for its own round trip, which only so many segments repay.
const MANY_SEGMENTS: usize = 64;
/// So many are packed at a time: enough to fill several batches, and few enough to stay in the cache.
const PACKED_AT_ONCE: usize = 16 << 10;

/// An `armci_giov_t`: `count` segments of `bytes` each.
#[repr(C)]
pub struct Segments {
    sources: *const *mut c_void,
    dests: *const *mut c_void,
    bytes: c_int,
    count: c_int,
}

#[inline(always)]
pub unsafe fn vector(r: Routine, op: Operation, list: *const Segments, len: c_int, proc: c_int, when: Return) -> c_int {
    Session::get(r);
    // All segments of a blocking call start before it waits for any.
    let mut own = Handle::default();
    let handle = if let Return::Early(handle) = when { handle } else { &raw mut own };
    for segments in array(r, "iov", list, length(r, "iov_len", len)) {
        let (run, count) = (op.run(r, "bytes", segments.bytes), length(r, "ptr_array_len", segments.count));
        if run == 0 || count == 0 {
            continue;
        }
        let sources = array(r, "src_ptr_array", segments.sources, count);
        let dests = array(r, "dst_ptr_array", segments.dests, count);
        let (remotes, locals) = op.sides(sources, dests);
        let is_far = !rma::is_near(remotes[0].cast(), proc);
        let gains_by_packing = match op.action {
            Action::Get => is_far && matches!(when, Return::Blocking) && count >= MANY_SEGMENTS,
            Action::Put => is_far && count > 1,
            Action::Accumulate(_) => count > 1,
        };
        if gains_by_packing && run <= SHORT_SEGMENT {
            for (remotes, locals) in remotes.chunks(PACKED_AT_ONCE).zip(locals.chunks(PACKED_AT_ONCE)) {
                move_packed(r, op.action, remotes, locals, run, proc);
            }
        } else {
            for (&source, &dest) in sources.iter().zip(dests) {
                transfer::run(r, op, source, dest, run, proc, Return::Early(handle));
            }
        }
    }
    completion::wait(r, &raw mut own)
}

/// Moves segments of `run` bytes, in their order. The local ones are free on return.
unsafe fn move_packed(
    r: Routine,
    action: Action,
    remotes: &[*mut c_void],
    locals: &[*mut c_void],
    run: usize,
    pe: c_int,
) {
    let mut buffer = Vec::<u8>::with_capacity(locals.len() * run);
    let packed = buffer.as_mut_ptr();
    let copy_each = || {
        for (index, &local) in locals.iter().enumerate() {
            require(r, "a segment's local address", local);
            let (slot, local) = (packed.add(index * run), local.cast::<u8>());
            let (dest, source) = if action == Action::Get { (local, slot) } else { (slot, local) };
            // Global Arrays moves single elements, and a copy of a known length is one instruction.
            if run == 8 { dest.copy_from_nonoverlapping(source, 8) } else { dest.copy_from_nonoverlapping(source, run) }
        }
    };
    if action != Action::Get {
        copy_each();
    }
    let remote = remotes.iter().copied().min().expect("there are segments").cast::<u8>();
    let indices = Vec::from_iter(remotes.iter().map(|segment| segment.addr() - remote.addr()));
    let pattern = Pattern::indexed(1, run, &indices).unwrap_or_else(|cause| fail(r, cause));
    transfer::start(r, &Transfer { action, remote, local: packed, pattern, pe }, Return::Blocking);
    if action == Action::Get {
        copy_each();
    }
}
