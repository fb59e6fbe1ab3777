//! Gives huge pages to memory that did not get them at the start: large variables, and blocks past the heap's cap.
//! Only ranges whose small pages are all in use are promoted, so it commits nothing.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::HUGE_PAGE;
use super::space::Space;

/// How often to call `Promoter::run`.
pub const PERIOD: Duration = Duration::from_millis(200);
const MADV_COLLAPSE: libc::c_int = 25;

/// Replaces the pages at this aligned address by one that holds the same bytes, where the kernel can.
pub fn collapse(address: usize) {
    // SAFETY: it changes no bytes.
    unsafe { libc::madvise(address as *mut _, HUGE_PAGE, MADV_COLLAPSE) };
}

fn is_resident(address: usize, len: usize) -> bool {
    let mut pages = [0u8; HUGE_PAGE / 4096];
    // SAFETY: there is a byte for each page of the range.
    let known = unsafe { libc::mincore(address as *mut _, len, pages.as_mut_ptr()) == 0 };
    known && pages[..len.div_ceil(rustix::param::page_size())].iter().all(|page| page & 1 != 0)
}

fn is_full(address: usize) -> bool {
    // One page settles it for most of a sparse block.
    is_resident(address + HUGE_PAGE / 2, 1) && is_resident(address, HUGE_PAGE)
}

fn page_faults() -> i64 {
    // SAFETY: the record is plain data.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_minflt
    }
}

pub struct Promoter {
    space: &'static Space,
    /// The addresses of the variables' huge pages that are still small.
    variables: FxHashSet<usize>,
    faults: i64,
}

impl Promoter {
    pub fn new(space: &'static Space) -> Self {
        let shared = space.image.variables.iter().filter(|_| space.layout.globals_shared);
        let pages = shared.flat_map(|range| range.start.div_ceil(HUGE_PAGE)..range.end / HUGE_PAGE);
        Self { space, variables: pages.map(|page| page * HUGE_PAGE).collect(), faults: 0 }
    }

    /// Calls `pause` after each page, so that the caller can see to what is urgent.
    pub fn run(&mut self, pause: impl Fn()) {
        if std::mem::replace(&mut self.faults, page_faults()) == self.faults {
            return;
        }
        for address in self.variables.extract_if(|&address| is_full(address)) {
            collapse(address);
            pause();
        }
        let small = self.space.heap.lock().small_pages();
        for address in small.into_iter().filter(|&address| is_full(address)) {
            // Its block may have been freed while the pages before it were promoted.
            let mut heap = self.space.heap.lock();
            if !heap.is_free(address) {
                heap.promote(address);
            }
            drop(heap);
            pause();
        }
    }
}
