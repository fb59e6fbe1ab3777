//! The collectives on C's arrays, which the routines for teams and for active sets share. They return 0,
//! because misuse ends the job.

use std::ffi::c_int;

use shmem_core::event::{self, Event};
use shmem_core::{CollectiveGuard, Dst, Element, Operator, Strided};

use crate::arguments::{bytes, dst, src, symmetric};

#[inline(always)]
pub unsafe fn broadcast<T: 'static>(
    team: CollectiveGuard,
    dest: *mut T,
    source: *const T,
    count: usize,
    root: c_int,
    write_root: bool,
) -> c_int {
    let r = team.routine();
    team.broadcast(Element::of::<T>(), dst(r, dest, count), src(r, source, count), root, write_root);
    0
}

/// A collect, unless a flag says otherwise.
#[inline(always)]
pub unsafe fn exchange<T: 'static, const FCOLLECT: bool, const ALLTOALL: bool>(
    team: CollectiveGuard,
    dest: *mut T,
    source: *const T,
    count: usize,
) -> c_int {
    let (r, element, total) = (team.routine(), Element::of::<T>(), for_each_member(team, count));
    match (FCOLLECT, ALLTOALL) {
        (true, _) => team.fcollect(element, dst(r, dest, total), src(r, source, count)),
        (_, true) => team.alltoall(element, dst(r, dest, total), src(r, source, total), count * size_of::<T>()),
        _ => team.collect(element, |total| Dst::new(dest, total), src(r, source, count)),
    }
    0
}

#[inline(always)]
pub unsafe fn alltoalls<T: 'static>(
    team: CollectiveGuard,
    dest: *mut T,
    source: *const T,
    dst: isize,
    sst: isize,
    count: usize,
) -> c_int {
    let (r, total) = (team.routine(), for_each_member(team, count));
    let (dest, total) = (symmetric(r, dest, count != 0), bytes::<T>(r, total) / size_of::<T>());
    event::emit(r, || Event::CommonArguments([dst, sst]));
    team.alltoall_strided(Element::of::<T>(), Strided::new(dest, dst, total), Strided::new(source, sst, total));
    0
}

/// A reduction of the standard's.
#[inline(always)]
pub unsafe fn reduce<T>(team: CollectiveGuard, dest: *mut T, source: *const T, count: usize, op: Operator) -> c_int {
    let r = team.routine();
    team.reduce(dst(r, symmetric(r, dest, count != 0), count), src(r, source, count), op);
    0
}

#[inline(always)]
fn for_each_member(team: CollectiveGuard, count: usize) -> usize {
    count.saturating_mul(team.n_pes() as usize)
}
