//! A pair of fences for two threads of which one is in a hurry. Together they act as two sequentially consistent
//! fences, but [`light`] is no instruction: [`heavy`] has the kernel run a fence on the other thread's core.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};

use rustix::thread::{MembarrierCommand, membarrier};

use super::loom_shim::fence;
use crate::{Routine, fail};

/// Relaxed: a thread that misses it only uses ordinary fences.
static IS_ENABLED: AtomicBool = AtomicBool::new(cfg!(loom));

/// Asks the kernel for heavy fences, which a sandbox may refuse.
pub fn enable() {
    IS_ENABLED.store(membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok(), Relaxed);
}

/// Whether the pair may be relied on.
#[inline]
pub fn is_enabled() -> bool {
    IS_ENABLED.load(Relaxed)
}

/// Pairs with `heavy`.
#[inline(always)]
pub fn light() {
    if cfg!(loom) { fence(SeqCst) } else { compiler_fence(SeqCst) }
}

/// Pairs with `light`. It takes microseconds, and interrupts the process's running threads.
pub fn heavy() {
    if cfg!(loom) {
        fence(SeqCst);
    } else if let Err(error) = membarrier(MembarrierCommand::PrivateExpedited) {
        fail(Routine(&"membarrier"), format_args!("the call has stopped working: {error}: let the process make it"));
    }
}
