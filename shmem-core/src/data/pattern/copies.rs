//! Copies between the two sides of a pattern, where both are mapped.

use super::Pattern;
use crate::data::copy;

impl Pattern<'_> {
    /// Copies from the local side to the remote one.
    ///
    /// # Safety
    /// Both sides are valid in this process.
    pub(crate) unsafe fn put(self, remote: *mut u8, local: *const u8) {
        // SAFETY: the caller's promise.
        self.each_run_sized(|far, near, len| unsafe { copy::bytes(remote.offset(far), local.offset(near), len) });
    }

    /// As two `put`s in one pass, which is quicker where they share cache lines.
    ///
    /// # Safety
    /// As for `put`.
    pub(crate) unsafe fn put_pair(self, ends: [(*mut u8, *const u8); 2]) {
        // SAFETY: the caller's promise.
        self.each_run_sized(
            #[inline(always)]
            |far, near, len| unsafe {
                for (remote, local) in ends {
                    copy::bytes(remote.offset(far), local.offset(near), len);
                }
            },
        );
    }

    /// # Safety
    /// As for `put`.
    pub(crate) unsafe fn get(self, remote: *const u8, local: *mut u8) {
        // SAFETY: the caller's promise.
        self.each_run_sized(|far, near, len| unsafe { copy::bytes(local.offset(near), remote.offset(far), len) });
        crate::os::cpu::finish_get();
    }

    /// As `each_run`, with a length that is a constant for the sizes of common elements.
    #[inline(always)]
    fn each_run_sized(self, visit: impl Fn(isize, isize, usize)) {
        match self.run {
            4 => self.each_run(|remote, local| visit(remote, local, 4)),
            8 => self.each_run(|remote, local| visit(remote, local, 8)),
            16 => self.each_run(|remote, local| visit(remote, local, 16)),
            len => self.each_run(|remote, local| visit(remote, local, len)),
        }
    }
}
