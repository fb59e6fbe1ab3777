//! Reductions that keep rank order, and so serve operators that do not commute: to one root, or to all.

use std::ops::Range;

use super::Operation;
use super::broadcast::SEGMENT;
use super::call::{Call, place};
use super::exchange::Message;
use super::reduce::{blocks_of_share, fold, travels_whole};
use crate::data::pieces::pieces_or_nothing;
use crate::team::BODY;
use crate::{Operator, Routine, Team};

impl Team {
    /// Combines `count` elements into the root's `dest`, which may be its `source`. Other members' `dest` is unused.
    /// The operator must be associative, and commutative too unless `in_order`. Elements may have any size but 0.
    pub unsafe fn reduce_to(
        &self,
        routine: Routine,
        dest: *mut u8,
        source: *const u8,
        count: usize,
        op: Operator,
        root: i32,
        in_order: bool,
    ) {
        if self.members.get(root).is_none() {
            crate::rma::context::bad_pe(routine, root, "team", self.members.len());
        }
        let call = Call::new(self, routine, op.in_call(Operation::reduce_to, count).with(root as usize));
        // SAFETY: the caller's promise.
        unsafe { call.reduce_to(dest, source, count, op, root as usize, in_order) }
    }

    /// As `reduce`, for an operator that is associative but need not commute. Elements may have any size but 0.
    pub unsafe fn reduce_in_order(
        &self,
        routine: Routine,
        dest: *mut u8,
        source: *const u8,
        count: usize,
        op: Operator,
    ) {
        let (hosts, len) = (&self.hosts, count * op.size);
        let call = Call::new(self, routine, op.in_call(Operation::reduce_in_order, count));
        // SAFETY: the caller's promise.
        unsafe {
            // In these cases the usual way keeps the order.
            if hosts.count() == 1
                || hosts.in_order && hosts.count().is_power_of_two() && travels_whole(len, hosts.count())
            {
                return call.reduce(dest, source, count, op);
            }
            call.reduce_to(dest, source, count, op, 0, true);
            call.broadcast(dest, dest, len, 0, false);
        }
    }
}

impl Call<'_> {
    #[inline]
    unsafe fn reduce_to(
        &self,
        dest: *mut u8,
        source: *const u8,
        count: usize,
        op: Operator,
        root: usize,
        in_order: bool,
    ) {
        if self.hosts().count() == 1 && count * op.size <= BODY {
            // SAFETY: the caller's promise.
            return unsafe { self.combine_on_host(dest, source, count, op, root) };
        }
        let by_host = !in_order || self.hosts().in_order;
        for (start, count) in pieces_or_nothing(count, (SEGMENT.min(self.piece_len()) / op.size).max(1)) {
            let (dest, source) = (dest.wrapping_add(start * op.size), source.wrapping_add(start * op.size));
            // SAFETY: the segment lies in the caller's buffers.
            unsafe { self.reduce_segment_to(dest, source, count, op, root, by_host) };
        }
    }

    /// `by_host` has each host combine its members first, at its *collector*: the root, or else the leader.
    unsafe fn reduce_segment_to(
        &self,
        dest: *mut u8,
        source: *const u8,
        count: usize,
        op: Operator,
        root: usize,
        by_host: bool,
    ) {
        let (team, hosts, len) = (self.team, self.hosts(), count * op.size);
        let root_host = hosts.index_of(team.runtime.placement.host_of(team.members.pe(root)));
        let collector = |host: usize| if host == root_host { root } else { hosts.leader(host) };
        let collects = !by_host || collector(hosts.mine) == team.rank;
        let into_dest = team.rank == root && dest.cast_const() != source;
        // SAFETY: `total` is `len` long on a member that collects, and no other member touches its own.
        unsafe {
            let spare = (collects && !into_dest).then(|| self.spare(len));
            let total = spare.as_ref().map_or(dest, |spare| spare.ptr);
            let mut so_far = source;
            if by_host && hosts.locals.len() > 1 {
                self.combine_on_host(total, source, count, op, hosts.local_index(collector(hosts.mine)));
                so_far = total;
            }
            if !by_host {
                let tree = Tree { me: team.rank, root, rank_of: &|rank| rank, total, count, op };
                so_far = self.combine_range(&tree, 0..team.members.len(), so_far);
            } else if collects {
                let tree = Tree { me: hosts.mine, root: root_host, rank_of: &collector, total, count, op };
                so_far = self.combine_range(&tree, 0..hosts.count(), so_far);
            }
            if team.rank == root {
                place(dest, so_far, len);
            }
        }
    }

    /// Combines this host's sources into the `total` of the local member `collector`, which if long is not its source.
    unsafe fn combine_on_host(&self, total: *mut u8, source: *const u8, count: usize, op: Operator, collector: usize) {
        let (me, members, len) = (self.hosts().me, self.hosts().locals.len(), count * op.size);
        // SAFETY: short offers are copies on the board. Other buffers stay until the closing sync, and only we touch
        // our share of them.
        unsafe {
            if len <= BODY {
                let offer = self.offer(source, len, len);
                if me == collector {
                    fold(total, self.all_offered(&offer), count, op);
                }
                return;
            }
            let (source, total) = (self.input(source, len), self.output(total, if me == collector { len } else { 0 }));
            let buffers = self.buffers_of_all([&source, &total]);
            for block in blocks_of_share(count, op.size, me, members) {
                let inputs = buffers.iter().map(|[source, _]| source.add(block.start).cast_const());
                fold(buffers[collector][1].add(block.start), inputs, block.len() / op.size, op);
            }
            self.sync_host();
        }
    }

    /// Combines the vectors of a range of nodes that holds ours, half with half. Returns where the result is on the
    /// range's head.
    unsafe fn combine_range(&self, tree: &Tree, nodes: Range<usize>, own: *const u8) -> *const u8 {
        if nodes.len() == 1 {
            return own;
        }
        let middle = nodes.start + nodes.len().div_ceil(2);
        let (lower, upper, len) = (nodes.start..middle, middle..nodes.end, tree.count * tree.op.size);
        let (ours, theirs) = if tree.me < middle { (lower, upper) } else { (upper, lower) };
        let other = (tree.rank_of)(tree.head(&theirs));
        // SAFETY: every vector is `len` long.
        unsafe {
            let half = self.combine_range(tree, ours.clone(), own);
            if tree.me == tree.head(&nodes) {
                let received = self.spare(len);
                self.pass_on(&[], &[Message::new(other, received.ptr, 0..len)]);
                let received = received.ptr.cast_const();
                let (first, second) = if tree.me < middle { (half, received) } else { (received, half) };
                (tree.op.combine)(tree.total, first, second, tree.count);
            } else if tree.me == tree.head(&ours) {
                self.pass_on(&[Message::new(other, half, 0..len)], &[]);
            }
        }
        tree.total
    }
}

/// Numbered nodes, each a member with a vector of `count` elements.
struct Tree<'a> {
    me: usize,
    root: usize,
    rank_of: &'a dyn Fn(usize) -> usize,
    /// Where this node combines.
    total: *mut u8,
    count: usize,
    op: Operator<'a>,
}

impl Tree<'_> {
    /// The node that gets a range's result.
    fn head(&self, nodes: &Range<usize>) -> usize {
        if nodes.contains(&self.root) { self.root } else { nodes.start }
    }
}
