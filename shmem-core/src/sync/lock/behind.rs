//! A release that travels behind the holder's operations.
//!
//! A lock may pass on only once its holder's operations are complete. Often they all went to the PE that gets the release.
//! That PE carries out messages in order, so the release need not wait a round trip for their confirmation.

use super::{Error, GRANTED, IN_USE, Lock, NEXT, Queue};
use crate::Ctx;
use crate::data::atomic::Atomic;

impl Lock {
    /// Completes the default context, and returns whether it has released the lock meanwhile.
    #[inline(never)]
    pub(super) fn complete_and_release_behind(&self) -> Result<bool, Error> {
        let (runtime, node) = (self.0.runtime, self.read_own_node());
        let next = (node & NEXT).checked_sub(1).map(|pe| pe as usize);
        let receiver = next.unwrap_or(self.0.home as usize);
        let is_released = node & IN_USE != 0
            && receiver < runtime.placement.pes()
            && Ctx::default_is_open_only_to(runtime, receiver)
            && self.release_behind(next)?;
        Ctx::DEFAULT.complete(runtime);
        Ok(is_released)
    }

    /// Returns false if a PE has joined the queue meanwhile, whose link has then come.
    fn release_behind(&self, next: Option<usize>) -> Result<bool, Error> {
        if let Some(pe) = next {
            // SAFETY: there is no local buffer.
            unsafe { Ctx::DEFAULT.atomic(self.0.routine, Atomic::Or(GRANTED), self.own_node().as_ptr(), pe as i32) };
        } else if self.update_tail(Atomic::CompareSwap { expected: self.me(), new: 0 }) != self.me() {
            self.await_own_node(None, |node| node & NEXT != 0)?;
            return Ok(false);
        }
        self.clear_own_node();
        Ok(true)
    }
}
