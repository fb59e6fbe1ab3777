//! Where any layer leaves word for the diagnostic tools, which come and fetch it. Nothing here calls a higher layer.

pub(crate) mod hang;
#[expect(unsafe_code)]
pub mod stack;
pub mod symbols;

use std::cell::Cell;

thread_local! {
    /// The PE behind which this thread last queued for a lock.
    pub(crate) static QUEUED_BEHIND: Cell<Option<usize>> = const { Cell::new(None) };
}
