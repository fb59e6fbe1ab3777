//! A team's members, grouped by host.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::levels::Levels;
use super::members::Members;
use crate::topology::placement::Placement;

/// Hosts are indexed in order of their first member, who leads them. Clones share their tables.
#[derive(Clone)]
pub struct Hosts {
    /// All ranks, host by host. A rank's index here is its *position*.
    pub ranks: Arc<[u32]>,
    /// Where each host starts in `ranks`, and the end.
    starts: Arc<[u32]>,
    indexes: Arc<FxHashMap<usize, usize>>,
    pub mine: usize,
    /// Whether every position is its rank.
    pub in_order: bool,
    /// The members on this host, in order, and the caller's index among them.
    pub locals: Arc<[Local]>,
    pub me: usize,
    pub levels: Option<Arc<Levels>>,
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
        let locals: Arc<[Local]> = (0..members.len()).filter_map(local).collect();
        let me = locals.iter().position(|local| local.slot == placement.my_slot).expect("the caller is a member");
        let sites = Vec::from_iter(locals.iter().map(|local| placement.sites.of(local.slot)));
        Self {
            starts: (0..=indexes.len()).map(start).collect(),
            mine: indexes[&placement.host_of(placement.me)],
            in_order: ranks.is_sorted(),
            me,
            levels: Levels::new(&sites, me, placement.sites.are_pretended).map(Arc::new),
            ranks: ranks.into(),
            indexes: indexes.into(),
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
