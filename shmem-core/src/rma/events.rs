//! Shows the operations of the general route to the diagnostic tools.

use super::array::{Action, Pattern, Transfer};
use super::remote::Return;
use crate::data::atomic::Atomic;
use crate::event::{self, AtomicAccess, Completion, Event};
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
}

/// Whether a tool takes a put or get of `len` contiguous bytes.
#[inline(always)]
pub(super) fn takes_bytes(
    ctx: Ctx,
    routine: Routine,
    action: Action,
    remote: *const u8,
    local: *const u8,
    len: usize,
    pe: i32,
    when: Return,
) -> bool {
    event::is_on() && {
        let (remote, local, pattern) = (remote.cast_mut(), local.cast_mut(), Pattern::contiguous(len));
        offer_transfer(ctx, routine, &Transfer { action, remote, local, pattern, pe }, when.into(), None)
    }
}

/// Returns whether a tool takes the transfer, and with it the update of any `signal`.
#[cold]
pub(super) fn offer_transfer(
    ctx: Ctx,
    routine: Routine,
    transfer: &Transfer,
    completion: Completion,
    signal: Option<(usize, Atomic<u64>)>,
) -> bool {
    let &Transfer { action, remote, local, pattern, pe } = transfer;
    let (context, pe) = (ctx.id(), ctx.checked_pe(routine, Runtime::get(routine), pe));
    let (remote, local) = (remote.expose_provenance(), local.expose_provenance());
    let transfer = event::Transfer { context, pe, action, remote, local, pattern, completion, signal };
    event::offer(routine, &Event::Transfer(&transfer))
}

/// Returns whether a tool takes the atomic.
#[cold]
pub(super) fn offer_atomic(
    ctx: Ctx,
    routine: Routine,
    op: Atomic<u64>,
    word: *mut u8,
    width: usize,
    result: Option<*mut u8>,
    pe: i32,
    when: Return,
) -> bool {
    let (context, pe) = (ctx.id(), ctx.checked_pe(routine, Runtime::get(routine), pe));
    let (word, result) = (word.expose_provenance(), result.map(<*mut u8>::expose_provenance));
    let atomic = AtomicAccess { context, pe, op, word, width, result, completion: when.into() };
    event::offer(routine, &Event::Atomic(&atomic))
}
