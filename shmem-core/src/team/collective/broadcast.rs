//! Broadcast.

use super::call::{Call, place, share};
use super::exchange::Message;
use super::long_copies::Rows;
use super::{Element, Operation};
use crate::data::copy;
use crate::data::pieces::{pieces, pieces_or_nothing};
use crate::topology::tree::{binary_tree, binomial_tree};
use crate::{Routine, Team};

/// Large payloads move between hosts in segments, so that each level and each hop works on another one.
pub const SEGMENT: usize = 512 << 10;

impl Team {
    /// Copies the root's `source` to `dest` on the other members, and if `write_root` on the root too.
    #[inline]
    pub unsafe fn broadcast(
        &self,
        routine: Routine,
        element: Element,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        root: i32,
        write_root: bool,
    ) {
        if self.members.get(root).is_none() {
            crate::rma::context::bad_pe(routine, root, "team", self.members.len());
        }
        let call = Call::new(self, routine, Operation::broadcast(len).of(element).with(root as usize));
        // SAFETY: the caller's promise.
        unsafe { call.broadcast(dest, source, len, root as usize, write_root) }
    }
}

impl Call<'_> {
    #[inline(always)]
    pub unsafe fn broadcast(&self, dest: *mut u8, source: *const u8, len: usize, root: usize, write_root: bool) {
        let own_dest = (self.team.rank != root || write_root).then_some(dest);
        // SAFETY: the caller's promise.
        unsafe {
            if self.hosts().count() > 1 {
                self.broadcast_between_hosts(own_dest, source, len, root);
            } else if !self.fits_board(len)
                && !write_root
                && self.show_in_place([own_dest.map_or(source, |dest| dest)], len)
            {
                self.broadcast_with_help(dest, source, len, root);
            } else if self.is_long(len) {
                let own = if self.team.rank == root { len } else { 0 };
                let rows = Rows { first: source, len: own, count: 1, most: len };
                self.copy_rows(rows, &|member| (dest, if member == root && own_dest.is_some() { len } else { 0 }));
            } else {
                self.publish(root, source, len, |data| _ = own_dest.inspect(|&dest| place(dest, data, len)));
            }
        }
    }

    /// On one host, a root with nothing to copy for itself takes a share of each other member's copy.
    #[inline(never)]
    unsafe fn broadcast_with_help(&self, dest: *mut u8, source: *const u8, len: usize, root: usize) {
        let members = self.hosts().locals.len();
        let helped = share(len, 64, 0, members).end;
        // SAFETY: every member has shown a buffer that is `len` long, and stays until the closing sync.
        unsafe {
            if self.team.rank == root {
                self.locals_from_me()
                    .skip(1)
                    .for_each(|member| copy::bytes(self.shown::<1>(member)[0], source, helped));
            } else {
                copy::bytes(dest.add(helped), self.shown::<1>(root)[0].add(helped), len - helped);
            }
            self.sync_host();
        }
    }

    #[inline(never)]
    unsafe fn broadcast_between_hosts(&self, dest: Option<*mut u8>, source: *const u8, len: usize, root: usize) {
        for (start, len) in pieces_or_nothing(len, self.piece_len()) {
            // SAFETY: the piece lies in those buffers that this member uses.
            unsafe { self.relay(dest.map(|dest| dest.wrapping_add(start)), source.wrapping_add(start), len, root) };
        }
    }

    /// One member on each host relays: the root on its own, and the leader on the others.
    unsafe fn relay(&self, dest: Option<*mut u8>, source: *const u8, len: usize, root: usize) {
        let hosts = self.hosts();
        let root_host = hosts.index_of(self.team.runtime.placement.host_of(self.team.members.pe(root)));
        let relay_of = |node: usize| if node == 0 { root } else { hosts.leader((root_host + node) % hosts.count()) };
        let node = (hosts.mine + hosts.count() - root_host) % hosts.count();
        let (relay, is_root) = (hosts.local_index(relay_of(node)), self.team.rank == root);
        let pipelined = len > SEGMENT && self.team.members.len() > 2;
        let (parent, children) =
            if pipelined { binary_tree(node, hosts.count()) } else { binomial_tree(node, hosts.count()) };
        let data = dest.filter(|_| !is_root).unwrap_or(source.cast_mut());
        // SAFETY: all ranges lie in buffers that are `len` long. The relay's stays until the closing sync.
        unsafe {
            let relay_segment =
                |data: *mut u8, send: Option<std::ops::Range<usize>>, receive: Option<std::ops::Range<usize>>| {
                    let to = |bytes: std::ops::Range<usize>| {
                        children.iter().map(move |&child| Message::new(relay_of(child), data, bytes.clone()))
                    };
                    let from = parent.zip(receive).map(|(parent, bytes)| Message::new(relay_of(parent), data, bytes));
                    self.pass_on(&send.into_iter().flat_map(to).collect::<Vec<_>>(), from.as_slice());
                };
            if !pipelined {
                if hosts.me == relay {
                    relay_segment(data, None, Some(0..len));
                    relay_segment(data, Some(0..len), None);
                }
                return self.publish(relay, data, len, |data| _ = dest.inspect(|&dest| place(dest, data, len)));
            }
            let segments = pieces(len, SEGMENT).map(|(start, len)| start..start + len);
            if hosts.me == relay {
                let own = if is_root { self.input(data, len) } else { self.output(data, len) };
                let mut previous = None;
                for segment in segments {
                    relay_segment(own.ptr, previous.replace(segment.clone()), Some(segment));
                    self.show([&own]);
                }
                relay_segment(own.ptr, previous, None);
                dest.filter(|_| is_root).inspect(|&dest| place(dest, source, len));
                self.sync_host();
            } else {
                for segment in segments {
                    self.post(0, |_| {});
                    copy::bytes(data.add(segment.start), self.shown::<1>(relay)[0].add(segment.start), segment.len());
                }
                self.sync_host();
            }
        }
    }
}
