//! The diagnostic tools' part in the runtime: hang reports, profiles, and what the C layer's tools need to know and do.

mod inquiry;
#[expect(unsafe_code)]
mod lent;
pub mod profile;
#[expect(unsafe_code)]
mod sampling;
pub(crate) mod watchdog;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use crate::error;
pub use crate::error::host_name;
pub use crate::memory::limits::memory as memory_limit;
/// A tool adds this to the valid PE of a put, get or atomic on the default context, to let it take the fast path.
pub use crate::memory::window::SEEN;
use crate::memory::window::{self, Use};
pub use crate::os::threads::{park_forever, start_servant};
pub use crate::probe::{stack, symbols};
use crate::runtime::Runtime;
use crate::settings::Settings;
use crate::{Ctx, Routine};

/// Whether a tool watches the program's calls.
#[inline(always)]
pub fn is_watching() -> bool {
    window::mark() != 0
}

/// As [`is_watching`], for a transfer or an atomic. It starts with the first test of their fast path, which the compiler
/// merges with this one, and which always fails while a tool watches.
#[inline(always)]
pub fn must_detour(is_atomic: bool, ctx: Ctx, pe: i32) -> bool {
    if window::index_of(if is_atomic { Use::Atomic } else { Use::Transfer }, ctx.world_pe(pe)).is_some() {
        return false;
    }
    std::hint::cold_path();
    is_watching()
}

/// How the C layer's tools hear of what is no call of theirs.
pub struct Observer {
    /// The PE is about to complete its operations and enter the session's last barrier.
    pub leaving: fn(),
    /// All PEs have passed that barrier.
    pub left: fn(Routine),
    /// The end of the line with which this thread fails.
    pub failed_call: fn() -> Option<String>,
}

pub(crate) static OBSERVER: OnceLock<Observer> = OnceLock::new();

pub fn observe(observer: Observer) {
    error::CALL_IN_PROGRESS.get_or_init(|| observer.failed_call);
    OBSERVER.get_or_init(|| observer);
}

/// As the first init read them.
pub fn settings(routine: Routine) -> &'static Settings {
    &Runtime::get(routine).settings
}

/// Whether a put may be aimed at these bytes.
pub fn is_symmetric(routine: Routine, address: usize, len: usize) -> bool {
    Runtime::get(routine).space.symmetric_offset(address, len).is_some()
}

pub fn is_in_heap(routine: Routine, address: usize) -> bool {
    Runtime::get(routine).space.heap_range().contains(&address)
}

/// Lets other PEs see that this one has a block of a team, a group or its own at `address`.
pub fn note_block(routine: Routine, address: usize) {
    let runtime = Runtime::get(routine);
    runtime.control().deepest_block.fetch_max((runtime.space.heap_range().end - address) as u64, Relaxed);
}

/// Whether `address` is in the heap, and in no block of `pe`. Blocks of single PEs grow from the top, where one PE knows
/// nothing of another's, and Rust's are never noted. So only the lower half is judged.
pub fn is_unallocated(routine: Routine, address: usize, pe: usize) -> bool {
    let runtime = Runtime::get(routine);
    let heap = runtime.space.heap_range();
    let is_free = address.wrapping_sub(heap.start) < heap.len() / 2 && runtime.space.heap.lock().is_free(address);
    is_free
        && (crate::rma::wait::liveness::control_word(runtime, routine, pe, |control| &control.deepest_block) as usize)
            < heap.end - address
}

/// Frees this PE's block of a team, a group or its own, and tells nobody.
///
/// # Safety
/// No PE uses the block afterwards.
#[expect(unsafe_code)]
pub unsafe fn free_quietly(routine: Routine, address: usize) {
    let mut heap = Runtime::get(routine).space.heap.lock();
    heap.owner_of(address).inspect(|&owner| _ = heap.free_high(address, owner));
}

/// A member's number in the world, if the context's team has such a member.
#[inline]
pub fn world_pe(routine: Routine, ctx: Ctx, pe: i32) -> Option<usize> {
    Some(ctx.world_pe(pe) as usize).filter(|&pe| pe < Runtime::get(routine).placement.pes())
}
