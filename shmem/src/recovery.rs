//! Panics that the program means to survive.

use std::cell::Cell;
use std::panic::UnwindSafe;

thread_local!(static IS_CATCHING: Cell<bool> = const { Cell::new(false) });

/// As [`std::panic::catch_unwind`], for use inside [`run`](crate::run): a panic of this thread in `work` does not end
/// the job, unless it unwinds out of a collective call, a phase or a channel's handler.
///
/// Any other panic ends the job at once. When it begins, nobody can tell whether it will be handled, or will unwind into
/// a [`std::thread::scope`] that waits for ever for a thread that waits for other PEs.
///
/// ```
/// shmem::testing::run(2, |world| {
///     let array = world.array::<u8>(4)?;
///     assert!(shmem::catch_unwind(std::panic::AssertUnwindSafe(|| array.at(0).get(4))).is_err());
///     world.barrier();
///     Ok(())
/// });
/// ```
pub fn catch_unwind<R>(work: impl FnOnce() -> R + UnwindSafe) -> std::thread::Result<R> {
    let was_catching = IS_CATCHING.replace(true);
    let result = std::panic::catch_unwind(work);
    IS_CATCHING.set(was_catching);
    result
}

pub(crate) fn is_catching() -> bool {
    IS_CATCHING.get()
}
