//! How much memory this process may use, and what says so.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::OnceLock;

use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

/// Valgrind's search for leaks reads every mapped page, and reading a page of a `memfd` makes it real.
const UNDER_MEMCHECK: usize = 256 << 20;
/// What we leave of a commit limit, as no process on the host could even grow its stack without.
const COMMIT_MARGIN: usize = 32 << 20;

/// Where a limit comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    #[default]
    Ram,
    Cgroup,
    Commit,
    Valgrind,
    AddressSpace,
    FileSize,
    /// The user's `SHMEM_SYMMETRIC_SIZE`.
    Setting,
    /// No more could be mapped.
    Mapping,
}

/// The lesser of two limits is the one with fewer bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Limit {
    pub bytes: usize,
    pub source: Source,
}

/// A number of bytes, as people read it.
pub struct Size(pub usize);

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let power = (self.0.max(1).ilog2() / 10).min(4);
        let (unit, name) = (1 << (10 * power), ["bytes", "KiB", "MiB", "GiB", "TiB"][power as usize]);
        let decimals = usize::from(!self.0.is_multiple_of(unit));
        write!(f, "{:.decimals$} {name}", self.0 as f64 / unit as f64)
    }
}

fn rlimit(resource: Resource) -> usize {
    getrlimit(resource).current.map_or(usize::MAX, |limit| limit as usize)
}

/// `ulimit -f`, which also limits a `memfd`.
pub fn file_size() -> usize {
    rlimit(Resource::Fsize)
}

/// `ulimit -v`.
pub fn address_space() -> usize {
    rlimit(Resource::As)
}

/// Whether the kernel refuses memory beyond its commit limit. It charges a `memfd` page by page, so a page that it
/// refuses at its first touch is a SIGBUS.
pub fn is_strict() -> bool {
    static IS_STRICT: OnceLock<bool> = OnceLock::new();
    let read = || std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2"));
    *IS_STRICT.get_or_init(read)
}

/// Whether the process has pages that are locked, or that a device has pinned.
pub fn has_pinned_pages() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    ["VmPin:", "VmLck:"].into_iter().any(|name| figure(&status, name).is_some_and(|bytes| bytes > 0))
}

/// The machine's commit limit, and how much more of it this process should take.
pub fn commit_limit_and_room() -> Option<(usize, usize)> {
    let figures = std::fs::read_to_string("/proc/meminfo").ok()?;
    let (limit, charged) = (figure(&figures, "CommitLimit:")?, figure(&figures, "Committed_AS:")?);
    Some((limit, limit.saturating_sub(charged + kernels_reserve().unwrap_or(0) + COMMIT_MARGIN)))
}

/// The part of the commit limit that the kernel keeps from this process: a 32nd of its size, up to a setting.
fn kernels_reserve() -> Option<usize> {
    let first_number = |path| std::fs::read_to_string(path).ok()?.split_whitespace().next()?.parse::<usize>().ok();
    let size = first_number("/proc/self/statm")? * rustix::param::page_size();
    Some((size / 32).min(first_number("/proc/sys/vm/user_reserve_kbytes")? << 10))
}

/// The bytes of a line such as `Swap: 12 kB`.
pub fn figure(lines: &str, name: &str) -> Option<usize> {
    let rest = lines.lines().find_map(|line| line.strip_prefix(name))?;
    rest.split_whitespace().next()?.parse::<usize>().ok()?.checked_mul(1024)
}

/// The bytes of [`tightest_on_memory`].
pub fn memory() -> usize {
    tightest_on_memory().bytes
}

/// The least of the host's memory, its commit limit, the limits of this process's cgroups, and `UNDER_MEMCHECK`.
pub fn tightest_on_memory() -> Limit {
    let system = rustix::system::sysinfo();
    let mut least = Limit { bytes: system.totalram as usize * system.mem_unit as usize, source: Source::Ram };
    let mut lower = |bytes, source| least = least.min(Limit { bytes, source });
    if crate::os::sanitizers::is_under_memcheck() {
        lower(UNDER_MEMCHECK, Source::Valgrind);
    }
    if is_strict()
        && let Some((limit, _)) = commit_limit_and_room()
    {
        lower(limit, Source::Commit);
    }
    for line in std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let limit = std::fs::read_to_string(Path::new(root).join(group).join(file)).unwrap_or_default();
            lower(limit.trim().parse().unwrap_or(usize::MAX), Source::Cgroup);
        }
    }
    least
}
