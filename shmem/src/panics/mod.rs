//! What a panic does to the job. One that the program catches does nothing. Any other ends the job as it begins, since
//! its unwinding might wait for a thread that waits for other PEs, and the end of a thread tells nobody.

#[expect(unsafe_code)]
mod catchers;
mod joining;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::panic::{PanicHookInfo, UnwindSafe};
use std::sync::{Mutex, Once, PoisonError};

use shmem_core::{Routine, fail};

const PANIC: Routine = Routine(&"panic");

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    /// On the thread of `run`, an address in the stack frame that calls its closure.
    static RUN_FRAME: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The last panic that was left to unwind, for the line that ends the job if it is passed on.
static LAST: Mutex<Option<String>> = Mutex::new(None);

/// As [`std::panic::catch_unwind`], but Ferrite need not tell from the stack that the panic will be caught.
///
/// The standard library's function serves too, with two exceptions. On a thread that C code started, its panic looks
/// like one that ends the thread. And if a thread goes straight on to wait for seconds at the
/// end of a [`std::thread::scope`] or in a channel's `recv`, its panic looks like one that a scope holds up.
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

/// Calls the closure of `run`. It has a frame of its own, which parts the closure's catchers from those round `run`.
#[inline(never)]
pub(crate) fn watching<R>(main: impl FnOnce() -> R) -> R {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if crate::job::is_running() {
                judge(panic);
            }
            previous(panic);
        }));
    });
    let local = 0u8;
    RUN_FRAME.set(Some(std::ptr::from_ref(std::hint::black_box(&local)).addr()));
    let result = main();
    RUN_FRAME.set(None);
    joining::forget();
    *LAST.lock().unwrap_or_else(PoisonError::into_inner) = None;
    result
}

/// Ends the job, unless the panic may be caught.
fn judge(panic: &PanicHookInfo) {
    let place = panic.location().map_or(String::new(), |place| format!(" (at {place})"));
    let text = format!("{}{place}", panic.payload_as_str().unwrap_or("(no message)"));
    let may_be_caught = match RUN_FRAME.get() {
        _ if cfg!(panic = "abort") => false,
        _ if IS_CATCHING.get() => true,
        Some(frame) => catchers::count_up_to(frame) > 0,
        // The outermost catcher is the standard library's, which ends the thread.
        None => catchers::count_up_to(usize::MAX) > 1,
    };
    if !may_be_caught {
        let trace = Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
        fail(PANIC, format_args!("{text}{}", trace.map_or(String::new(), |trace| format!("\n{trace}"))));
    }
    if !IS_CATCHING.get() {
        joining::watch(text.clone());
    }
    *LAST.lock().unwrap_or_else(PoisonError::into_inner) = Some(text);
}

/// Ends the job because a panic is unwinding out of `routine`.
pub(crate) fn refuse_unwinding(routine: Routine) -> ! {
    let last = LAST.lock().unwrap_or_else(PoisonError::into_inner).take();
    let last = last.map_or(String::new(), |text| format!("; the last panic: {text}"));
    fail(routine, format_args!("a panic cannot unwind out of this call, because other PEs take part in it{last}"))
}
