//! Sorts the adapters of all hosts into networks, from what their probes found, and gives each PE its rails.
//!
//! A *rail* is one endpoint of a PE. Rail 0 carries its messages. The rails that have one number on all PEs lie in one
//! network, and talk only to each other.

use serde::{Deserialize, Serialize};

use super::{Interface, Locality};

/// Each takes queues on its adapter, and a registration of every chunk that is striped.
const MAX_RAILS: usize = 4;
/// With more PEs than this for each adapter, an endpoint for each PE on each would take too many of their queues
/// and too much pinned memory. Only the leader, which speaks for the host in collectives, then has further rails.
const MAX_PES_WITH_RAILS: usize = 8;

/// What one host's probe found.
#[derive(Clone, Serialize, Deserialize)]
pub struct Findings {
    pub adapters: usize,
    /// Pairs of an adapter here and one on the next host, which reach each other. The first host follows the last.
    pub links: Vec<(usize, usize)>,
}

/// The networks that join all hosts, widest first. `networks[n][h]` lists host `h`'s adapters in network `n`.
pub struct Networks(Vec<Vec<Vec<usize>>>);

/// How many rails a network gives every host.
fn width(network: &[Vec<usize>]) -> usize {
    network.iter().map(Vec::len).min().unwrap_or(0)
}

impl Networks {
    pub fn new(hosts: &[Findings]) -> Self {
        let mut neighbours: Vec<Vec<Vec<(usize, usize)>>> =
            hosts.iter().map(|host| vec![Vec::new(); host.adapters]).collect();
        for (host, findings) in hosts.iter().enumerate() {
            let next = (host + 1) % hosts.len();
            for &(ours, theirs) in &findings.links {
                neighbours[host][ours].push((next, theirs));
                neighbours[next][theirs].push((host, ours));
            }
        }
        let mut networks = Vec::new();
        for first in 0..hosts.first().map_or(0, |host| host.adapters) {
            let (mut network, mut unvisited) = (vec![Vec::new(); hosts.len()], vec![(0, first)]);
            while let Some((host, adapter)) = unvisited.pop() {
                // Taking its links marks an adapter as visited.
                if !neighbours[host][adapter].is_empty() {
                    unvisited.append(&mut neighbours[host][adapter]);
                    network[host].push(adapter);
                }
            }
            network.iter_mut().for_each(|adapters| adapters.sort_unstable());
            networks.extend((width(&network) > 0).then_some(network));
        }
        networks.sort_by_key(|network| std::cmp::Reverse(width(network)));
        Self(networks)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether this adapter of this host is in any.
    pub fn has(&self, host: usize, adapter: usize) -> bool {
        self.0.iter().any(|network| network[host].contains(&adapter))
    }

    /// For each PE of a host, given as its CPUs, the adapters of its rails.
    pub fn rails(
        &self,
        host: usize,
        adapters: &[&Interface],
        pes: &[Vec<usize>],
        locality: &Locality,
    ) -> Vec<Vec<usize>> {
        let mut rails = vec![Vec::new(); pes.len()];
        for network in &self.0 {
            let nodes: Vec<_> = network[host].iter().map(|&adapter| adapters[adapter].node).collect();
            for (rails, ranked) in rails.iter_mut().zip(locality.rank_adapters(&nodes, pes)) {
                rails.extend(ranked[..width(network)].iter().map(|&index| network[host][index]));
            }
        }
        let is_crowded =
            pes.len() > MAX_PES_WITH_RAILS * self.0.iter().map(|network| network[host].len()).sum::<usize>();
        for (slot, rails) in rails.iter_mut().enumerate() {
            rails.truncate(if is_crowded && slot > 0 { 1 } else { MAX_RAILS });
        }
        rails
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `reach` is asked about each adapter of a host and each of the next, as pairs of host and adapter.
    fn networks(adapters: &[usize], reach: impl Fn((usize, usize), (usize, usize)) -> bool) -> Networks {
        let findings = |host: usize| {
            let next = (host + 1) % adapters.len();
            let pairs = (0..adapters[host]).flat_map(|ours| (0..adapters[next]).map(move |theirs| (ours, theirs)));
            let links = pairs.filter(|&(ours, theirs)| reach((host, ours), (next, theirs))).collect();
            Findings { adapters: adapters[host], links }
        };
        Networks::new(&Vec::from_iter((0..adapters.len()).map(findings)))
    }

    fn rails(networks: &Networks, host: usize, pes: usize) -> Vec<Vec<usize>> {
        networks.rails(host, &[&Interface::default(); 8], &vec![Vec::new(); pes], &Locality::default())
    }

    #[test]
    fn pes_spread_over_one_network_and_all_hosts_have_as_many_rails() {
        let found = networks(&[3, 2, 3], |_, _| true);
        assert_eq!(rails(&found, 0, 4), [[0, 1], [1, 2], [2, 0], [0, 1]]);
        assert_eq!(rails(&found, 1, 2), [[0, 1], [1, 0]]);
    }

    #[test]
    fn subnets_stay_apart_even_if_cabled_crosswise() {
        let subnet = |(host, adapter): (usize, usize)| (adapter + usize::from(host == 1)) % 2;
        let found = networks(&[2, 2, 2], |ours, theirs| subnet(ours) == subnet(theirs));
        assert_eq!(rails(&found, 0, 2), [[0, 1], [0, 1]]);
        assert_eq!(rails(&found, 1, 2), [[1, 0], [1, 0]]);
    }

    #[test]
    fn a_dead_adapter_is_left_out_and_so_is_a_subnet_that_it_breaks() {
        let are_alive = |ours, theirs| ours != (1, 0) && theirs != (1, 0);
        let found = networks(&[2, 2, 2], are_alive);
        assert!(found.has(0, 0) && !found.has(1, 0));
        assert_eq!((rails(&found, 0, 2), rails(&found, 1, 2)), (vec![vec![0], vec![1]], vec![vec![1], vec![1]]));
        let found = networks(&[2, 2, 2], |ours, theirs| are_alive(ours, theirs) && ours.1 == theirs.1);
        assert_eq!(rails(&found, 0, 2), [[1], [1]]);
        assert!(networks(&[2, 2], |_, _| false).is_empty());
    }

    #[test]
    fn on_a_full_host_only_the_leader_has_further_rails() {
        let rails = rails(&networks(&[8, 8], |_, _| true), 0, 128);
        assert_eq!(rails[0], [0, 1, 2, 3]);
        assert!((1..128).all(|slot| rails[slot] == [slot % 8]));
    }
}
