//! Walks this thread's stack, with the unwinder that Rust's standard library links anyway.

use std::ffi::{CStr, c_int, c_void};

use shmem_report::Frame;

/// Enough to get from the deepest wait out to the program.
pub(super) const MOST_FRAMES: usize = 40;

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
    unsafe extern "C" fn search(object: *mut libc::dl_phdr_info, _: usize, frame: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and `frame` is the argument given below.
        unsafe {
            let (object, frame) = (&*object, &mut *frame.cast::<Frame>());
            let offset = (frame.offset as u64).wrapping_sub(object.dlpi_addr);
            let mut headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()).iter();
            if !headers.any(|part| part.p_type == libc::PT_LOAD && offset.wrapping_sub(part.p_vaddr) < part.p_memsz) {
                return 0;
            }
            let name = CStr::from_ptr(object.dlpi_name).to_string_lossy();
            let executable = || std::env::current_exe().unwrap_or_default().to_string_lossy().into_owned();
            *frame =
                Frame { object: if name.is_empty() { executable() } else { name.into() }, offset: offset as usize };
        }
        1
    }
    let mut frame = Frame { object: String::new(), offset: return_address.wrapping_sub(1) };
    // SAFETY: the callback matches its argument.
    let found = unsafe { libc::dl_iterate_phdr(Some(search), (&raw mut frame).cast()) };
    if found == 0 { Frame::default() } else { frame }
}
