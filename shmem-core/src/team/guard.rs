//! The right to run a team's collectives, and those collectives. What is built on it needs no `unsafe`.

use std::marker::PhantomData;
use std::ops::Deref;

use bytemuck::Pod;

use super::audit::audit_finally;
use super::board::Seat;
use super::collective::call::Call;
use super::collective::observed::Observed;
use super::collective::{
    Disagreement, agreement, alltoall, alltoallv, broadcast, collect, gather, reduce, rooted, scan, try_sync,
};
use crate::data::buffer::{Dst, Src, Strided};
use crate::data::exact::{Real, Sum, SumOfProducts, SumOfTerms};
use crate::data::pieces::pieces;
use crate::event::{self, Event};
use crate::os::dormancy;
use crate::rma::wait::Departed;
use crate::runtime::Runtime;
use crate::tuning::EXACT_SUMS_AT_ONCE;
use crate::{Ctx, Element, Operator, Routine, Signature, Team};

/// A team on which this thread alone runs collectives, for one routine of the program's. All its methods are
/// collective, and end the job if the members' calls differ.
#[derive(Clone, Copy)]
pub struct CollectiveGuard<'a> {
    team: OwnTeam<'a>,
    routine: Routine,
    /// What its calls are compared as, in place of their own signatures.
    label: Option<&'a Signature>,
}

/// The part of a guard that stands for its promise. Only a guard makes one, and it cannot leave the thread.
#[derive(Clone, Copy)]
pub struct OwnTeam<'a>(&'a Team, PhantomData<*const ()>);

impl<'a> OwnTeam<'a> {
    #[inline(always)]
    pub(super) fn get(self) -> &'a Team {
        self.0
    }

    /// `None` if no other member is on this host.
    #[inline(always)]
    pub(super) fn seat(self) -> Option<&'a Seat> {
        // SAFETY: the caller of `Team::guard` has promised that only this thread runs the team's collectives.
        self.0.board.as_ref().map(|board| unsafe { board.seat() })
    }
}

impl Deref for OwnTeam<'_> {
    type Target = Team;

    #[inline(always)]
    fn deref(&self) -> &Team {
        self.0
    }
}

impl Team {
    /// # Safety
    /// While the guard is in use, the team is not destroyed, the session stays open, and no other thread runs a
    /// collective on the team.
    #[inline(always)]
    pub unsafe fn guard(&self, routine: Routine) -> CollectiveGuard<'_> {
        CollectiveGuard { team: OwnTeam(self, PhantomData), routine, label: None }
    }

    /// Completes and frees the contexts of a team that was created, and lets go of it. It waits for no other member.
    ///
    /// # Safety
    /// Nobody uses the team or its contexts afterwards.
    pub unsafe fn destroy(routine: Routine, team: *const Team) {
        Runtime::get(routine).teams.destroy(routine, team);
    }
}

impl Deref for CollectiveGuard<'_> {
    type Target = Team;

    #[inline(always)]
    fn deref(&self) -> &Team {
        self.team.0
    }
}

impl<'a> CollectiveGuard<'a> {
    #[inline(always)]
    pub fn routine(self) -> Routine {
        self.routine
    }

    /// A guard whose calls pair only with calls under the same label.
    ///
    /// # Safety
    /// Members with equal labels make equal calls through it.
    #[inline(always)]
    pub unsafe fn labelled(self, label: &'a Signature) -> Self {
        Self { label: Some(label), ..self }
    }

    #[inline(always)]
    fn call(self, signature: Signature) -> Call<'a> {
        Call::new(self.team, self.routine, self.label_or(signature))
    }

    #[inline(always)]
    pub(super) fn label_or(self, signature: Signature) -> Signature {
        self.label.copied().unwrap_or(signature)
    }

    pub(super) fn own_team(self) -> OwnTeam<'a> {
        self.team
    }

    /// The team, for an event.
    pub(crate) fn observed(self) -> Observed<'a> {
        Observed { team: self.team, routine: self.routine }
    }

    /// Shows the tools the buffers that this member uses.
    #[inline(always)]
    pub(super) fn uses(self, dest: Dst, source: Src) {
        #[cold]
        fn show(routine: Routine, dest: Src, source: Src) {
            event::buffer(routine, "dest", dest.ptr().addr(), dest.len());
            event::buffer(routine, "source", source.ptr().addr(), source.len());
        }
        if event::is_on() {
            show(self.routine, dest.src(), source);
        }
    }

    /// Tells the tools how much this member gives to a call whose signature does not say.
    #[inline(always)]
    pub(super) fn gives(self, bytes: impl FnOnce() -> usize) {
        event::emit(self.routine, || Event::Message { pe: None, bytes: bytes() });
    }

    #[inline(always)]
    fn checked_root(self, root: i32) -> usize {
        if self.members.get(root).is_none() {
            crate::rma::context::bad_pe(self.routine, root, "team", self.members.len());
        }
        root as usize
    }

    /// Waits for every member, and orders plain stores.
    #[inline(always)]
    pub fn sync(self) {
        self.call(Signature::BARRIER).sync_team();
    }

    /// Completes the default context, then waits for every member.
    #[inline(always)]
    pub fn barrier(self) {
        self.barrier_as(Signature::BARRIER);
    }

    /// As `barrier`, with which it pairs. If a member has left the job without arriving, it returns that on every member
    /// that calls it, and without waiting for the others. The team is then good for nothing but to be destroyed with the
    /// session, so it must not be the world.
    pub fn try_barrier(self) -> Result<(), Departed> {
        Ctx::DEFAULT.complete(self.runtime);
        try_sync::try_sync(&self.call(Signature::BARRIER))
    }

    /// A barrier that pairs only with one of the same signature, which is not that of any other collective.
    #[inline(always)]
    pub(crate) fn barrier_as(self, signature: Signature) {
        Ctx::DEFAULT.complete(self.runtime);
        self.call(signature).sync_team();
    }

    /// The world's last barrier in a session. Afterwards, a call on any team that is still unmatched ends the job.
    pub(crate) fn last_barrier(self, signature: Signature) {
        self.barrier_as(signature);
        // A PE that exits may have other threads that are still in the middle of calls.
        if signature == Signature::FINALIZE || dormancy::dormant_threads().is_some() {
            audit_finally(self.team.0);
        }
    }

    /// As `barrier_as`, and returns the greatest of the members' values, one by one.
    #[inline]
    pub(crate) fn barrier_with_max<const N: usize>(self, signature: Signature, mut values: [u64; N]) -> [u64; N] {
        Ctx::DEFAULT.complete(self.runtime);
        let buffer = Dst::of(&mut values);
        reduce::reduce(&self.call(signature), buffer, buffer.src(), Operator::max::<u64>());
        values
    }

    /// Whether all members give the same description of their arguments.
    pub fn agree(self, description: &str) -> Result<(), Disagreement> {
        self.log.set_claim(description);
        self.vote_and_compare(Signature::agreement(0), [], description).1
    }

    /// As `agree`, as a step of the call with this signature. It also returns the greatest of the members' votes, one by one.
    pub(crate) fn vote_and_compare<const N: usize>(
        self,
        signature: Signature,
        mut votes: [u64; N],
        description: &str,
    ) -> ([u64; N], Result<(), Disagreement>) {
        let comparison = agreement::agree(&self.call(signature), description, &mut votes);
        (votes, comparison)
    }

    /// Every member's value, in order.
    pub fn gather<T: Pod>(self, mine: T) -> Vec<T> {
        self.gather_as(Signature::fcollect(size_of::<T>()).of(Element::of::<T>()), mine)
    }

    /// As `gather`, as a step of the call with this signature.
    pub(crate) fn gather_as<T: Pod>(self, signature: Signature, mine: T) -> Vec<T> {
        let (mut all, len) = (vec![mine; self.members.len()], size_of::<T>());
        collect::concatenate(&self.call(signature), Dst::of(&mut all), Src::of(&[mine]), len, |rank| rank * len);
        all
    }

    /// Copies the root's `source` to `dest` on the other members, and if `write_root` on the root too. Every member's
    /// `source` has the same length, though only the root's is read.
    #[inline(always)]
    pub fn broadcast(self, element: Element, dest: Dst, source: Src, root: i32, write_root: bool) {
        let root = self.root_of_broadcast(dest, source, root, write_root);
        broadcast::broadcast(
            &self.call(Signature::broadcast(source.len()).of(element).with(root)),
            dest,
            source,
            root,
            write_root,
        );
    }

    /// Checks the root, and shows the tools the buffers that this member uses.
    #[inline(always)]
    pub(super) fn root_of_broadcast(self, dest: Dst, source: Src, root: i32, write_root: bool) -> usize {
        let root = self.checked_root(root);
        let is_root = self.rank == root;
        self.uses(if is_root && !write_root { Dst::EMPTY } else { dest }, if is_root { source } else { Src::EMPTY });
        root
    }

    /// As `fcollect`, into the root's `dest` alone.
    pub fn gather_to(self, element: Element, dest: Dst, source: Src, root: i32) {
        let root = self.checked_root(root);
        self.uses(if self.rank == root { dest } else { Dst::EMPTY }, source);
        gather::gather(&self.call(Signature::gather(source.len()).of(element).with(root)), dest, source, root);
    }

    /// Copies block `i` of the root's `source` to the `dest` of member `i`.
    pub fn scatter_from(self, element: Element, dest: Dst, source: Src, root: i32) {
        let root = self.checked_root(root);
        self.uses(dest, if self.rank == root { source } else { Src::EMPTY });
        gather::scatter(&self.call(Signature::scatter(dest.len()).of(element).with(root)), dest, source, root);
    }

    /// Joins the members' `source`, which are equally long.
    #[inline(always)]
    pub fn fcollect(self, element: Element, dest: Dst, source: Src) {
        let len = source.len();
        self.uses(dest, source);
        collect::concatenate(&self.call(Signature::fcollect(len).of(element)), dest, source, len, |rank| rank * len);
    }

    /// Joins the members' `source`. `dest` is told the sum of their lengths, and returns a buffer for that much.
    pub fn collect<'b>(self, element: Element, dest: impl FnOnce(usize) -> Dst<'b>, source: Src) {
        self.gives(|| source.len());
        let dest = |total| {
            let dest = dest(total);
            self.uses(dest, Src::EMPTY);
            dest
        };
        self.uses(Dst::EMPTY, source);
        collect::collect(&self.call(Signature::collect(0).of(element)), dest, source);
    }

    /// Block `i` of `source` goes to member `i`. Blocks are `len` long.
    #[inline(always)]
    pub fn alltoall(self, element: Element, dest: Dst, source: Src, len: usize) {
        self.uses(dest, source);
        alltoall::alltoall(&self.call(Signature::alltoall(len).of(element)), dest, source, len);
    }

    /// As `alltoall`, for elements that make equal blocks.
    pub fn alltoall_strided(self, element: Element, dest: Strided<Dst>, source: Strided<Src>) {
        let len = source.count() / self.members.len() * source.size();
        event::emit(self.routine, || Event::Buffer { name: "dest", bytes: dest.span() });
        event::emit(self.routine, || Event::Buffer { name: "source", bytes: source.span() });
        alltoall::alltoall_strided(&self.call(Signature::alltoall_strided(len).of(element)), dest, source);
    }

    /// Sends `block_for(i)` to member `i`. After that call, `landing(i, len)` is asked once for a place for that
    /// member's block. With none, the block is dropped.
    #[inline]
    pub fn alltoallv<'b>(
        self,
        element: Element,
        block_for: impl Fn(usize) -> Src<'b>,
        mut landing: impl FnMut(usize, usize) -> Option<Dst<'b>>,
    ) {
        if event::is_on() {
            let blocks = || (0..self.members.len()).map(&block_for);
            blocks().for_each(|block| self.uses(Dst::EMPTY, block));
            self.gives(|| blocks().map(Src::len).fold(0, usize::saturating_add));
        }
        let landing = move |member, len| {
            let dest = landing(member, len)?;
            self.uses(dest, Src::EMPTY);
            Some(dest)
        };
        alltoallv::alltoallv(&self.call(Signature::alltoallv(0).of(element)), block_for, landing);
    }

    /// Combines the members' `source`, element by element. Here and below `dest` is as long, and may be the same. The
    /// operator is associative and commutative.
    #[inline(always)]
    pub fn reduce(self, dest: Dst, source: Src, op: Operator) {
        self.uses(dest, source);
        reduce::reduce(&self.call(Signature::reduce(source.len()).by(op)), dest, source, op);
    }

    /// As `reduce`, for an operator that need not commute.
    pub fn reduce_in_order(self, dest: Dst, source: Src, op: Operator) {
        self.uses(dest, source);
        rooted::reduce_in_order(&self.call(Signature::reduce_in_order(source.len()).by(op)), dest, source, op);
    }

    /// As `reduce`, or with `in_order` as `reduce_in_order`, into the root's `dest` alone.
    pub fn reduce_to(self, dest: Dst, source: Src, op: Operator, root: i32, in_order: bool) {
        let root = self.checked_root(root);
        let dest = if self.rank == root { dest } else { Dst::EMPTY };
        self.uses(dest, source);
        let call = self.call(Signature::reduce_to(source.len()).by(op).with(root));
        rooted::reduce_to(&call, dest, source, op, root, in_order);
    }

    /// Combines the `source` of the members before this one, and if `inclusive` its own. The operator's identity is all
    /// zero bytes, and an element is at most 8 KiB.
    pub fn scan(self, dest: Dst, source: Src, op: Operator, inclusive: bool) {
        let kind = if inclusive { Signature::scan } else { Signature::exclusive_scan };
        self.uses(dest, source);
        scan::scan(&self.call(kind(source.len()).by(op)), dest, source, op, inclusive);
    }

    /// The sums of the columns of `rows` over all members, rounded once. Each member has any number of rows.
    pub fn exact_sums<T: Real>(self, rows: &[T], width: usize) -> Vec<T> {
        self.gives(|| width.saturating_mul(size_of::<T>()));
        let mut results = Vec::with_capacity(width);
        for (first, count) in pieces(width, EXACT_SUMS_AT_ONCE) {
            let mut sums = vec![SumOfTerms::default(); count];
            sums.iter_mut().zip(first..rows.len()).for_each(|(sum, column)| sum.add(&rows[column..], width));
            // The signature has the whole width, from which the rounds follow.
            self.total(Signature::exact_sums(width).of(Element::of::<T>()), &mut sums);
            results.extend(sums.iter().map(Sum::round::<T>));
        }
        results
    }

    /// The sum of the products `x[i] * y[i]` over all members, rounded once.
    pub fn exact_dot<T: Real>(self, x: &[T], y: &[T]) -> T {
        let mut sum = [SumOfProducts::default()];
        sum[0].add_products(x, y);
        self.total(Signature::exact_dot(0).of(Element::of::<T>()), &mut sum);
        sum[0].round()
    }

    /// The words of a sum have room for the carries of 2^31 members.
    fn total<const WORDS: usize>(self, signature: Signature, sums: &mut [Sum<WORDS>]) {
        let buffer = Dst::of(sums);
        reduce::reduce(&self.call(signature), buffer, buffer.src(), Operator::sum::<i64>());
        sums.iter_mut().for_each(Sum::carry);
    }
}
