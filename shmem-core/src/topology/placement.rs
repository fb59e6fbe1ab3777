//! Which host each PE is on.

use serde::{Deserialize, Serialize};

use super::sites::Sites;

/// The hosts of all PEs, in a few bytes for any regular layout. Hosts are numbered in order of their first PE.
#[derive(Debug, Serialize, Deserialize)]
pub struct HostMap {
    /// Repeated until all PEs are placed.
    runs: Vec<Run>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Run {
    first_host: u32,
    hosts: u32,
    pes_each: usize,
}

impl HostMap {
    pub fn new(host_of: &[u32]) -> Self {
        let second_round = (1..host_of.len()).find(|&pe| host_of[pe] == 0 && host_of[pe - 1] != 0);
        let period = second_round.filter(|&period| host_of[period..] == host_of[..host_of.len() - period]);
        let mut runs: Vec<Run> = Vec::new();
        for block in host_of[..period.unwrap_or(host_of.len())].chunk_by(|a, b| a == b) {
            match runs.last_mut() {
                Some(run) if run.pes_each == block.len() && run.first_host + run.hosts == block[0] => run.hosts += 1,
                _ => runs.push(Run { first_host: block[0], hosts: 1, pes_each: block.len() }),
            }
        }
        Self { runs }
    }

    fn expand(&self, pes: usize) -> Vec<u32> {
        let blocks = self.runs.iter().flat_map(|run| (0..run.hosts).map(move |i| (run.first_host + i, run.pes_each)));
        blocks.flat_map(|(host, count)| std::iter::repeat_n(host, count)).cycle().take(pes).collect()
    }
}

/// The job as one PE sees it.
pub struct Placement {
    pub me: usize,
    host_of: Vec<u32>,
    /// The PEs on this host, in order. A PE's index here is its slot, and the first is the host's leader.
    pub neighbours: Vec<usize>,
    pub my_slot: usize,
    /// The first PE of each host.
    pub leaders: Vec<usize>,
    /// Those of this host's PEs.
    pub sites: Sites,
}

impl Placement {
    pub fn new(map: &HostMap, sites: Sites, me: usize, pes: usize) -> Self {
        let host_of = map.expand(pes);
        let neighbours: Vec<usize> = (0..pes).filter(|&pe| host_of[pe] == host_of[me]).collect();
        let mut leaders = Vec::new();
        for (pe, &host) in host_of.iter().enumerate() {
            if host as usize == leaders.len() {
                leaders.push(pe);
            }
        }
        Self { me, my_slot: neighbours.partition_point(|&pe| pe < me), host_of, neighbours, leaders, sites }
    }

    #[inline]
    pub fn pes(&self) -> usize {
        self.host_of.len()
    }

    #[inline]
    pub fn host_of(&self, pe: usize) -> usize {
        self.host_of[pe] as usize
    }

    /// The slot of a PE on this host.
    #[inline]
    pub fn slot_of(&self, pe: usize) -> Option<usize> {
        (self.host_of[pe] == self.host_of[self.me]).then(|| self.neighbours.partition_point(|&other| other < pe))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_layout_survives_and_regular_ones_are_small() {
        let blocked: Vec<u32> = (0..100_000).map(|pe| pe / 128).collect();
        let dealt: Vec<u32> = (0..100_000).map(|pe| pe % 781).collect();
        for (layout, runs) in [(blocked, 2), (dealt, 1), (vec![0, 0, 1, 2, 2, 2], 3), (vec![0, 1, 0, 0, 2, 1], 4)] {
            let map = HostMap::new(&layout);
            assert_eq!((map.expand(layout.len()), map.runs.len()), (layout, runs));
        }
    }
}
