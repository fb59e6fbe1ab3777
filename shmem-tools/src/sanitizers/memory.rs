//! Shows the heap's blocks to AddressSanitizer and to valgrind's memcheck.
//!
//! Only gaps and freed blocks are ever forbidden. A live block counts as initialised, since neither tool sees the stores
//! of a neighbour.

use std::ffi::c_char;
use std::ops::Range;
use std::sync::LazyLock;

use shmem_core::Routine;
use shmem_core::os::sanitizers::{function, is_under_memcheck};

use crate::CHECKER;

// Client requests, from valgrind.h and memcheck.h, which promise never to change their numbers.
const MALLOCLIKE_BLOCK: usize = 0x1301;
const FREELIKE_BLOCK: usize = 0x1302;
const MAKE_MEM_NOACCESS: usize = 0x4d43_0000;
const MAKE_MEM_DEFINED: usize = 0x4d43_0002;
/// AddressSanitizer has one state for so many bytes. Blocks of the heap start at multiples of it.
const GRANULE: usize = 8;

type Mark = extern "C" fn(usize, usize);

#[derive(Clone, Copy)]
pub enum Sanitizer {
    Address { poison: Mark, unpoison: Mark },
    Memcheck,
}

impl Sanitizer {
    pub fn get() -> Option<Self> {
        static FOUND: LazyLock<Option<Sanitizer>> =
            LazyLock::new(|| Sanitizer::find_asan().or(is_under_memcheck().then_some(Sanitizer::Memcheck)));
        *FOUND
    }

    fn find_asan() -> Option<Self> {
        // SAFETY: the types are those of sanitizer/asan_interface.h.
        unsafe {
            let (poison, unpoison) =
                (function(c"__asan_poison_memory_region")?, function(c"__asan_unpoison_memory_region")?);
            function::<extern "C" fn(extern "C" fn(*const c_char))>(c"__asan_set_error_report_callback")?(name_block);
            Some(Self::Address { poison, unpoison })
        }
    }

    /// The program gets `bytes`, and none of the rest of `outer`.
    pub fn allocated(self, outer: &Range<usize>, bytes: &Range<usize>) {
        self.forbid(outer.start..bytes.start);
        self.forbid(bytes.end..outer.end);
        if let Self::Memcheck = self {
            request([MALLOCLIKE_BLOCK, bytes.start, bytes.len(), 0, true.into(), 0]);
        }
    }

    pub fn freed(self, outer: &Range<usize>, bytes: &Range<usize>) {
        match self {
            Self::Address { .. } => self.forbid(outer.clone()),
            Self::Memcheck => request([FREELIKE_BLOCK, bytes.start, 0, 0, 0, 0]),
        }
    }

    /// The core gets `outer` back. `live` is the program's part, unless that was freed.
    pub fn released(self, outer: &Range<usize>, live: Option<&Range<usize>>) {
        match self {
            Self::Address { unpoison, .. } => unpoison(outer.start, outer.len().next_multiple_of(GRANULE)),
            Self::Memcheck => {
                live.into_iter().for_each(|bytes| self.freed(outer, bytes));
                request([MAKE_MEM_DEFINED, outer.start, outer.len(), 0, 0, 0]);
            }
        }
    }

    fn forbid(self, bytes: Range<usize>) {
        match self {
            Self::Address { poison, .. } => poison(bytes.start, bytes.end.next_multiple_of(GRANULE) - bytes.start),
            Self::Memcheck => request([MAKE_MEM_NOACCESS, bytes.start, bytes.len(), 0, 0, 0]),
        }
    }
}

/// Follows a report of AddressSanitizer's, which knows only that the address was poisoned.
extern "C" fn name_block(_report: *const c_char) {
    // SAFETY: the type is that of sanitizer/asan_interface.h.
    let Some(address) = (unsafe { function::<extern "C" fn() -> usize>(c"__asan_get_report_address") }) else { return };
    if let Some(block) = CHECKER.get().and_then(|checker| checker.heap.own_around(address())) {
        shmem_core::report(Routine(&"AddressSanitizer"), format_args!("the address is at {}", block.locate(address())));
    }
}

/// Makes a client request: its number, and five arguments.
fn request(words: [usize; 6]) {
    // SAFETY: the rotations add up to whole turns, so a processor changes only the flags. Valgrind knows the sequence,
    // reads the words and answers in the one register.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") words.as_ptr(), inout("rdx") 0usize => _, options(nostack),
        );
    }
    // SAFETY: likewise.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61", "orr x10, x10, x10",
            in("x4") words.as_ptr(), inout("x3") 0usize => _, options(nostack),
        );
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = words;
}
