//! A block of its own length from every member to every member. Receivers learn the lengths from the senders.

use bytemuck::{Pod, Zeroable};

use super::alltoall::alltoall;
use super::call::Call;
use super::exchange::{Landing, exchange_with_other_hosts, receive_message, send_message};
use crate::data::buffer::{Dst, Src};
use crate::memory::space::Scratch;

/// What a sender tells a receiver first.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Notice {
    len: usize,
    /// Where a neighbour reads the block: in the sender's segment, or in its post.
    offset: usize,
}

/// In a notice's offset: only the first piece of the block is there, and each later round puts the next in its place.
const IN_PIECES: usize = 1 << 63;
/// A notice that travels alone is only a length.
const LENGTH: usize = size_of::<usize>();

/// A post starts with whether it holds the blocks themselves, and then has a notice for each member.
fn notices_len(members: usize) -> usize {
    size_of::<usize>() + members * size_of::<Notice>()
}

/// Sends `block_for(i)` to member `i`. After that call, `landing(i, len)` is asked once for a place for that member's
/// block. With none, the block is dropped.
#[inline]
pub fn alltoallv<'a>(
    call: &Call,
    block_for: impl Fn(usize) -> Src<'a>,
    mut landing: impl FnMut(usize, usize) -> Option<Dst<'a>>,
) {
    if call.hosts().count() == 1 && call.size() > 1 && notices_len(call.size()) <= call.post_len() {
        on_board(call, block_for, landing);
    } else {
        after_notices(call, &Vec::from_iter((0..call.size()).map(block_for)), &mut landing);
    }
}

/// On one host. It takes one step if every member's blocks fit in its post, and else two.
fn on_board<'a>(
    call: &Call,
    block_for: impl Fn(usize) -> Src<'a>,
    mut landing: impl FnMut(usize, usize) -> Option<Dst<'a>>,
) {
    let (me, room, mut end) = (call.team.rank, call.post_len(), notices_len(call.size()));
    let (own, others) = (block_for(me), || call.locals_from_me().skip(1));
    let fits = others().fold(end, |total, rank| total.saturating_add(block_for(rank).len())) <= room;
    let mut shown = Shown::new(call);
    call.post(room, |post| {
        post.write(usize::from(fits));
        for (rank, block) in others().map(|rank| (rank, block_for(rank))) {
            let offset = if fits { end } else { shown.show(block) };
            if fits {
                post.part(end, block.len()).copy_from(block);
                end += block.len();
            }
            post.part(notices_len(rank), size_of::<Notice>()).write(Notice { len: block.len(), offset });
        }
    });
    let mut all_fit = fits;
    if let Some(to) = landing(me, own.len()) {
        to.copy_from(own);
    }
    for member in others() {
        let post = call.posted(member, room);
        let (fits, notice) =
            (post.read::<usize>() != 0, post.part(notices_len(me), size_of::<Notice>()).read::<Notice>());
        match landing(member, notice.len) {
            Some(to) if fits => to.copy_from(post.part(notice.offset, notice.len)),
            Some(to) => shown.read(member, notice, to),
            None => {}
        }
        all_fit &= fits;
    }
    if !all_fit {
        shown.finish();
    }
}

#[inline(never)]
fn after_notices<'a>(call: &Call, sent: &[Src<'a>], landing: &mut dyn FnMut(usize, usize) -> Option<Dst<'a>>) {
    call.log_algorithm("an exchange of lengths before the blocks");
    let (hosts, me, mut shown) = (call.hosts(), call.team.rank, Shown::new(call));
    let neighbours = || call.locals_from_me().skip(1).map(|member| (member, hosts.locals[member].rank));
    let mut outgoing = Vec::from_iter(sent.iter().map(|block| Notice { len: block.len(), offset: 0 }));
    neighbours().for_each(|(_, rank)| outgoing[rank].offset = shown.show(sent[rank]));
    let mut incoming = outgoing.clone();
    let (longest_rider, messages) = if call.size() > 1 && hosts.count() == call.size() {
        notify_directly(call, &mut incoming, sent)
    } else {
        alltoall(call, Dst::of(&mut incoming), Src::of(&outgoing), size_of::<Notice>());
        (0, Vec::new())
    };
    let places = Vec::from_iter((0..call.size()).map(|rank| landing(rank, incoming[rank].len)));
    if hosts.count() > 1 {
        let receive = |rank: usize, len| places[rank].map_or(Landing::Nowhere(len), |to| Landing::At(to.part(0, len)));
        exchange_with_other_hosts(
            call,
            &|rank| Some(sent[rank]).filter(|block| block.len() > longest_rider),
            &|rank| (incoming[rank].len > longest_rider).then(|| receive(rank, incoming[rank].len)),
        );
    }
    let riders = messages.iter().map(|(rank, message)| (*rank, Src::of(&message[LENGTH..])));
    for (rank, block) in riders.chain([(me, sent[me])]) {
        if let Some(to) = places[rank] {
            to.copy_from(block);
        }
    }
    for (member, rank) in neighbours() {
        if let Some(to) = places[rank] {
            shown.read(member, incoming[rank], to);
        }
    }
    shown.finish();
}

/// With one member on each host, each notice is a message of its own, and a short block rides in it. Returns the longest
/// block that does, and the messages by sender.
fn notify_directly(call: &Call, incoming: &mut [Notice], sent: &[Src]) -> (usize, Vec<(usize, Vec<u8>)>) {
    let others = || (1..call.size()).map(|distance| (call.team.rank + distance) % call.size());
    let longest_rider = call.team.runtime.net.as_ref().expect("the hosts have a network").max_data() - LENGTH;
    let mut message = Vec::new();
    for rank in others() {
        let rider = if sent[rank].len() <= longest_rider { sent[rank] } else { Src::EMPTY };
        message.resize(LENGTH + rider.len(), 0u8);
        Dst::of(&mut message).write(sent[rank].len());
        Dst::of(&mut message[LENGTH..]).copy_from(rider);
        send_message(call, rank, Src::of(&message));
    }
    let messages = Vec::from_iter(others().rev().map(|rank| (rank, receive_message(call, rank))));
    messages.iter().for_each(|(rank, message)| incoming[*rank].len = Src::of(message).read());
    (longest_rider, messages)
}

/// The blocks that pass between the members of a host outside their posts. One that neighbours cannot reach is copied
/// to a stage, and if it is long in several rounds.
struct Shown<'a> {
    call: Call<'a>,
    staged: Vec<(Scratch, Src<'a>)>,
    /// The sender's stage and the place of each block that this member receives in pieces.
    unfinished: Vec<(Src<'a>, Dst<'a>)>,
}

impl<'a> Shown<'a> {
    #[inline(always)]
    fn new(call: &Call<'a>) -> Self {
        Self { call: *call, staged: Vec::new(), unfinished: Vec::new() }
    }

    fn piece_len(&self) -> usize {
        self.call.piece_len().div_ceil(self.call.hosts().locals.len())
    }

    /// Returns the offset for the block's notice.
    #[inline]
    fn show(&mut self, block: Src<'a>) -> usize {
        self.call.reachable(block).unwrap_or_else(|| {
            let first = block.piece(0, self.piece_len());
            let stage = self.call.spare(first.len());
            stage.dst().copy_from(first);
            let offset = stage.offset() | if first.len() < block.len() { IN_PIECES } else { 0 };
            self.staged.push((stage, block));
            offset
        })
    }

    /// Copies a neighbour's block, or its first piece, to a place for all of it.
    #[inline]
    fn read(&mut self, member: usize, Notice { len, offset }: Notice, to: Dst<'a>) {
        let shown_len = if offset & IN_PIECES == 0 { len } else { self.piece_len() };
        let from = self.call.buffer_at(member, offset & !IN_PIECES, shown_len).src();
        to.copy_from(from);
        if shown_len < len {
            self.unfinished.push((from, to.part(0, len)));
        }
    }

    /// Takes the step after which nobody reads the first pieces, and then as many rounds as any member's blocks need.
    fn finish(self) {
        let own = [self.staged.iter().map(|(_, block)| block.len()).max().unwrap_or(0)];
        let longest = self.call.post_and_read_all(Src::of(&own), true).map(Src::read::<usize>).max().unwrap_or(0);
        if longest == 0 {
            return;
        }
        let piece = self.piece_len();
        for start in (piece..longest).step_by(piece) {
            self.staged.iter().for_each(|(stage, block)| stage.dst().copy_from(block.piece(start, piece)));
            self.call.sync_host();
            for (stage, to) in self.unfinished.iter().map(|&(stage, to)| (stage, to.piece(start, piece))) {
                to.copy_from(stage.part(0, to.len()));
            }
            self.call.sync_host();
        }
    }
}
