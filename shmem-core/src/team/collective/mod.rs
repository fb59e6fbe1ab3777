//! Collectives, in two levels: a board and direct copies within a host, and messages between the hosts' leaders.
//!
//! Buffers may be any memory, and nobody touches a PE's buffers before it has entered or after it has returned.
//! Long ones pass through working space in pieces, so the memory that a call needs does not grow with them.
//! Lengths are in bytes unless an operator gives the size of an element. Every `unsafe` method needs valid buffers,
//! and a team runs one collective at a time.
#![allow(clippy::missing_safety_doc, clippy::too_many_arguments)]

#[expect(unsafe_code)]
mod alltoall;
#[expect(unsafe_code)]
mod alltoallv;
#[expect(unsafe_code)]
mod broadcast;
#[expect(unsafe_code)]
mod buffer;
#[expect(unsafe_code)]
mod call;
#[expect(unsafe_code)]
mod collect;
#[expect(unsafe_code)]
mod exchange;
#[expect(unsafe_code)]
mod long_copies;
mod mismatch;
mod operation;
#[expect(unsafe_code)]
mod reduce;
#[expect(unsafe_code)]
mod rooted;
#[expect(unsafe_code)]
mod scan;
#[expect(unsafe_code)]
mod staged;

pub(crate) use self::call::Call;
pub use self::operation::{Element, Operation};
use crate::os::dormancy;
use crate::team::audit_finally;
use crate::{Ctx, Operator, Routine, Team};

#[expect(unsafe_code)]
impl Team {
    /// Waits for every member, and orders plain stores.
    #[inline]
    pub unsafe fn sync(&self, routine: Routine) {
        Call::new(self, routine, Operation::BARRIER).sync_team();
    }

    /// Completes the default context, then waits for every member.
    #[inline]
    pub unsafe fn barrier(&self, routine: Routine) {
        self.barrier_as(routine, Operation::BARRIER);
    }

    /// A barrier that ends the job unless every member gives the same operation.
    #[inline(always)]
    pub(crate) fn barrier_as(&self, routine: Routine, operation: Operation) {
        Ctx::DEFAULT.complete(self.runtime);
        Call::new(self, routine, operation).sync_team();
        // A PE that exits may have other threads that are still in the middle of calls.
        if operation == Operation::FINALIZE || operation.is_leaving() && dormancy::dormant_threads().is_some() {
            audit_finally(self);
        }
    }

    /// Runs collectives of this team as the operation `label` instead of their own.
    ///
    /// # Safety
    /// A team runs one collective at a time, and members with equal labels make equal calls.
    #[inline(always)]
    pub unsafe fn labelled<R>(&self, label: Operation, calls: impl FnOnce() -> R) -> R {
        self.label.set(Some(label));
        let result = calls();
        self.label.set(None);
        result
    }

    /// As `barrier_as`, and returns the greatest of the members' values, one by one.
    pub(crate) fn barrier_with_max<const N: usize>(
        &self,
        routine: Routine,
        operation: Operation,
        mut values: [u64; N],
    ) -> [u64; N] {
        Ctx::DEFAULT.complete(self.runtime);
        let words = values.as_mut_ptr().cast();
        // SAFETY: the values are `N` elements.
        unsafe { Call::new(self, routine, operation).reduce(words, words, N, Operator::max::<u64>()) };
        values
    }

    /// As `barrier_as`, and puts every member's word in `all`.
    pub(crate) unsafe fn barrier_with_words(
        &self,
        routine: Routine,
        operation: Operation,
        word: usize,
        all: *mut usize,
    ) {
        Ctx::DEFAULT.complete(self.runtime);
        let call = Call::new(self, routine, operation);
        // SAFETY: the caller's promise.
        unsafe { call.concatenate(all.cast(), (&raw const word).cast(), 8, |rank| rank * 8) };
    }
}
