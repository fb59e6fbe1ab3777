//! How much memory this process may use.

use std::path::Path;

use rustix::process::{Resource, getrlimit};

/// Valgrind's search for leaks reads every mapped page, and reading a page of a `memfd` makes it real.
const UNDER_MEMCHECK: usize = 256 << 20;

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

/// The host's memory, or the tightest limit of the cgroups that this process is in, or `UNDER_MEMCHECK`.
pub fn memory() -> usize {
    let system = rustix::system::sysinfo();
    let mut least = system.totalram as usize * system.mem_unit as usize;
    if std::env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("vgpreload_memcheck")) {
        least = least.min(UNDER_MEMCHECK);
    }
    for line in std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let limit = std::fs::read_to_string(Path::new(root).join(group).join(file)).unwrap_or_default();
            least = least.min(limit.trim().parse().unwrap_or(usize::MAX));
        }
    }
    least
}
