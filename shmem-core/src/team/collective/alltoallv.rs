//! A block of its own length from every member to every member. Receivers learn the lengths from the senders.

use smallvec::SmallVec;

use super::buffer::Reachable;
use super::call::{Call, place};
use super::exchange::Message;
use super::{Element, Operation};
use crate::data::copy;
use crate::{Routine, Team};

/// Its start and its length.
type Block = (*const u8, usize);

/// What a sender tells a receiver first.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Notice {
    len: usize,
    /// Where a neighbour reads the block: in the sender's segment, or in its post.
    offset: usize,
}

/// In a notice's offset: only the first piece of the block is there, and each later round puts the next in its place.
const IN_PIECES: usize = 1 << 63;

/// The blocks that pass between the members of a host outside their posts. One that neighbours cannot reach is copied
/// to a stage, and if it is long in several rounds.
struct Shown<'a> {
    call: &'a Call<'a>,
    staged: SmallVec<[(Reachable, Block); 4]>,
    /// The stage, the place and the length of each block that this member receives in pieces.
    unfinished: Vec<(*const u8, *mut u8, usize)>,
}

impl<'a> Shown<'a> {
    #[inline(always)]
    fn new(call: &'a Call<'a>) -> Self {
        Self { call, staged: SmallVec::new(), unfinished: Vec::new() }
    }

    fn piece_len(&self) -> usize {
        self.call.piece_len().div_ceil(self.call.hosts().locals.len())
    }

    /// Returns the offset for the block's notice.
    #[inline]
    unsafe fn show(&mut self, (block, len): Block) -> usize {
        if let Some(reachable) = self.call.in_place(block, len) {
            return reachable.offset;
        }
        // SAFETY: the caller vouches for the block.
        let stage = unsafe { self.call.input(block, len.min(self.piece_len())) };
        let offset = stage.offset | if len > self.piece_len() { IN_PIECES } else { 0 };
        self.staged.push((stage, (block, len)));
        offset
    }

    /// Copies a neighbour's block, or its first piece, to a place for all of it.
    #[inline]
    unsafe fn read(&mut self, member: usize, Notice { mut len, offset }: Notice, to: *mut u8) {
        let from = self.call.address_at(member, offset & !IN_PIECES);
        if offset & IN_PIECES != 0 {
            self.unfinished.push((from, to, len));
            len = self.piece_len();
        }
        // SAFETY: the neighbour shows this much until `finish`, and the caller vouches for the place.
        unsafe { place(to, from, len) };
    }

    /// Takes the step after which nobody reads the first pieces, and then as many rounds as any member's blocks need.
    unsafe fn finish(self) {
        if self.call.team.board.is_none() {
            return;
        }
        let own = self.staged.iter().map(|(_, (_, len))| *len).max().unwrap_or(0);
        // SAFETY: every member posts one aligned word. A piece lies in its block and fits its stage, and a step parts
        // each filling of the stages from their reading.
        unsafe {
            self.call.post(8, |slot| slot.cast::<usize>().write(own));
            let longest_of = |member| self.call.posted(member, 8).cast::<usize>().read();
            let longest = self.call.locals_from_me().map(longest_of).max().unwrap_or(0);
            if longest == 0 {
                return;
            }
            let piece = self.piece_len();
            for start in (piece..longest).step_by(piece) {
                for (stage, (block, len)) in self.staged.iter().filter(|(_, (_, len))| start < *len) {
                    copy::bytes(stage.ptr, block.add(start), piece.min(len - start));
                }
                self.call.sync_host();
                for &(stage, to, len) in self.unfinished.iter().filter(|&&(.., len)| start < len) {
                    copy::bytes(to.add(start), stage, piece.min(len - start));
                }
                self.call.sync_host();
            }
        }
    }
}

/// A notice that travels alone is only a length.
const LENGTH: usize = size_of::<usize>();

/// A post starts with whether it holds the blocks themselves, and then has a notice for each member.
fn notices_len(members: usize) -> usize {
    size_of::<usize>() + members * size_of::<Notice>()
}

impl Team {
    /// Sends `block_for(i)` to member `i`. After that call, `landing(i, len)` is asked once for a place for that
    /// member's block. With none, the block is dropped.
    #[inline]
    pub unsafe fn alltoallv(
        &self,
        routine: Routine,
        element: Element,
        block_for: impl Fn(usize) -> Block,
        mut landing: impl FnMut(usize, usize) -> Option<*mut u8>,
    ) {
        let (call, members) = (Call::new(self, routine, Operation::alltoallv(0).of(element)), self.members.len());
        // SAFETY: the caller's promise.
        unsafe {
            if self.hosts.count() == 1 && self.board.as_ref().is_some_and(|board| notices_len(members) <= board.body) {
                call.alltoallv_on_board(block_for, landing);
            } else {
                call.alltoallv_after_notices(&Vec::from_iter((0..members).map(block_for)), &mut landing);
            }
        }
    }
}

impl Call<'_> {
    /// On one host. It takes one step if every member's blocks fit in its post, and else two.
    unsafe fn alltoallv_on_board(
        &self,
        block_for: impl Fn(usize) -> Block,
        mut landing: impl FnMut(usize, usize) -> Option<*mut u8>,
    ) {
        let (me, mut end) = (self.team.rank, notices_len(self.team.members.len()));
        let room = self.team.board.as_ref().expect("the host has other members").body;
        let (own, others) = (block_for(me), || self.locals_from_me().skip(1));
        let fits = others().fold(end, |total, rank| total.saturating_add(block_for(rank).1)) <= room;
        let notice = |post: *const u8, rank: usize| post.wrapping_add(notices_len(rank)).cast::<Notice>().cast_mut();
        let mut shown = Shown::new(self);
        // SAFETY: a post is aligned and has `room`, and the caller vouches for the blocks and their places. Blocks that
        // are not in posts stay until the closing sync.
        unsafe {
            self.post(room, |post| {
                post.cast::<bool>().write(fits);
                for rank in others() {
                    let (block, len) = block_for(rank);
                    let offset = if fits {
                        copy::bytes(post.add(end), block, len);
                        end += len;
                        end - len
                    } else {
                        shown.show((block, len))
                    };
                    notice(post, rank).write(Notice { len, offset });
                }
            });
            let mut all_fit = fits;
            landing(me, own.1).inspect(|&to| place(to, own.0, own.1));
            for member in others() {
                let post = self.posted(member, room);
                let (fits, notice) = (post.cast::<bool>().read(), notice(post, me).read());
                match landing(member, notice.len) {
                    Some(to) if fits => place(to, post.add(notice.offset), notice.len),
                    Some(to) => shown.read(member, notice, to),
                    None => {}
                }
                all_fit &= fits;
            }
            if !all_fit {
                shown.finish();
            }
        }
    }

    #[inline(never)]
    unsafe fn alltoallv_after_notices(&self, sent: &[Block], landing: &mut dyn FnMut(usize, usize) -> Option<*mut u8>) {
        let (team, hosts, members) = (self.team, self.hosts(), sent.len());
        let neighbours = || self.locals_from_me().skip(1).map(|member| (member, hosts.locals[member].rank));
        let mut notices = vec![Notice::default(); 2 * members];
        let (outgoing, incoming) = notices.split_at_mut(members);
        outgoing.iter_mut().zip(sent).for_each(|(notice, &(_, len))| notice.len = len);
        // SAFETY: the caller vouches for the blocks and their places. Neighbours' blocks stay until the closing sync.
        unsafe {
            let mut shown = Shown::new(self);
            neighbours().for_each(|(_, rank)| outgoing[rank].offset = shown.show(sent[rank]));
            let (longest_rider, letters) = if members > 1 && hosts.count() == members {
                self.notify_directly(incoming, sent)
            } else {
                self.alltoall(incoming.as_mut_ptr().cast(), outgoing.as_ptr().cast(), size_of::<Notice>());
                (0, Vec::new())
            };

            let places = Vec::from_iter((0..members).map(|rank| landing(rank, incoming[rank].len)));
            if hosts.count() > 1 {
                let message =
                    |rank, (base, len): Block| (len > longest_rider).then(|| Message::new(rank, base, 0..len));
                self.exchange_with_other_hosts(&|rank| message(rank, sent[rank]), &|rank| {
                    message(rank, (places[rank].unwrap_or_default(), incoming[rank].len))
                });
            }
            let store = |rank: usize, from| _ = places[rank].inspect(|&to| place(to, from, incoming[rank].len));
            for (rank, letter) in letters.iter().filter(|(rank, _)| incoming[*rank].len <= longest_rider) {
                store(*rank, letter[LENGTH..].as_ptr());
            }
            store(team.rank, sent[team.rank].0);
            for (member, rank) in neighbours() {
                if let Some(to) = places[rank] {
                    shown.read(member, incoming[rank], to);
                }
            }
            shown.finish();
        }
    }

    /// With one member on each host, each notice is a letter of its own, and a short block rides in it. Returns the
    /// longest block that does, and the letters by sender.
    unsafe fn notify_directly(&self, incoming: &mut [Notice], sent: &[Block]) -> (usize, Vec<(usize, Vec<u8>)>) {
        let (team, members) = (self.team, self.team.members.len());
        let others = || (1..members).map(|distance| (team.rank + distance) % members);
        let longest_rider = team.runtime.net.as_ref().expect("the hosts have a network").most_data() - LENGTH;
        let mut letter = Vec::new();
        for rank in others() {
            let (block, len) = sent[rank];
            let rider = if len <= longest_rider { len } else { 0 };
            letter.resize(LENGTH + rider, 0);
            letter[..LENGTH].copy_from_slice(&len.to_ne_bytes());
            // SAFETY: the caller vouches for the block, and the letter has room for it.
            unsafe {
                copy::bytes(letter[LENGTH..].as_mut_ptr(), block, rider);
                self.mail(rank, team.id, 0, letter.as_ptr(), letter.len());
            }
        }
        let letters: Vec<_> = others().rev().map(|rank| (rank, self.letter(rank, team.id).data)).collect();
        incoming[team.rank].len = sent[team.rank].1;
        letters.iter().for_each(|(rank, letter)| incoming[*rank].len = bytemuck::pod_read_unaligned(&letter[..LENGTH]));
        (longest_rider, letters)
    }
}
