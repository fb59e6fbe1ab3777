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
/// So many are packed at a time, which keeps them and their indices in the cache.
const PACKED_AT_ONCE: usize = 2048;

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
        let is_packed = match op.action {
            Action::Get => false,
            Action::Put => !rma::is_near(dests[0].cast(), proc),
            Action::Accumulate(_) => true,
        };
        if is_packed && run <= SHORT_SEGMENT && count > 1 {
            for (sources, dests) in sources.chunks(PACKED_AT_ONCE).zip(dests.chunks(PACKED_AT_ONCE)) {
                scatter(r, op.action, sources, dests, run, proc);
            }
        } else {
            for (&source, &dest) in sources.iter().zip(dests) {
                transfer::run(r, op, source, dest, run, proc, Return::Early(handle));
            }
        }
    }
    completion::wait(r, &raw mut own)
}

/// Puts or accumulates segments of `run` bytes, in their order. The sources are free on return.
unsafe fn scatter(r: Routine, action: Action, sources: &[*mut c_void], dests: &[*mut c_void], run: usize, pe: c_int) {
    let mut packed = Vec::<u8>::with_capacity(sources.len() * run);
    let local = packed.as_mut_ptr();
    for (index, &source) in sources.iter().enumerate() {
        require(r, "an entry of src_ptr_array", source);
        // Global Arrays scatters single elements, and a copy of a known length is one instruction.
        match run {
            8 => local.add(8 * index).copy_from_nonoverlapping(source.cast(), 8),
            _ => local.add(run * index).copy_from_nonoverlapping(source.cast(), run),
        }
    }
    let remote = dests.iter().copied().min().expect("there are segments").cast::<u8>();
    let indices = Vec::from_iter(dests.iter().map(|dest| dest.addr() - remote.addr()));
    let pattern = Pattern::indexed(1, run, &indices).unwrap_or_else(|cause| fail(r, cause));
    transfer::start(r, &Transfer { action, remote, local, pattern, pe }, Return::Blocking);
}
