//! Which of a host's adapters each of its PEs takes: the nearest, and by turns among equals.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A host's NUMA nodes. With none, all adapters are equally near.
#[derive(Default)]
pub struct Locality {
    node_of_cpu: BTreeMap<usize, u32>,
    /// The firmware's relative distances between two nodes.
    distances: BTreeMap<(u32, u32), u32>,
}

/// The numbers of the folder's entries that are called `prefix` and a number, in order.
fn numbered(folder: &Path, prefix: &str) -> BTreeSet<usize> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()).collect()
}

impl Locality {
    pub fn of_this_host() -> Self {
        Self::read(Path::new("/sys/devices/system/node"))
    }

    fn read(root: &Path) -> Self {
        let (mut this, nodes) = (Self::default(), numbered(root, "node"));
        for &node in &nodes {
            let folder = root.join(format!("node{node}"));
            this.node_of_cpu.extend(numbered(&folder, "cpu").into_iter().map(|cpu| (cpu, node as u32)));
            // The row has a number for each node that is online, and their own numbers may have gaps.
            let row = std::fs::read_to_string(folder.join("distance")).unwrap_or_default();
            for (&other, distance) in nodes.iter().zip(row.split_whitespace().map_while(|word| word.parse().ok())) {
                this.distances.insert((node as u32, other as u32), distance);
            }
        }
        this
    }

    /// For each PE, given as its CPUs, all the adapters, given as their nodes. The first is the PE's own, and the others
    /// follow from near to far.
    pub fn rank_adapters(&self, adapters: &[Option<u32>], pes: &[Vec<usize>]) -> Vec<Vec<usize>> {
        let distances: Vec<Vec<u32>> = pes.iter().map(|cpus| self.distances_from(cpus, adapters)).collect();
        // PEs with one nearest adapter choose first, so that those with a choice even the load out.
        let mut turns: Vec<usize> = (0..pes.len()).collect();
        turns.sort_by_key(|&pe| distances[pe].iter().filter(|&to| Some(to) == distances[pe].iter().min()).count());
        let (mut load, mut ranked) = (vec![0usize; adapters.len()], vec![Vec::new(); pes.len()]);
        for pe in turns {
            let distance = &distances[pe];
            let Some(own) = (0..adapters.len()).min_by_key(|&adapter| (distance[adapter], load[adapter])) else {
                break;
            };
            load[own] += 1;
            // Starting from its own gives each PE a different second among equals.
            ranked[pe].extend((own..adapters.len()).chain(0..own));
            ranked[pe].sort_by_key(|&adapter| distance[adapter]);
        }
        ranked
    }

    /// From the nearest of the CPUs to each adapter. If any is unknown they are all equal, lest that one stay idle.
    fn distances_from(&self, cpus: &[usize], adapters: &[Option<u32>]) -> Vec<u32> {
        let nodes: BTreeSet<u32> = cpus.iter().filter_map(|cpu| self.node_of_cpu.get(cpu).copied()).collect();
        let to = |adapter: &Option<u32>| {
            nodes.iter().filter_map(|&node| self.distances.get(&(node, (*adapter)?)).copied()).min()
        };
        adapters.iter().map(to).collect::<Option<_>>().unwrap_or_else(|| vec![0; adapters.len()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two sockets of two nodes, numbered 0, 1, 4 and 5, with four CPUs each.
    fn host() -> Locality {
        let root = tempfile::tempdir().unwrap();
        let rows = [(0, "10 12 32 32"), (1, "12 10 32 32"), (4, "32 32 10 12"), (5, "32 32 12 10")];
        for (index, (node, row)) in rows.into_iter().enumerate() {
            let folder = root.path().join(format!("node{node}"));
            for name in (4 * index..4 * index + 4).map(|cpu| format!("cpu{cpu}")).chain(["cpulist".into()]) {
                std::fs::create_dir_all(folder.join(name)).unwrap();
            }
            std::fs::write(folder.join("distance"), format!("{row}\n")).unwrap();
        }
        Locality::read(root.path())
    }

    fn own(adapters: &[Option<u32>], cpus: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let pes: Vec<_> = cpus.into_iter().map(|cpu| vec![cpu]).collect();
        host().rank_adapters(adapters, &pes).iter().map(|ranked| ranked[0]).collect()
    }

    #[test]
    fn a_pe_takes_the_adapter_of_its_node_or_else_of_its_socket() {
        assert_eq!(own(&[5, 4, 1, 0].map(Some), [0, 5, 10, 15]), [3, 2, 1, 0]);
        assert_eq!(own(&[5, 1].map(Some), [0, 5, 10, 15]), [1, 1, 0, 0]);
    }

    #[test]
    fn equals_are_taken_by_turns_however_the_pes_are_numbered() {
        assert_eq!(own(&[0, 0, 4, 4].map(Some), [0, 8, 1, 9, 2, 10]), [0, 2, 1, 3, 0, 2]);
    }

    #[test]
    fn pes_with_a_choice_even_the_load_out() {
        let ranked = host().rank_adapters(&[Some(0), Some(4)], &[(0..16).collect(), vec![0]]);
        assert_eq!(ranked, [[1, 0], [0, 1]]);
    }

    #[test]
    fn further_adapters_follow_from_near_to_far() {
        let ranked = host().rank_adapters(&[0, 1, 4, 5].map(Some), &[vec![4], vec![12]]);
        assert_eq!(ranked, [[1, 0, 2, 3], [3, 2, 0, 1]]);
    }

    #[test]
    fn what_is_unknown_is_equal() {
        assert_eq!(own(&[Some(0), None], 0..4), [0, 1, 0, 1]);
        assert_eq!(own(&[Some(0), Some(4)], [99, 99]), [0, 1]);
    }
}
