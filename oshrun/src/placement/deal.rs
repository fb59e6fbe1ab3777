//! Deals a program's PEs to hosts, in Open MPI's order or in MPICH's.

use anyhow::{Result, ensure};

/// A host as Open MPI's order sees it.
pub struct Seats {
    /// The slots that no earlier program has taken.
    pub free: usize,
    /// The PEs that it can still take, with or without slots.
    pub room: usize,
    /// How many PEs it takes before the next host has a turn.
    pub map_turn: usize,
    /// How many of its PEs are numbered before the next host has a turn.
    pub rank_turn: usize,
}

pub const WHOLE_HOST: usize = usize::MAX;

/// For each PE, an index into `hosts`. PEs beyond the slots are shared out evenly.
pub fn by_slots(hosts: &[Seats], pes: usize) -> Result<Vec<usize>> {
    let room = hosts.iter().fold(0, |sum: usize, host| sum.saturating_add(host.room));
    ensure!(pes <= room, "{pes} PEs do not fit: the hosts may take {room}");
    let fits = pes <= hosts.iter().map(|host| host.free.min(host.room)).sum::<usize>();
    let mut counts = vec![0; hosts.len()];
    // Where hosts take one PE in turn and the slots are too few, Open MPI disregards them.
    if fits || hosts.iter().any(|host| host.map_turn > 1) {
        for host in in_turns(hosts.iter().map(|host| (host.free.min(host.room), host.map_turn)), pes) {
            counts[host] += 1;
        }
    }
    let rest = pes - counts.iter().sum::<usize>();
    for host in in_turns(hosts.iter().zip(&counts).map(|(host, count)| (host.room - count, 1)), rest) {
        counts[host] += 1;
    }
    Ok(in_turns(hosts.iter().zip(counts).map(|(host, count)| (count, host.rank_turn)), pes))
}

/// Goes round pairs of a limit and the length of a turn, until all are at their limit or there are enough.
fn in_turns(hosts: impl Iterator<Item = (usize, usize)>, enough: usize) -> Vec<usize> {
    let mut open: Vec<(usize, (usize, usize))> = hosts.enumerate().collect();
    let mut dealt = Vec::new();
    while dealt.len() < enough && !open.is_empty() {
        open.retain_mut(|(host, (left, turn))| {
            let count = (*left).min(*turn).min(enough - dealt.len());
            dealt.extend(std::iter::repeat_n(*host, count));
            *left -= count;
            *left > 0
        });
    }
    dealt
}

/// For each PE, an index into `slots`. The walk starts again at the top, and earlier programs took `taken` steps.
pub fn by_lines(slots: &[usize], taken: usize, pes: usize) -> Vec<usize> {
    let pass = slots.iter().enumerate().flat_map(|(line, &count)| std::iter::repeat_n(line, count));
    pass.cycle().skip(taken).take(pes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dealt(free: &[usize], turn: usize, pes: usize) -> Vec<usize> {
        let seats = |&free| Seats { free, room: usize::MAX, map_turn: turn, rank_turn: turn };
        by_slots(&free.iter().map(seats).collect::<Vec<_>>(), pes).unwrap()
    }

    #[test]
    fn slots_fill_in_order_and_the_rest_is_shared() {
        assert_eq!(dealt(&[2, 1, 3], WHOLE_HOST, 4), [0, 0, 1, 2]);
        assert_eq!(dealt(&[1, 1], WHOLE_HOST, 5), [0, 0, 0, 1, 1]);
        assert_eq!(dealt(&[2, 1, 3], 1, 6), [0, 1, 2, 0, 2, 2]);
    }

    #[test]
    fn lines_start_again_at_the_top() {
        assert_eq!(by_lines(&[2, 0, 1], 1, 5), [0, 2, 0, 0, 2]);
    }
}
