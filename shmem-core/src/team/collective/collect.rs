//! Concatenation of the members' buffers on all of them.

use super::call::Call;
use super::exchange::gather_between_hosts;
use super::long_copies::{Rows, copy_rows, is_long};
use crate::data::buffer::{Dst, Src};

/// Gives the offset of a rank's part, and for the number of members the end.
type Edges<'a> = &'a dyn Fn(usize) -> usize;

/// Each member gives its own length. `dest` is told their sum, and returns a buffer for that much.
pub fn collect<'a>(call: &Call, dest: impl FnOnce(usize) -> Dst<'a>, source: Src) {
    let mut edges = vec![0usize; call.size() + 1];
    concatenate(call, Dst::of(&mut edges[1..]), Src::of(&[source.len()]), 8, |rank| rank * 8);
    let max_len = edges.iter().copied().max().unwrap_or(0);
    (1..edges.len()).for_each(|rank| edges[rank] = edges[rank].saturating_add(edges[rank - 1]));
    concatenate(call, dest(edges[call.size()]), source, max_len, |rank| edges[rank]);
}

/// `edge` is as in [`Edges`]. No part exceeds `max_len`.
#[inline(always)]
pub fn concatenate(call: &Call, dest: Dst, source: Src, max_len: usize, edge: impl Fn(usize) -> usize) {
    let part = |rank: usize| dest.slice(edge(rank)..edge(rank + 1));
    if call.hosts().count() > 1 {
        return between_hosts(call, dest, source, max_len, &edge);
    }
    if is_long(call, max_len) {
        return copy_rows(call, Rows { all: source, count: 1, max_len }, &part);
    }
    if max_len <= 8
        && let Some(words) = call.swap_words(source)
    {
        return (0..2).for_each(|rank| part(rank).copy_from(Src::of(&words).part(8 * rank, part(rank).len())));
    }
    let offer = call.offer(source, max_len);
    for rank in call.locals_from_me() {
        part(rank).copy_from(call.offered(&offer, rank, part(rank).len()));
    }
    call.withdraw(offer);
}

/// Where a long result would have to be copied whole to working space, it takes a slice of every part at a time.
#[inline(never)]
fn between_hosts(call: &Call, dest: Dst, source: Src, max_len: usize, edge: Edges) {
    let (hosts, members, part) = (call.hosts(), call.size(), |rank: usize| dest.slice(edge(rank)..edge(rank + 1)));
    let is_reachable = || call.reachable(source).and(call.reachable(dest.src())).is_some();
    if !(call.needs_pieces(edge(members)) && call.anyone(!hosts.in_order || hosts.locals.len() > 1 && !is_reachable()))
    {
        return through_leaders(call, dest, source, max_len, edge);
    }
    let (stage, mut start) = (call.spare(call.piece_len().max(members)), 0);
    while start < max_len {
        let width = (call.piece_len() / (0..members).filter(|&rank| part(rank).len() > start).count()).max(1);
        let edges = running_sums((0..members).map(|rank| part(rank).piece(start, width).len()));
        through_leaders(call, stage.dst(), source.piece(start, width), width, &|rank| edges[rank]);
        for rank in 0..members {
            part(rank).piece(start, width).copy_from(stage.dst().slice(edges[rank]..edges[rank + 1]));
        }
        start += width;
    }
}

/// 0, and the sum after each length.
fn running_sums(lens: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut sums = vec![0];
    lens.for_each(|len| sums.push(sums[sums.len() - 1] + len));
    sums
}

/// Leaders put the parts together host by host, and then their members copy them into rank order.
fn through_leaders(call: &Call, dest: Dst, source: Src, max_len: usize, edge: Edges) {
    let (hosts, total, len) = (call.hosts(), edge(call.size()), |rank: usize| edge(rank + 1) - edge(rank));
    let reordered = (!hosts.in_order).then(|| running_sums(hosts.ranks.iter().map(|&rank| len(rank as usize))));
    let packed_edge = |position: usize| reordered.as_ref().map_or_else(|| edge(position), |edges| edges[position]);
    let offer = call.offer(source, max_len);
    let spare = (hosts.me == 0 && !hosts.in_order).then(|| call.spare(total));
    let packed = spare.as_ref().map_or(dest, |spare| spare.dst()).part(0, total);
    if hosts.me == 0 {
        for (member, position) in hosts.positions(hosts.mine).enumerate() {
            let part = packed.slice(packed_edge(position)..packed_edge(position + 1));
            part.copy_from(call.offered(&offer, member, part.len()));
        }
        // The offers stand until the step below, which their owners cannot finish before this leader takes it.
        gather_between_hosts(call, packed, &|host| packed_edge(hosts.first_position(host)));
    }
    call.publish(0, packed.src(), total, |packed| {
        if hosts.in_order {
            return dest.copy_from(packed);
        }
        for (position, &rank) in hosts.ranks.iter().enumerate() {
            let (start, len) = (edge(rank as usize), len(rank as usize));
            dest.part(start, len).copy_from(packed.part(packed_edge(position), len));
        }
    });
}
