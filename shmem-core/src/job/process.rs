//! What the library does to the process before `main`.

use crate::memory::globals;

#[used]
#[unsafe(link_section = ".init_array.00101")]
static CONSTRUCTOR: extern "C" fn() = before_main;

extern "C" fn before_main() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    if pmi::rank_hint().is_some() {
        // A launcher's pipe would make it fully buffered, and a PE that crashed would lose what it had printed.
        // SAFETY: the stream exists, and chooses its own buffer.
        unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
    }
    globals::share();
}

/// For the first init. A process that was forked before it has its variables to share again.
pub fn prepare() {
    // A static link keeps the constructor only if something refers to it.
    std::hint::black_box(&CONSTRUCTOR);
    crate::failure::report_panics();
    globals::share();
}
