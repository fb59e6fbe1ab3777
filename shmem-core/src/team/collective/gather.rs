//! A gather to a root, and a scatter from one. The blocks of each host's members travel together as a *bundle*, between the
//! root and that host's leader. Long blocks go in pieces.

use super::call::Call;
use super::exchange::{Flow, deliver};
use crate::data::buffer::{Dst, Src};
use crate::data::pieces::pieces_or_nothing;

/// The root's `dest` gets a block from each member, in their order. On the others it is not used.
pub fn gather(call: &Call, dest: Dst, source: Src, root: usize) {
    let (hosts, is_root) = (call.hosts(), call.team.rank == root);
    for piece in Piece::all(call, source.len(), root) {
        let (own, relay) = (source.part(piece.start, piece.len), piece.relay(hosts.mine));
        let packs = call.team.rank == relay && !is_root && hosts.locals.len() > 1;
        let bundle = packs.then(|| call.spare(piece.bundle_len(hosts.mine)));
        let offer = call.offer(own, piece.len);
        if is_root || packs {
            call.await_all();
            for (member, local) in hosts.locals.iter().enumerate() {
                let to = match &bundle {
                    Some(bundle) => bundle.dst().part(member * piece.len, piece.len),
                    None => dest.part(piece.offset(local.rank), piece.len),
                };
                to.copy_from(call.offered(&offer, member, piece.len));
            }
        }
        call.withdraw(offer);
        if is_root {
            piece.other_hosts().for_each(|host| piece.receive_bundle(host, dest));
        } else if call.team.rank == relay {
            let bundle = bundle.as_ref().map_or(own, |bundle| bundle.dst().src());
            deliver::<Dst>(call, Flow::OneWay, &[(root, bundle)], &[]);
        }
    }
}

/// Each member's `dest` gets its block of the root's `source`, which on the others is not used.
pub fn scatter(call: &Call, dest: Dst, source: Src, root: usize) {
    let hosts = call.hosts();
    for piece in Piece::all(call, dest.len(), root) {
        let (own, relay, len) =
            (dest.part(piece.start, piece.len), piece.relay(hosts.mine), piece.bundle_len(hosts.mine));
        let share = |bundle: Src| {
            let read = |bundle: Src| own.copy_from(bundle.part(hosts.me * piece.len, piece.len));
            call.publish(hosts.local_index(relay), bundle, len, read);
        };
        if call.team.rank == root {
            for host in piece.other_hosts() {
                let send = |bundle: Src| deliver::<Dst>(call, Flow::OneWay, &[(piece.relay(host), bundle)], &[]);
                piece.with_bundle(host, source, send);
            }
            piece.with_bundle(hosts.mine, source, share);
        } else if call.team.rank != relay {
            share(Src::EMPTY);
        } else if hosts.locals.len() == 1 {
            deliver(call, Flow::OneWay, &[], &[(root, own)]);
        } else {
            let bundle = call.spare(len);
            deliver(call, Flow::OneWay, &[], &[(root, bundle.dst().part(0, len))]);
            share(bundle.dst().part(0, len).src());
        }
    }
}

/// The same bytes of every member's block.
struct Piece<'a> {
    call: &'a Call<'a>,
    root: usize,
    block_len: usize,
    start: usize,
    len: usize,
}

impl<'a> Piece<'a> {
    /// No bundle of theirs is longer than the working space allows.
    fn all(call: &'a Call<'a>, block_len: usize, root: usize) -> impl Iterator<Item = Self> {
        let most_members =
            || (0..call.hosts().count()).map(|host| call.hosts().positions(host).len()).fold(1, usize::max);
        let is_long = call.needs_pieces(block_len.saturating_mul(call.size()));
        let most = if is_long { call.piece_len() / most_members() } else { block_len };
        pieces_or_nothing(block_len, most.max(1)).map(move |(start, len)| Self { call, root, block_len, start, len })
    }

    /// Where a member's piece lies in the root's buffer.
    fn offset(&self, rank: usize) -> usize {
        rank * self.block_len + self.start
    }

    /// The member that has a host's bundle.
    fn relay(&self, host: usize) -> usize {
        if host == self.call.team.host_index(self.root) { self.root } else { self.call.hosts().leader(host) }
    }

    fn other_hosts(&self) -> impl Iterator<Item = usize> {
        (0..self.call.hosts().count()).filter(|&host| host != self.call.hosts().mine)
    }

    fn ranks(&self, host: usize) -> impl Iterator<Item = usize> {
        self.call.hosts().ranks[self.call.hosts().positions(host)].iter().map(|&rank| rank as usize)
    }

    fn bundle_len(&self, host: usize) -> usize {
        self.call.hosts().positions(host).len() * self.len
    }

    /// Where a host's bundle lies in the root's buffer, if it does so without gaps.
    fn offset_of_bundle(&self, host: usize) -> Option<usize> {
        let first = self.offset(self.call.hosts().leader(host));
        self.ranks(host).enumerate().all(|(i, rank)| self.offset(rank) == first + i * self.len).then_some(first)
    }

    fn with_bundle(&self, host: usize, source: Src, work: impl FnOnce(Src)) {
        let len = self.bundle_len(host);
        if let Some(offset) = self.offset_of_bundle(host) {
            return work(source.part(offset, len));
        }
        let bundle = self.call.spare(len);
        for (i, rank) in self.ranks(host).enumerate() {
            bundle.dst().part(i * self.len, self.len).copy_from(source.part(self.offset(rank), self.len));
        }
        work(bundle.dst().part(0, len).src());
    }

    fn receive_bundle(&self, host: usize, dest: Dst) {
        let len = self.bundle_len(host);
        let receive = |to: Dst| deliver(self.call, Flow::OneWay, &[], &[(self.relay(host), to)]);
        if let Some(offset) = self.offset_of_bundle(host) {
            return receive(dest.part(offset, len));
        }
        let bundle = self.call.spare(len);
        receive(bundle.dst().part(0, len));
        for (i, rank) in self.ranks(host).enumerate() {
            dest.part(self.offset(rank), self.len).copy_from(bundle.dst().part(i * self.len, self.len));
        }
    }
}
