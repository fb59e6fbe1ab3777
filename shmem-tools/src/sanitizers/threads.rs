//! Shows ThreadSanitizer how calls order the program's threads, and which of its memory they use.
//!
//! The calls themselves are hidden from it. One thread may signal another by way of a second PE, so what any thread
//! sends counts as coming before whatever any thread later waits for.

use std::sync::LazyLock;

use shmem_core::array::Action;
use shmem_core::atomic::Atomic;
use shmem_core::event::Event;
use shmem_core::os::sanitizers::{function, hide_thread, unhide_thread};

use crate::call;

struct Interface {
    acquire: extern "C" fn(*const u8),
    release: extern "C" fn(*const u8),
    /// These take the bytes, and the address of the code that uses them.
    read: extern "C" fn(usize, usize, usize),
    write: extern "C" fn(usize, usize, usize),
}

static INTERFACE: LazyLock<Option<Interface>> = LazyLock::new(|| {
    // SAFETY: the types are those of ThreadSanitizer's tsan_interface.h.
    unsafe {
        Some(Interface {
            acquire: function(c"__tsan_acquire")?,
            release: function(c"__tsan_release")?,
            read: function(c"__tsan_read_range_pc")?,
            write: function(c"__tsan_write_range_pc")?,
        })
    }
});
/// Its address names what the threads synchronise through.
static JOB: u8 = 0;

pub fn observe(event: &Event) {
    let Some(tsan) = &*INTERFACE else { return };
    if let Event::Transfer(transfer) = *event
        && transfer.pattern.local_extent() == (0, transfer.pattern.bytes())
        && let Some(site) = call::with_thread(|thread| thread.current().routine().map(|_| thread.current().site()))
    {
        let access = if transfer.action == Action::Get { tsan.write } else { tsan.read };
        unhide_thread();
        access(transfer.local, transfer.pattern.bytes(), site.key());
        hide_thread();
    }
    let is_sent = match *event {
        Event::Transfer(transfer) => transfer.action != Action::Get,
        Event::Atomic(atomic) => atomic.op != Atomic::Fetch,
        Event::Lock { .. } | Event::Collective { .. } | Event::Message { .. } | Event::Free(_) => true,
        _ => false,
    };
    if is_sent {
        (tsan.release)(&JOB);
    }
}

/// For the end of a call that has waited for others, or has got what they may have used.
pub fn acquire() {
    if let Some(tsan) = &*INTERFACE {
        (tsan.acquire)(&JOB);
    }
}
