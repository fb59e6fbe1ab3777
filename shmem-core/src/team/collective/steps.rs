//! A call's steps on the host's board: posting, waiting and waking. For a member alone on its host they do nothing.

use super::call::Call;
use super::mismatch;
use crate::data::buffer::{Dst, Src};
use crate::rma::wait::{self, Departed};
use crate::team::board::{Disagreement, Seat};
use crate::topology::levels::Group;

/// Whose posts a member waits for.
#[derive(Clone, Copy)]
enum Awaited {
    All,
    One(usize),
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub(super) fn seat(&self) -> &'a Seat {
        self.team.seat().expect("the host has other members")
    }

    /// The most data in one post.
    #[inline(always)]
    pub fn post_len(&self) -> usize {
        self.team.seat().map_or(usize::MAX, Seat::body)
    }

    /// Ends the job, unless the member's other word pairs with ours. Then it returns true.
    #[inline(always)]
    fn excuse(&self, seat: &Seat, Disagreement { member, word }: Disagreement) -> bool {
        mismatch::reconcile_post(self, seat.word(), self.pe_of_local(member), word);
        true
    }

    fn pe_of_local(&self, member: usize) -> usize {
        self.team.members.pe(self.hosts().locals[member].rank)
    }

    /// Takes the next step on the board.
    #[inline(always)]
    pub fn post(&self, len: usize, fill: impl FnOnce(Dst)) {
        let Some(seat) = self.team.seat() else { return };
        self.await_all();
        seat.post(self.word(), len, fill);
        if seat.has_levels() {
            self.climb_by_site();
        } else if seat.has_sleepers() {
            self.wake_locals_if_last(seat);
        }
    }

    /// As `post`, on a board in levels. Each group of `path` is given to the `combine` of the member that reaches it last.
    pub fn post_and_combine(
        &self,
        path: &[Group],
        len: usize,
        fill: impl FnOnce(Dst),
        mut combine: impl FnMut(&Group),
    ) {
        self.await_all();
        self.seat().post(self.word(), len, fill);
        self.climb(path, &mut combine);
    }

    #[inline(never)]
    fn climb_by_site(&self) {
        self.climb(&self.board_levels().expect("the board has levels").path, &mut |_| {});
    }

    #[inline(never)]
    fn climb(&self, path: &[Group], combine: &mut dyn FnMut(&Group)) {
        let seat = self.seat();
        if seat.climb(path, |other| self.excuse(seat, other), combine) {
            self.wake_any_sleepers();
        }
    }

    /// A step in which a team of two on one host swaps a word or less, with none of the general steps' bookkeeping.
    /// Returns both words in the members' order. For any other team or length it does nothing, and returns `None`.
    #[inline(always)]
    pub fn swap_words(&self, own: Src) -> Option<[u64; 2]> {
        let seat = self.team.seat().filter(|_| self.size() == 2 && own.len() <= 8)?;
        let (me, mut mine, mut theirs) = (self.hosts().me, [0u64], None);
        Dst::of(&mut mine).copy_from(own);
        self.await_all();
        let poll = seat.post_word(self.word(), mine[0]);
        if seat.has_sleepers() {
            self.wake_locals_if_last(seat);
        }
        wait::spin(self.team.runtime, || {
            theirs = poll();
            theirs.is_some()
        });
        let theirs = theirs.unwrap_or_else(|| self.late_word(1 - me));
        Some(if me == 0 { [mine[0], theirs] } else { [theirs, mine[0]] })
    }

    #[inline(never)]
    fn late_word(&self, member: usize) -> u64 {
        self.posted(member, 8).read()
    }

    /// Most sleepers wait for every member, so only the last to post wakes them.
    #[cold]
    fn wake_locals_if_last(&self, seat: &Seat) {
        // Pairs with the same fence of another member: of two that post at once, one at least sees the other.
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        if seat.missing(|other| self.excuse(seat, other)).is_none() {
            self.wake_locals(seat);
        }
    }

    /// For a member whose post others wait for alone.
    #[inline(always)]
    pub fn wake_any_sleepers(&self) {
        if let Some(seat) = self.team.seat().filter(|seat| seat.has_sleepers()) {
            self.wake_locals(seat);
        }
    }

    #[cold]
    fn wake_locals(&self, seat: &Seat) {
        match seat.bed().bell {
            Some(bell) => bell.ring(),
            None => self.hosts().locals.iter().for_each(|local| self.team.runtime.space.control(local.slot).wake()),
        }
    }

    #[inline(always)]
    fn has_come(&self, seat: &Seat, awaited: Awaited) -> bool {
        match awaited {
            Awaited::All if seat.has_levels() => seat.is_released(),
            Awaited::All => seat.missing(|other| self.excuse(seat, other)).is_none(),
            Awaited::One(member) => seat.has_posted(member).unwrap_or_else(|other| self.excuse(seat, other)),
        }
    }

    /// The first stage of a wait for all. Returns whether that was enough.
    #[inline(always)]
    fn spin_for_all(&self) -> bool {
        let Some(seat) = self.team.seat().filter(|seat| !seat.is_complete()) else { return true };
        wait::spin(
            self.team.runtime,
            #[inline(always)]
            || self.has_come(seat, Awaited::All),
        )
    }

    /// Waits until every member on this host has posted the current step.
    #[inline(always)]
    pub fn await_all(&self) {
        if !self.spin_for_all() {
            self.await_long(Awaited::All);
        }
    }

    #[inline(always)]
    pub fn try_await_all(&self) -> Result<(), Departed> {
        if self.spin_for_all() { Ok(()) } else { self.try_await_long(Awaited::All) }
    }

    /// The wait of `publish` from the leader.
    pub fn try_await_leader(&self) -> Result<(), Departed> {
        if self.hosts().me == 0 {
            self.wake_any_sleepers();
            return Ok(());
        }
        if self.has_come(self.seat(), Awaited::One(0)) { Ok(()) } else { self.try_await_long(Awaited::One(0)) }
    }

    /// Waits for a member's post in the current step, and returns its `len` bytes.
    #[inline(always)]
    pub fn posted(&self, member: usize, len: usize) -> Src<'a> {
        let seat = self.seat();
        let has_come = wait::spin(
            self.team.runtime,
            #[inline(always)]
            || {
                seat.prefetch(member, len);
                self.has_come(seat, Awaited::One(member))
            },
        );
        if !has_come {
            self.await_long(Awaited::One(member));
        }
        seat.posted_data(member, len)
    }

    #[inline(never)]
    fn await_long(&self, awaited: Awaited) {
        if let Err(departed) = self.try_await_long(awaited) {
            self.team.end_job_without(departed, self.routine, Some(self.word()));
        }
    }

    fn try_await_long(&self, awaited: Awaited) -> Result<(), Departed> {
        let (seat, board) = (self.seat(), self.team.board.as_ref().expect("a seat is at a board"));
        let absent = || {
            let first = seat.first_absent(|other| self.excuse(seat, other));
            if let Awaited::One(member) = awaited { Some(member) } else { first }.map(|member| self.pe_of_local(member))
        };
        let mut outcome = Ok(());
        let mut is_over = || {
            let cause = board.why_given_up();
            let has_come = self.has_come(seat, awaited);
            outcome = cause.filter(|_| !has_come).map_or(Ok(()), Err);
            has_come || cause.is_some()
        };
        self.team.await_long(self.routine, Some(self.word()), Some(seat.bed()), &absent, &mut is_over)?;
        outcome
    }

    /// A barrier of the members on this host.
    #[inline(always)]
    pub fn sync_host(&self) {
        self.post(0, |_| {});
        self.await_all();
    }
}
