//! Walks this thread's stack, with the unwinder that Rust's standard library links anyway.

use std::ffi::{c_int, c_void};
use std::ops::Range;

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

/// The addresses of this thread's stack.
pub fn bounds() -> Option<Range<usize>> {
    let (mut attributes, mut start, mut len) = (std::mem::MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the first call initialises the attributes, unless it fails.
    unsafe {
        (libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0).then(|| {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut len);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            start.addr()..start.addr() + len
        })
    }
}

/// # Safety
/// The address is aligned, and in the mapped part of this thread's stack.
#[inline(always)]
pub unsafe fn word(address: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<usize>(address).read_volatile() }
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
