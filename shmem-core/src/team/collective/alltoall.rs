//! A separate block from every member to every member.

use super::call::Call;
use super::exchange::{Flow, deliver, exchange_with_other_hosts, host_after, host_before};
use super::long_copies::{Rows, copy_rows, is_long, try_write_to_all};
use crate::data::buffer::{Dst, Src, Strided};
use crate::data::pieces::pieces;
use crate::memory::space::Scratch;
use crate::team::board::BODY;
use crate::tuning::{BUNDLED_BLOCK, PEERS_AT_ONCE, WRITTEN_BLOCK};

/// Block `i` of `source` goes to member `i`. Blocks are `len` long.
#[inline(always)]
pub fn alltoall(call: &Call, dest: Dst, source: Src, len: usize) {
    let hosts = call.hosts();
    let copies_source = || hosts.locals.len() > 1 && call.reachable(source).is_none();
    if call.size() == 2 && hosts.count() == 1 && len <= BODY {
        // Two members of a host post the other's block alone. A word then travels in its header's cache line.
        let (me, other) = (hosts.me, 1 - hosts.me);
        let (sent, received) = (source.part(other * len, len), dest.part(other * len, len));
        let keep_own = || dest.part(me * len, len).copy_from(source.part(me * len, len));
        if let Some(words) = call.swap_words(sent) {
            keep_own();
            return received.copy_from(Src::of(&words).part(8 * other, len));
        }
        call.post(len, |post| post.copy_from(sent));
        keep_own();
        received.copy_from(call.posted(other, len));
    } else if hosts.count() > 1 && call.needs_pieces(source.len()) && call.anyone(copies_source()) {
        in_slices(call, Strided::packed(dest, 1), Strided::packed(source, 1));
    } else {
        whole(call, dest, source, len);
    }
}

/// As `alltoall`, for buffers whose elements make equal blocks.
pub fn alltoall_strided(call: &Call, dest: Strided<Dst>, source: Strided<Src>) {
    let (count, contiguous) = (source.count() / call.size(), dest.as_dst().zip(source.as_src()));
    if !call.needs_pieces(2 * source.count() * source.size()) {
        return slice(call, dest, source, 0, count);
    }
    match (call.anyone(contiguous.is_none()), contiguous) {
        (false, Some((dest, whole))) => alltoall(call, dest, whole, count * source.size()),
        _ => in_slices(call, dest, source),
    }
}

#[inline]
fn whole(call: &Call, dest: Dst, source: Src, len: usize) {
    let (hosts, total) = (call.hosts(), call.size() * len);
    // Other members read `source`, so its length is checked before it is shown.
    let (source, block) = (source.part(0, total), |rank: usize| dest.part(rank * len, len));
    if len >= WRITTEN_BLOCK && total > call.post_len() && hosts.count() == 1 {
        let block_for = |rank: usize| source.part(rank * len, len);
        if try_write_to_all(call, dest.part(0, total), call.team.rank * len, &block_for) {
            return;
        }
    }
    if is_long(call, total) {
        return copy_rows(call, Rows { all: source, count: call.size(), max_len: len }, &block);
    }
    if hosts.count() > 1 {
        if hosts.count() < call.size() && len <= BUNDLED_BLOCK && bundles_fit(call, len) {
            return in_bundles(call, dest, source, len);
        }
    } else if call.board_levels().is_some() && total <= call.post_len() {
        return on_sheet(call, dest, source, len);
    }
    let offer = call.offer(source, total);
    if hosts.count() > 1 {
        exchange_with_other_hosts(call, &|rank| Some(source.part(rank * len, len)), &|rank| Some(block(rank).into()));
    }
    for member in call.locals_from_me() {
        block(hosts.locals[member].rank).copy_from(call.offered(&offer, member, total).part(call.team.rank * len, len));
    }
    call.withdraw(offer);
}

/// On one host with many members.
#[inline(never)]
fn on_sheet(call: &Call, dest: Dst, source: Src, len: usize) {
    let (me, total) = (call.team.rank, source.len());
    let sheet = call.post_on_sheet(me * total, source);
    for rank in 0..call.size() {
        dest.part(rank * len, len).copy_from(sheet.part(rank * total + me * len, len));
    }
}

/// For blocks that are too long to be copied whole to working space.
#[inline(never)]
fn in_slices(call: &Call, dest: Strided<Dst>, source: Strided<Src>) {
    call.log_algorithm("slices through working space");
    let max_width = (call.piece_len() / 2 / call.size() / source.size()).max(1);
    for (start, width) in pieces(source.count() / call.size(), max_width) {
        slice(call, dest, source, start, width);
    }
}

/// Exchanges `width` elements of every block, from `start` on. What is not contiguous is packed.
fn slice(call: &Call, dest: Strided<Dst>, source: Strided<Src>, start: usize, width: usize) {
    let (size, count, len) = (source.size(), source.count() / call.size(), call.size() * width * source.size());
    // Whole blocks follow each other at the same stride, and so are copied as one run.
    let (runs, run) = if width == count { (1, source.count()) } else { (call.size(), width) };
    let (outgoing, incoming);
    let from = match source.as_src().filter(|_| runs == 1) {
        Some(contiguous) => contiguous,
        None => {
            outgoing = call.spare(len);
            let packed = Strided::packed(outgoing.dst(), size);
            (0..runs)
                .for_each(|index| packed.part(index * run, run).copy_from(source.part(index * count + start, run)));
            outgoing.dst().src()
        }
    };
    if let Some(contiguous) = dest.as_dst().filter(|_| runs == 1) {
        return whole(call, contiguous, from, width * size);
    }
    incoming = call.spare(len);
    whole(call, incoming.dst(), from, width * size);
    let packed = Strided::packed(incoming.dst().src(), size);
    (0..runs).for_each(|index| dest.part(index * count + start, run).copy_from(packed.part(index * run, run)));
}

/// A leader holds all the blocks of its host twice, in working space that is sized for one PE.
fn bundles_fit(call: &Call, len: usize) -> bool {
    let hosts = call.hosts();
    let widest = (0..hosts.count()).map(|host| hosts.positions(host).len()).max().unwrap_or(0);
    2 * widest * call.size() * len <= call.team.runtime.space.layout.scratch / 8
}

/// Leaders exchange one bundle for each pair of hosts. It has a row for each sender on the one, with a block for each
/// receiver on the other.
#[inline(never)]
fn in_bundles(call: &Call, dest: Dst, source: Src, len: usize) {
    call.log_algorithm("a bundle for each pair of hosts");
    let hosts = call.hosts();
    let (row, total) = (hosts.locals.len() * len, hosts.locals.len() * len * call.size());
    let bytes_of = |host: usize| hosts.positions(host).start * row..hosts.positions(host).end * row;
    let buffers = (hosts.me == 0).then(|| call.spare(2 * total));
    // The first half of the buffers is for incoming bundles, which that of the own host is too.
    let pack = |both: Dst, member: usize, source: Src| {
        for host in 0..hosts.count() {
            let bundle = both.part(if host == hosts.mine { 0 } else { total }, total).slice(bytes_of(host));
            let ranks = &hosts.ranks[hosts.positions(host)];
            for (index, &rank) in ranks.iter().enumerate() {
                bundle.part((member * ranks.len() + index) * len, len).copy_from(source.part(rank as usize * len, len));
            }
        }
    };
    let offer;
    if call.shares_packing(total) {
        call.show([buffers.as_ref().map_or(0, Scratch::offset)]);
        call.await_all();
        pack(call.shown::<1>(0, 2 * total)[0], hosts.me, source);
        call.sync_host();
    } else {
        // The offers stand until the step below, which their owners cannot finish before the leader takes it.
        offer = call.offer(source, source.len());
        if let Some(both) = &buffers {
            (0..hosts.locals.len())
                .for_each(|member| pack(both.dst(), member, call.offered(&offer, member, source.len())));
        }
    }
    if let Some([incoming, outgoing]) = buffers.as_ref().map(|both| [0, total].map(|half| both.dst().part(half, total)))
    {
        for (first, count) in pieces(hosts.count() - 1, PEERS_AT_ONCE) {
            let distances = || first + 1..=first + count;
            let to = distances().map(|distance| host_after(call, distance));
            let from = distances().map(|distance| host_before(call, distance));
            let sends = Vec::from_iter(to.map(|host| (hosts.leader(host), outgoing.src().slice(bytes_of(host)))));
            let receives = Vec::from_iter(from.map(|host| (hosts.leader(host), incoming.slice(bytes_of(host)))));
            deliver(call, Flow::BothWays, &sends, &receives);
        }
    }
    let incoming = buffers.as_ref().map_or(Src::EMPTY, |both| both.dst().src().part(0, total));
    call.publish(0, incoming, total, |rows| {
        for (position, &rank) in hosts.ranks.iter().enumerate() {
            dest.part(rank as usize * len, len).copy_from(rows.part(position * row + hosts.me * len, len));
        }
    });
}
