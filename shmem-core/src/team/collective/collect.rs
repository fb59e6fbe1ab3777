//! Concatenation of the members' buffers on all of them.

use super::by_node::{self, Stages};
use super::call::Call;
use super::exchange::gather_between_hosts;
use super::long_copies::{Rows, copy_rows, is_long, try_write_to_all};
use crate::data::buffer::{Dst, Src};
use crate::topology::levels::Levels;
use crate::tuning::{WRITTEN_BLOCK, WRITTEN_COLLECT_MEMBERS};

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
    if max_len >= WRITTEN_BLOCK {
        return long_on_one_host(call, dest, source, max_len, &edge);
    }
    if max_len <= 8
        && let Some(words) = call.swap_words(source)
    {
        return (0..2).for_each(|rank| part(rank).copy_from(Src::of(&words).part(8 * rank, part(rank).len())));
    }
    if let Some(levels) = call.board_levels() {
        return in_levels(call, levels, dest, source, &edge);
    }
    read_from_all(call, source, max_len, part);
}

#[inline(always)]
fn read_from_all<'a>(call: &Call, source: Src, max_len: usize, part: impl Fn(usize) -> Dst<'a>) {
    let offer = call.offer(source, max_len);
    for rank in call.locals_from_me() {
        part(rank).copy_from(call.offered(&offer, rank, part(rank).len()));
    }
    call.withdraw(offer);
}

#[inline(never)]
fn long_on_one_host(call: &Call, dest: Dst, source: Src, max_len: usize, edge: Edges) {
    let (total, part) = (edge(call.size()), |rank: usize| dest.slice(edge(rank)..edge(rank + 1)));
    if let Some(levels) = call.board_levels().or(call.large_levels(max_len)) {
        return in_levels(call, levels, dest, source, edge);
    }
    let may_write = call.size() <= WRITTEN_COLLECT_MEMBERS && max_len > call.post_len();
    if may_write && try_write_to_all(call, dest.part(0, total), edge(call.team.rank), &|_| source) {
        return;
    }
    if is_long(call, max_len) {
        copy_rows(call, Rows { all: source, count: 1, max_len }, &part);
    } else {
        read_from_all(call, source, max_len, part);
    }
}

/// On one host, each member writes its part where the others read all parts at once: on the sheet, or in every node.
#[inline(never)]
fn in_levels(call: &Call, levels: &Levels, dest: Dst, source: Src, edge: Edges) {
    let (seat, me, total) = (call.seat(), call.team.rank, edge(call.size()));
    if total <= seat.sheet().len() && by_node::crossing(call, total).is_none() {
        return dest.copy_from(call.post_on_sheet(edge(me), source).part(0, total));
    }
    let stages = Stages::new(call, levels, stage_len(call).min(total));
    for Slice { start, width, edges } in slices(call, edge) {
        stages.all.iter().for_each(|stage| stage.slice(edges[me]..edges[me + 1]).copy_from(source.piece(start, width)));
        call.sync_host();
        for rank in 0..call.size() {
            let (to, from) = (dest.slice(edge(rank)..edge(rank + 1)), stages.own.slice(edges[rank]..edges[rank + 1]));
            to.piece(start, width).stream_from(from, total.saturating_mul(call.cache_members()));
        }
        call.sync_host();
    }
}

/// At most `width` bytes of every part, from `start` on. Side by side, they have these `edges`.
struct Slice {
    start: usize,
    width: usize,
    edges: Vec<usize>,
}

fn stage_len(call: &Call) -> usize {
    call.piece_len().max(call.size())
}

/// Cuts the parts into slices that each fit in `stage_len`.
fn slices(call: &Call, edge: Edges) -> impl Iterator<Item = Slice> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = next;
        let rests = || (0..call.size()).map(|rank| (edge(rank + 1) - edge(rank)).saturating_sub(start));
        let width = stage_len(call).checked_div(rests().filter(|&rest| rest > 0).count())?;
        next += width;
        Some(Slice { start, width, edges: running_sums(rests().map(|rest| rest.min(width))) })
    })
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
    let stage = call.spare(stage_len(call));
    for Slice { start, width, edges } in slices(call, edge) {
        through_leaders(call, stage.dst(), source.piece(start, width), width, &|rank| edges[rank]);
        for rank in 0..members {
            part(rank).piece(start, width).copy_from(stage.dst().slice(edges[rank]..edges[rank + 1]));
        }
    }
}

/// 0, and the sum after each length.
fn running_sums(lens: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut sums = vec![0];
    lens.for_each(|len| sums.push(sums[sums.len() - 1] + len));
    sums
}

/// The parts are put together at the leaders, host by host, and the members then copy them into rank order.
fn through_leaders(call: &Call, dest: Dst, source: Src, max_len: usize, edge: Edges) {
    let (hosts, total, len) = (call.hosts(), edge(call.size()), |rank: usize| edge(rank + 1) - edge(rank));
    let reordered = (!hosts.in_order).then(|| running_sums(hosts.ranks.iter().map(|&rank| len(rank as usize))));
    let packed_edge = |position: usize| reordered.as_ref().map_or_else(|| edge(position), |edges| edges[position]);
    let spare = (hosts.me == 0 && !hosts.in_order).then(|| call.spare(total));
    let mut packed = spare.as_ref().map_or(dest, |spare| spare.dst()).part(0, total);
    let first = hosts.first_position(hosts.mine);
    let bytes_of = |member: usize| packed_edge(first + member)..packed_edge(first + member + 1);
    let (output, offer);
    if call.shares_packing(max_len.saturating_mul(hosts.locals.len())) {
        output = call.output(if hosts.me == 0 { packed } else { Dst::EMPTY });
        call.show([output.offset]);
        call.await_all();
        [packed] = call.shown(0, total);
        packed.slice(bytes_of(hosts.me)).copy_from(source);
        call.sync_host();
    } else {
        // The offers stand until the step below, which their owners cannot finish before the leader takes it.
        offer = call.offer(source, max_len);
        for member in (0..hosts.locals.len()).filter(|_| hosts.me == 0) {
            let part = packed.slice(bytes_of(member));
            part.copy_from(call.offered(&offer, member, part.len()));
        }
    }
    if hosts.me == 0 {
        gather_between_hosts(call, packed, &|host| packed_edge(hosts.first_position(host)));
    }
    if hosts.in_order {
        return by_node::broadcast(call, 0, Some(dest), packed.src());
    }
    by_node::publish(call, 0, packed.src(), total, |packed| {
        for (position, &rank) in hosts.ranks.iter().enumerate() {
            let (start, len) = (edge(rank as usize), len(rank as usize));
            dest.part(start, len).copy_from(packed.part(packed_edge(position), len));
        }
    });
}
