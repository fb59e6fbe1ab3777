//! Combines the vectors of a host's members through its levels. Whatever the algorithm and whoever does the work, each
//! group combines its parts in their order, so the bits depend on the tree alone. Where the order matters, that tree is the
//! one by rank, which is the same however the PEs are bound.

use super::call::Call;
use super::reduce::{blocks_of_share, fold};
use crate::Operator;
use crate::data::buffer::{Dst, Src};
use crate::data::pieces::pieces;
use crate::memory::space::Scratch;
use crate::team::board::Seat;
use crate::topology::levels::{Group, Levels};
use crate::tuning::{CROWDED_FOLD, HOST_STAGE};

/// Who is given the result.
#[derive(Clone, Copy)]
pub enum Readers<'a> {
    /// Every member, each with its own destination.
    All(Dst<'a>),
    /// One member, which alone has a destination.
    One(Option<Dst<'a>>),
}

impl<'a> Readers<'a> {
    fn dest(self) -> Option<Dst<'a>> {
        match self {
            Self::All(dest) => Some(dest),
            Self::One(dest) => dest,
        }
    }
}

fn path_for<'a>(levels: &'a Levels, op: Operator) -> &'a [Group] {
    if op.ignores_order() { &levels.path } else { &levels.path_by_rank }
}

/// A destination may be its member's `source`.
pub fn combine(call: &Call, levels: &Levels, readers: Readers, source: Src, op: Operator) {
    let (seat, len) = (call.seat(), source.len());
    if levels.on_board && len <= seat.body() {
        let members = call.hosts().locals.len();
        let combine = |group: &Group| fold_posts(seat, group, members, len, op);
        call.post_and_combine(path_for(levels, op), len, |post| post.copy_from(source), combine);
        if let Some(dest) = readers.dest() {
            call.await_all();
            dest.copy_from(seat.release_data(len));
        }
    } else if levels.on_board && call.team.runtime.crowded && len <= CROWDED_FOLD.min(seat.sheet().len()) {
        in_one_step(call, levels, readers, source, op);
    } else {
        in_shares(call, levels, readers, source, op);
    }
}

/// Leaves a group's result in its first post, or if it has all the `members` in the release.
pub fn fold_posts(seat: &Seat, group: &Group, members: usize, len: usize, op: Operator) {
    let out = if group.size == members { seat.release_data(len) } else { seat.post_of(group.parts[0], len) };
    fold(out, group.parts.iter().map(|&part| seat.post_of(part, len).src()), op);
}

/// The first member of a group or a node keeps its result in a stage.
fn own_stage(call: &Call, levels: &Levels, path: &[Group], len: usize) -> Option<Scratch> {
    (path[0].me == 0 || levels.index_in_node == 0).then(|| call.spare(len))
}

/// Of the two offsets that each member shows.
const SOURCE: usize = 0;
const STAGE: usize = 1;

fn shown<'a>(call: &Call<'a>, member: usize, which: usize, len: usize) -> Dst<'a> {
    call.buffer_at(member, call.posted(member, 16).read::<[usize; 2]>()[which], len)
}

/// The vectors that a group combines: sources at the lowest level, and above it the results of its parts.
fn terms<'a>(call: &Call<'a>, path: &[Group], group: &Group, len: usize) -> impl Iterator<Item = Src<'a>> {
    let which = if group.number == path[0].number { SOURCE } else { STAGE };
    group.parts.iter().map(move |&part| shown(call, part, which, len).src())
}

/// Where PEs share cores, a step costs more than a group's work. So the last to reach a group does all of that, and the
/// result goes on the sheet.
fn in_one_step(call: &Call, levels: &Levels, readers: Readers, source: Src, op: Operator) {
    call.log_algorithm("groups that their last member combines");
    let (seat, len, members) = (call.seat(), source.len(), call.hosts().locals.len());
    let path = path_for(levels, op);
    let (input, stage) = (call.input(source), own_stage(call, levels, path, len));
    let offsets = [input.offset, stage.as_ref().map_or(0, Scratch::offset)];
    let combine = |group: &Group| {
        let out = if group.size == members { seat.sheet() } else { shown(call, group.parts[0], STAGE, len) };
        fold(out.part(0, len), terms(call, path, group, len), op);
    };
    call.post_and_combine(path, 16, |post| post.write(offsets), combine);
    call.await_all();
    if let Some(dest) = readers.dest() {
        dest.copy_from(seat.sheet().part(0, len));
    }
}

/// Level by level, each member of a group combines a share of its parts. At the last it also writes that share to every
/// node, so the result crosses to each once.
fn in_shares(call: &Call, levels: &Levels, readers: Readers, source: Src, op: Operator) {
    call.log_algorithm("a share for each member, level by level");
    let (path, piece) = (path_for(levels, op), op.whole_elements(HOST_STAGE));
    let stage = own_stage(call, levels, path, piece.min(source.len()));
    let (copiers, keeper) = match readers {
        Readers::All(_) => (&levels.nodes[1..], levels.node_members[0]),
        Readers::One(_) => (&[][..], 0),
    };
    for (start, len) in pieces(source.len(), piece) {
        let input = call.input(source.part(start, len));
        call.show([input.offset, stage.as_ref().map_or(0, Scratch::offset)]);
        call.await_all();
        // The posts are gone after the next step, so all that they say is read now.
        let stage_of = |member: usize| shown(call, member, STAGE, len);
        let work = |group| (group, Vec::from_iter(terms(call, path, group, len)));
        let work = Vec::from_iter(path.iter().map(work).map(|(group, terms)| (group, terms, stage_of(group.parts[0]))));
        let (copies, result) = (Vec::from_iter(copiers.iter().copied().map(stage_of)), stage_of(keeper));
        for (group, terms, out) in work {
            let copies = if group.size == call.hosts().locals.len() { &copies[..] } else { &[] };
            for (at, len) in blocks_of_share(len, op, group.me, group.size) {
                fold(out.part(at, len), terms.iter().map(|term| term.part(at, len)), op);
                copies.iter().for_each(|copy| copy.part(at, len).copy_from(out.part(at, len)));
            }
            call.sync_host();
        }
        if let Some(dest) = readers.dest() {
            dest.part(start, len).copy_from(result);
        }
    }
    call.sync_host();
}
