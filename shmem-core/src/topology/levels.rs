//! A team's members on one host as a tree of groups: first by last-level cache, then by NUMA node, then all.
//!
//! A group has at most `FAN_IN` *parts*, which are members at the lowest level and groups above it. A part is known by
//! its first member. Members are numbered as in `Hosts::locals`.
//!
//! A second tree groups consecutive members, wherever they run. It serves results that depend on the order of their terms.

use std::ops::Range;

use super::sites::Site;
use crate::tuning::{FAN_IN, FLAT_MEMBERS, PRETENDED_FLAT_MEMBERS};

/// The trees as one member sees them.
pub struct Levels {
    /// The groups that hold this member, from the smallest to that of the whole host.
    pub path: Vec<Group>,
    /// The same in the tree whose shape follows from the number of members alone.
    pub path_by_rank: Vec<Group>,
    /// How many groups the two trees have.
    pub groups: usize,
    /// The first member in each NUMA node. Member 0 comes first.
    pub nodes: Vec<usize>,
    /// The members in this one's node, and its index among them.
    pub node_members: Vec<usize>,
    pub index_in_node: usize,
    /// How many members run under this one's last-level cache, if that is known.
    pub cache_members: Option<usize>,
    /// Whether every step on the board goes through a tree. If not, only large payloads follow one.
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
        let (path, near_groups) = path_in_tree(&order, me, FAN_IN, 0, |member| names[member]);
        // A flat board combines all its members in one row, so levels that take its place do too.
        let fan_in = if sites.len() <= FLAT_MEMBERS { FLAT_MEMBERS } else { FAN_IN };
        let (path_by_rank, groups) = path_in_tree(&Vec::from_iter(0..sites.len()), me, fan_in, near_groups, |_| []);
        let node_members = Vec::from_iter(order.iter().copied().filter(|&other| sites[other].node == sites[me].node));
        Some(Self {
            path,
            path_by_rank,
            groups,
            nodes,
            index_in_node: node_members.iter().take_while(|&&member| member != me).count(),
            node_members,
            cache_members: sites[me].cache.map(|_| sites.iter().filter(|site| site.cache == sites[me].cache).count()),
            on_board,
        })
    }
}

/// The groups that hold `me`, in a tree over the members in this `order`. Parts first join those whose whole name is the
/// same, and then those with ever shorter starts of it. Groups are numbered from `number` on, and the next one is returned.
fn path_in_tree<const N: usize>(
    order: &[usize],
    me: usize,
    fan_in: usize,
    mut number: usize,
    name_of: impl Fn(usize) -> [Option<usize>; N],
) -> (Vec<Group>, usize) {
    let position = order.iter().position(|&member| member == me).expect("the caller is a member");
    // Each part is a range of `order`.
    let (mut parts, mut path) = (Vec::from_iter((0..order.len()).map(|index| index..index + 1)), Vec::new());
    for compared in (0..=N).rev() {
        let are_alike = |a: &Range<usize>, b: &Range<usize>| {
            name_of(order[a.start])[..compared] == name_of(order[b.start])[..compared]
        };
        while parts.windows(2).any(|pair| are_alike(&pair[0], &pair[1])) {
            let mut joined = Vec::new();
            for group in parts.chunk_by(are_alike).flat_map(|alike| even_groups(alike, fan_in)) {
                let all = group[0].start..group[group.len() - 1].end;
                if all.contains(&position) {
                    let parts = group.iter().map(|part| order[part.start]).collect();
                    path.push(Group { number, parts, size: all.len(), me: position - all.start });
                }
                joined.push(all);
                number += 1;
            }
            parts = joined;
        }
    }
    (path, number)
}

/// Cuts `parts` into as few groups as `fan_in` allows, of nearly equal sizes.
fn even_groups<T>(parts: &[T], fan_in: usize) -> impl Iterator<Item = &[T]> {
    let count = parts.len().div_ceil(fan_in);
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

    fn parts(path: &[Group]) -> Vec<&[usize]> {
        path.iter().map(|group| &group.parts[..]).collect()
    }

    #[test]
    fn groups_follow_caches_and_then_nodes() {
        let levels = levels(&[vec![6, 6], vec![6, 12]], 30, 25).unwrap();
        assert_eq!(parts(&levels.path), [&[24, 25, 26, 27, 28, 29][..], &[18, 24], &[12, 18], &[0, 12]]);
        assert_eq!(parts(&levels.path_by_rank), [&[22, 23, 24, 25, 26, 27, 28, 29][..], &[0, 7, 15, 22]]);
        assert_eq!((levels.nodes, levels.index_in_node, levels.cache_members), (vec![0, 12], 13, Some(12)));
        assert!(levels.on_board);
    }

    #[test]
    fn members_that_are_dealt_to_nodes_meet_in_their_own_first() {
        let levels = levels(&[vec![1], vec![1]], 6, 3).unwrap();
        assert_eq!(parts(&levels.path), [&[1, 3, 5][..], &[0, 1]]);
        assert_eq!(parts(&levels.path_by_rank), [[0, 1, 2, 3, 4, 5]]);
        assert!(!levels.on_board);
    }

    #[test]
    fn small_teams_stay_flat_unless_members_share_one_of_several_nodes() {
        assert!(levels(&[vec![8, 8]], 16, 0).is_none() && levels(&vec![vec![1]; 4], 4, 0).is_none());
    }
}
