//! Broadcast.

use super::by_node::{self, NodeCopy};
use super::call::{Call, share};
use super::exchange::{Flow, deliver};
use super::long_copies::{Rows, copy_rows, is_long};
use super::staging::Output;
use crate::data::buffer::{Dst, Src};
use crate::data::pieces::{pieces, pieces_or_nothing};
use crate::topology::tree::{binary_tree, binomial_tree};
use crate::tuning::PIPELINE_CHUNK;

/// Copies the root's `source` to `dest` on the other members, and if `write_root` on the root too. Every member's
/// `source` has the same length, though only the root's is read.
#[inline(always)]
pub fn broadcast(call: &Call, dest: Dst, source: Src, root: usize, write_root: bool) {
    let (len, is_root) = (source.len(), call.team.rank == root);
    let own_dest = (!is_root || write_root).then_some(dest);
    if call.hosts().count() > 1 {
        between_hosts(call, own_dest, source, root);
    } else if len > call.post_len() {
        long_on_one_host(call, own_dest, source, root, write_root);
    } else {
        call.publish_to(root, own_dest, source);
    }
}

#[inline(never)]
fn long_on_one_host(call: &Call, dest: Option<Dst>, source: Src, root: usize, write_root: bool) {
    let len = source.len();
    // Among many members the root's help is small, and it would have to map a page of each.
    let may_help = !write_root && call.board_levels().is_none();
    if by_node::crossing(call, len).is_some() {
        by_node::broadcast(call, root, dest, source);
    } else if may_help && call.show_in_place([dest.map_or(source, Dst::src).part(0, len)]) {
        with_the_roots_help(call, dest.unwrap_or(Dst::EMPTY), source, root);
    } else if is_long(call, len) {
        let rows = Rows { all: if call.team.rank == root { source } else { Src::EMPTY }, count: 1, max_len: len };
        copy_rows(call, rows, &|member| dest.filter(|_| member == root).unwrap_or(Dst::EMPTY));
    } else {
        call.publish_to(root, dest, source);
    }
}

/// On one host, a root with nothing to copy for itself takes a share of each other member's copy.
#[inline(never)]
fn with_the_roots_help(call: &Call, dest: Dst, source: Src, root: usize) {
    call.log_algorithm("copies that the root helps with");
    let (len, helped) = (source.len(), share(source.len(), 64, 0, call.size()).end);
    if call.team.rank == root {
        for member in call.locals_from_me().skip(1) {
            call.shown::<1>(member, len)[0].copy_from(source.part(0, helped));
        }
    } else {
        dest.slice(helped..len).copy_from(call.shown::<1>(root, len)[0].slice(helped..len));
    }
    call.sync_host();
}

#[inline(never)]
fn between_hosts(call: &Call, dest: Option<Dst>, source: Src, root: usize) {
    for (start, len) in pieces_or_nothing(source.len(), call.piece_len()) {
        relay(call, dest.map(|dest| dest.part(start, len)), source.part(start, len), root);
    }
}

/// One member on each host relays the data down a tree of the hosts: the root on its own, and the leader on the others.
/// A long payload goes in chunks, so that each level of the tree, and each host's other members, work on another one.
fn relay(call: &Call, dest: Option<Dst>, source: Src, root: usize) {
    let (hosts, len, is_root) = (call.hosts(), source.len(), call.team.rank == root);
    let root_host = call.team.host_index(root);
    let relay_of = |node: usize| if node == 0 { root } else { hosts.leader((root_host + node) % hosts.count()) };
    let node = (hosts.mine + hosts.count() - root_host) % hosts.count();
    let (relay, is_pipelined) = (hosts.local_index(relay_of(node)), len > PIPELINE_CHUNK && call.size() > 2);
    let (parent, children) = if is_pipelined { binary_tree } else { binomial_tree }(node, hosts.count());
    call.log_algorithm(if is_pipelined { "a pipelined binary tree of hosts" } else { "a binomial tree of hosts" });
    let pass_on = |send: Option<Src>, receive: Option<Dst>| {
        let sends = Vec::from_iter(children.iter().filter_map(|&child| Some((relay_of(child), send?))));
        deliver(call, Flow::OneWay, &sends, parent.map(relay_of).zip(receive).as_slice());
    };
    // The root's `dest` is only filled, and its `source` is what it sends.
    let landing = dest.filter(|_| !is_root);
    if !is_pipelined {
        let data = landing.map_or(source, Dst::src);
        if hosts.me == relay {
            pass_on(None, landing);
            pass_on(Some(data), None);
        }
        return by_node::broadcast(call, relay, dest, data);
    }
    let node_copy = |offset| by_node::crossing(call, len).map(|levels| NodeCopy::new(call, levels, relay, offset, len));
    if hosts.me == relay {
        // Only neighbours need the data where they can reach it.
        let has_neighbours = hosts.locals.len() > 1;
        let input = (is_root && has_neighbours).then(|| call.input(source));
        let output = landing.filter(|_| has_neighbours).map(|landing| call.output(landing));
        let landing = output.as_ref().map(Output::dst).or(landing);
        let (data, offset) = match (&input, &output) {
            (Some(input), _) => (input.src(), input.offset),
            (_, Some(output)) => (output.dst().src(), output.offset),
            _ => (landing.map_or(source, Dst::src), 0),
        };
        let (copy, mut previous) = (node_copy(offset), None);
        for (start, len) in pieces(len, PIPELINE_CHUNK) {
            pass_on(previous.replace(data.part(start, len)), landing.map(|landing| landing.part(start, len)));
            call.show([offset]);
        }
        if copy.is_some() {
            call.post(0, |_| {});
        }
        pass_on(previous, None);
        if let Some(dest) = dest.filter(|_| is_root) {
            dest.copy_from(source);
        }
        return call.sync_host();
    }
    let dest = landing.expect("the root is its host's relay");
    if let Some(copy) = node_copy(0) {
        return follow_by_node(call, dest, &copy);
    }
    for (start, chunk_len) in pieces(len, PIPELINE_CHUNK) {
        call.post(0, |_| {});
        dest.part(start, chunk_len).copy_from(call.shown::<1>(relay, len)[0].part(start, chunk_len));
    }
    call.sync_host();
}

/// In each of the relay's steps, and one more, members bring a chunk to their node and copy the one before it.
fn follow_by_node(call: &Call, dest: Dst, copy: &NodeCopy) {
    let mut previous = 0..0;
    for chunk in pieces(copy.src().len(), PIPELINE_CHUNK).chain([(0, 0)]).map(|(start, len)| start..start + len) {
        call.sync_host();
        copy.fetch(chunk.clone());
        dest.slice(previous.clone()).copy_from(copy.src().slice(previous));
        previous = chunk;
    }
    call.sync_host();
}
