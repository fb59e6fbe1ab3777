//! Handles of non-blocking operations, waits and fences.
//!
//! A wait frees an operation's local buffer. A fence completes operations at their target.

use std::ffi::c_int;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shmem_core::array::Request;
use shmem_core::{Routine, wait};

use crate::arguments::{require, require_rank};
use crate::group::{self, WORLD};
use crate::session::Session;

/// An `armci_hdl_t`. It stands for every operation that it was given since its last wait, and is all zero for none.
///
/// Some programs never initialise theirs. Any bits are harmless, since they can only make a wait cover more.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct Handle {
    /// One more than the rank to which its short gets went, or `SEVERAL`. They stay in the context's batches.
    batched_to: c_int,
    /// Its entry in `Requests`, which holds its long operations.
    ticket: u32,
}

const SEVERAL: c_int = -1;

impl Handle {
    pub fn note_batched(&mut self, proc: c_int) {
        self.batched_to = if [0, proc + 1].contains(&self.batched_to) { proc + 1 } else { SEVERAL };
    }

    fn complete_batched(&mut self, r: Routine, session: &Session) {
        match std::mem::take(&mut self.batched_to) {
            0 => {}
            target if (1..=session.ranks()).contains(&target) => session.ctx().quiet_pes(r, &[target - 1]),
            _ => session.ctx().quiet(r),
        }
    }
}

/// The long operations that are under way, by ticket.
#[derive(Default)]
pub struct Requests(Mutex<Tickets>);

#[derive(Default)]
struct Tickets {
    last: u32,
    open: FxHashMap<u32, Vec<Request>>,
}

impl Requests {
    pub fn add(&self, handle: &mut Handle, request: Request) {
        if request.is_complete() {
            return;
        }
        let mut tickets = self.0.lock();
        if !tickets.open.contains_key(&handle.ticket) {
            tickets.last = tickets.last.checked_add(1).unwrap_or(1);
            handle.ticket = tickets.last;
        }
        tickets.open.entry(handle.ticket).or_default().push(request);
    }

    /// Whether the ticket's operations are complete. Those that are, it forgets.
    fn settle(&self, ticket: u32) -> bool {
        let mut tickets = self.0.lock();
        let Some(requests) = tickets.open.get_mut(&ticket) else { return true };
        while requests.pop_if(|request| request.is_complete()).is_some() {}
        requests.is_empty() && tickets.open.remove(&ticket).is_some()
    }

    /// A program may leave its handles to a fence, and never wait for them.
    fn forget_complete(&self) {
        self.0.lock().open.retain(|_, requests| !requests.iter().all(Request::is_complete));
    }
}

pub unsafe fn clear(r: Routine, handle: *mut Handle) {
    require(r, "the handle", handle);
    handle.write(Handle::default());
}

#[inline(always)]
pub unsafe fn wait(r: Routine, handle: *mut Handle) -> c_int {
    #[inline(never)]
    fn wait_in_earnest(r: Routine, handle: &mut Handle) {
        let session = Session::get(r);
        handle.complete_batched(r, session);
        let ticket = std::mem::take(&mut handle.ticket);
        if ticket != 0 {
            wait::until(r, || session.requests.settle(ticket));
        }
    }
    require(r, "the handle", handle);
    if *handle != Handle::default() {
        wait_in_earnest(r, &mut *handle);
    }
    0
}

/// Returns 0 if the handle's operations are complete. It waits for short gets, which takes one round trip and nothing of
/// their target's program.
pub unsafe fn test(r: Routine, handle: *mut Handle) -> c_int {
    require(r, "the handle", handle);
    let (session, handle) = (Session::get(r), &mut *handle);
    if handle.ticket != 0 && !session.requests.settle(handle.ticket) {
        wait::idle(r);
        return 1;
    }
    wait(r, handle)
}

pub fn fence(r: Routine, proc: c_int) {
    let session = Session::get(r);
    require_rank(r, proc, session.ranks());
    session.ctx().quiet_pes(r, &[proc]);
    session.requests.forget_complete();
}

pub fn fence_all(r: Routine) {
    let session = Session::get(r);
    session.ctx().quiet(r);
    session.requests.forget_complete();
}

pub unsafe fn barrier(r: Routine) {
    fence_all(r);
    group::together(r, WORLD, |world| world.sync());
}

/// Sends what is batched, before the caller blocks in MPI.
pub fn flush(r: Routine) {
    Session::get(r).ctx().flush(r);
}
