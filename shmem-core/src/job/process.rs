//! What the library does to the process, before `main` and at its first init.

use std::ffi::{c_int, c_void};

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

/// Unmaps the pages of `libshmem.so` that loading and start-up have touched, some megabytes that are mostly not needed
/// again. The rest come back from the page cache. Not for a process under a debugger, whose breakpoints would go too.
pub fn shed_start_up_pages() {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description. Segments that cannot be written hold what their file does.
        unsafe {
            let (info, page) = (&*info, rustix::param::page_size());
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()).iter();
            let segments = headers.filter(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W == 0);
            let segments = segments.map(|header| {
                let start = (info.dlpi_addr + header.p_vaddr) as usize;
                start.next_multiple_of(page)..(start + header.p_memsz as usize) / page * page
            });
            let is_ours = segments.clone().any(|pages| pages.contains(&(visit as *const ()).addr()));
            // In a static link the object is the program, which has no name, and is left alone.
            for pages in segments.filter(|_| is_ours && *info.dlpi_name != 0) {
                libc::madvise(pages.start as *mut _, pages.len(), libc::MADV_DONTNEED);
            }
            is_ours.into()
        }
    }
    // SAFETY: the callback takes no argument of ours.
    unsafe { libc::dl_iterate_phdr(Some(visit), std::ptr::null_mut()) };
}
