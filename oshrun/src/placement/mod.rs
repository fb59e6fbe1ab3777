//! Which PE runs on which host.

mod deal;
mod layout;
mod lists;
mod names;
mod pool;
pub mod survey;
mod wishes;

pub use layout::Layout;

pub const MAX_PES_PER_HOST: usize = 4096;

#[derive(Clone)]
pub struct Placement {
    /// This host, under the name that the user gave it, if any.
    pub here: String,
    /// The hosts that have PEs.
    pub hosts: Vec<String>,
    /// For each PE, an index into `hosts`.
    pub host_of: Vec<usize>,
}

impl Placement {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_process_mapping_joins_equal_hosts() {
        let placement = Placement { here: String::new(), hosts: Vec::new(), host_of: vec![0, 0, 1, 1, 2, 0] };
        assert_eq!(placement.process_mapping(), "(vector,(0,2,2),(2,1,1),(0,1,1))");
    }
}
