//! A team's members on one host as a tree of groups: first by last-level cache, then by NUMA node, then all.
//!
//! A group has at most `FAN_IN` *parts*, which are members at the lowest level and groups above it. A part is known by
//! its first member. Members are numbered as in `Hosts::locals`.

use std::ops::Range;

use super::sites::Site;
use crate::tuning::{FAN_IN, FLAT_MEMBERS, PRETENDED_FLAT_MEMBERS};

/// The tree as one member sees it.
pub struct Levels {
    /// The groups that hold this member, from the smallest to that of the whole host.
    pub path: Vec<Group>,
    /// How many groups the tree has.
    pub groups: usize,
    /// The first member in each NUMA node. Member 0 comes first.
    pub nodes: Vec<usize>,
    /// The members in this one's node, and its index among them.
    pub node_members: Vec<usize>,
    pub index_in_node: usize,
    /// How many members run under this one's last-level cache, if that is known.
    pub cache_members: Option<usize>,
    /// Whether the tree has the members in their own order.
    pub in_order: bool,
    /// Whether every step on the board goes through the tree. If not, only large payloads follow it.
    pub on_board: bool,
}

pub struct Group {
    /// Below `Levels::groups`.
    pub number: usize,
    pub parts: Vec<usize>,
    /// How many members it has in all, and the caller's index among them.
    pub size: usize,
    pub me: usize,
}

impl Levels {
    /// `None` where the flat algorithms are best for every call.
    pub fn new(sites: &[Site], me: usize, are_pretended: bool) -> Option<Self> {
        let on_board = sites.len() > if are_pretended { PRETENDED_FLAT_MEMBERS } else { FLAT_MEMBERS };
        if !on_board && sites.iter().all(|site| site.node == sites[0].node) {
            return None;
        }
        // Naming nodes and caches after their first members keeps the members' order wherever the binding allows.
        let first = |is_same: &dyn Fn(&Site) -> bool| sites.iter().position(is_same);
        let names = Vec::from_iter(
            sites.iter().map(|site| [first(&|other| other.node == site.node), first(&|other| other == site)]),
        );
        let mut order = Vec::from_iter(0..sites.len());
        order.sort_by_key(|&member| names[member]);
        let nodes = Vec::from_iter(order.chunk_by(|&a, &b| sites[a].node == sites[b].node).map(|node| node[0]));
        if !on_board && nodes.len() == sites.len() {
            return None;
        }
        let position = order.iter().position(|&member| member == me).expect("the caller is a member");
        // Each part is a range of `order`.
        let mut parts = Vec::from_iter((0..order.len()).map(|position| position..position + 1));
        let (mut path, mut groups) = (Vec::new(), 0);
        // Parts first join those with the same node and cache, then those with the same node, then any.
        for compared in [2, 1, 0] {
            let name = |part: &Range<usize>| &names[order[part.start]][..compared];
            while parts.windows(2).any(|pair| name(&pair[0]) == name(&pair[1])) {
                let mut joined = Vec::new();
                for group in parts.chunk_by(|a, b| name(a) == name(b)).flat_map(even_groups) {
                    let all = group[0].start..group[group.len() - 1].end;
                    if all.contains(&position) {
                        let parts = group.iter().map(|part| order[part.start]).collect();
                        path.push(Group { number: groups, parts, size: all.len(), me: position - all.start });
                    }
                    joined.push(all);
                    groups += 1;
                }
                parts = joined;
            }
        }
        let node_members = Vec::from_iter(order.iter().copied().filter(|&other| sites[other].node == sites[me].node));
        Some(Self {
            path,
            groups,
            nodes,
            index_in_node: node_members.iter().take_while(|&&member| member != me).count(),
            node_members,
            cache_members: sites[me].cache.map(|_| sites.iter().filter(|site| site.cache == sites[me].cache).count()),
            in_order: order.is_sorted(),
            on_board,
        })
    }
}

/// Cuts `parts` into as few groups as `FAN_IN` allows, of nearly equal sizes.
fn even_groups<T>(parts: &[T]) -> impl Iterator<Item = &[T]> {
    let count = parts.len().div_ceil(FAN_IN);
    (0..count).map(move |index| &parts[parts.len() * index / count..parts.len() * (index + 1) / count])
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::super::sites::Sites;
    use super::*;

    fn levels(nodes: &[Vec<usize>], members: usize, me: usize) -> Option<Levels> {
        let sites = Sites::pretend(nodes, members);
        Levels::new(&Vec::from_iter((0..members).map(|slot| sites.of(slot))), me, false)
    }

    fn parts(levels: &Levels) -> Vec<&[usize]> {
        levels.path.iter().map(|group| &group.parts[..]).collect()
    }

    #[test]
    fn groups_follow_caches_and_then_nodes() {
        let levels = levels(&[vec![6, 6], vec![6, 12]], 30, 25).unwrap();
        assert_eq!(parts(&levels), [&[24, 25, 26, 27, 28, 29][..], &[18, 24], &[12, 18], &[0, 12]]);
        assert_eq!((levels.nodes, levels.index_in_node, levels.cache_members), (vec![0, 12], 13, Some(12)));
        assert!(levels.in_order && levels.on_board);
    }

    #[test]
    fn members_that_are_dealt_to_nodes_meet_in_their_own_first() {
        let levels = levels(&[vec![1], vec![1]], 6, 3).unwrap();
        assert_eq!(parts(&levels), [&[1, 3, 5][..], &[0, 1]]);
        assert!(!levels.in_order && !levels.on_board);
    }

    #[test]
    fn small_teams_stay_flat_unless_members_share_one_of_several_nodes() {
        assert!(levels(&[vec![8, 8]], 16, 0).is_none() && levels(&vec![vec![1]; 4], 4, 0).is_none());
    }
}
