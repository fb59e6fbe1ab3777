//! A block of its own length from every member to every member. Receivers learn the lengths from the senders.

use std::ops::Range;

use smallvec::SmallVec;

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
    /// Where a neighbour reads the block: in the sender's segment, or in its post.
    offset: usize,
}

/// A notice that travels alone is only a length.
const LENGTH: usize = size_of::<usize>();

/// A post starts with whether it holds the blocks themselves, and then has a notice for each member.
fn notices_len(members: usize) -> usize {
    size_of::<usize>() + members * size_of::<Notice>()
}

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
        if self.hosts.count() == 1 && self.board.as_ref().is_some_and(|board| notices_len(members) <= board.body) {
            // SAFETY: the caller's promise.
            return unsafe { call.alltoallv_on_board(dest, received, source, sent) };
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

            let dropped: Vec<_> =
                (0..members).filter_map(|rank| admit(&mut received[rank], rank, incoming[rank].len).err()).collect();
            let landing = |rank: usize| dest.wrapping_add(received[rank].start);
            if self.hosts.count() > 1 {
                let bin = dropped.iter().map(|block| block.len).max().map(|longest| call.spare(longest));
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
            dropped.first().copied().map_or(Ok(()), Err)
        }
    }
}

/// Shrinks the room for a member's block to its length, or to nothing if that is too long.
#[inline]
fn admit(room: &mut Range<usize>, from: usize, len: usize) -> Result<(), BlockTooLong> {
    let result =
        if len <= room.len() { Ok(()) } else { Err(BlockTooLong { from: from as i32, len, room: room.len() }) };
    room.end = room.start + if result.is_ok() { len } else { 0 };
    result
}

impl Call<'_> {
    /// On one host. It takes one step if every member's blocks fit in its post, and else two.
    unsafe fn alltoallv_on_board(
        &self,
        dest: *mut u8,
        received: &mut [Range<usize>],
        source: *const u8,
        sent: &[Range<usize>],
    ) -> Result<(), BlockTooLong> {
        let (me, mut end) = (self.team.rank, notices_len(sent.len()));
        let room = self.team.board.as_ref().expect("the host has other members").body;
        let others = || self.locals_from_me().skip(1);
        let fits = others().fold(end, |total, rank| total.saturating_add(sent[rank].len())) <= room;
        let notice = |post: *const u8, rank: usize| post.wrapping_add(notices_len(rank)).cast::<Notice>().cast_mut();
        let mut shown = SmallVec::<[_; 4]>::new();
        // SAFETY: a post is aligned and has `room`, and the caller vouches for the ranges, of which none grows. Blocks
        // that are not in posts stay until the closing sync.
        unsafe {
            self.post(room, |post| {
                post.cast::<bool>().write(fits);
                for rank in others() {
                    let (block, len) = (source.wrapping_add(sent[rank].start), sent[rank].len());
                    let offset = if fits {
                        copy::bytes(post.add(end), block, len);
                        end += len;
                        end - len
                    } else {
                        shown.push(self.input(block, len));
                        shown[shown.len() - 1].offset
                    };
                    notice(post, rank).write(Notice { len, offset });
                }
            });
            let (mut result, mut all_fit) = (Ok(()), fits);
            for member in self.locals_from_me() {
                let (mut block, mut len) = (source.wrapping_add(sent[me].start), sent[me].len());
                if member != me {
                    let post = self.posted(member, room);
                    let (fits, notice) = (post.cast::<bool>().read(), notice(post, me).read());
                    block = if fits { post.add(notice.offset) } else { self.address_at(member, notice.offset) };
                    (len, all_fit) = (notice.len, all_fit && fits);
                }
                result = result.and(admit(&mut received[member], member, len));
                place(dest.wrapping_add(received[member].start), block, received[member].len());
            }
            if !all_fit {
                self.sync_host();
            }
            result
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
