//! Extensions: collectives that move data between buffers in any memory.

use std::ffi::c_int;
use std::ops::Range;

use shmem_core::Routine;
use smallvec::SmallVec;

use crate::arguments::{array, array_mut, bytes, status};
use crate::shmem_team_t;

/// These four are like their shmem_ namesakes, and take any memory, at any address on each PE.
///
/// C: `shmemx_broadcast{MEM}`
pub unsafe fn broadcast<T>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe_root: c_int,
) -> c_int {
    team.get(r).broadcast(r, dest.cast(), source.cast(), bytes::<T>(r, nelems), pe_root, true);
    0
}

/// C: `shmemx_collect{MEM}`
pub unsafe fn collect<T>(r: Routine, team: shmem_team_t, dest: *mut T, source: *const T, nelems: usize) -> c_int {
    team.get(r).collect(r, dest.cast(), source.cast(), bytes::<T>(r, nelems));
    0
}

/// C: `shmemx_fcollect{MEM}`
pub unsafe fn fcollect<T>(r: Routine, team: shmem_team_t, dest: *mut T, source: *const T, nelems: usize) -> c_int {
    team.get(r).fcollect(r, dest.cast(), source.cast(), bytes::<T>(r, nelems));
    0
}

/// C: `shmemx_alltoall{MEM}`
pub unsafe fn alltoall<T>(r: Routine, team: shmem_team_t, dest: *mut T, source: *const T, nelems: usize) -> c_int {
    team.get(r).alltoall(r, dest.cast(), source.cast(), bytes::<T>(r, nelems));
    0
}

// Nothing is called plain `shmemx_alltoallv`: bale probes for that name, and would expect Cray's arguments.

/// Member i gets the source_counts[i] elements at source + source_offsets[i]. Its block lands at dest + dest_offsets[i].
/// dest_counts[i] is the room for it on entry, and its length on return. A block that does not fit is dropped, and then
/// the result is not 0. Buffers may be any memory.
///
/// C: `shmemx_{RMA}_alltoallv`, `shmemx_alltoallv{MEM}`
#[inline(never)]
pub unsafe fn alltoallv<T>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    dest_offsets: *const usize,
    dest_counts: *mut usize,
    source: *const T,
    source_offsets: *const usize,
    source_counts: *const usize,
) -> c_int {
    let team = team.get(r);
    let members = team.n_pes() as usize;
    let ranges = |offsets: &[usize], counts: &[usize]| -> SmallVec<[Range<usize>; 16]> {
        let range = |(&offset, &count): (&usize, _)| bytes::<T>(r, offset)..bytes::<T>(r, offset.saturating_add(count));
        offsets.iter().zip(counts).map(range).collect()
    };
    let sent =
        ranges(array(r, "source_offsets", source_offsets, members), array(r, "source_counts", source_counts, members));
    let dest_counts = array_mut(r, "dest_counts", dest_counts, members);
    let mut received = ranges(array(r, "dest_offsets", dest_offsets, members), dest_counts);
    let result = team.alltoallv(r, dest.cast(), &mut received, source.cast(), &sent);
    dest_counts.iter_mut().zip(&received).for_each(|(count, bytes)| *count = bytes.len() / size_of::<T>());
    status(r, result)
}
