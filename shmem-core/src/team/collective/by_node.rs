//! Large payloads that every member on a host reads. They cross to each NUMA node once, into a stage that the node's first
//! member keeps, and the node's members read them there.

use std::ops::Range;

use super::call::{Call, share};
use crate::data::buffer::{Dst, Src};
use crate::data::pieces::pieces;
use crate::memory::space::Scratch;
use crate::topology::levels::Levels;
use crate::tuning::NODE_STAGE;

/// The levels, if a payload of `len` bytes is to cross between nodes once.
#[inline]
pub fn crossing<'a>(call: &Call<'a>, len: usize) -> Option<&'a Levels> {
    call.large_levels(len).filter(|levels| levels.nodes.len() > 1)
}

/// One member's data, and the copy of it in the caller's node.
pub struct NodeCopy<'a> {
    levels: &'a Levels,
    original: Src<'a>,
    /// `None` in the owner's node.
    copy: Option<Dst<'a>>,
    _stage: Option<Scratch>,
}

impl<'a> NodeCopy<'a> {
    /// Takes a step in which the member `owner` shows `len` bytes at its `offset`. Before this is dropped, all must be known
    /// to have taken a step after their last use of it.
    pub fn new(call: &Call<'a>, levels: &'a Levels, owner: usize, offset: usize, len: usize) -> Self {
        call.log_algorithm("one copy for each NUMA node");
        let is_away = !levels.node_members.contains(&owner);
        let stage = (is_away && levels.index_in_node == 0).then(|| call.spare(len));
        call.show([stage.as_ref().map_or(offset, Scratch::offset)]);
        call.await_all();
        let shown = |member| call.shown::<1>(member, len)[0];
        Self {
            levels,
            original: shown(owner).src(),
            copy: is_away.then(|| shown(levels.node_members[0])),
            _stage: stage,
        }
    }

    /// Brings the caller's share of these bytes to its node. After a step, all of them are in `src`.
    pub fn fetch(&self, bytes: Range<usize>) {
        if let Some(copy) = self.copy {
            let own = share(bytes.len(), 64, self.levels.index_in_node, self.levels.node_members.len());
            copy.slice(bytes.clone()).slice(own.clone()).copy_from(self.original.slice(bytes).slice(own));
        }
    }

    pub fn src(&self) -> Src<'_> {
        self.copy.map_or(self.original, Dst::src)
    }
}

/// As `Call::publish`, for data that every member reads whole, and that is at most one piece.
#[inline]
pub fn publish(call: &Call, from: usize, data: Src, len: usize, read: impl FnOnce(Src)) {
    match crossing(call, len) {
        Some(levels) => publish_by_node(call, levels, from, data, len, read),
        None => call.publish(from, data, len, read),
    }
}

#[inline(never)]
fn publish_by_node(call: &Call, levels: &Levels, from: usize, data: Src, len: usize, read: impl FnOnce(Src)) {
    let input = call.input(if call.hosts().me == from { data } else { Src::EMPTY });
    let copy = NodeCopy::new(call, levels, from, input.offset, len);
    copy.fetch(0..len);
    call.sync_host();
    read(copy.src());
    call.sync_host();
}

/// Copies the `data` of the member `from` to every member's `dest`, if it has one. All give data of the same length.
#[inline]
pub fn broadcast(call: &Call, from: usize, dest: Option<Dst>, data: Src) {
    let Some(levels) = crossing(call, data.len()) else { return call.publish_to(from, dest, data) };
    for (start, len) in pieces(data.len(), NODE_STAGE.min(call.piece_len())) {
        publish_by_node(call, levels, from, data.part(start, len), len, |piece| {
            if let Some(dest) = dest {
                dest.part(start, len).stream_from(piece, data.len().saturating_mul(call.cache_members()));
            }
        });
    }
}

/// A stage in every node, which members fill together.
pub struct Stages<'a> {
    pub all: Vec<Dst<'a>>,
    /// That of the caller's node.
    pub own: Src<'a>,
    _stage: Option<Scratch>,
}

impl<'a> Stages<'a> {
    /// Takes a step. It may be dropped when a `NodeCopy` may.
    pub fn new(call: &Call<'a>, levels: &Levels, len: usize) -> Self {
        call.log_algorithm("a stage in each NUMA node");
        let stage = (levels.index_in_node == 0).then(|| call.spare(len));
        call.show([stage.as_ref().map_or(0, Scratch::offset)]);
        call.await_all();
        let shown = |&member: &usize| call.shown::<1>(member, len)[0];
        Self { all: levels.nodes.iter().map(shown).collect(), own: shown(&levels.node_members[0]).src(), _stage: stage }
    }
}
