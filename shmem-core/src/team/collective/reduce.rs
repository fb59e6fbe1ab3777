//! Reduction to all members. Each element is combined in one fixed order, so all get the same bits on every run.
//! Operators must be associative and commutative, but on one host the order of the ranks is kept wherever it matters.

use std::ops::Range;

use super::by_node;
use super::call::{Call, share};
use super::exchange::{Flow, deliver, doubling_rounds, gather_between_hosts, host_after, host_before, ring_parts};
use super::fold_levels::{self, Readers};
use crate::Operator;
use crate::data::buffer::{Dst, Src, StackRoom};
use crate::data::pieces::{pieces, pieces_or_nothing};
use crate::team::board::BODY;
use crate::topology::levels::Levels;
use crate::tuning::{FOLDED_BLOCK, HOST_STAGE, PIPELINE_CHUNK, REDUNDANT_FOLD, WHOLE_VECTORS, WHOLE_VECTORS_OF_TWO};

/// `dest` may be `source`.
#[inline(always)]
pub fn reduce(call: &Call, dest: Dst, source: Src, op: Operator) {
    match call.swap_words(source) {
        Some(words) => op.apply(dest, Src::of(&words[..1]), Src::of(&words[1..])),
        None => reduce_any(call, dest, source, op),
    }
}

#[inline(never)]
fn reduce_any(call: &Call, dest: Dst, source: Src, op: Operator) {
    let (hosts, len) = (call.hosts(), source.len());
    if let Some(levels) = call.board_levels() {
        return in_levels(call, levels, dest, source, op);
    }
    if len > BODY || len * hosts.locals.len() > REDUNDANT_FOLD && hosts.count() == 1 {
        return reduce_long(call, dest, source, op);
    }
    if hosts.count() == 1 {
        return fold(dest, call.post_and_read_all(source, true), op);
    }
    let terms = call.post_and_read_all(source, hosts.me == 0);
    if hosts.me == 0 {
        fold(dest, terms, op);
        between_hosts(call, dest, dest.src(), op);
    }
    call.publish(0, dest.src(), len, |result| dest.copy_from(result));
}

#[inline(never)]
fn in_levels(call: &Call, levels: &Levels, dest: Dst, source: Src, op: Operator) {
    if call.hosts().count() == 1 {
        return fold_levels::combine(call, levels, Readers::All(dest), source, op);
    }
    for (start, len) in pieces_or_nothing(source.len(), op.whole_elements(call.piece_len())) {
        for (at, len) in chunks(len, op) {
            let (dest, is_leader) = (dest.part(start + at, len), call.hosts().me == 0);
            fold_levels::combine(
                call,
                levels,
                Readers::One(is_leader.then_some(dest)),
                source.part(start + at, len),
                op,
            );
            if is_leader {
                between_hosts(call, dest, dest.src(), op);
            }
            by_node::broadcast(call, 0, Some(dest), dest.src());
        }
    }
}

/// The parts of a piece that leaders combine at a time, whatever each does within its host.
fn chunks(len: usize, op: Operator) -> impl Iterator<Item = (usize, usize)> {
    pieces_or_nothing(len, op.whole_elements(2 * PIPELINE_CHUNK))
}

/// Whether leaders exchange whole vectors of this length.
pub fn travels_whole(len: usize, hosts: usize) -> bool {
    len <= if hosts == 2 { WHOLE_VECTORS_OF_TWO } else { WHOLE_VECTORS }
}

/// The bytes that one of `parts` workers takes of `len`, in whole elements and where it can in whole cache lines.
fn share_of_elements(len: usize, op: Operator, index: usize, parts: usize) -> Range<usize> {
    let elements = share(len / op.size(), (64 / op.size()).max(1), index, parts);
    elements.start * op.size()..elements.end * op.size()
}

/// The starts and lengths of the blocks in which a worker goes through its share.
pub fn blocks_of_share(len: usize, op: Operator, index: usize, parts: usize) -> impl Iterator<Item = (usize, usize)> {
    let part = share_of_elements(len, op, index, parts);
    pieces(part.len(), op.whole_elements(FOLDED_BLOCK)).map(move |(start, len)| (part.start + start, len))
}

/// Combines the `inputs` into `out`, which may be the first or the second of them.
#[inline(always)]
pub fn fold<'a>(out: Dst<'a>, mut inputs: impl Iterator<Item = Src<'a>>, op: Operator) {
    let mut result = inputs.next().expect("there is a member");
    for next in inputs {
        op.apply(out, result, next);
        result = out.src();
    }
    out.copy_from(result);
}

/// Combines a block of everyone's source into the same block of the destination of the member `into`, and returns that.
#[inline]
pub fn fold_block<'a>(
    buffers: &[(Src<'a>, Dst<'a>)],
    into: usize,
    (start, len): (usize, usize),
    op: Operator,
) -> Src<'a> {
    let out = buffers[into].1.part(start, len);
    fold(out, buffers.iter().map(|(source, _)| source.part(start, len)), op);
    out.src()
}

#[inline(never)]
fn reduce_long(call: &Call, dest: Dst, source: Src, op: Operator) {
    match call.large_levels(source.len()) {
        Some(levels) => in_levels(call, levels, dest, source, op),
        None => reduce_flat(call, dest, source, op),
    }
}

/// Combines each host's members in the order of their ranks, at any length.
fn reduce_flat(call: &Call, dest: Dst, source: Src, op: Operator) {
    // Other members write to `dest`, so its length is checked before it is shown.
    let dest = dest.part(0, source.len());
    if call.size() == 1 {
        dest.copy_from(source);
    } else if call.hosts().count() > 1 {
        for (start, len) in pieces_or_nothing(source.len(), op.whole_elements(call.piece_len())) {
            in_pipeline(call, dest.part(start, len), source.part(start, len), op);
        }
    } else if call.show_in_place([source, dest.src()]) {
        in_place(call, dest, source, op);
    } else {
        through_stage(call, dest, source, op);
    }
}

/// On one host, once all have shown their buffers: each member combines its share, and writes it to every member.
fn in_place(call: &Call, dest: Dst, source: Src, op: Operator) {
    call.log_algorithm("a share for each member, combined in place");
    let buffers = call.all_shown((source, dest));
    for (start, len) in blocks_of_share(source.len(), op, call.hosts().me, buffers.len()) {
        let result = fold_block(&buffers, 0, (start, len), op);
        buffers[1..].iter().for_each(|(_, dest)| dest.part(start, len).copy_from(result));
    }
    call.sync_host();
}

/// On one host, for buffers that neighbours cannot reach. Piece by piece, each member stages the terms that the others
/// combine, combines its own share, and after a second step fetches their results. The stage stays in the cache.
fn through_stage(call: &Call, dest: Dst, source: Src, op: Operator) {
    call.log_algorithm("a share for each member, combined in working space");
    let (me, members) = (call.hosts().me, call.size());
    let piece = op.whole_elements(HOST_STAGE.min(source.len()));
    // The terms, and then the results.
    let stage = call.spare(2 * piece);
    let mut stages = vec![stage.dst(); members];
    for (start, len) in pieces(source.len(), piece) {
        let (dest, source) = (dest.part(start, len), source.part(start, len));
        let others =
            || call.locals_from_me().skip(1).map(|member| (member, share_of_elements(len, op, member, members)));
        others().for_each(|(_, bytes)| stage.dst().slice(bytes.clone()).copy_from(source.slice(bytes)));
        call.show([stage.offset()]);
        others().for_each(|(member, _)| [stages[member]] = call.shown(member, 2 * piece));
        let terms_of = |member: usize| if member == me { source } else { stages[member].src() };
        for (start, len) in blocks_of_share(len, op, me, members) {
            let result = stage.dst().part(piece + start, len);
            fold(result, (0..members).map(|member| terms_of(member).part(start, len)), op);
            dest.part(start, len).copy_from(result);
        }
        call.sync_host();
        for (member, bytes) in others() {
            dest.slice(bytes.clone()).copy_from(stages[member].part(piece + bytes.start, bytes.len()));
        }
    }
    call.sync_host();
}

/// A pipeline of three stages: members combine a chunk into their leader's `dest`, the leaders combine the one before
/// it, and members copy the one before that. A step on the board parts a chunk's stages.
fn in_pipeline(call: &Call, dest: Dst, source: Src, op: Operator) {
    let (hosts, chunks) = (call.hosts(), Vec::from_iter(chunks(source.len(), op)));
    if hosts.locals.len() == 1 {
        return chunks.iter().for_each(|&(at, len)| between_hosts(call, dest.part(at, len), source.part(at, len), op));
    }
    call.log_algorithm("a pipeline through the leaders");
    let (source, dest) = (call.input(source), call.output(dest));
    call.show([source.offset, dest.offset]);
    let buffers = call.all_shown((source.src(), dest.dst()));
    for step in 0..chunks.len() + 2 {
        let stage = |lag: usize| chunks.get(step.wrapping_sub(lag)).copied();
        // A leader that has network work leaves the combining to the others.
        let first_worker = usize::from(stage(1).is_some());
        if let Some((at, len)) = stage(0).filter(|_| hosts.me >= first_worker) {
            for (start, len) in blocks_of_share(len, op, hosts.me - first_worker, buffers.len() - first_worker) {
                fold_block(&buffers, 0, (at + start, len), op);
            }
        }
        if let Some((at, len)) = stage(1).filter(|_| hosts.me == 0) {
            between_hosts(call, dest.dst().part(at, len), dest.dst().part(at, len).src(), op);
        }
        if let Some((at, len)) = stage(2).filter(|_| hosts.me != 0) {
            dest.dst().part(at, len).copy_from(buffers[0].1.part(at, len));
        }
        call.sync_host();
    }
}

/// For leaders. `out` may be `input`.
#[inline(never)]
fn between_hosts<'a>(call: &Call, out: Dst<'a>, mut input: Src<'a>, op: Operator) {
    let (hosts, len) = (call.hosts(), input.len());
    if len <= BODY {
        return by_doubling(call, out, input, StackRoom::<BODY>::new().take(len), op);
    }
    let received = call.spare(len);
    if travels_whole(len, hosts.count()) {
        return by_doubling(call, out, input, received.dst(), op);
    }
    call.log_algorithm("a reduce-scatter between hosts");
    // The rounds of a gather in reverse leave each host with the result for its own part.
    let edge = |host: usize| share(len / op.size(), 1, host, hosts.count()).start * op.size();
    for (distance, parts) in doubling_rounds(call).rev() {
        let (to, from) = (host_after(call, distance), host_before(call, distance));
        let sends =
            Vec::from_iter(ring_parts(call, to, parts, &edge).map(|bytes| (hosts.leader(to), input.slice(bytes))));
        let ours = || ring_parts(call, hosts.mine, parts, &edge);
        let receives = Vec::from_iter(ours().map(|bytes| (hosts.leader(from), received.dst().slice(bytes))));
        deliver(call, Flow::BothWays, &sends, &receives);
        for (bytes, (_, theirs)) in ours().zip(receives) {
            op.apply(out.slice(bytes.clone()), input.slice(bytes), theirs.src());
        }
        for bytes in ring_parts(call, host_after(call, parts), distance - parts, &edge) {
            out.slice(bytes.clone()).copy_from(input.slice(bytes));
        }
        input = out.src();
    }
    gather_between_hosts(call, out, &edge);
}

/// Recursive doubling. Hosts beyond the largest power of two first hand their vectors to a partner below it.
fn by_doubling<'a>(call: &Call, out: Dst<'a>, mut input: Src<'a>, received: Dst, op: Operator) {
    call.log_algorithm("recursive doubling between hosts");
    let (hosts, mine) = (call.hosts(), call.hosts().mine);
    let exchange = |host: usize, send: Option<Src>, receive: Option<Dst>| {
        let leader = Some(hosts.leader(host));
        deliver(call, Flow::BothWays, leader.zip(send).as_slice(), leader.zip(receive).as_slice());
    };
    let paired = 1 << hosts.count().ilog2();
    if mine >= paired {
        exchange(mine - paired, Some(input), None);
        return exchange(mine - paired, None, Some(out));
    }
    let extra = Some(mine + paired).filter(|&extra| extra < hosts.count());
    if let Some(extra) = extra {
        exchange(extra, None, Some(received));
        op.apply(out, input, received.src());
        input = out.src();
    }
    for partner in (0..hosts.count().ilog2()).map(|round| mine ^ 1 << round) {
        exchange(partner, Some(input), Some(received));
        if mine < partner {
            op.apply(out, input, received.src())
        } else {
            op.apply(out, received.src(), input)
        }
        input = out.src();
    }
    if let Some(extra) = extra {
        exchange(extra, Some(out.src()), None);
    }
}
