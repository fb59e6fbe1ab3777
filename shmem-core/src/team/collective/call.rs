//! One collective call in progress, and how it passes data over the host's board.
//!
//! In a step, every member on the host *posts* and may then read what the others have posted. Short data travels in the
//! post itself. For more, a member *shows* where the data lies, and the others copy it from there; a further step then
//! tells the owner that they have finished.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use shmem_ofi::tracing;

use super::observed::Observed;
use super::staging::{self, Input, Output};
use super::{Signature, exchange, reduce};
use crate::data::buffer::{Dst, Src};
use crate::event::{self, Event};
use crate::memory::space::Scratch;
use crate::team::guard::OwnTeam;
use crate::topology::hosts::Hosts;
use crate::topology::levels::Levels;
use crate::tuning::{COLLECTIVE_PIECE, CORES_OF_A_CACHE, LARGE_PAYLOAD, PIECES_IN_SCRATCH};
use crate::{Operator, Routine};

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub team: OwnTeam<'a>,
    pub routine: Routine,
    /// The packed [`Signature`].
    word: u64,
}

/// Data that a member has put before the others on its host. See [`Call::offer`].
pub struct Offer<'a> {
    own: Src<'a>,
    /// The length of the longest member's.
    max_len: usize,
    /// `None` if the data is on the board.
    shown: Option<Input<'a>>,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub(in crate::team) fn new(team: OwnTeam<'a>, routine: Routine, signature: Signature) -> Self {
        let (word, is_exact) = signature.pack();
        if !is_exact {
            Self::compare_detail(team, routine, signature.pack_detail_alone());
        }
        Self::logged(team, routine, word)
    }

    /// For an operation of the team's queue. The tools have seen its start, on the program's thread.
    pub(in crate::team) fn queued(team: OwnTeam<'a>, routine: Routine, signature: Signature) -> Self {
        let logged = |word| {
            Self::log(team, routine, word);
            Self { team, routine, word }
        };
        let (word, is_exact) = signature.pack();
        if !is_exact {
            logged(signature.pack_detail_alone()).sync_team();
        }
        logged(word)
    }

    /// A barrier of its own costs little beside a length that does not fit the word.
    #[cold]
    fn compare_detail(team: OwnTeam<'a>, routine: Routine, word: u64) {
        Self::logged(team, routine, word).sync_team();
    }

    #[inline(always)]
    fn logged(team: OwnTeam<'a>, routine: Routine, word: u64) -> Self {
        if team.notes_calls.load(Relaxed) {
            Self::note(team, routine, word);
        }
        Self { team, routine, word }
    }

    #[inline(never)]
    fn note(team: OwnTeam, routine: Routine, word: u64) {
        team.complete_queue(routine);
        if event::is_on() {
            let (team, bytes) = (&Observed { team, routine }, Signature::unpack(word).bytes());
            event::offer(routine, &Event::Collective { team, signature: word, bytes });
        }
        Self::log(team, routine, word);
    }

    #[inline]
    fn log(team: OwnTeam, routine: Routine, word: u64) {
        if team.hosts.count() > 1 {
            team.log.enter(routine, word);
        }
    }

    /// Shows in the debugging log the first time that the team uses an algorithm. The short calls within a host are all
    /// one step on the board, and do not pay for this.
    #[inline]
    pub fn log_algorithm(&self, algorithm: &'static str) {
        if tracing::enabled!(tracing::Level::DEBUG) && self.team.log.is_first_use(algorithm) {
            let (members, hosts, routine) = (self.size(), self.hosts().count(), self.routine);
            tracing::debug!(members, hosts, "{routine} uses {algorithm}");
        }
    }

    #[inline(always)]
    pub fn word(&self) -> u64 {
        self.word
    }

    #[inline(always)]
    pub fn hosts(&self) -> &'a Hosts {
        &self.team.get().hosts
    }

    /// The number of members.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.team.members.len()
    }

    /// The local indexes of this host's members, from the caller's on, so that they do not all read one at once.
    #[inline]
    pub fn locals_from_me(&self) -> impl Iterator<Item = usize> + use<> {
        (self.hosts().me..self.hosts().locals.len()).chain(0..self.hosts().me)
    }

    /// The most of a buffer that is copied to working space at a time. It is the same on every PE.
    #[inline]
    pub fn piece_len(&self) -> usize {
        (self.team.runtime.space.layout.scratch / PIECES_IN_SCRATCH).clamp(COLLECTIVE_PIECE.start, COLLECTIVE_PIECE.end)
    }

    /// Whether `len` bytes are too many for one piece.
    #[inline(always)]
    pub fn needs_pieces(&self, len: usize) -> bool {
        len > COLLECTIVE_PIECE.start && len > self.piece_len()
    }

    /// Working space.
    pub fn spare(&self, len: usize) -> Scratch {
        self.team.runtime.space.scratch(self.routine, len)
    }

    #[inline]
    pub fn reachable(&self, buffer: Src) -> Option<usize> {
        staging::reachable(self.team.runtime.space, buffer)
    }

    #[inline]
    pub fn input<'b>(&self, buffer: Src<'b>) -> Input<'b> {
        Input::new(self.routine, self.team.runtime.space, buffer)
    }

    #[inline]
    pub fn output<'b>(&self, buffer: Dst<'b>) -> Output<'b> {
        Output::new(self.routine, self.team.runtime.space, buffer)
    }

    /// The levels, if every step on the board goes through them.
    #[inline(always)]
    pub fn board_levels(&self) -> Option<&'a Levels> {
        self.team.seat().filter(|seat| seat.has_levels()).and_then(|_| self.hosts().levels.as_deref())
    }

    /// The levels, if a payload of `len` bytes is large enough to follow them on any board.
    #[inline]
    pub fn large_levels(&self, len: usize) -> Option<&'a Levels> {
        self.hosts().levels.as_deref().filter(|_| len >= LARGE_PAYLOAD)
    }

    /// Whether the members on this host should share the packing of `len` bytes, in place of their leader.
    #[inline]
    pub fn shares_packing(&self, len: usize) -> bool {
        self.team.seat().is_some_and(|seat| seat.has_levels() || len >= LARGE_PAYLOAD)
    }

    /// How many members write through this one's last-level cache.
    pub fn cache_members(&self) -> usize {
        let known = self.hosts().levels.as_ref().and_then(|levels| levels.cache_members);
        known.unwrap_or(self.hosts().locals.len().min(CORES_OF_A_CACHE))
    }

    #[inline(always)]
    pub fn sync_team(&self) {
        self.sync_host();
        if self.hosts().count() > 1 {
            exchange::sync_hosts(self);
        }
    }

    /// Whether any member of the team says so.
    #[inline(never)]
    pub fn anyone(&self, says: bool) -> bool {
        let mut vote = [u64::from(says)];
        let buffer = Dst::of(&mut vote);
        reduce::reduce(self, buffer, buffer.src(), Operator::max::<u64>());
        vote != [0]
    }

    /// Posts the offsets of some buffers.
    #[inline]
    pub fn show<const N: usize>(&self, offsets: [usize; N]) {
        self.post(8 * N, |post| post.write(offsets));
    }

    /// Shows buffers if they are reachable as they stand, and returns whether every member's are.
    pub fn show_in_place<const N: usize>(&self, buffers: [Src; N]) -> bool {
        const UNREACHABLE: usize = usize::MAX;
        self.show(buffers.map(|buffer| self.reachable(buffer).unwrap_or(UNREACHABLE)));
        self.locals_from_me().all(|member| !self.posted(member, 8 * N).read::<[usize; N]>().contains(&UNREACHABLE))
    }

    /// Waits for the buffers of `len` bytes that a member shows in the current step.
    #[inline]
    pub fn shown<const N: usize>(&self, member: usize, len: usize) -> [Dst<'a>; N] {
        self.posted(member, 8 * N).read::<[usize; N]>().map(|offset| self.buffer_at(member, offset, len))
    }

    /// Everyone's source and destination, of which this member has shown its `own`.
    pub fn all_shown<'b>(&self, own: (Src<'b>, Dst<'b>)) -> Vec<(Src<'b>, Dst<'b>)>
    where
        'a: 'b,
    {
        let theirs = |member| {
            let [source, dest] = self.shown(member, own.0.len());
            (source.src(), dest)
        };
        (0..self.hosts().locals.len())
            .map(|member| if member == self.hosts().me { own } else { theirs(member) })
            .collect()
    }

    /// A buffer whose offset a member has given in this call.
    #[inline]
    #[expect(unsafe_code)]
    pub fn buffer_at(&self, member: usize, offset: usize, len: usize) -> Dst<'a> {
        let space = self.team.runtime.space;
        assert!(offset.saturating_add(len) <= space.layout.len(), "a member's buffer lies in its segment");
        // SAFETY: the segment stays mapped. The member is in this same call, as its word has shown, and has lent us the
        // buffer for it.
        unsafe { Dst::new(space.address(self.hosts().locals[member].slot, offset), len) }
    }

    /// Takes a step in which this member offers some data, and no member more than `max_len`. Little data is copied to
    /// the board. Much is read where it lies, and then `withdraw`, or any later step that all are known to have taken,
    /// must come before the offer is dropped.
    #[inline(always)]
    pub fn offer<'b>(&self, own: Src<'b>, max_len: usize) -> Offer<'b> {
        let shown = (max_len > self.post_len()).then(|| self.input(own));
        match &shown {
            Some(shown) => self.show([shown.offset]),
            None => self.post(max_len, |post| post.copy_from(own)),
        }
        Offer { own, max_len, shown }
    }

    /// Waits for a member's offer, which is `len` long.
    #[inline(always)]
    pub fn offered<'b>(&self, offer: &Offer<'b>, member: usize, len: usize) -> Src<'b>
    where
        'a: 'b,
    {
        match offer.shown {
            _ if member == self.hosts().me => offer.own,
            None => self.posted(member, offer.max_len).part(0, len),
            Some(_) => self.shown::<1>(member, len)[0].src(),
        }
    }

    /// Posts data of at most `post_len` bytes, and waits for that of every member on this host.
    #[inline(always)]
    pub fn post_and_read_all<'b>(&self, own: Src<'b>, reads: bool) -> impl Iterator<Item = Src<'b>>
    where
        'a: 'b,
    {
        let (seat, len) = (self.team.seat(), own.len());
        self.post(len, |post| post.copy_from(own));
        match self.hosts().locals.len() {
            _ if !reads => {}
            2 => _ = self.posted(1 - self.hosts().me, len),
            _ => self.await_all(),
        }
        let members = if reads { self.hosts().locals.len() } else { 0 };
        (0..members).map(move |member| seat.map_or(own, |seat| seat.posted_data(member, len)))
    }

    /// Takes a step in which each member puts its data at its own `start` on the sheet, and returns that once all have. The
    /// data then fills far fewer cache lines and pages than in their posts.
    pub fn post_on_sheet(&self, start: usize, own: Src) -> Src<'a> {
        self.post(0, |_| self.seat().sheet().part(start, own.len()).copy_from(own));
        self.await_all();
        self.seat().sheet().src()
    }

    /// Waits, if need be, until nobody reads the offers.
    #[inline(always)]
    pub fn withdraw(&self, offer: Offer) {
        if offer.shown.is_some() {
            self.sync_host();
        }
    }

    /// Lets every member on this host `read` the `len` bytes of `data` that the member `from` has.
    #[inline(always)]
    pub fn publish(&self, from: usize, data: Src, len: usize, read: impl FnOnce(Src)) {
        let is_mine = self.hosts().me == from;
        let offer = self.offer(if is_mine { data } else { Src::EMPTY }, len);
        // The others wait for this member alone.
        if is_mine {
            self.wake_any_sleepers();
        }
        read(self.offered(&offer, from, len));
        self.withdraw(offer);
    }

    /// Copies the `data` of the member `from` to the `dest` of each that has one. All give data of the same length.
    #[inline(always)]
    pub fn publish_to(&self, from: usize, dest: Option<Dst>, data: Src) {
        self.publish(from, data, data.len(), |data| {
            if let Some(dest) = dest {
                dest.copy_from(data);
            }
        });
    }
}

/// The `index`th of `parts` nearly equal parts of `count` items. Parts are whole multiples of `unit` where they can be.
#[inline]
pub fn share(count: usize, unit: usize, index: usize, parts: usize) -> Range<usize> {
    let edge = |index: usize| (count.div_ceil(unit) * index / parts * unit).min(count);
    edge(index)..edge(index + 1)
}
