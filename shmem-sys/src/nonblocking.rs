//! Extensions: non-blocking collectives, and the requests that they share with transfers.

use std::ffi::c_int;

use shmem_core::{CollectiveRequest, Element, Operator, Routine, array};

use crate::arguments::{dst, require, src};
use crate::shmem_team_t;

/// Null once it is complete.
pub type shmemx_request_t = Option<Box<Request>>;

pub enum Request {
    Transfer(array::Request),
    Collective(CollectiveRequest),
}

/// Returns 1, and sets the request to SHMEMX_REQUEST_NULL, if its operation is complete: a transfer here and at its target, a
/// collective on this PE.
///
/// C: `shmemx_request_test`
pub unsafe fn request_test(r: Routine, request: *mut shmemx_request_t) -> c_int {
    require(r, "request", request);
    (*request).take_if(|request| match &**request {
        Request::Transfer(request) => request.test(r),
        Request::Collective(request) => request.test(r),
    });
    (*request).is_none().into()
}

/// Waits until a request's operation is complete, and sets the request to SHMEMX_REQUEST_NULL. A transfer is then complete at
/// its target too.
///
/// C: `shmemx_request_wait`
pub unsafe fn request_wait(r: Routine, request: *mut shmemx_request_t) {
    require(r, "request", request);
    match (*request).take().as_deref() {
        Some(Request::Transfer(request)) => request.wait(r),
        Some(Request::Collective(request)) => request.wait(r),
        None => {}
    }
}

/// Returns 0, because misuse ends the job.
#[inline(always)]
unsafe fn start(r: Routine, request: *mut shmemx_request_t, start: impl FnOnce() -> CollectiveRequest) -> c_int {
    require(r, "request", request);
    request.write(Some(Box::new(Request::Collective(start()))));
    0
}

/// Starts a barrier of the team, which advances while the caller computes. Its request is complete once every member has
/// started it. By then, what each did on the default context before its shmemx_barrier_nb is complete too. Returns 0.
///
/// Members start a team's collectives in one order, blocking ones included, and they complete in that order. Complete every
/// request before the team is destroyed or the program finalizes.
///
/// C: `shmemx_(barrier|sync)_nb`
pub unsafe fn barrier<const SYNC: bool>(r: Routine, team: shmem_team_t, request: *mut shmemx_request_t) -> c_int {
    let team = team.guard(r);
    start(r, request, || if SYNC { team.start_sync() } else { team.start_barrier() })
}

/// Starts a shmem_broadcast, which advances while the caller computes. The buffers may be any memory, and are in use until
/// the request is complete. Returns 0.
///
/// C: `shmemx_{RMA}_broadcast_nb`, `shmemx_broadcast{MEM}_nb`
/// C11: `shmemx_broadcast_nb`
#[inline(never)]
pub unsafe fn broadcast<T: 'static>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe_root: c_int,
    request: *mut shmemx_request_t,
) -> c_int {
    let team = team.guard(r);
    if nelems > 0 {
        require(r, "dest", dest);
        if pe_root == team.my_pe() {
            require(r, "source", source);
        }
    }
    let (dest, source) = (dst(r, dest, nelems), src(r, source, nelems));
    start(r, request, || team.start_broadcast(Element::of::<T>(), dest, source, pe_root, true))
}

/// Starts a reduction, which advances while the caller computes, and gives the bits that the blocking one does. The buffers
/// may be any memory, and are in use until the request is complete. `dest` may be `source`. Returns 0.
///
/// C: `shmemx_{LOGIC}_(and|or|xor)_reduce_nb`, `shmemx_{RMA}_(max|min)_reduce_nb`, `shmemx_{ARITHMETIC}_(sum|prod)_reduce_nb`
/// C11: `shmemx_()_reduce_nb`
#[inline(never)]
pub unsafe fn reduce<T>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nreduce: usize,
    request: *mut shmemx_request_t,
    op: Operator<'static>,
) -> c_int {
    let team = team.guard(r);
    if nreduce > 0 {
        require(r, "dest", dest);
        require(r, "source", source);
    }
    start(r, request, || team.start_reduce(dst(r, dest, nreduce), src(r, source, nreduce), op))
}
