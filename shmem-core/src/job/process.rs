//! What the library does to the process, before `main` and at its first init.

use crate::memory::{fork, globals};
use crate::os::loader;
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

/// Unmaps the pages of `libshmem.so` that loading and start-up have touched, some megabytes that are mostly not needed
/// again. The rest come back from the page cache. Not for a process under a debugger, whose breakpoints would go too.
pub fn shed_start_up_pages() {
    let page = rustix::param::page_size();
    loader::find_map(|object| {
        // In a static link the object is the program, which has no name, and is left alone.
        let is_ours = object.contains((before_main as *const ()).addr()) && !object.path.is_empty();
        for segment in object.segments().filter(|segment| is_ours && segment.p_flags & libc::PF_W == 0) {
            let addresses = object.addresses(segment);
            let pages = addresses.start.next_multiple_of(page)..addresses.end / page * page;
            // SAFETY: a segment that cannot be written holds what its file does.
            unsafe { libc::madvise(pages.start as *mut _, pages.len(), libc::MADV_DONTNEED) };
        }
        is_ours.then_some(())
    });
}

/// This test program links the runtime without the C routines, as a safe Rust program does. Moving its variables would
/// let the forked child of a static one write to its parent's C library.
#[cfg(all(test, not(loom)))]
#[test]
fn a_program_without_the_c_routines_keeps_its_variables() {
    std::hint::black_box(&CONSTRUCTOR);
    assert!(globals::segment().is_none());
}
