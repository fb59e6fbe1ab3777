//! A team's members, grouped by host.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::members::Members;
use crate::topology::placement::Placement;

/// Hosts are indexed in order of their first member, who leads them.
pub struct Hosts {
    /// All ranks, host by host. A rank's index here is its *position*.
    pub ranks: Vec<u32>,
    /// Where each host starts in `ranks`, and the end.
    starts: Vec<u32>,
    indexes: FxHashMap<usize, usize>,
    pub mine: usize,
    /// Whether every position is its rank.
    pub in_order: bool,
    /// The members on this host, in order, and the caller's index among them.
    pub locals: Vec<Local>,
    pub me: usize,
}

pub struct Local {
    pub rank: usize,
    pub slot: usize,
}

impl Hosts {
    pub fn new(members: &Members, placement: &Placement) -> Self {
        let mut indexes = FxHashMap::default();
        let index_of: Vec<usize> = (0..members.len())
            .map(|rank| {
                let next = indexes.len();
                *indexes.entry(placement.host_of(members.pe(rank))).or_insert(next)
            })
            .collect();
        let mut ranks: Vec<u32> = (0..members.len() as u32).collect();
        ranks.sort_by_key(|&rank| index_of[rank as usize]);
        let start = |host| ranks.partition_point(|&rank| index_of[rank as usize] < host) as u32;
        let local = |rank| placement.slot_of(members.pe(rank)).map(|slot| Local { rank, slot });
        let locals: Vec<Local> = (0..members.len()).filter_map(local).collect();
        Self {
            starts: (0..=indexes.len()).map(start).collect(),
            mine: indexes[&placement.host_of(placement.me)],
            in_order: ranks.is_sorted(),
            me: locals.iter().position(|local| local.slot == placement.my_slot).expect("the caller is a member"),
            ranks,
            indexes,
            locals,
        }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The index of a host of the job that has members.
    pub fn index_of(&self, host: usize) -> usize {
        self.indexes[&host]
    }

    /// The positions of a host's members.
    pub fn positions(&self, host: usize) -> Range<usize> {
        self.starts[host] as usize..self.starts[host + 1] as usize
    }

    /// The position of a host's first member, and for the number of hosts the number of members.
    pub fn first_position(&self, host: usize) -> usize {
        self.starts[host] as usize
    }

    /// The rank of a host's leader.
    pub fn leader(&self, host: usize) -> usize {
        self.ranks[self.starts[host] as usize] as usize
    }

    /// The index in `locals` of a rank on this host.
    #[inline]
    pub fn local_index(&self, rank: usize) -> usize {
        if self.count() == 1 { rank } else { self.locals.partition_point(|local| local.rank < rank) }
    }
}
