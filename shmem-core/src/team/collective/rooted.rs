//! Reductions that can keep the order of the ranks, and so serve operators that do not commute: to one root, or to all.

use std::ops::Range;

use super::broadcast::broadcast;
use super::call::Call;
use super::exchange::{Flow, deliver};
use super::fold_levels::{self, Readers};
use super::reduce::{blocks_of_share, fold, fold_block, reduce, travels_whole};
use crate::Operator;
use crate::data::buffer::{Dst, Src};
use crate::data::pieces::pieces_or_nothing;
use crate::team::board::BODY;
use crate::tuning::PIPELINE_CHUNK;

/// Only the root's `dest` is used, and it may be its `source`. The operator must be associative, and commutative too
/// unless `in_order`.
#[inline]
pub fn reduce_to(call: &Call, dest: Dst, source: Src, op: Operator, root: usize, in_order: bool) {
    if call.hosts().count() == 1 && source.len() <= BODY.min(call.post_len()) {
        return combine_on_host(call, dest, source, op, root);
    }
    for (start, len) in pieces_or_nothing(source.len(), op.whole_elements(PIPELINE_CHUNK.min(call.piece_len()))) {
        let dest = (call.team.rank == root).then(|| dest.part(start, len));
        reduce_chunk(call, dest, source.part(start, len), op, root, in_order);
    }
}

/// As `reduce`, for an operator that is associative but need not commute.
pub fn reduce_in_order(call: &Call, dest: Dst, source: Src, op: Operator) {
    let hosts = call.hosts();
    // In these cases the usual way keeps the order.
    if hosts.count() == 1
        || hosts.in_order && hosts.count().is_power_of_two() && travels_whole(source.len(), hosts.count())
    {
        return reduce(call, dest, source, op);
    }
    reduce_to(call, dest, source, op, 0, true);
    broadcast(call, dest, dest.src(), 0, false);
}

/// If the order allows, each host first combines its members at its *collector*: the root, or else the leader.
fn reduce_chunk(call: &Call, dest: Option<Dst>, source: Src, op: Operator, root: usize, in_order: bool) {
    let by_host = !in_order || call.hosts().in_order;
    call.log_algorithm("a tree of partial results");
    let (rank, hosts, root_host) = (call.team.rank, call.hosts(), call.team.host_index(root));
    let collector = |host: usize| if host == root_host { root } else { hosts.leader(host) };
    let collects = !by_host || collector(hosts.mine) == rank;
    let apart = dest.filter(|dest| dest.src().ptr() != source.ptr());
    let spare = (collects && apart.is_none()).then(|| call.spare(source.len()));
    let total = spare.as_ref().map(|spare| spare.dst()).or(apart).unwrap_or(Dst::EMPTY);
    let mut so_far = source;
    if by_host && hosts.locals.len() > 1 {
        combine_on_host(call, total, source, op, hosts.local_index(collector(hosts.mine)));
        so_far = total.src();
    }
    if !by_host {
        so_far = Tree { call, me: rank, root, rank_of: &|rank| rank, total, op }.combine(0..call.size(), so_far);
    } else if collects {
        let tree = Tree { call, me: hosts.mine, root: root_host, rank_of: &collector, total, op };
        so_far = tree.combine(0..hosts.count(), so_far);
    }
    if let Some(dest) = dest {
        dest.copy_from(so_far);
    }
}

/// Combines this host's sources into the `total` of the local member `collector`, which if long is not its source.
fn combine_on_host(call: &Call, total: Dst, source: Src, op: Operator, collector: usize) {
    let (me, len) = (call.hosts().me, source.len());
    if let Some(levels) = call.board_levels().or(call.large_levels(len)) {
        return fold_levels::combine(call, levels, Readers::One((me == collector).then_some(total)), source, op);
    }
    if len <= BODY {
        let terms = call.post_and_read_all(source, me == collector);
        if me == collector {
            fold(total, terms, op);
        }
        return;
    }
    let (source, total) = (call.input(source), call.output(total));
    call.show([source.offset, total.offset]);
    let buffers = call.all_shown((source.src(), total.dst()));
    for block in blocks_of_share(len, op, me, buffers.len()) {
        fold_block(&buffers, collector, block, op);
    }
    call.sync_host();
}

/// Numbered nodes, each a member with a vector.
struct Tree<'a, 'b> {
    call: &'b Call<'b>,
    me: usize,
    root: usize,
    rank_of: &'b dyn Fn(usize) -> usize,
    /// Where this node combines.
    total: Dst<'a>,
    op: Operator<'b>,
}

impl<'a> Tree<'a, '_> {
    /// The node that gets a range's result.
    fn head(&self, nodes: &Range<usize>) -> usize {
        if nodes.contains(&self.root) { self.root } else { nodes.start }
    }

    /// Combines the vectors of a range of nodes that holds ours, half with half. Returns where the result is on the
    /// range's head.
    fn combine(&self, nodes: Range<usize>, own: Src<'a>) -> Src<'a> {
        if nodes.len() == 1 {
            return own;
        }
        let middle = nodes.start + nodes.len().div_ceil(2);
        let (lower, upper) = (nodes.start..middle, middle..nodes.end);
        let (ours, theirs) = if self.me < middle { (lower, upper) } else { (upper, lower) };
        let (other, half) = ((self.rank_of)(self.head(&theirs)), self.combine(ours.clone(), own));
        if self.me == self.head(&nodes) {
            let received = self.call.spare(own.len());
            deliver(self.call, Flow::OneWay, &[], &[(other, received.dst())]);
            let (first, second) =
                if self.me < middle { (half, received.dst().src()) } else { (received.dst().src(), half) };
            self.op.apply(self.total, first, second);
        } else if self.me == self.head(&ours) {
            deliver::<Dst>(self.call, Flow::OneWay, &[(other, half)], &[]);
        }
        self.total.src()
    }
}
