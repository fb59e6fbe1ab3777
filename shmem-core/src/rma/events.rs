//! Shows the operations of the general route to the diagnostic tools.

use super::array::{Action, Pattern, Transfer};
use super::remote::Return;
use crate::data::atomic::Atomic;
use crate::event::{self, Completion, ContextId, Event};
use crate::memory::peer_map::{self, Use};
use crate::runtime::Runtime;
use crate::{Ctx, Routine};

impl From<Return> for Completion {
    #[inline]
    fn from(when: Return) -> Self {
        match when {
            Return::Blocking => Self::OnReturn,
            Return::Early => Self::ByQuiet,
        }
    }
}

impl Ctx<'_> {
    /// As [`event::is_on`], for a transfer or an atomic. It starts with the first test of their fast path, which the
    /// compiler merges with this one, and which always fails while a tool is on.
    #[inline(always)]
    pub fn is_observed(self, is_atomic: bool, pe: i32) -> bool {
        if peer_map::index_of(if is_atomic { Use::Atomic } else { Use::Transfer }, self.world_pe(pe)).is_some() {
            return false;
        }
        std::hint::cold_path();
        event::is_on()
    }

    /// Whether a tool takes the transfer, and with it the update of any `signal`.
    #[inline(always)]
    pub(super) fn is_taken(
        self,
        routine: Routine,
        transfer: &Transfer,
        completion: Completion,
        signal: Option<(usize, Atomic<u64>)>,
    ) -> bool {
        if !event::is_on() {
            return false;
        }
        std::hint::cold_path();
        let &Transfer { action, remote, local, pattern, pe } = transfer;
        let (context, pe) = self.target(routine, pe);
        let (remote, local) = (remote.expose_provenance(), local.expose_provenance());
        let transfer = event::Transfer { context, pe, action, remote, local, pattern, completion, signal };
        event::offer(routine, &Event::Transfer(&transfer))
    }

    /// The context and the PE as an event names them.
    #[inline(always)]
    pub(super) fn target(self, routine: Routine, pe: i32) -> (ContextId, usize) {
        (self.id(), self.checked_pe(routine, Runtime::get(routine), pe))
    }
}

impl Transfer<'_> {
    #[inline(always)]
    pub(super) fn contiguous(action: Action, remote: *const u8, local: *const u8, len: usize, pe: i32) -> Self {
        Self { action, remote: remote.cast_mut(), local: local.cast_mut(), pattern: Pattern::contiguous(len), pe }
    }
}
