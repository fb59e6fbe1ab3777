//! Which outbox takes the messages for each member, and where its batches go.
//!
//! In a small team each member has its own. In a large one only this host's members do, and each other host has one. Its
//! batches go to a *gateway* there, which relays the messages to its neighbours. The members of a host choose different
//! gateways, so all share that work. The route between two members never changes, which keeps their messages in order.

use crate::topology::hosts::Hosts;
use crate::topology::members::Members;

pub struct Routes {
    pub members: Members,
    pub me: usize,
    /// The rank that each outbox's batches go to. By host, this host's members come first.
    pub targets: Vec<u32>,
    /// By host, each member's outbox. Otherwise it is empty, and a member's rank is its outbox.
    outboxes: Vec<u32>,
    pub locals: usize,
}

impl Routes {
    pub fn new(members: &Members, hosts: &Hosts, by_host: bool) -> Self {
        let (me, locals) = (hosts.locals[hosts.me].rank, hosts.locals.len());
        let mut routes = Self { members: members.clone(), me, targets: Vec::new(), outboxes: Vec::new(), locals };
        if !by_host {
            routes.targets.extend(0..members.len() as u32);
            return routes;
        }
        routes.outboxes.resize(members.len(), 0);
        let mut add = |target: u32, served: &[u32]| {
            served.iter().for_each(|&rank| routes.outboxes[rank as usize] = routes.targets.len() as u32);
            routes.targets.push(target);
        };
        hosts.ranks[hosts.positions(hosts.mine)].iter().for_each(|&rank| add(rank, &[rank]));
        let position = hosts.first_position(hosts.mine) + hosts.me;
        for host in (0..hosts.count()).filter(|&host| host != hosts.mine) {
            let ranks = &hosts.ranks[hosts.positions(host)];
            // Between hosts of one size the choice is mutual, so credits travel with the batches.
            add(ranks[if ranks.len() == locals { hosts.me } else { position % ranks.len() }], ranks);
        }
        routes
    }

    #[inline(always)]
    pub fn is_by_host(&self) -> bool {
        !self.outboxes.is_empty()
    }

    /// For a rank that is no member's, there is no such outbox.
    #[inline(always)]
    pub fn outbox(&self, rank: usize) -> usize {
        self.outboxes.get(rank).map_or(rank, |&outbox| outbox as usize)
    }

    /// Whether the batches between this member and that one are for a gateway.
    pub fn is_relayed(&self, rank: usize) -> bool {
        self.is_by_host() && self.outbox(rank) >= self.locals
    }
}

#[cfg(all(test, not(loom)))]
#[test]
fn outboxes_number_hosts_and_neighbours() {
    use crate::topology::placement::{HostMap, Placement};
    let uneven = [7, 1, 1, 12, 3, 20].into_iter().zip(0..).flat_map(|(size, host)| vec![host; size]);
    let layouts =
        [Vec::from_iter((0..128 * 100).map(|pe| pe / 128)), (0..48).map(|pe| pe % 6).collect(), uneven.collect()];
    for host_of in layouts {
        let (pes, map) = (host_of.len(), HostMap::new(&host_of));
        for me in (0..pes).step_by(pes / 20) {
            let members = Members::new((0..pes as u32).collect());
            let hosts = Hosts::new(&members, &Placement::new(&map, Default::default(), me, pes));
            let routes = Routes::new(&members, &hosts, true);
            assert_eq!(routes.targets.len(), hosts.locals.len() + hosts.count() - 1);
            for rank in 0..pes {
                let target = routes.targets[routes.outbox(rank)] as usize;
                assert_eq!(host_of[target], host_of[rank]);
                assert_eq!(routes.is_relayed(rank), host_of[rank] != host_of[me]);
                assert!(routes.is_relayed(rank) || target == rank);
            }
            assert!(routes.outbox(pes) >= routes.targets.len());
        }
    }
}
