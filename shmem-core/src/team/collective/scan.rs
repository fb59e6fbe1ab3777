//! Prefix sums in rank order. A *run* is a stretch of consecutive ranks on one host: runs are scanned in shared
//! memory, and then their last members work out what precedes each run.

use super::call::Call;
use super::exchange::{Flow, deliver};
use super::reduce::{blocks_of_share, fold};
use crate::Operator;
use crate::data::buffer::{Dst, Src, StackRoom};
use crate::data::pieces::pieces_or_nothing;
use crate::team::board::BODY;
use crate::tuning::{FOLDED_BLOCK, REDUNDANT_FOLD};

/// `dest` may be `source`. The operator's identity must be all zero bytes, and an element is at most `FOLDED_BLOCK`.
pub fn scan(call: &Call, dest: Dst, source: Src, op: Operator, inclusive: bool) {
    let (is_local, len) = (call.hosts().count() == 1, source.len());
    if is_local && len <= BODY.min(call.post_len()) && len * call.size() <= REDUNDANT_FOLD {
        let count = call.team.rank + usize::from(inclusive);
        if call.board_levels().is_some() {
            return on_sheet(call, dest, source, op, count);
        }
        let terms = call.post_and_read_all(source, count > 0);
        return if count == 0 { dest.zero() } else { fold(dest, terms.take(count), op) };
    }
    for (start, len) in pieces_or_nothing(len, op.whole_elements(call.piece_len())) {
        let scan = if is_local { within_runs } else { between_hosts };
        scan(call, dest.part(start, len), source.part(start, len), op, inclusive);
    }
}

/// On one host with many members, combines the first `count` sources.
#[inline(never)]
fn on_sheet(call: &Call, dest: Dst, source: Src, op: Operator, count: usize) {
    let (sheet, len) = (call.post_on_sheet(call.team.rank * source.len(), source), source.len());
    if count == 0 { dest.zero() } else { fold(dest, (0..count).map(|rank| sheet.part(rank * len, len)), op) }
}

fn between_hosts(call: &Call, dest: Dst, source: Src, op: Operator, inclusive: bool) {
    let (team, len) = (call.team, source.len());
    let host = |rank: usize| team.members.get(rank as i32).map(|pe| team.runtime.placement.host_of(pe));
    let tails: Vec<usize> = (0..call.size()).filter(|&rank| host(rank) != host(rank + 1)).collect();
    let run = tails.partition_point(|&tail| tail < team.rank);
    let spare = (tails[run] == team.rank).then(|| [(); 3].map(|()| call.spare(len)));
    let spare = spare.as_ref().map(|spare| spare.each_ref().map(|buffer| buffer.dst()));
    if let Some([total, ..]) = spare {
        total.copy_from(source);
    }
    within_runs(call, dest, source, op, inclusive);
    if let Some([total, before, received]) = spare {
        if inclusive {
            total.copy_from(dest)
        } else {
            op.apply(total, dest.src(), total.src())
        }
        between_runs(call, &tails, run, [total, before, received], op);
    }
    let offer = call.offer(spare.map_or(Src::EMPTY, |[_, before, _]| before.src()), len);
    if run > 0 {
        op.apply(dest, call.offered(&offer, team.hosts.local_index(tails[run]), len), dest.src());
    }
    call.withdraw(offer);
}

/// Each member takes a share of the elements through all members of the host.
fn within_runs(call: &Call, dest: Dst, source: Src, op: Operator, inclusive: bool) {
    let (locals, len) = (&call.hosts().locals, source.len());
    let mut sums = [StackRoom::<FOLDED_BLOCK>::new(), StackRoom::new()];
    let sums = sums.each_mut().map(|room| room.take(len.min(FOLDED_BLOCK)));
    let (source, dest) = (call.input(source), call.output(dest));
    call.show([source.offset, dest.offset]);
    let buffers = call.all_shown((source.src(), dest.dst()));
    for (start, len) in blocks_of_share(len, op, call.hosts().me, locals.len()) {
        let [mut before, mut through] = sums.map(|sum| sum.part(0, len));
        for (member, (source, dest)) in buffers.iter().enumerate() {
            if member == 0 || locals[member - 1].rank + 1 != locals[member].rank {
                before.zero();
                through.copy_from(source.part(start, len));
            } else {
                op.apply(through, before.src(), source.part(start, len));
            }
            dest.part(start, len).copy_from(if inclusive { through } else { before });
            std::mem::swap(&mut before, &mut through);
        }
    }
    call.sync_host();
}

/// Leaves in `before` the sum of the `total`s of the earlier runs, in a logarithmic number of steps.
fn between_runs(call: &Call, tails: &[usize], run: usize, [total, before, received]: [Dst; 3], op: Operator) {
    call.log_algorithm("a prefix sum by doubling between hosts");
    for distance in (0..tails.len().next_power_of_two().ilog2()).map(|round| 1 << round) {
        let outgoing = tails.get(run + distance).map(|&tail| (tail, total.src()));
        let incoming = tails.get(run.wrapping_sub(distance)).map(|&tail| (tail, received));
        deliver(call, Flow::OneWay, outgoing.as_slice(), incoming.as_slice());
        if incoming.is_some() {
            if distance == 1 {
                before.copy_from(received)
            } else {
                op.apply(before, received.src(), before.src())
            }
            op.apply(total, received.src(), total.src());
        }
    }
}
