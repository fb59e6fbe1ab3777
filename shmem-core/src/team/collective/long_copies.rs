//! Long copies between the members of a team on one host. Data that neighbours cannot reach passes through a short stage
//! in two halves, which stays in the cache: its owner fills one half while the others empty the other.

use super::call::Call;
use crate::data::buffer::{Dst, Src};
use crate::tuning::{HOST_STAGE, SHORTEST_STAGED_ROW};

/// What a member gives: one row for everybody, or a row for each member. No member's rows are longer than `max_len`.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub all: Src<'a>,
    pub count: usize,
    pub max_len: usize,
}

/// Whether `copy_rows` is the way when no member gives more than `total` bytes. Less is simply copied whole.
#[inline(always)]
pub fn is_long(call: &Call, total: usize) -> bool {
    total > HOST_STAGE && call.hosts().count() == 1 && call.size() > 1
}

/// On one host, writes `block_for` each member at `start` in its `dest`, which is as long on all. Where the data is then used,
/// that beats reading it. Returns false, after a step, unless all can reach every `dest`.
#[inline(never)]
pub fn try_write_to_all<'a>(call: &Call, dest: Dst, start: usize, block_for: &dyn Fn(usize) -> Src<'a>) -> bool {
    if !call.show_in_place([dest.src()]) {
        return false;
    }
    call.log_algorithm("direct writes within the host");
    let (me, whole) = (call.hosts().me, dest.len().saturating_mul(call.cache_members()));
    for member in call.locals_from_me().skip(1).chain([me]) {
        let (to, block) = (if member == me { dest } else { call.shown::<1>(member, dest.len())[0] }, block_for(member));
        to.part(start, block.len()).stream_from(block, whole);
    }
    call.sync_host();
    true
}

/// Copies the row that each member has for this one into the buffer that `wanted` gives for that member.
#[inline(never)]
pub fn copy_rows<'a>(call: &Call, rows: Rows, wanted: &dyn Fn(usize) -> Dst<'a>) {
    let (me, my_row) = (call.hosts().me, call.hosts().me % rows.count);
    if !call.show_in_place([rows.all]) {
        return copy_rows_through_stage(call, rows, my_row, wanted);
    }
    call.log_algorithm("direct copies within the host");
    let own: usize = call.locals_from_me().map(|member| wanted(member).len()).sum();
    for member in call.locals_from_me() {
        let (to, len) = (wanted(member), wanted(member).len());
        let all = if member == me { rows.all } else { call.shown::<1>(member, rows.count * len)[0].src() };
        to.stream_from(all.part(my_row * len, len), own * call.cache_members());
    }
    call.sync_host();
}

fn copy_rows_through_stage<'a>(call: &Call, rows: Rows, my_row: usize, wanted: &dyn Fn(usize) -> Dst<'a>) {
    call.log_algorithm("copies through working space");
    let (me, row_len) = (call.hosts().me, rows.all.len() / rows.count);
    let piece = (HOST_STAGE / rows.count).max(SHORTEST_STAGED_ROW).min(rows.max_len).next_multiple_of(64);
    let halves = [(); 2].map(|()| call.spare(rows.count * piece));
    for (start, half) in (0..rows.max_len).step_by(piece).zip(halves.iter().cycle()) {
        let own = |row: usize| rows.all.part(row * row_len, row_len).piece(start, piece);
        // This half was last read two steps ago. A member that has posted the step since has finished with it.
        call.await_all();
        for row in (0..rows.count).filter(|&row| rows.count == 1 || row != me) {
            half.dst().part(row * piece, piece).copy_from(own(row));
        }
        call.show([half.offset()]);
        for member in call.locals_from_me() {
            let to = wanted(member).piece(start, piece);
            if to.is_empty() {
                continue;
            } else if member == me {
                to.copy_from(own(my_row));
            } else {
                to.copy_from(call.shown::<1>(member, rows.count * piece)[0].part(my_row * piece, to.len()));
            }
        }
    }
    call.sync_host();
}
