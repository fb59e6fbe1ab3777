//! Keeps pages on the NUMA nodes where `malloc` would have them.
//!
//! Two things differ from `malloc`. A neighbour may be the first to touch a page, and would bring its own policy. And a
//! huge page that is made before its first touch lies where the allocating thread runs.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustix::thread::{CpuSet, sched_getaffinity};

use super::HUGE_PAGE;
use crate::os::loader;
use crate::os::numa::{self, Policy};
use crate::topology::sites::{cpus_of_nodes, has_cpu};

/// The CPUs that the launcher gave the process. The program may bind its first thread to fewer, and others elsewhere.
static CPUS_AT_LOAD: OnceLock<CpuSet> = OnceLock::new();
/// Whether any of our memory has been given a policy. Relaxed: the arenas' locks order its uses.
static HAS_POLICIES: AtomicBool = AtomicBool::new(false);

/// For when the library is loaded.
pub fn note_cpus() {
    if let Ok(cpus) = sched_getaffinity(None) {
        CPUS_AT_LOAD.get_or_init(|| cpus);
    }
}

/// Makes the calling thread's policy hold for these pages, whoever touches them.
pub fn follow_policy(addresses: Range<usize>) {
    let policy = Policy::of_this_thread();
    if policy.node_count() > 0 || HAS_POLICIES.load(Relaxed) {
        HAS_POLICIES.store(true, Relaxed);
        policy.apply_to(addresses);
    }
}

/// The nodes of new pages, where it is known before their first touch: so many take turns.
#[derive(Clone, Copy)]
pub struct Turns(usize);

impl Turns {
    /// `None` means that the first touch decides.
    pub fn of_this_thread() -> Option<Self> {
        let policy = Policy::of_this_thread();
        if let Some(turns) = Self::interleaved_by(&policy) {
            return Some(turns);
        }
        let has_one_node = policy.node_count() == 1 || numa::allowed_node_count() == 1;
        let is_local = policy.node_count() == 0 && runs_on_one_node();
        (has_one_node || is_local).then_some(Self(1))
    }

    fn interleaved_by(policy: &Policy) -> Option<Self> {
        policy.interleaves().then(|| Self(policy.node_count().max(1)))
    }

    /// For memory that is about to be committed in any case.
    pub fn for_certain() -> Self {
        Self::of_this_thread().unwrap_or(Self(1))
    }

    /// The small page to touch in the huge one at `address`. The kernel makes a huge page on the node of the small ones
    /// that it finds, and interleaves those by their offsets. So this gives the next huge page to the next node.
    pub fn seed(self, address: usize) -> usize {
        let page = rustix::param::page_size();
        let (wanted, first) = (address / HUGE_PAGE % self.0, address / page % self.0);
        address + (wanted + self.0 - first) % self.0 % (HUGE_PAGE / page) * page
    }
}

/// Returns whether a collapse of the huge page at `address` would respect the nodes of its small ones. The kernel puts it
/// on the node that has most of them. So if they are interleaved, this tips the balance to the node whose turn it is.
pub fn prepare_collapse(address: usize) -> bool {
    if cpus_of_nodes().len() <= 1 {
        return true;
    }
    // The first few pages show interleaving, and the others an edge between threads.
    let page = rustix::param::page_size();
    let sample = |i: usize| address + if i < 8 { i * page } else { (i - 7) * HUGE_PAGE / 8 - page };
    let mut nodes = numa::nodes_of::<16>(std::array::from_fn(sample), None);
    if nodes.next().is_none_or(|first| nodes.all(|node| node == first)) {
        return true;
    }
    let Some(turns) = Turns::interleaved_by(&Policy::at(address)) else { return false };
    let target = numa::nodes_of([turns.seed(address)], None).next();
    // They lie between the samples, which still show the truth if the collapse fails.
    let weights: [usize; 4] = std::array::from_fn(|i| address + (16 + i) * page);
    numa::nodes_of(weights, target).filter(|&node| Some(node) == target).count() == weights.len()
}

fn runs_on_one_node() -> bool {
    let nodes = cpus_of_nodes();
    if nodes.len() <= 1 {
        return true;
    }
    let (Some(at_load), Ok(now)) = (CPUS_AT_LOAD.get(), sched_getaffinity(None)) else { return false };
    let cpus = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&cpu| at_load.is_set(cpu) || now.is_set(cpu)));
    nodes.iter().any(|node| cpus.iter().all(|&cpu| has_cpu(node, cpu))) && !openmp_hides_cpus()
}

/// GCC's OpenMP binds the first thread as it is loaded, which may be before we are.
fn openmp_hides_cpus() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.eq_ignore_ascii_case("false"));
    ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"].into_iter().any(is_set)
        && loader::find_map(|object| object.path.to_string_lossy().contains("/libgomp").then_some(())).is_some()
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn seeds_give_each_node_its_turn() {
        for (nodes, huge_page) in (1..=12).flat_map(|nodes| (1000..1030).map(move |page| (nodes, page))) {
            let seed = Turns(nodes).seed(huge_page * HUGE_PAGE);
            assert_eq!((seed / HUGE_PAGE, seed / rustix::param::page_size() % nodes), (huge_page, huge_page % nodes));
        }
    }
}
