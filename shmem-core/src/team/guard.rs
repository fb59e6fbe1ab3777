//! The right to run a team's collectives, and those collectives on slices. What is built on it needs no `unsafe`.

use std::marker::PhantomData;
use std::ops::Deref;

use bytemuck::Pod;

use crate::team::collective::Call;
use crate::{Element, Operation, Operator, Routine, Team};

/// A team on which this thread alone runs collectives. Its methods are collective, and it stays on its thread.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    team: &'a Team,
    thread: PhantomData<*const ()>,
}

impl Team {
    /// # Safety
    /// No other thread runs a collective on the team while the turn is in use. A call through it pairs only with the
    /// same call on the other members, with the same arguments unless its method compares them.
    #[inline(always)]
    pub unsafe fn turn(&self) -> Turn<'_> {
        Turn { team: self, thread: PhantomData }
    }
}

impl Deref for Turn<'_> {
    type Target = Team;

    #[inline(always)]
    fn deref(&self) -> &Team {
        self.team
    }
}

impl Turn<'_> {
    /// Replaces each value with the greatest that any member has.
    pub(crate) fn greatest<T: Pod + Ord>(self, routine: Routine, values: &mut [T]) {
        let buffer = values.as_mut_ptr().cast();
        if !values.is_empty() {
            // SAFETY: the buffer holds the values.
            unsafe { self.reduce(routine, buffer, buffer, values.len(), Operator::max::<T>()) };
        }
    }

    /// As `greatest`, as a step of the call `operation`, from which the number of values follows.
    pub(crate) fn greatest_as<T: Pod + Ord>(self, routine: Routine, operation: Operation, values: &mut [T]) {
        let buffer = values.as_mut_ptr().cast();
        // SAFETY: the buffer holds the values.
        unsafe { Call::new(&self, routine, operation).reduce(buffer, buffer, values.len(), Operator::max::<T>()) };
    }

    /// Replaces each word with its sum over the members. A `label` takes the place of the reduction's own.
    pub(crate) fn sum(self, routine: Routine, words: &mut [i64], label: Option<Operation>) {
        let (buffer, count) = (words.as_mut_ptr().cast(), words.len());
        // SAFETY: the buffer holds the words, whose count follows from any label.
        unsafe {
            let sum = || self.reduce(routine, buffer, buffer, count, Operator::sum::<i64>());
            label.map_or_else(sum, |label| self.labelled(label, sum));
        }
    }

    /// Whether all members gave the same word. It completes nothing, and pairs with no call of the program's.
    pub fn all_equal(self, routine: Routine, word: u64) -> bool {
        let mut extremes = [word, !word];
        self.greatest_as(routine, Operation::checked(0), &mut extremes);
        extremes == [word, !word]
    }

    /// Ends the job unless all members are about to reduce `count` elements with `op`, in pieces of their own.
    pub fn compare_reductions(self, routine: Routine, op: Operator, count: usize) {
        Call::new(&self, routine, op.in_call(Operation::reduce_in_pieces, count)).sync_team();
    }

    /// Every member's value, in order.
    pub fn gather<T: Pod>(self, routine: Routine, mine: T) -> Vec<T> {
        self.gather_as(routine, Operation::fcollect(size_of::<T>()).of(Element::of::<T>()), mine)
    }

    /// As `gather`, as a step of the call `operation`, from which the value's size follows.
    pub(crate) fn gather_as<T: Pod>(self, routine: Routine, operation: Operation, mine: T) -> Vec<T> {
        let (mut all, len) = (vec![mine; self.members.len()], size_of::<T>());
        let call = Call::new(&self, routine, operation);
        // SAFETY: there is room for a value from each member.
        unsafe { call.concatenate(all.as_mut_ptr().cast(), (&raw const mine).cast(), len, |rank| rank * len) };
        all
    }

    /// A barrier that gives every member the addresses of all.
    pub(crate) fn share_addresses(self, routine: Routine, operation: Operation, mine: usize, all: &mut [*mut u8]) {
        assert_eq!(all.len(), self.members.len(), "there is an entry for each member");
        // SAFETY: checked above.
        unsafe { self.barrier_with_words(routine, operation, mine, all.as_mut_ptr().cast()) };
    }
}
