//! The library's own lines, and the program's C streams.

use std::io::Write;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
    fn fcloseall() -> std::ffi::c_int;
}

/// Prints a line in one write, so that lines of different PEs do not mix.
pub fn print_line(line: &str) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// For before `main`.
pub fn buffer_output_by_line() {
    // SAFETY: the stream exists, and chooses its own buffer.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
}

/// Flushes standard output and error. Other streams may be locked by a thread that waits for input.
pub fn flush_standard_streams() {
    // SAFETY: both streams exist for the life of the process, and `fflush` locks them.
    unsafe {
        libc::fflush(stdout);
        libc::fflush(stderr);
    }
}

/// For a process that is about to end. It takes no lock.
pub fn flush_all_streams() {
    // SAFETY: glibc's `fcloseall` flushes every stream as `exit` does, and leaves them usable.
    unsafe { fcloseall() };
}
