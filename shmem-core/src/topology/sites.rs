//! Where on its host each PE runs: in which NUMA node, and under which last-level cache.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

/// A set of CPUs, one bit each.
pub type Cores = [u64; 16];

pub fn has_cpu(set: &Cores, cpu: usize) -> bool {
    set.get(cpu / 64).is_some_and(|word| word >> (cpu % 64) & 1 != 0)
}

/// The CPUs of each NUMA node.
pub fn cpus_of_nodes() -> &'static [Cores] {
    static NODES: OnceLock<Vec<Cores>> = OnceLock::new();
    NODES.get_or_init(|| {
        let folders = fs::read_dir("/sys/devices/system/node").into_iter().flatten().flatten();
        folders.filter_map(|folder| parse_mask(&fs::read_to_string(folder.path().join("cpumap")).ok()?)).collect()
    })
}

/// Each field is `None` for a PE that may run in several. The numbers only tell nodes and caches apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub node: Option<u32>,
    pub cache: Option<u32>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sites {
    /// Empty if nothing is known.
    by_slot: Vec<Site>,
    /// Whether they come from `SHMEM_SPLIT_NODES`.
    pub are_pretended: bool,
}

impl Sites {
    /// For PEs that may run on these cores. `pretended` has the number of PEs under each cache of each node.
    pub fn find(cores: &[Cores], pretended: Option<&[Vec<usize>]>) -> Self {
        if let Some(nodes) = pretended {
            return Self::pretend(nodes, cores.len());
        }
        // Two PEs have no use for levels, and so start without reading any file.
        if cores.len() <= 2 {
            return Self::default();
        }
        let (nodes, caches) = (enclosing(cores, node_of), enclosing(cores, last_cache_of));
        let by_slot = nodes.into_iter().zip(caches).map(|(node, cache)| Site { node, cache }).collect();
        Self { by_slot, are_pretended: false }
    }

    /// The counts repeat until all PEs are placed.
    pub fn pretend(nodes: &[Vec<usize>], pes: usize) -> Self {
        let caches = nodes.iter().zip(0..).flat_map(|(counts, node)| counts.iter().map(move |&count| (node, count)));
        let sites = caches.zip(0..).flat_map(|((node, count), cache)| {
            std::iter::repeat_n(Site { node: Some(node), cache: Some(cache) }, count)
        });
        Self { by_slot: sites.cycle().take(pes).collect(), are_pretended: true }
    }

    pub fn of(&self, slot: usize) -> Site {
        self.by_slot.get(slot).copied().unwrap_or_default()
    }
}

/// For each set, the number of the domain that holds all of it. `domain_of` gives a CPU's, and is asked once for each.
fn enclosing(sets: &[Cores], domain_of: impl Fn(usize) -> Option<Cores>) -> Vec<Option<u32>> {
    let mut domains: Vec<Cores> = Vec::new();
    let number = |set: &Cores| {
        let cpu = (0..64 * set.len()).find(|&cpu| has_cpu(set, cpu))?;
        let known = domains.iter().position(|domain| has_cpu(domain, cpu));
        if known.is_none() {
            domains.push(domain_of(cpu)?);
        }
        let index = known.unwrap_or(domains.len() - 1);
        set.iter().zip(domains[index]).all(|(set, domain)| set & !domain == 0).then_some(index as u32)
    };
    sets.iter().map(number).collect()
}

/// The entry of a folder whose name is `prefix` and the greatest number.
fn last_numbered(folder: String, prefix: &str) -> Option<PathBuf> {
    let numbered = fs::read_dir(folder).ok()?.flatten().filter_map(|entry| {
        let number: u32 = entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()?;
        Some((number, entry.path()))
    });
    Some(numbered.max()?.1)
}

fn node_of(cpu: usize) -> Option<Cores> {
    cpus_of_nodes().iter().copied().find(|node| has_cpu(node, cpu))
}

/// The kernel numbers a CPU's caches from the first level up.
fn last_cache_of(cpu: usize) -> Option<Cores> {
    let cache = last_numbered(format!("/sys/devices/system/cpu/cpu{cpu}/cache"), "index")?;
    parse_mask(&fs::read_to_string(cache.join("shared_cpu_map")).ok()?)
}

/// The kernel prints a mask as 32-bit words in hexadecimal, the highest first (cpuset(7)).
fn parse_mask(text: &str) -> Option<Cores> {
    let mut cores = Cores::default();
    for (index, word) in text.trim().rsplit(',').enumerate().take(2 * cores.len()) {
        cores[index / 2] |= u64::from(u32::from_str_radix(word, 16).ok()?) << (index % 2 * 32);
    }
    Some(cores)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_pe_has_a_domain_only_if_all_its_cores_lie_in_it() {
        // The second threads of the cores are numbered from 64.
        let domains = ["f,00000000,0000000f\n", "f0,00000000,000000f0\n"].map(|mask| parse_mask(mask).unwrap());
        let sets = ["10", "1,00000000,00000001", "18", "20,00000000,00000000", "100", "0"];
        let found = enclosing(&sets.map(|mask| parse_mask(mask).unwrap()), |cpu| domains.get(cpu % 64 / 4).copied());
        assert_eq!(found, [Some(0), Some(1), None, Some(0), None, None]);
    }

    #[test]
    fn pretended_counts_repeat() {
        let sites = Sites::pretend(&[vec![2, 1], vec![1]], 6);
        let found = Vec::from_iter((0..6).map(|slot| (sites.of(slot).node.unwrap(), sites.of(slot).cache.unwrap())));
        assert_eq!(found, [(0, 0), (0, 0), (0, 1), (1, 2), (0, 0), (0, 0)]);
    }
}
