//! Which PE runs on which host.

use std::env;

use anyhow::{Result, ensure};

use crate::hosts::{self, Host, MAX_PES};
use crate::options::Options;
use crate::scheduler;

const MAX_PES_PER_HOST: usize = 4096;

pub struct Placement {
    /// This host, under the name that the user gave it, if any.
    pub here: String,
    /// The hosts that have PEs.
    pub hosts: Vec<String>,
    /// For each PE, an index into `hosts`.
    pub host_of: Vec<usize>,
}

impl Placement {
    pub fn new(options: &Options) -> Result<Placement> {
        let own_name = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        let mut hosts = match requested_hosts(options)? {
            Some(hosts) => hosts,
            None => vec![Host { name: own_name.clone(), slots: std::thread::available_parallelism()?.get() }],
        };
        // All names of this host become one, so that one agent shares out its cores.
        let mut local_names = hosts.iter().map(|host| &host.name).filter(|name| is_this_host(name, &own_name));
        let here = local_names.find(|name| !is_loopback(name)).unwrap_or(&own_name).clone();
        hosts.iter_mut().filter(|host| is_this_host(&host.name, &own_name)).for_each(|host| host.name = here.clone());
        let hosts = hosts::merge(hosts);

        let slots: Vec<usize> = hosts.iter().map(|host| options.per_host().unwrap_or(host.slots)).collect();
        let pes = options.pes.unwrap_or(slots.iter().sum());
        ensure!(pes <= MAX_PES, "{pes} PEs are more than the limit of {MAX_PES}");
        let host_of = deal(&slots, pes, options.map_by.round_robin);

        let mut counts = vec![0; hosts.len()];
        host_of.iter().for_each(|&host| counts[host] += 1);
        // Hosts fill in order, so the idle ones are the last.
        let used =
            hosts.into_iter().zip(counts).take_while(|&(_, count)| count > 0).map(|(Host { name, .. }, count)| {
                ensure!(
                    count <= MAX_PES_PER_HOST,
                    "{count} PEs on {name} are more than the limit of {MAX_PES_PER_HOST}"
                );
                Ok(name)
            });
        Ok(Placement { here, hosts: used.collect::<Result<_>>()?, host_of })
    }

    pub fn size(&self) -> usize {
        self.host_of.len()
    }

    /// For each host, its PEs.
    pub fn ranks_by_host(&self) -> Vec<Vec<usize>> {
        let mut ranks = vec![Vec::new(); self.hosts.len()];
        self.host_of.iter().enumerate().for_each(|(rank, &host)| ranks[host].push(rank));
        ranks
    }

    /// "PE 2 on host1".
    pub fn describe(&self, rank: usize) -> String {
        format!("PE {rank} on {}", self.hosts[self.host_of[rank]])
    }

    /// The layout as MPICH reads it from `PMI_process_mapping`: runs of (first host, hosts, ranks on each).
    pub fn process_mapping(&self) -> String {
        let mut runs: Vec<(usize, usize, usize)> = Vec::new();
        for block in self.host_of.chunk_by(|a, b| a == b) {
            match runs.last_mut() {
                Some((first, hosts, each)) if *first + *hosts == block[0] && *each == block.len() => *hosts += 1,
                _ => runs.push((block[0], 1, block.len())),
            }
        }
        let runs: Vec<String> = runs.iter().map(|(first, hosts, each)| format!("({first},{hosts},{each})")).collect();
        format!("(vector,{})", runs.join(","))
    }
}

fn requested_hosts(options: &Options) -> Result<Option<Vec<Host>>> {
    match (&options.hostfile, options.hosts.is_empty()) {
        (Some(_), false) => anyhow::bail!("give either --hosts or --hostfile"),
        (Some(path), true) => hosts::read_hostfile(path).map(Some),
        (None, false) => hosts::parse_list(&options.hosts.join(",")).map(Some),
        (None, true) => scheduler::allocated_hosts(),
    }
}

fn is_loopback(name: &str) -> bool {
    ["localhost", "127.0.0.1", "::1"].iter().any(|known| name.eq_ignore_ascii_case(known))
}

fn is_this_host(name: &str, own_name: &str) -> bool {
    let is_short_for =
        |short: &str, full: &str| full.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case(short));
    is_loopback(name)
        || name.eq_ignore_ascii_case(own_name)
        || is_short_for(name, own_name)
        || is_short_for(own_name, name)
        || env::var("SLURMD_NODENAME").is_ok_and(|node| node == name)
}

/// The host of each PE. When the slots run out, they are all offered again.
fn deal(slots: &[usize], pes: usize, round_robin: bool) -> Vec<usize> {
    let mut pass: Vec<usize> = Vec::new();
    if round_robin {
        let mut open: Vec<usize> = (0..slots.len()).collect();
        for round in 1.. {
            pass.extend(&open);
            open.retain(|&host| slots[host] > round);
            if open.is_empty() || pass.len() >= pes {
                break;
            }
        }
    } else {
        pass.extend(slots.iter().enumerate().flat_map(|(host, &count)| std::iter::repeat_n(host, count)).take(pes));
    }
    let mut host_of: Vec<usize> = pass.into_iter().cycle().take(pes).collect();
    if !round_robin {
        host_of.sort_unstable();
    }
    host_of
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_fill_in_order_and_then_again() {
        assert_eq!(deal(&[2, 1, 3], 4, false), [0, 0, 1, 2]);
        assert_eq!(deal(&[1, 1], 5, false), [0, 0, 0, 1, 1]);
        assert_eq!(deal(&[2, 1, 3], 8, true), [0, 1, 2, 0, 2, 2, 0, 1]);
    }

    #[test]
    fn the_process_mapping_joins_equal_hosts() {
        let placement = Placement { here: String::new(), hosts: Vec::new(), host_of: vec![0, 0, 1, 1, 2, 0] };
        assert_eq!(placement.process_mapping(), "(vector,(0,2,2),(2,1,1),(0,1,1))");
    }

    #[test]
    fn a_host_is_known_by_its_short_name_but_not_by_another_domain() {
        assert!(is_this_host("N1", "n1.example.org") && is_this_host("n1.example.org", "n1"));
        assert!(!is_this_host("n1.example.net", "n1.example.org") && !is_this_host("n10", "n1"));
    }
}
