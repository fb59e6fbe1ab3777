//! A separate block from every member to every member.

use super::call::{Call, place};
use super::exchange::Message;
use super::long_copies::Rows;
use super::{Element, Operation};
use crate::data::copy::{self, Blocks};
use crate::data::pieces::pieces;
use crate::team::BODY;
use crate::{Routine, Team};

/// Up to this block length, leaders bundle their hosts' blocks into one message for each other host.
const BUNDLED: usize = 4 << 10;
/// How many peers a member exchanges with at a time.
pub const PEERS_AT_ONCE: usize = 16;

impl Team {
    /// Block `i` of `source` goes to member `i`. Blocks are `len` long.
    #[inline]
    pub unsafe fn alltoall(&self, routine: Routine, element: Element, dest: *mut u8, source: *const u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { Call::new(self, routine, Operation::alltoall(len).of(element)).alltoall(dest, source, len) }
    }

    /// As `alltoall` with `count` elements to a block, and strides in elements.
    pub unsafe fn alltoall_strided(
        &self,
        routine: Routine,
        element: Element,
        dest: *mut u8,
        source: *const u8,
        dest_stride: isize,
        source_stride: isize,
        count: usize,
        size: usize,
    ) {
        let call = Call::new(self, routine, Operation::alltoall_strided(count * size).of(element));
        let is_strided = [dest_stride, source_stride] != [1; 2];
        let [dest, source] = [(dest, dest_stride), (source.cast_mut(), source_stride)].map(|(first, stride)| Strided {
            first,
            stride,
            size,
        });
        // SAFETY: the caller's promise.
        unsafe {
            if !call.needs_pieces(2 * self.members.len() * count * size) {
                call.alltoall_slice(dest, source, count, 0, count);
            } else if call.anyone(is_strided) {
                call.alltoall_in_slices(dest, source, count);
            } else {
                call.alltoall(dest.first, source.first, count * size);
            }
        }
    }
}

/// A buffer of elements of `size` bytes, which are `stride` elements apart.
#[derive(Clone, Copy)]
struct Strided {
    first: *mut u8,
    stride: isize,
    size: usize,
}

impl Strided {
    /// From the element `index` on.
    fn skip(self, index: usize) -> Self {
        Self { first: self.first.wrapping_offset(index as isize * self.stride * self.size as isize), ..self }
    }

    unsafe fn copy_from(self, source: Self, count: usize) {
        let size = self.size as isize;
        // SAFETY: the caller vouches for `count` elements of each.
        unsafe {
            if [self.stride, source.stride] == [1; 2] {
                copy::bytes(self.first, source.first, count * self.size);
            } else {
                let elements = Blocks { stride: source.stride * size, len: self.size, count };
                copy::strided(self.first, self.stride * size, source.first, elements);
            }
        }
    }
}

impl Call<'_> {
    #[inline(always)]
    pub unsafe fn alltoall(&self, dest: *mut u8, source: *const u8, len: usize) {
        let (hosts, members) = (self.hosts(), self.team.members.len());
        let copies_source = || hosts.locals.len() > 1 && self.in_place(source, members * len).is_none();
        // SAFETY: both buffers have a block for each member.
        unsafe {
            if members == 2 && self.team.board.is_some() && len <= BODY {
                self.swap_short_blocks(dest, source, len);
            } else if hosts.count() > 1 && self.needs_pieces(members * len) && self.anyone(copies_source()) {
                let [dest, source] = [dest, source.cast_mut()].map(|first| Strided { first, stride: 1, size: 1 });
                self.alltoall_in_slices(dest, source, len);
            } else {
                self.alltoall_whole(dest, source, len);
            }
        }
    }

    #[inline]
    unsafe fn alltoall_whole(&self, dest: *mut u8, source: *const u8, len: usize) {
        let (hosts, members) = (self.hosts(), self.team.members.len());
        // SAFETY: each member offers a block for every member, and `dest` has room for one from each.
        unsafe {
            if self.is_long(members * len) {
                let rows = Rows { first: source, len, count: members, most: len };
                return self.copy_rows(rows, &|member| (dest.add(member * len), len));
            }
            let offer = self.offer(source, members * len, members * len);
            if hosts.count() > 1 && hosts.count() < members && len <= BUNDLED && self.bundles_fit(len) {
                return self.alltoall_in_bundles(dest, &|member| self.offered(&offer, member), len);
            }
            if hosts.count() > 1 {
                self.alltoall_between_hosts(dest, source, len);
            }
            for member in self.locals_from_me() {
                let blocks = if member == hosts.me { source } else { self.offered(&offer, member) };
                place(dest.add(hosts.locals[member].rank * len), blocks.add(self.team.rank * len), len);
            }
            self.withdraw(offer);
        }
    }

    /// For blocks of `count` elements that are too long to be copied whole to working space.
    #[inline(never)]
    unsafe fn alltoall_in_slices(&self, dest: Strided, source: Strided, count: usize) {
        for (start, width) in pieces(count, (self.piece_len() / 2 / self.team.members.len() / dest.size).max(1)) {
            // SAFETY: the caller's promise.
            unsafe { self.alltoall_slice(dest, source, count, start, width) };
        }
    }

    /// Exchanges `width` elements from `start` on, of every block of `count`. What is not contiguous is packed.
    unsafe fn alltoall_slice(&self, dest: Strided, source: Strided, count: usize, start: usize, width: usize) {
        let (members, size) = (self.team.members.len(), dest.size);
        let [incoming, outgoing] = [dest, source]
            .map(|buffer| (buffer.stride != 1 || width < count).then(|| self.spare(members * width * size)));
        let [to, from] = [(dest, &incoming), (source, &outgoing)].map(|(buffer, packed)| Strided {
            first: packed.as_ref().map_or(buffer.first, |packed| packed.ptr),
            stride: 1,
            size,
        });
        // Whole blocks follow each other at the same stride, and so are copied as one.
        let (runs, run) = if width == count { (1, members * count) } else { (members, width) };
        // SAFETY: the caller vouches for the strided buffers, and the packed ones have room for the slice.
        unsafe {
            for index in (0..runs).filter(|_| outgoing.is_some()) {
                from.skip(index * run).copy_from(source.skip(index * count + start), run);
            }
            self.alltoall_whole(to.first, from.first, width * size);
            for index in (0..runs).filter(|_| incoming.is_some()) {
                dest.skip(index * count + start).copy_from(to.skip(index * run), run);
            }
        }
    }

    /// Two members of a host post the other's block alone. A word then travels in its header's cache line.
    #[inline(always)]
    unsafe fn swap_short_blocks(&self, dest: *mut u8, source: *const u8, len: usize) {
        let (me, other) = (self.team.rank, 1 - self.team.rank);
        // SAFETY: the blocks lie in the caller's buffers, and the slot has room for one.
        unsafe {
            self.post(len, |slot| copy::bytes(slot, source.add(other * len), len));
            place(dest.add(me * len), source.add(me * len), len);
            copy::bytes(dest.add(other * len), self.posted(other, len), len);
        }
    }

    /// Each member exchanges its blocks with the members on other hosts.
    #[inline(never)]
    unsafe fn alltoall_between_hosts(&self, dest: *mut u8, source: *const u8, len: usize) {
        let block = |base: *const u8, rank: usize| Some(Message::new(rank, base, rank * len..(rank + 1) * len));
        // SAFETY: the blocks lie in the caller's buffers.
        unsafe { self.exchange_with_other_hosts(&|rank| block(source, rank), &|rank| block(dest, rank)) }
    }

    /// Exchanges at most one message each way with every member on another host.
    pub unsafe fn exchange_with_other_hosts(
        &self,
        send: &dyn Fn(usize) -> Option<Message>,
        receive: &dyn Fn(usize) -> Option<Message>,
    ) {
        let (members, rank) = (self.team.members.len(), self.team.rank);
        let is_away = |&rank: &usize| self.team.peer(self.routine, rank).net().is_some();
        for first in (1..members).step_by(PEERS_AT_ONCE) {
            let distances = || first..members.min(first + PEERS_AT_ONCE);
            let sends: Vec<_> =
                distances().map(|distance| (rank + distance) % members).filter(is_away).filter_map(send).collect();
            let receives =
                distances().map(|distance| (rank + members - distance) % members).filter(is_away).filter_map(receive);
            // SAFETY: the caller's promise.
            unsafe { self.exchange(&sends, &receives.collect::<Vec<_>>()) };
        }
    }

    /// A leader holds all the blocks of its host twice, in working space that is sized for one PE.
    fn bundles_fit(&self, len: usize) -> bool {
        let hosts = self.hosts();
        let widest = (0..hosts.count()).map(|host| hosts.positions(host).len()).max().unwrap_or(0);
        2 * widest * hosts.ranks.len() * len <= self.team.runtime.space.layout.scratch / 8
    }

    /// A bundle has a row for each sender on its host, with a block for each receiver on the other.
    #[inline(never)]
    unsafe fn alltoall_in_bundles(&self, dest: *mut u8, source_of: &dyn Fn(usize) -> *const u8, len: usize) {
        let hosts = self.hosts();
        let (row, total) = (hosts.locals.len() * len, hosts.locals.len() * len * hosts.ranks.len());
        let bundle = |base: *const u8, host: usize| {
            Message::new(hosts.leader(host), base, hosts.positions(host).start * row..hosts.positions(host).end * row)
        };
        let buffers = (hosts.me == 0).then(|| self.spare(2 * total));
        let incoming = buffers.as_ref().map_or(dest, |buffers| buffers.ptr);
        // SAFETY: the members' offers stand until the leader publishes, and each half holds all bundles.
        unsafe {
            if hosts.me == 0 {
                let outgoing = incoming.add(total);
                let sources: Vec<_> = (0..hosts.locals.len()).map(source_of).collect();
                for host in 0..hosts.count() {
                    let mut next = bundle(if host == hosts.mine { incoming } else { outgoing }, host).ptr;
                    for source in &sources {
                        for &rank in &hosts.ranks[hosts.positions(host)] {
                            copy::bytes(next, source.add(rank as usize * len), len);
                            next = next.add(len);
                        }
                    }
                }
                for first in (1..hosts.count()).step_by(PEERS_AT_ONCE) {
                    let distances = || first..hosts.count().min(first + PEERS_AT_ONCE);
                    let sends: Vec<_> =
                        distances().map(|distance| bundle(outgoing, self.host_after(distance))).collect();
                    let receives: Vec<_> =
                        distances().map(|distance| bundle(incoming, self.host_before(distance))).collect();
                    self.exchange(&sends, &receives);
                }
            }
            self.publish(0, incoming, total, |rows| {
                for (position, &rank) in hosts.ranks.iter().enumerate() {
                    copy::bytes(dest.add(rank as usize * len), rows.add(position * row + hosts.me * len), len);
                }
            });
        }
    }
}
