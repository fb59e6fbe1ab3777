//! Finds the address to which a C routine returns, for which stable Rust has no intrinsic.
//!
//! Unwinding takes microseconds. But the frames of an entry point have fixed sizes, so one walk shows how far from a
//! local variable the address lies in every later call.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use shmem_core::os::stack;

const NOT_SOUGHT: usize = 0;
const NOT_FOUND: usize = usize::MAX;

/// That distance, for one routine. Relaxed: every thread finds the same.
pub struct ReturnSlot(AtomicUsize);

impl ReturnSlot {
    /// All zeros, so that it costs nothing when the library is loaded.
    #[expect(clippy::new_without_default, reason = "it is for statics")]
    pub const fn new() -> Self {
        Self(AtomicUsize::new(NOT_SOUGHT))
    }

    /// The address in the program to which `entry_point` returns, or 0.
    ///
    /// # Safety
    /// `local` is always the same variable of one function, which is in progress, and which only `entry_point` calls.
    #[inline(always)]
    pub unsafe fn read<T>(&self, entry_point: *const (), local: &T) -> usize {
        let anchor = (&raw const *local).expose_provenance();
        // SAFETY: the caller's promise. The distance was found in frames of the same sizes.
        unsafe {
            match self.0.load(Relaxed) {
                NOT_SOUGHT | NOT_FOUND => self.seek(entry_point.addr(), anchor),
                distance => stack::word(anchor + distance),
            }
        }
    }

    #[cold]
    unsafe fn seek(&self, entry_point: usize, anchor: usize) -> usize {
        if self.0.load(Relaxed) == NOT_FOUND {
            return 0;
        }
        let mut program = None;
        stack::walk(&mut |caller| {
            // The entry point has no frame if it jumped to the function.
            program = Some(caller).filter(|caller| caller.stack_pointer > anchor && caller.function != entry_point);
            program.is_none()
        });
        let found = program.as_ref().and_then(|program| {
            let mut distances = (0..program.stack_pointer - anchor).step_by(size_of::<usize>()).rev();
            // SAFETY: the words lie between two places on this thread's stack.
            distances.find(|distance| unsafe { stack::word(anchor + distance) } == program.return_address)
        });
        self.0.store(found.unwrap_or(NOT_FOUND), Relaxed);
        program.map_or(0, |program| program.return_address)
    }
}
