//! One collective call in progress, and its steps on the host's board.

use super::Operation;
use super::buffer::Reachable;
use crate::data::copy;
use crate::team::{Board, Disagreement, Hosts};
use crate::{Operator, Routine, Team};

/// The bounds of [`Call::piece_len`]. The longest is enough for a pipeline of segments between hosts.
const SHORTEST_PIECE: usize = 256 << 10;
const LONGEST_PIECE: usize = 8 << 20;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub team: &'a Team,
    pub routine: Routine,
    /// The packed [`Operation`].
    pub word: u64,
}

/// Data that a member has put before the others on its host. See [`Call::offer`].
pub struct Offer {
    own: *const u8,
    /// The length that is on the board, if the data itself is.
    inline: Option<usize>,
    _shown: Option<Reachable>,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(team: &'a Team, routine: Routine, operation: Operation) -> Self {
        match team.label.get() {
            None => Self::enter(team, routine, operation),
            Some(label) => Self::enter(team, routine, label),
        }
    }

    #[inline(always)]
    fn enter(team: &'a Team, routine: Routine, operation: Operation) -> Self {
        let (word, is_exact) = operation.pack();
        if !is_exact {
            Self::compare_detail(team, routine, operation.pack_detail_alone());
        }
        Self::logged(team, routine, word)
    }

    /// A barrier of its own costs little beside a length that does not fit the word.
    #[cold]
    fn compare_detail(team: &'a Team, routine: Routine, word: u64) {
        Self::logged(team, routine, word).sync_team();
    }

    #[inline(always)]
    fn logged(team: &'a Team, routine: Routine, word: u64) -> Self {
        if team.hosts.count() > 1 {
            team.stamp.set(team.log.enter(routine, word));
        }
        Self { team, routine, word }
    }

    /// The most of a buffer that is copied to working space at a time. It is the same on every PE.
    #[inline]
    pub fn piece_len(&self) -> usize {
        (self.team.runtime.space.layout.scratch / 64).clamp(SHORTEST_PIECE, LONGEST_PIECE)
    }

    /// Whether `len` bytes are too many for one piece.
    #[inline(always)]
    pub fn needs_pieces(&self, len: usize) -> bool {
        len > SHORTEST_PIECE && len > self.piece_len()
    }

    /// Whether any member says so.
    #[inline(never)]
    pub fn anyone(&self, says: bool) -> bool {
        let mut vote = u64::from(says);
        // SAFETY: the vote is one element.
        unsafe { self.reduce((&raw mut vote).cast(), (&raw const vote).cast(), 1, Operator::max::<u64>()) };
        vote != 0
    }

    #[inline(always)]
    pub fn hosts(&self) -> &'a Hosts {
        &self.team.hosts
    }

    /// Ends the job, unless the member's other word pairs with ours. Then it returns true.
    #[inline(always)]
    fn excuse(&self, board: &Board, Disagreement { member, word }: Disagreement) -> bool {
        self.reconcile_post(board.word(), self.pe_of_local(member), word);
        true
    }

    fn pe_of_local(&self, member: usize) -> usize {
        self.team.members.pe(self.hosts().locals[member].rank)
    }

    /// Takes the next step on the board. This and the methods below do nothing for a member alone on its host.
    #[inline(always)]
    pub fn post(&self, len: usize, fill: impl FnOnce(*mut u8)) {
        let Some(board) = &self.team.board else { return };
        self.await_all();
        board.post(self.word, len, fill);
        if self.team.runtime.anyone_sleeps() {
            self.wake_locals();
        }
    }

    #[cold]
    fn wake_locals(&self) {
        self.hosts().locals.iter().for_each(|local| self.team.runtime.space.control(local.slot).wake());
    }

    /// Waits until every member on this host has posted the current step.
    #[inline(always)]
    pub fn await_all(&self) {
        let Some(board) = self.team.board.as_ref().filter(|board| !board.is_complete()) else { return };
        let all_posted = || board.missing(|other| self.excuse(board, other)).is_none();
        self.team.await_member(self.routine, Some(self.word), || self.pe_of_local(board.awaited()), all_posted);
    }

    /// Waits for a member's post in the current step, and returns its `len` bytes.
    #[inline(always)]
    pub fn posted(&self, member: usize, len: usize) -> *const u8 {
        let board = self.team.board.as_ref().expect("the host has other members");
        let has_posted = || {
            board.prefetch(member, len);
            board.has_posted(member).unwrap_or_else(|other| self.excuse(board, other))
        };
        self.team.await_member(self.routine, Some(self.word), || self.pe_of_local(member), has_posted);
        board.posted_data(member, len)
    }

    /// A barrier of the members on this host.
    #[inline(always)]
    pub fn sync_host(&self) {
        self.post(0, |_| {});
        self.await_all();
    }

    #[inline(always)]
    pub fn sync_team(&self) {
        self.sync_host();
        if self.hosts().count() > 1 {
            self.sync_hosts();
        }
    }

    /// Posts where some buffers are.
    #[inline]
    pub fn show<const N: usize>(&self, buffers: [&Reachable; N]) {
        // SAFETY: the slot is aligned, and has room.
        self.post(8 * N, |slot| unsafe { slot.cast::<[usize; N]>().write(buffers.map(|buffer| buffer.offset)) });
    }

    /// Waits for the buffers that a member shows in the current step.
    #[inline]
    pub fn shown<const N: usize>(&self, member: usize) -> [*mut u8; N] {
        // SAFETY: the member has posted `N` offsets.
        let offsets = unsafe { self.posted(member, 8 * N).cast::<[usize; N]>().read() };
        offsets.map(|offset| self.address_at(member, offset))
    }

    /// Where an offset in a member's segment lies in this process.
    #[inline]
    pub fn address_at(&self, member: usize, offset: usize) -> *mut u8 {
        self.team.runtime.space.address(self.hosts().locals[member].slot, offset)
    }

    /// Whether `len` bytes go in one post, or need none.
    #[inline(always)]
    pub fn fits_board(&self, len: usize) -> bool {
        self.team.board.as_ref().is_none_or(|board| len <= board.body)
    }

    /// Takes a step in which this member offers `len` bytes, and no member more than `most`. Little data is copied
    /// to the board. Much is read where it lies, and then `withdraw`, or any later step that all are known to have
    /// taken, must come before the offer is dropped.
    #[inline(always)]
    pub unsafe fn offer(&self, data: *const u8, len: usize, most: usize) -> Offer {
        let inline = self.fits_board(most).then_some(most);
        // SAFETY: the caller vouches for the data, and the slot has room for `most`.
        unsafe {
            let shown = inline.is_none().then(|| self.input(data, len));
            match &shown {
                Some(shown) => self.show([shown]),
                None => self.post(most, |slot| copy::bytes(slot, data, len)),
            }
            Offer { own: data, inline, _shown: shown }
        }
    }

    /// Waits for a member's offer.
    #[inline(always)]
    pub fn offered(&self, offer: &Offer, member: usize) -> *const u8 {
        match offer.inline {
            _ if self.team.board.is_none() => offer.own,
            Some(len) => self.posted(member, len),
            None => self.shown::<1>(member)[0],
        }
    }

    /// Waits for every member's offer, where none exceeds `BODY`.
    #[inline(always)]
    pub fn all_offered(&self, offer: &Offer) -> impl Iterator<Item = *const u8> {
        let (board, own, len) = (self.team.board.as_ref(), offer.own, offer.inline.expect("the offers are short"));
        match self.hosts().locals.len() {
            2 => _ = self.posted(1 - self.hosts().me, len),
            _ => self.await_all(),
        }
        (0..self.hosts().locals.len()).map(move |member| board.map_or(own, |board| board.posted_data(member, len)))
    }

    /// Waits, if need be, until nobody reads the offers.
    #[inline(always)]
    pub fn withdraw(&self, offer: Offer) {
        if offer.inline.is_none() {
            self.sync_host();
        }
    }

    /// Lets every member on this host `read` the `len` bytes that the member `from` has at `data`.
    #[inline(always)]
    pub unsafe fn publish(&self, from: usize, data: *const u8, len: usize, read: impl FnOnce(*const u8)) {
        let is_mine = self.hosts().me == from;
        // SAFETY: the caller's promise.
        let offer = unsafe { self.offer(data, if is_mine { len } else { 0 }, len) };
        read(if is_mine { data } else { self.offered(&offer, from) });
        self.withdraw(offer);
    }

    /// The local indexes of this host's members, from the caller's on, so that they do not all read one at once.
    #[inline]
    pub fn locals_from_me(&self) -> impl Iterator<Item = usize> {
        (self.hosts().me..self.hosts().locals.len()).chain(0..self.hosts().me)
    }
}

/// Copies unless the data is in place already.
#[inline(always)]
pub unsafe fn place(to: *mut u8, from: *const u8, len: usize) {
    if to.cast_const() != from {
        // SAFETY: the caller's promise.
        unsafe { copy::bytes(to, from, len) };
    }
}

/// The `index`th of `parts` nearly equal parts of `count` items. Parts are whole multiples of `unit` where they can be.
#[inline]
pub fn share(count: usize, unit: usize, index: usize, parts: usize) -> std::ops::Range<usize> {
    let edge = |index: usize| (count.div_ceil(unit) * index / parts * unit).min(count);
    edge(index)..edge(index + 1)
}
