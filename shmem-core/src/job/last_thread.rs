//! Ends the process with the program's last thread, as POSIX says, once the main thread has called `pthread_exit`.
//!
//! The C library does that only when no thread at all is left. But the launcher's library may keep one for as long as
//! we are connected, and ours run on if the program leaves its finalize to the exit.

use std::ffi::c_void;
use std::thread::Builder;
use std::time::Duration;

use super::{ending, exit};
use crate::os::{dormancy, threads};

const PERIOD: Duration = Duration::from_millis(50);

/// For the main thread. The destructor of its thread-specific value runs in `pthread_exit`, and not in `exit`.
pub fn watch_main_thread() {
    let mut key = 0;
    // SAFETY: the destructor is a plain function of a library that is never unloaded, and ignores the value.
    unsafe {
        if libc::pthread_key_create(&raw mut key, Some(main_thread_ends)) == 0 {
            libc::pthread_setspecific(key, std::ptr::dangling());
        }
    }
}

extern "C" fn main_thread_ends(_: *mut c_void) {
    if ending::is_forked_child() {
        return;
    }
    let _ = threads::try_spawn(Builder::new().name("ferrite-last".into()).stack_size(exit::STACK_SIZE), || {
        // One look could miss a thread whose creator ends while the list is read.
        while dormancy::has_program_threads() || dormancy::has_program_threads() {
            std::thread::sleep(PERIOD);
        }
        exit::take_signals();
        // SAFETY: this is what the C library does for the last thread, and none of the program's runs.
        unsafe { libc::exit(0) }
    });
}
