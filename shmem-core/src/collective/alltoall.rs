//! A separate block from every member to every member.

use super::Operation;
use super::call::{Call, place};
use super::exchange::Message;
use super::long_copies::Rows;
use crate::copy::{self, Blocks};
use crate::team::BODY;
use crate::{Routine, Team};

/// Up to this block length, leaders bundle their hosts' blocks into one message for each other host.
const BUNDLED: usize = 4 << 10;
/// How many peers a member exchanges with at a time.
pub const PEERS_AT_ONCE: usize = 16;

impl Team {
    /// Block `i` of `source` goes to member `i`. Blocks are `len` long.
    #[inline]
    pub unsafe fn alltoall(&self, routine: Routine, dest: *mut u8, source: *const u8, len: usize) {
        let (call, members) = (Call::new(self, routine, Operation::alltoall(len)), self.members.len());
        if members == 2 && self.board.is_some() && len <= BODY {
            // SAFETY: both buffers have two blocks.
            return unsafe { call.swap_short_blocks(dest, source, len) };
        }
        // SAFETY: each member offers a block for every member, and `dest` has room for one from each.
        unsafe {
            if call.is_long(members * len) {
                let rows = Rows { first: source, len, count: members, most: len };
                return call.copy_rows(rows, &|member| (dest.add(member * len), len));
            }
            let offer = call.offer(source, members * len, members * len);
            if self.hosts.count() > 1 && self.hosts.count() < members && len <= BUNDLED && call.bundles_fit(len) {
                return call.alltoall_in_bundles(dest, &|member| call.offered(&offer, member), len);
            }
            if self.hosts.count() > 1 {
                call.alltoall_between_hosts(dest, source, len);
            }
            for member in call.locals_from_me() {
                let blocks = if member == self.hosts.me { source } else { call.offered(&offer, member) };
                place(dest.add(self.hosts.locals[member].rank * len), blocks.add(self.rank * len), len);
            }
            call.withdraw(offer);
        }
    }

    /// As `alltoall` with `count` elements to a block, and strides in elements.
    pub unsafe fn alltoall_strided(
        &self,
        routine: Routine,
        dest: *mut u8,
        source: *const u8,
        dest_stride: isize,
        source_stride: isize,
        count: usize,
        size: usize,
    ) {
        let call = Call::new(self, routine, Operation::alltoall(count * size));
        let (len, count) = (count * size, count * self.members.len());
        let elements = |stride: isize| Blocks { stride: stride * size as isize, len: size, count };
        // SAFETY: the caller vouches for the strided buffers, and the packed ones have room for all elements.
        unsafe {
            let [outgoing, incoming] =
                [source_stride, dest_stride].map(|stride| (stride != 1).then(|| call.spare(count * size)));
            outgoing
                .as_ref()
                .inspect(|packed| copy::strided(packed.ptr, size as isize, source, elements(source_stride)));
            let from = outgoing.as_ref().map_or(source, |packed| packed.ptr);
            self.alltoall(routine, incoming.as_ref().map_or(dest, |packed| packed.ptr), from, len);
            incoming.inspect(|packed| copy::strided(dest, elements(dest_stride).stride, packed.ptr, elements(1)));
        }
    }
}

impl Call<'_> {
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
        2 * widest * hosts.ranks.len() * len <= self.team.runtime.space.layout.scratch / 4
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
