//! Reduction to all members. Each element is combined in one fixed order, so all get the same bits on every run.
//! Operators must be associative and commutative.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::Operation;
use super::broadcast::SEGMENT;
use super::call::{Call, place, share};
use super::exchange::Message;
use crate::data::copy;
use crate::data::pieces::pieces;
use crate::team::BODY;
use crate::{Operator, Routine, Team};

/// Up to this many bytes over all members of a host, each member combines everything itself.
pub const REDUNDANT: usize = 16 << 10;
/// Up to this length, leaders exchange whole vectors: more bytes, in half the steps. Two hosts send no more that way.
const WHOLE_VECTORS: usize = 16 << 10;
const WHOLE_VECTORS_OF_TWO: usize = 120 << 10;
/// Work within a host goes in blocks that stay in the first-level cache.
pub const BLOCK: usize = 8 << 10;

#[repr(align(64))]
pub struct Aligned<const N: usize>(MaybeUninit<[u8; N]>);

impl<const N: usize> Aligned<N> {
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    pub fn ptr(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

impl Team {
    /// Combines `count` elements over all members. `dest` may be `source`. An element is at most 8 KiB, but on one host
    /// it may have any size but 0, and rank order is kept.
    #[inline]
    pub unsafe fn reduce(&self, routine: Routine, dest: *mut u8, source: *const u8, count: usize, op: Operator) {
        // SAFETY: the caller's promise.
        unsafe { Call::new(self, routine, op.in_call(Operation::reduce, count)).reduce(dest, source, count, op) }
    }
}

/// Whether leaders exchange whole vectors of this length.
pub fn travels_whole(len: usize, hosts: usize) -> bool {
    len <= if hosts == 2 { WHOLE_VECTORS_OF_TWO } else { WHOLE_VECTORS }
}

/// The part of `count` elements that one of `parts` workers takes, in bytes and in blocks.
pub fn blocks_of_share(count: usize, size: usize, index: usize, parts: usize) -> impl Iterator<Item = Range<usize>> {
    let part = share(count, (64 / size).max(1), index, parts);
    pieces(part.len(), (BLOCK / size).max(1))
        .map(move |(start, len)| (part.start + start) * size..(part.start + start + len) * size)
}

/// Combines the `inputs` into `out`, which may be the first or the second of them.
#[inline(always)]
pub unsafe fn fold(out: *mut u8, mut inputs: impl Iterator<Item = *const u8>, count: usize, op: Operator) {
    let mut result = inputs.next().expect("there is a member");
    for next in inputs {
        (op.combine)(out, result, next, count);
        result = out;
    }
    // SAFETY: the caller's promise.
    unsafe { place(out, result, count * op.size) };
}

impl Call<'_> {
    #[inline]
    pub unsafe fn reduce(&self, dest: *mut u8, source: *const u8, count: usize, op: Operator) {
        let (hosts, len) = (self.hosts(), count * op.size);
        // SAFETY: the caller's promise. Offers this small are copies on the board.
        unsafe {
            if len > BODY || len * hosts.locals.len() > REDUNDANT && hosts.count() == 1 {
                return self.reduce_long(dest, source, count, op);
            }
            let offer = self.offer(source, len, len);
            if hosts.count() == 1 || hosts.me == 0 {
                fold(dest, self.all_offered(&offer), count, op);
            }
            if hosts.count() > 1 {
                if hosts.me == 0 {
                    self.reduce_between_hosts(dest, dest, count, op);
                }
                self.publish(0, dest, len, |result| place(dest, result, len));
            }
        }
    }

    #[inline(never)]
    unsafe fn reduce_long(&self, dest: *mut u8, source: *const u8, count: usize, op: Operator) {
        // SAFETY: the caller's promise; each piece lies in the buffers.
        unsafe {
            if self.team.members.len() == 1 {
                place(dest, source, count * op.size);
            } else if self.hosts().count() > 1 {
                for (start, count) in pieces(count, (self.piece_len() / op.size).max(1)) {
                    self.reduce_in_segments(dest.add(start * op.size), source.add(start * op.size), count, op);
                }
            } else if self.show_in_place([source, dest], count * op.size) {
                self.reduce_in_place(dest, source, count, op);
            } else {
                self.reduce_through_stage(dest, source, count, op);
            }
        }
    }

    /// Shows this member's buffers, and returns everyone's.
    pub fn buffers_of_all(&self, buffers: [&super::buffer::Reachable; 2]) -> Vec<[*mut u8; 2]> {
        self.show(buffers);
        self.buffers_shown(buffers.map(|buffer| buffer.ptr))
    }

    fn buffers_shown(&self, own: [*mut u8; 2]) -> Vec<[*mut u8; 2]> {
        let of = |member| if member == self.hosts().me { own } else { self.shown(member) };
        (0..self.hosts().locals.len()).map(of).collect()
    }

    /// Once all have shown their buffers, each member combines its share of the elements, and writes it to every member.
    unsafe fn reduce_in_place(&self, dest: *mut u8, source: *const u8, count: usize, op: Operator) {
        let buffers = self.buffers_shown([source.cast_mut(), dest]);
        for block in blocks_of_share(count, op.size, self.hosts().me, buffers.len()) {
            // SAFETY: all buffers hold `count` elements and stay until the closing sync; only we touch our share.
            unsafe {
                let result = fold_block(&buffers, block.clone(), op);
                for [_, dest] in &buffers[1..] {
                    copy::bytes(dest.add(block.start), result, block.len());
                }
            }
        }
        self.sync_host();
    }

    /// A pipeline of three stages: members combine a segment into their leader's `dest`, the leaders combine the one
    /// before it, and members copy the one before that.
    #[inline(never)]
    unsafe fn reduce_in_segments(&self, dest: *mut u8, source: *const u8, count: usize, op: Operator) {
        let (hosts, len) = (self.hosts(), count * op.size);
        let segments: Vec<(usize, usize)> = pieces(count, 2 * SEGMENT / op.size).collect();
        // SAFETY: all buffers are `len` long and stay until the closing sync; a sync parts a segment's stages.
        unsafe {
            if hosts.locals.len() == 1 {
                let bytes = |start: usize| start * op.size;
                return segments.iter().for_each(|&(at, count)| {
                    self.reduce_between_hosts(dest.add(bytes(at)), source.add(bytes(at)), count, op)
                });
            }
            let (source, dest) = (self.input(source, len), self.output(dest, len));
            let buffers = self.buffers_of_all([&source, &dest]);
            for step in 0..segments.len() + 2 {
                let stage =
                    |lag: usize| segments.get(step.wrapping_sub(lag)).map(|&(start, count)| (start * op.size, count));
                // A leader that has network work leaves the combining to the others.
                let first_worker = usize::from(stage(1).is_some());
                if let Some((start, count)) = stage(0).filter(|_| hosts.me >= first_worker) {
                    for block in blocks_of_share(count, op.size, hosts.me - first_worker, buffers.len() - first_worker)
                    {
                        fold_block(&buffers, start + block.start..start + block.end, op);
                    }
                }
                if let Some((start, count)) = stage(1).filter(|_| hosts.me == 0) {
                    self.reduce_between_hosts(dest.ptr.add(start), dest.ptr.add(start), count, op);
                }
                if let Some((start, count)) = stage(2).filter(|_| hosts.me != 0) {
                    copy::bytes(dest.ptr.add(start), buffers[0][1].add(start), count * op.size);
                }
                self.sync_host();
            }
        }
    }

    /// For leaders. `out` may be `input`.
    #[inline(never)]
    unsafe fn reduce_between_hosts(&self, out: *mut u8, input: *const u8, count: usize, op: Operator) {
        let (hosts, len) = (self.hosts(), count * op.size);
        // SAFETY: the caller's promise; `received` is `len` long too.
        unsafe {
            if len <= BODY {
                return self.exchange_vectors(out, input, Aligned::<BODY>::new().ptr(), count, op);
            }
            let received = self.spare(len);
            if travels_whole(len, hosts.count()) {
                return self.exchange_vectors(out, input, received.ptr, count, op);
            }
            // The rounds of a gather in reverse leave each host with the result for its own part.
            let edge = |host: usize| share(count, 1, host, hosts.count()).start * op.size;
            let mut input = input;
            for (distance, parts) in self.doubling_rounds().rev() {
                let (to, from) = (self.host_after(distance), self.host_before(distance));
                let incoming = self.parts(from, received.ptr, hosts.mine, parts, &edge);
                self.exchange(&self.parts(to, input, to, parts, &edge), &incoming);
                let start = |part: &Message| part.ptr.addr() - received.ptr.addr();
                for part in &incoming {
                    (op.combine)(out.add(start(part)), input.add(start(part)), part.ptr, part.len / op.size);
                }
                for part in self.parts(from, received.ptr, self.host_after(parts), distance - parts, &edge) {
                    place(out.add(start(&part)), input.add(start(&part)), part.len);
                }
                input = out;
            }
            self.gather_between_hosts(out, &edge);
        }
    }

    /// Recursive doubling. Hosts beyond the largest power of two first hand their vectors to a partner below it.
    unsafe fn exchange_vectors(
        &self,
        out: *mut u8,
        mut input: *const u8,
        received: *mut u8,
        count: usize,
        op: Operator,
    ) {
        let (hosts, mine) = (self.hosts().count(), self.hosts().mine);
        let vector = |host: usize, data: *const u8| [Message::new(self.hosts().leader(host), data, 0..count * op.size)];
        let paired = 1 << hosts.ilog2();
        // SAFETY: all three buffers hold `count` elements.
        unsafe {
            if mine >= paired {
                self.exchange(&vector(mine - paired, input), &[]);
                return self.exchange(&[], &vector(mine - paired, out));
            }
            let extra = Some(mine + paired).filter(|&extra| extra < hosts);
            if let Some(extra) = extra {
                self.exchange(&[], &vector(extra, received));
                (op.combine)(out, input, received, count);
                input = out;
            }
            for partner in (0..hosts.ilog2()).map(|round| mine ^ 1 << round) {
                self.exchange(&vector(partner, input), &vector(partner, received));
                let (first, second) =
                    if mine < partner { (input, received.cast_const()) } else { (received.cast_const(), input) };
                (op.combine)(out, first, second, count);
                input = out;
            }
            extra.inspect(|&extra| self.exchange(&vector(extra, out), &[]));
        }
    }
}

/// Combines a block of all sources into the first member's `dest`, and returns it.
#[inline]
unsafe fn fold_block(buffers: &[[*mut u8; 2]], block: Range<usize>, op: Operator) -> *const u8 {
    let out = buffers[0][1].wrapping_add(block.start);
    let inputs = buffers.iter().map(|[source, _]| source.wrapping_add(block.start).cast_const());
    // SAFETY: the caller's promise. Only the first member's source can be `out`.
    unsafe { fold(out, inputs, block.len() / op.size, op) };
    out
}
