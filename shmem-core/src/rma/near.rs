//! The fast path by itself, for a front end whose bookkeeping is needless where that path serves.

use crate::data::pattern::{Pattern, Scale};
use crate::memory::accumulator::Urgency;
use crate::memory::peer_map::{self, Use};
use crate::runtime::Runtime;
use crate::tuning::ACCUMULATED_AT_ONCE;

/// Whether the peer map covers `address` on the PE of the world. A put, get or accumulate there is complete on return.
/// It is false outside a session, and while a tool is on.
#[inline(always)]
pub fn is_near(address: *const u8, pe: i32) -> bool {
    near_pointer(address, pe).is_some()
}

/// Where an address that [is near](is_near) is mapped here.
#[inline(always)]
pub fn near_pointer(address: *const u8, pe: i32) -> Option<*mut u8> {
    peer_map::find(Use::Transfer, address.addr(), 1, pe).map(|mapped| mapped as *mut u8)
}

/// Adds `len` contiguous bytes to those at `dest` on a PE of the world, if the peer map covers them and one hold of the
/// lock may do it all. Returns whether it did.
///
/// # Safety
/// The [contract](crate::rma) holds, with `source` as the local buffer.
#[inline(always)]
#[expect(unsafe_code)]
pub unsafe fn accumulate_if_near(scale: Scale, dest: *mut u8, source: *const u8, len: usize, pe: i32) -> bool {
    if (1..=ACCUMULATED_AT_ONCE).contains(&len)
        && let Some(mapped) = peer_map::find(Use::Transfer, dest.addr(), len, pe)
        && let Some(Runtime { space, placement, .. }) = Runtime::active()
        && let Some((slot, offset)) = placement.slot_of(pe as usize).zip(space.offset(dest.addr(), 1))
    {
        let pattern = Pattern::contiguous(len);
        // SAFETY: the peer map vouches for the destination, and the caller for the source. The lock is held.
        let add = || unsafe { pattern.accumulate(scale, mapped as *mut u8, source) };
        return space.accumulate(slot, offset, pattern, Urgency::Neighbour, add).is_some();
    }
    false
}
