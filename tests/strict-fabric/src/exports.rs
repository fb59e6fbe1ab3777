//! The exported functions: libfabric's, under its symbol versions, and those by which a test program counts.

use std::ffi::{CStr, c_char};

use crate::settings::personality;
use crate::{info, objects, world};

/// `.symver` needs its symbol in the same object file, which only a function written beside it is sure to be in.
macro_rules! export {
    ($($name:literal, $version:literal = $function:path;)*) => {$(
        std::arch::global_asm!(
            ".pushsection .text",
            concat!(".globl entry_", $name),
            concat!(".type entry_", $name, ", %function"),
            concat!("entry_", $name, ":"),
            #[cfg(target_arch = "x86_64")]
            "jmp {function}",
            #[cfg(not(target_arch = "x86_64"))]
            "b {function}",
            concat!(".symver entry_", $name, ", ", $name, "@", $version),
            ".popsection",
            function = sym $function,
        );
    )*};
}

export! {
    "fi_version", "FABRIC_1.0" = release;
    "fi_strerror", "FABRIC_1.0" = libc::strerror;
    "fi_fabric", "FABRIC_1.1" = objects::open_fabric;
    "fi_getinfo", "FABRIC_1.3" = info::get;
    "fi_dupinfo", "FABRIC_1.3" = info::copy;
    "fi_freeinfo", "FABRIC_1.3" = info::free;
}

extern "C" fn release() -> u32 {
    personality().release
}

/// Sets this process's counts to zero. With `in_lockstep`, the network then moves only while the calling thread waits.
#[unsafe(no_mangle)]
extern "C" fn strict_fabric_start_counting(in_lockstep: bool) {
    world::lock().shared.counts.restart(in_lockstep);
}

/// Ends lockstep, and gives the counts as words of the form `name=number`. The text is never freed.
#[unsafe(no_mangle)]
extern "C" fn strict_fabric_stop_counting() -> *const c_char {
    let text = format!("{}\0", world::lock().shared.counts.stop());
    CStr::from_bytes_with_nul(text.leak().as_bytes()).expect("there is one NUL").as_ptr()
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = world::at_exit;
