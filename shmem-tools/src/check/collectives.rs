//! What `--check` adds to the core's own comparison of collective calls, and the check of `pSync`.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use shmem_core::event::Team;
use shmem_core::job::inspect::Inspector;
use shmem_core::os::threads::park_forever;
use shmem_core::{Routine, fail};

use super::bounds::Bounds;
use crate::call::Frame;
use crate::symbols;

/// The length of a `pSync` array, which must hold zeros.
pub const SYNC_WORDS: usize = 64;
const MAX_DESCRIPTION: usize = 1024;

/// A hash of what the members must agree on in a call, beyond what the core compares. Absent once they have compared it.
#[derive(Clone, Copy)]
pub struct Agreement(Option<u64>);

impl Agreement {
    pub const PENDING: Self = Self(Some(0));
    pub const DONE: Self = Self(None);

    pub fn is_done(self) -> bool {
        self.0.is_none()
    }

    /// For a call that completes the default context, as a barrier does and a sync does not.
    pub fn completing(self) -> Self {
        Self(self.0.map(|hash| hash | 1))
    }

    pub fn including(self, fact: impl Hash) -> Self {
        Self(self.0.map(|hash| FxBuildHasher.hash_one((hash, fact))))
    }
}

/// Ends the job unless the members agree, at the first step of a call. The core would find a different `signature` too,
/// but could not show the other member's call and its line.
pub fn compare(call: &Frame, routine: Routine, pe: Inspector, team: &dyn Team, signature: u64) {
    let Agreement(Some(hash)) = call.agreement.replace(Agreement::DONE).including(signature) else { return };
    if team.agree(hash) {
        return;
    }
    let hashes = team.gather(&hash.to_ne_bytes());
    let hashes = hashes.as_chunks::<8>().0;
    let (members, other) = (team.pes(), hashes.iter().position(|hash| *hash != hashes[0]).unwrap_or(0));
    // Reading the line takes a while, so only the first member that differs describes its call.
    let own = (members[other] == pe.me()).then(|| call.describe().unwrap_or(routine.to_string()));
    let mut text = own.unwrap_or_default().into_bytes();
    text.resize(MAX_DESCRIPTION, b' ');
    let texts = team.gather(&text);
    if members[0] != pe.me() {
        park_forever();
    }
    let theirs = String::from_utf8_lossy(&texts[other * MAX_DESCRIPTION..][..MAX_DESCRIPTION]);
    let cure = "all members must give the same routine, root, count and type";
    fail(
        routine,
        format_args!("PE {} makes a different collective call, {}: {cure}", members[other], theirs.trim_end()),
    )
}

/// This library never touches the array, but others keep their state in it.
#[expect(unsafe_code)]
pub fn check_psync(bounds: Bounds, psync: usize) {
    const WORD: usize = size_of::<i64>();
    let (Bounds { routine, pe, .. }, array) = (bounds, psync..psync.saturating_add(SYNC_WORDS * WORD));
    bounds.check("psync", array.clone(), pe.me());
    if !pe.is_symmetric(psync, array.len()) {
        return;
    }
    for address in array.step_by(WORD) {
        // SAFETY: symmetric memory is readable.
        let value = unsafe { (address as *const i64).read_unaligned() };
        if value != 0 {
            let name = symbols::name_of(pe, address, WORD);
            fail(
                routine,
                format_args!("pSync is dirty, as {name} is {value}: set every element to SHMEM_SYNC_VALUE first"),
            );
        }
    }
}
