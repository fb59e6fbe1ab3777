//! A block of its own length from every member to every member. Receivers learn the lengths from the senders.

use std::ops::Range;

use super::Operation;
use super::call::{Call, place};
use super::exchange::Message;
use crate::{Routine, Team, copy};

/// A block was longer than the room for it, and was dropped. All others have arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("member {from} sent {len} bytes, but this PE gave room for {room}: make the counts agree")]
pub struct BlockTooLong {
    pub from: i32,
    pub len: usize,
    pub room: usize,
}

/// What a sender tells a receiver first.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Notice {
    len: usize,
    /// Where a neighbour reads the block, in the sender's segment.
    offset: usize,
}

/// A notice that travels alone is only a length.
const LENGTH: usize = size_of::<usize>();

impl Team {
    /// The bytes `sent[i]` of `source` go to member `i`. Its block lands at the start of `received[i]` in `dest`, and
    /// that range shrinks to what has arrived. Both slices have an entry for each member.
    pub unsafe fn alltoallv(
        &self,
        routine: Routine,
        dest: *mut u8,
        received: &mut [Range<usize>],
        source: *const u8,
        sent: &[Range<usize>],
    ) -> Result<(), BlockTooLong> {
        let (call, members) = (Call::new(self, routine, Operation::alltoallv(0)), self.members.len());
        assert!(received.len() == members && sent.len() == members, "there is a range for each member");
        // SAFETY: the caller's promise.
        if let Some(result) = unsafe { call.alltoallv_on_board(dest, received, source, sent) } {
            return result;
        }
        let block = |rank: usize| source.wrapping_add(sent[rank].start);
        let neighbours = || call.locals_from_me().skip(1).map(|member| &self.hosts.locals[member]);
        let mut notices = vec![Notice::default(); 2 * members];
        let (outgoing, incoming) = notices.split_at_mut(members);
        outgoing.iter_mut().zip(sent).for_each(|(notice, bytes)| notice.len = bytes.len());
        // SAFETY: the caller vouches for the ranges, and none grows. Neighbours' blocks stay until the closing sync.
        unsafe {
            let show = |rank: usize| {
                let shown = call.input(block(rank), sent[rank].len());
                outgoing[rank].offset = shown.offset;
                shown
            };
            let _shown: Vec<_> = neighbours().map(|local| local.rank).map(show).collect();
            let (longest_rider, letters) = if members > 1 && self.hosts.count() == members {
                call.notify_directly(incoming, source, sent)
            } else {
                self.alltoall(routine, incoming.as_mut_ptr().cast(), outgoing.as_ptr().cast(), size_of::<Notice>());
                (0, Vec::new())
            };

            let (result, longest_dropped) = admit(received, |rank| incoming[rank].len);
            let landing = |rank: usize| dest.wrapping_add(received[rank].start);
            if self.hosts.count() > 1 {
                let bin = result.is_err().then(|| call.spare(longest_dropped));
                let message =
                    |rank, base: *const u8, len| (len > longest_rider).then(|| Message::new(rank, base, 0..len));
                call.exchange_with_other_hosts(&|rank| message(rank, block(rank), sent[rank].len()), &|rank| {
                    let bin = bin.as_ref().filter(|_| received[rank].is_empty());
                    message(rank, bin.map_or(landing(rank), |bin| bin.ptr), incoming[rank].len)
                });
            }
            for (rank, letter) in letters.iter().filter(|(rank, _)| incoming[*rank].len <= longest_rider) {
                place(landing(*rank), letter[LENGTH..].as_ptr(), received[*rank].len());
            }
            place(landing(self.rank), block(self.rank), received[self.rank].len());
            for local in neighbours() {
                let theirs = self.runtime.space.address(local.slot, incoming[local.rank].offset);
                place(landing(local.rank), theirs, received[local.rank].len());
            }
            call.sync_host();
            result
        }
    }
}

/// Shrinks each range to the length of its block, or to nothing if that is too long. Also returns the longest such.
fn admit(received: &mut [Range<usize>], len_of: impl Fn(usize) -> usize) -> (Result<(), BlockTooLong>, usize) {
    let (mut result, mut longest_dropped) = (Ok(()), 0);
    for (rank, room) in received.iter_mut().enumerate() {
        let len = len_of(rank);
        let fits = len <= room.len();
        if !fits {
            result = result.and(Err(BlockTooLong { from: rank as i32, len, room: room.len() }));
            longest_dropped = longest_dropped.max(len);
        }
        room.end = room.start + if fits { len } else { 0 };
    }
    (result, longest_dropped)
}

impl Call<'_> {
    /// On one host, does it all in one step if every member's blocks fit in a post. A post starts with the edges of its
    /// blocks, or with 0 if they do not fit.
    unsafe fn alltoallv_on_board(
        &self,
        dest: *mut u8,
        received: &mut [Range<usize>],
        source: *const u8,
        sent: &[Range<usize>],
    ) -> Option<Result<(), BlockTooLong>> {
        let (me, members) = (self.team.rank, sent.len());
        let room = self.team.board.as_ref().filter(|_| self.hosts().count() == 1)?.body;
        let table = size_of::<u32>() * (members + 1);
        let others = || self.locals_from_me().skip(1);
        let fits = others().fold(table, |total, rank| total.saturating_add(sent[rank].len())) <= room;
        // SAFETY: a post is aligned and has `room`, and the caller vouches for the ranges, of which none grows.
        unsafe {
            self.post(room, |post| {
                let (edges, mut at) = (post.cast::<u32>(), table);
                edges.write(if fits { table as u32 } else { 0 });
                for (rank, bytes) in sent.iter().enumerate().filter(|_| fits) {
                    let len = if rank == me { 0 } else { bytes.len() };
                    copy::bytes(post.add(at), source.wrapping_add(bytes.start), len);
                    at += len;
                    edges.add(rank + 1).write(at as u32);
                }
            });
            let edge = |member: usize, index: usize| self.posted(member, room).cast::<u32>().add(index).read() as usize;
            if !fits || others().any(|member| edge(member, 0) == 0) {
                return None;
            }
            let block = |member: usize| match member == me {
                true => (source.wrapping_add(sent[me].start), sent[me].len()),
                false => (self.posted(member, room).add(edge(member, me)), edge(member, me + 1) - edge(member, me)),
            };
            let (result, _) = admit(received, |member| block(member).1);
            for (member, bytes) in received.iter().enumerate() {
                place(dest.wrapping_add(bytes.start), block(member).0, bytes.len());
            }
            Some(result)
        }
    }

    /// With one member on each host, each notice is a letter of its own, and a short block rides in it. Returns the
    /// longest block that does, and the letters by sender.
    unsafe fn notify_directly(
        &self,
        incoming: &mut [Notice],
        source: *const u8,
        sent: &[Range<usize>],
    ) -> (usize, Vec<(usize, Vec<u8>)>) {
        let (team, members) = (self.team, self.team.members.len());
        let others = || (1..members).map(|distance| (team.rank + distance) % members);
        let longest_rider = team.runtime.net.as_ref().expect("the hosts have a network").most_data() - LENGTH;
        let mut letter = Vec::new();
        for rank in others() {
            let len = sent[rank].len();
            let rider = if len <= longest_rider { len } else { 0 };
            letter.resize(LENGTH + rider, 0);
            letter[..LENGTH].copy_from_slice(&len.to_ne_bytes());
            // SAFETY: the caller vouches for the block, and the letter has room for it.
            unsafe {
                copy::bytes(letter[LENGTH..].as_mut_ptr(), source.wrapping_add(sent[rank].start), rider);
                team.peer(self.routine, rank).mail(team.id, self.operation.0, letter.as_ptr(), letter.len());
            }
        }
        let letters: Vec<_> = others().rev().map(|rank| (rank, self.letter(rank, team.id).data)).collect();
        incoming[team.rank].len = sent[team.rank].len();
        letters.iter().for_each(|(rank, letter)| incoming[*rank].len = bytemuck::pod_read_unaligned(&letter[..LENGTH]));
        (longest_rider, letters)
    }
}
