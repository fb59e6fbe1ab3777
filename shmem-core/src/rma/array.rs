//! What describes a transfer of an array section, strided in any number of dimensions or indexed, and its completion.

use super::wait;
use crate::Routine;
pub use crate::data::pattern::{Accumulable, Action, BadShape, MAX_DIMS, Pattern, Scale, Shape};
pub use crate::event::Completion;
use crate::net::{Counter, Receipt};

/// `count` blocks of `block` elements, whose starts are `remote` and `local` elements apart.
#[derive(Clone, Copy, Debug)]
pub struct Strides {
    pub remote: isize,
    pub local: isize,
    pub block: usize,
    pub count: usize,
}

/// One operation. `remote` is a symmetric address, and `local` is written only by a get.
#[derive(Clone, Copy)]
pub struct Transfer<'a> {
    pub action: Action,
    pub remote: *mut u8,
    pub local: *mut u8,
    pub pattern: Pattern<'a>,
    pub pe: i32,
}

/// An operation that has started. Dropping it leaves the operation to the context's next quiet.
#[derive(Default)]
pub struct Request {
    pub(super) receipt: Option<Receipt>,
    pub(super) rma: Option<Counter>,
}

impl Request {
    /// Whether the operation is known to be complete, at its target too.
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.receipt.as_ref().is_none_or(Receipt::is_settled) && self.rma.as_ref().is_none_or(Counter::is_zero)
    }

    /// As `is_complete`, and keeps the network moving.
    pub fn test(&self, routine: Routine) -> bool {
        self.is_complete() || {
            wait::idle(routine);
            self.is_complete()
        }
    }

    pub fn wait(&self, routine: Routine) {
        wait::until(routine, || self.is_complete());
    }
}
