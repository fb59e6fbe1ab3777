//! The fast path's own test, for a front end whose bookkeeping is needless where that path serves.

use crate::memory::peer_map::{self, Use};

/// Whether the peer map covers `address` on the PE of the world. A put, get or accumulate there is complete on return.
/// It is false outside a session, and while a tool is on.
#[inline(always)]
pub fn is_near(address: *const u8, pe: i32) -> bool {
    peer_map::find(Use::Transfer, address.addr(), 1, pe).is_some()
}
