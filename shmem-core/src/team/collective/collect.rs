//! Concatenation of the members' buffers on all of them.

use super::call::{Call, place};
use super::long_copies::Rows;
use super::{Element, Operation};
use crate::{Routine, Team};

impl Team {
    /// Every member gives `len` bytes.
    #[inline]
    pub unsafe fn fcollect(&self, routine: Routine, element: Element, dest: *mut u8, source: *const u8, len: usize) {
        let call = Call::new(self, routine, Operation::fcollect(len).of(element));
        // SAFETY: the caller's promise.
        unsafe { call.concatenate(dest, source, len, |rank| rank * len) }
    }

    /// Each member gives its own length. `dest` is told their sum, and returns a place for that much.
    pub unsafe fn collect(
        &self,
        routine: Routine,
        element: Element,
        dest: impl FnOnce(usize) -> *mut u8,
        source: *const u8,
        len: usize,
    ) {
        let call = Call::new(self, routine, Operation::collect(0).of(element));
        let mut edges = vec![0usize; self.members.len() + 1];
        // SAFETY: there is room for a length from each member, and the caller vouches for the rest.
        unsafe {
            call.concatenate(edges[1..].as_mut_ptr().cast(), (&raw const len).cast(), 8, |rank| rank * 8);
            let most = edges.iter().copied().max().unwrap_or(0);
            (1..edges.len()).for_each(|rank| edges[rank] = edges[rank].saturating_add(edges[rank - 1]));
            call.concatenate(dest(edges[edges.len() - 1]), source, most, |rank| edges[rank]);
        }
    }
}

impl Call<'_> {
    /// `edge` gives the offset of a rank's part, and for the number of members the end. No part exceeds `most`.
    #[inline(always)]
    pub unsafe fn concatenate(&self, dest: *mut u8, source: *const u8, most: usize, edge: impl Fn(usize) -> usize) {
        let len = |rank: usize| edge(rank + 1) - edge(rank);
        // SAFETY: each member offers its part, and `dest` has room for all.
        unsafe {
            if self.hosts().count() > 1 {
                return self.concatenate_between_hosts(dest, source, most, &edge);
            }
            if self.is_long(most) {
                let rows = Rows { first: source, len: len(self.team.rank), count: 1, most };
                return self.copy_rows(rows, &|rank| (dest.add(edge(rank)), len(rank)));
            }
            let offer = self.offer(source, len(self.team.rank), most);
            for rank in self.locals_from_me() {
                let part = if rank == self.team.rank { source } else { self.offered(&offer, rank) };
                place(dest.add(edge(rank)), part, len(rank));
            }
            self.withdraw(offer);
        }
    }

    /// Where a long result would have to be copied whole to working space, it takes a slice of every part at a time.
    #[inline(never)]
    unsafe fn concatenate_between_hosts(
        &self,
        dest: *mut u8,
        source: *const u8,
        most: usize,
        edge: &dyn Fn(usize) -> usize,
    ) {
        let (hosts, members) = (self.hosts(), self.team.members.len());
        let (total, len) = (edge(members), |rank: usize| edge(rank + 1) - edge(rank));
        let is_reachable = || self.in_place(source, len(self.team.rank)).and(self.in_place(dest, total)).is_some();
        if !(self.needs_pieces(total) && self.anyone(!hosts.in_order || hosts.locals.len() > 1 && !is_reachable())) {
            // SAFETY: the caller's promise.
            return unsafe { self.concatenate_through_leaders(dest, source, most, edge) };
        }
        let (stage, mut start) = (self.spare(self.piece_len().max(members)), 0);
        while start < most {
            let width = (self.piece_len() / (0..members).filter(|&rank| len(rank) > start).count()).max(1);
            let mut edges = vec![0];
            (0..members).for_each(|rank| edges.push(edges[rank] + len(rank).saturating_sub(start).min(width)));
            // SAFETY: a slice lies in its part, and all of them fit the stage.
            unsafe {
                self.concatenate_through_leaders(stage.ptr, source.wrapping_add(start), width, &|rank| edges[rank]);
                for rank in (0..members).filter(|&rank| len(rank) > start) {
                    place(dest.add(edge(rank) + start), stage.ptr.add(edges[rank]), edges[rank + 1] - edges[rank]);
                }
            }
            start += width;
        }
    }

    /// Leaders put the parts together host by host, and then their members copy them into rank order.
    unsafe fn concatenate_through_leaders(
        &self,
        dest: *mut u8,
        source: *const u8,
        most: usize,
        edge: &dyn Fn(usize) -> usize,
    ) {
        let (hosts, total) = (self.hosts(), edge(self.team.members.len()));
        let len = |rank: usize| edge(rank + 1) - edge(rank);
        let mut packed_edges = Vec::new();
        if !hosts.in_order {
            packed_edges.push(0);
            hosts
                .ranks
                .iter()
                .enumerate()
                .for_each(|(i, &rank)| packed_edges.push(packed_edges[i] + len(rank as usize)));
        }
        let packed_edge = |position: usize| if hosts.in_order { edge(position) } else { packed_edges[position] };
        // SAFETY: each member offers its part until the leader publishes, and both buffers have room for all parts.
        unsafe {
            let offer = self.offer(source, len(self.team.rank), most);
            let spare = (hosts.me == 0 && !hosts.in_order).then(|| self.spare(total));
            let packed = spare.as_ref().map_or(dest, |spare| spare.ptr);
            if hosts.me == 0 {
                for (member, position) in hosts.positions(hosts.mine).enumerate() {
                    place(
                        packed.add(packed_edge(position)),
                        self.offered(&offer, member),
                        len(hosts.locals[member].rank),
                    );
                }
                let host_edge =
                    |host: usize| if host == hosts.count() { total } else { packed_edge(hosts.positions(host).start) };
                self.gather_between_hosts(packed, &host_edge);
            }
            self.publish(0, packed, total, |packed| {
                if hosts.in_order {
                    return place(dest, packed, total);
                }
                for (position, &rank) in hosts.ranks.iter().enumerate() {
                    place(dest.add(edge(rank as usize)), packed.add(packed_edge(position)), len(rank as usize));
                }
            });
        }
    }
}
