//! Walks this thread's stack, with the unwinder that Rust's standard library links anyway.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

use shmem_report::Frame;

use crate::os::loader;

/// Enough to get from the deepest wait out to the program.
pub(crate) const MOST_FRAMES: usize = 40;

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

/// The callers of this function.
pub fn capture() -> Vec<Frame> {
    let mut addresses = Vec::new();
    walk(&mut |caller| {
        addresses.push(caller.return_address);
        addresses.len() < MOST_FRAMES
    });
    addresses.into_iter().map(frame).collect()
}

/// The call that returns to an address, or the default frame if no loaded object holds it.
pub fn frame(return_address: usize) -> Frame {
    static EXECUTABLE: LazyLock<String> =
        LazyLock::new(|| std::env::current_exe().unwrap_or_default().to_string_lossy().into_owned());
    let address = return_address.wrapping_sub(1);
    let frame = loader::find_map(|object| {
        let path = || if object.path.is_empty() { EXECUTABLE.clone() } else { object.path.to_string_lossy().into() };
        object.contains(address).then(|| Frame { object: path(), offset: address - object.bias })
    });
    frame.unwrap_or_default()
}
