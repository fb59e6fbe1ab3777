//! Which pages of a mapping hold data. Nothing here allocates or writes a global, so it can run inside a `fork` and
//! while the variables move.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::mapping::resident;
use super::{HUGE_PAGE, limits};

/// How many pages one system call asks about.
const PAGES: usize = 2048;

/// Whether all of the huge page at this address is in memory.
pub fn is_full(address: usize) -> bool {
    let all_resident = |pages| resident(pages, &mut [0; PAGES]).is_some_and(|all| all.iter().all(|page| page & 1 != 0));
    // One page settles it for most of a sparse block.
    let middle = address + HUGE_PAGE / 2;
    all_resident(middle..middle + 1) && all_resident(address..address + HUGE_PAGE)
}

/// Visits the runs of private pages that are in memory or in swap. The others were never touched.
pub fn for_each_private_run(
    pagemap: &File,
    pages: Range<usize>,
    mut visit: impl FnMut(Range<usize>) -> io::Result<()>,
) -> io::Result<()> {
    let (page, mut entries) = (rustix::param::page_size(), [0u64; PAGES]);
    for address in pages.clone().step_by(PAGES * page) {
        let entries = &mut entries[..PAGES.min((pages.end - address) / page)];
        pagemap.read_exact_at(bytemuck::cast_slice_mut(entries), (address / page * 8) as u64)?;
        visit_runs(address, entries, |entry| entry >> 62 != 0, &mut visit)?;
    }
    Ok(())
}

/// Visits runs of shared pages that together hold all the data, for a segment whose descriptor is gone.
pub fn for_each_shared_run(
    pages: Range<usize>,
    mut visit: impl FnMut(Range<usize>) -> io::Result<()>,
) -> io::Result<()> {
    // A shared page in swap looks like one that was never touched.
    if uses_swap() {
        return visit(pages);
    }
    let (step, mut flags) = (PAGES * rustix::param::page_size(), [0; PAGES]);
    for address in pages.clone().step_by(step) {
        let part = address..pages.end.min(address + step);
        match resident(part.clone(), &mut flags) {
            Some(flags) => visit_runs(address, flags, |flag| flag & 1 != 0, &mut visit)?,
            None => visit(part)?,
        }
    }
    if uses_swap() { visit(pages) } else { Ok(()) }
}

/// Whether any page that this process maps may be in swap.
fn uses_swap() -> bool {
    let system = rustix::system::sysinfo();
    let swapped = || {
        let mut text = [0; 2048];
        let len = File::open("/proc/self/smaps_rollup").ok()?.read(&mut text).ok()?;
        limits::figure(str::from_utf8(&text[..len]).ok()?, "Swap:")
    };
    system.freeswap != system.totalswap && swapped() != Some(0)
}

/// `entries` describe the pages from `address` on.
fn visit_runs<T>(
    mut address: usize,
    entries: &[T],
    is_used: impl Fn(&T) -> bool,
    visit: &mut impl FnMut(Range<usize>) -> io::Result<()>,
) -> io::Result<()> {
    for run in entries.chunk_by(|a, b| is_used(a) == is_used(b)) {
        let end = address + run.len() * rustix::param::page_size();
        if is_used(&run[0]) {
            visit(address..end)?;
        }
        address = end;
    }
    Ok(())
}
