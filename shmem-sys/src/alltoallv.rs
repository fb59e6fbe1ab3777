//! Extensions: the exchange of blocks of any lengths, between buffers in any memory.

use std::ffi::c_int;

use shmem_core::{Dst, Element, Routine, Src};

use crate::arguments::{bytes, require, status};
use crate::shmem_team_t;

// Nothing is called plain `shmemx_alltoallv`: bale probes for that name, and would expect Cray's arguments.

/// Member i gets the source_counts[i] elements at source + source_offsets[i]. Its block lands at dest + dest_offsets[i].
/// dest_counts[i] is the room for it on entry, and its length on return. A block that does not fit is dropped, and then
/// the result is not 0. Buffers may be any memory.
///
/// C: `shmemx_{RMA}_alltoallv`, `shmemx_alltoallv{MEM}`
#[inline(never)]
pub unsafe fn alltoallv<T: 'static>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    dest_offsets: *const usize,
    dest_counts: *mut usize,
    source: *const T,
    source_offsets: *const usize,
    source_counts: *const usize,
) -> c_int {
    let team = team.guard(r);
    let arrays = [
        ("source_offsets", source_offsets),
        ("source_counts", source_counts),
        ("dest_offsets", dest_offsets),
        ("dest_counts", dest_counts),
    ];
    arrays.into_iter().for_each(|(name, array)| require(r, name, array));
    // The start and the length of a member's block, in bytes.
    let span = |offsets: *const usize, counts: *const usize, member: usize| {
        let (offset, count) = (offsets.add(member).read(), counts.add(member).read());
        (bytes::<T>(r, offset), bytes::<T>(r, offset.saturating_add(count)) - bytes::<T>(r, offset))
    };
    let block_for = |member| {
        let (start, len) = span(source_offsets, source_counts, member);
        Src::new(source.cast::<u8>().wrapping_add(start), len)
    };
    let mut result = Ok(());
    team.alltoallv(Element::of::<T>(), block_for, |from, len| {
        let (start, room) = span(dest_offsets, dest_counts, from);
        dest_counts.add(from).write(if len <= room { len / size_of::<T>() } else { 0 });
        if len > room && result.is_ok() {
            result =
                Err(format!("member {from} sent {len} bytes, but this PE gave room for {room}: make the counts agree"));
        }
        (len <= room).then(|| Dst::new(dest.cast::<u8>().wrapping_add(start), len))
    });
    status(r, result)
}
