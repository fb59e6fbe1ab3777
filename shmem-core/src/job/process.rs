//! What the library does to the process, before `main` and at its first init.

use crate::memory::{fork, globals};
use crate::os::stdio;

#[used]
#[unsafe(link_section = ".init_array.00101")]
static CONSTRUCTOR: extern "C" fn() = before_main;

extern "C" fn before_main() {
    if pmi::rank_hint().is_some() {
        // A launcher's pipe would make it fully buffered, and a PE that crashed would lose what it had printed.
        stdio::buffer_output_by_line();
    }
    fork::register_handlers();
}

/// For the first init. A process that was forked before it, or that has closed our descriptor, has its variables to
/// share again.
pub fn prepare() {
    // A static link keeps the constructor only if something refers to it.
    std::hint::black_box(&CONSTRUCTOR);
    crate::error::report_panics();
    globals::share();
}

/// This test program links the runtime without the C routines, as a safe Rust program does. Moving its variables would
/// let the forked child of a static one write to its parent's C library.
#[cfg(all(test, not(loom)))]
#[test]
fn a_program_without_the_c_routines_keeps_its_variables() {
    std::hint::black_box(&CONSTRUCTOR);
    assert!(globals::segment().is_none());
}
