//! Walks this thread's stack, with the unwinder that Rust's standard library links anyway.

use std::ffi::{c_int, c_void};

enum UnwindContext {}

unsafe extern "C" {
    fn _Unwind_Backtrace(step: extern "C" fn(*mut UnwindContext, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut UnwindContext) -> usize;
    fn _Unwind_GetCFA(context: *mut UnwindContext) -> usize;
    fn _Unwind_GetRegionStart(context: *mut UnwindContext) -> usize;
}

/// A function that has called the one before it.
pub struct Caller {
    pub function: usize,
    pub return_address: usize,
    /// At the time of the call.
    pub stack_pointer: usize,
}

/// Visits the callers, innermost first, while `visit` returns true. It does not allocate.
pub fn walk(mut visit: &mut dyn FnMut(Caller) -> bool) {
    extern "C" fn step(context: *mut UnwindContext, visit: *mut c_void) -> c_int {
        const CONTINUE: c_int = 0;
        const STOP: c_int = 5;
        // SAFETY: the unwinder passes a valid context, and `visit` is the argument given below.
        unsafe {
            let caller = Caller {
                function: _Unwind_GetRegionStart(context),
                return_address: _Unwind_GetIP(context),
                stack_pointer: _Unwind_GetCFA(context),
            };
            if (*visit.cast::<&mut dyn FnMut(Caller) -> bool>())(caller) { CONTINUE } else { STOP }
        }
    }
    // SAFETY: the callback matches its argument.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
}
