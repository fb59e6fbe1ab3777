//! Puts, gets and accumulates of whole array sections: strided in many dimensions, or indexed.
//!
//! Every `unsafe` method needs the local side of its [`Pattern`] to be valid until the operation is complete here.
//! The remote side is checked.
#![allow(clippy::missing_safety_doc)]

use std::sync::atomic::{Ordering, fence};

use crate::data::pattern::section::{self, Head};
pub use crate::data::pattern::{Accumulable, Action, BadShape, MAX_DIMS, Pattern, Scale, Shape};
use crate::net::ActiveMessage;
use crate::net::{Counter, Direction, Receipt};
use crate::rma::remote::{RMA_FROM, Remote};
use crate::rma::wait;
use crate::rma::{Access, Place};
use crate::runtime::Runtime;
use crate::{Ctx, Routine};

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
    receipt: Option<Receipt>,
    rma: Option<Counter>,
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

impl<'a> Ctx<'a> {
    /// Returns once the local side is reusable, or holds the result.
    pub unsafe fn transfer(self, routine: Routine, transfer: &Transfer) {
        // SAFETY: the caller's promise.
        if let Some((remote, rma)) = unsafe { self.issue(routine, transfer) } {
            let receipt = (transfer.action == Action::Get && rma.is_none()).then(|| receipt(remote)).flatten();
            Request { receipt, rma }.wait(routine);
        }
    }

    /// Complete by the context's next quiet.
    pub unsafe fn transfer_nbi(self, routine: Routine, transfer: &Transfer) {
        // SAFETY: the caller's promise.
        unsafe { self.issue(routine, transfer) };
    }

    /// Complete when the request is, or by the context's next quiet.
    pub unsafe fn start_transfer(self, routine: Routine, transfer: &Transfer) -> Request {
        // SAFETY: the caller's promise.
        let issued = unsafe { self.issue(routine, transfer) };
        // As in `quiet`, for an operation on mapped memory, which is complete already.
        fence(Ordering::SeqCst);
        issued.map_or_else(Request::default, |(remote, rma)| Request { receipt: receipt(remote), rma })
    }

    /// Carries out the transfer if its memory is mapped. Else starts it, and returns its target and any RMA.
    #[inline]
    unsafe fn issue(self, routine: Routine, transfer: &Transfer) -> Option<(Remote<'a>, Option<Counter>)> {
        let &Transfer { action, remote, local, pattern, pe } = transfer;
        let runtime = Runtime::get(routine);
        if pattern.is_empty() {
            return None;
        }
        let (below, len) = pattern.remote_extent();
        let access = if action == Action::Get { Access::Read } else { Access::Write };
        // SAFETY: `locate` vouches for the remote side, and the caller for the local one.
        unsafe {
            match (self.locate(routine, access, remote.addr().saturating_sub(below), len, pe), action) {
                (Place::Remote(remote, lowest), _) => return Some((remote, send(remote, lowest + below, transfer))),
                (Place::Mapped(lowest), Action::Put) => pattern.put(lowest.add(below), local),
                (Place::Mapped(lowest), Action::Get) => pattern.get(lowest.add(below), local),
                (Place::Mapped(lowest), Action::Accumulate(scale)) => {
                    let slot = runtime.placement.slot_of(self.world_pe(pe) as usize).expect("the PE is a neighbour");
                    scale.add_directly(&runtime.space.control(slot).accumulator, pattern, lowest.add(below), local);
                }
            }
        }
        None
    }
}

/// Long runs go by RMA, and anything else in records that each hold as much of the pattern as fits.
#[inline(never)]
unsafe fn send(remote: Remote, offset: usize, transfer: &Transfer) -> Option<Counter> {
    let &Transfer { action, local, pattern, .. } = transfer;
    let by_rma = remote.net().filter(|net| pattern.run() >= RMA_FROM[usize::from(!net.limits.hardware_rma)]);
    let (net, direction, tally) = match (by_rma, action) {
        (Some(net), Action::Put) => (net, Direction::Write, remote.stream.writes.part()),
        (Some(net), Action::Get) => (net, Direction::Read, remote.stream.reads.part()),
        _ => {
            pattern.pieces(remote.most_data() - section::OVERHEAD, &mut |remote_start, local_start, piece| {
                let head = Head::new(action, piece, local.wrapping_offset(local_start));
                let (offset, section) = (offset.wrapping_add_signed(remote_start), head.section(piece));
                // SAFETY: posting encodes the record, and the caller vouches for the local side.
                unsafe { remote.post(ActiveMessage::Section { offset, section }) };
            });
            return None;
        }
    };
    // SAFETY: the caller vouches for the local side until the tally falls.
    pattern.each_run(|remote_start, local_start| unsafe {
        let (offset, local) = (offset.wrapping_add_signed(remote_start), local.offset(local_start));
        remote.transfer(net, direction, offset, local, pattern.run(), &tally);
    });
    if action == Action::Put {
        remote.follow_writes(net, direction, &tally);
    }
    Some(tally)
}

/// Sends what the context holds for the PE. A neighbour has carried out its records already.
fn receipt(remote: Remote) -> Option<Receipt> {
    remote.stream.receipt(remote.net()?, remote.pe)
}
