//! Notices a non-blocking put whose source changes before the put is complete.

use std::hash::BuildHasher;
use std::slice;

use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use rustix::mm::{MsyncFlags, msync};
use shmem_core::array::Action;
use shmem_core::event::{Completion, ContextId, Transfer};
use shmem_core::{Routine, fail};

use crate::Site;

/// Further puts go unwatched until some of these are complete.
const MAX_PUTS: usize = 1 << 14;
/// From this size on, the C library may unmap a block when it is freed.
const UNMAPPED_FROM: usize = 64 << 10;

struct Put {
    context: ContextId,
    pe: usize,
    source: usize,
    len: usize,
    hash: Option<u64>,
    routine: Routine,
    site: Site,
}

#[derive(Default)]
pub struct Sources(Mutex<Vec<Put>>);

impl Sources {
    /// Watches a put or an accumulate that a quiet will complete, if its source has no gaps.
    #[inline]
    pub fn note(&self, routine: Routine, site: Site, transfer: &Transfer) {
        let &Transfer { context, pe, action, local: source, pattern, completion, .. } = transfer;
        if completion != Completion::ByQuiet || action == Action::Get || pattern.is_empty() {
            return;
        }
        let (len, mut puts) = (pattern.bytes(), self.0.lock());
        if pattern.local_extent() == (0, len) && puts.len() < MAX_PUTS {
            // SAFETY: the core vouches for the local side until the quiet.
            puts.push(Put { context, pe, source, len, hash: unsafe { hash(source, len) }, routine, site });
        }
    }

    /// For a quiet, which completes the context's puts to these PEs or to all.
    pub fn check(&self, quiet: Routine, context: ContextId, pes: Option<&[usize]>) {
        let is_completed = |put: &mut Put| put.context == context && pes.is_none_or(|pes| pes.contains(&put.pe));
        for Put { source, len, hash: before, routine, site, pe, .. } in self.0.lock().extract_if(.., is_completed) {
            // SAFETY: as in `note`.
            if unsafe { hash(source, len) } != before {
                let put = format_args!("{routine}(source={source:#x}, {len} bytes, pe={pe}) at {site}");
                let cure = "call shmem_quiet before reusing it";
                fail(quiet, format_args!("the source of {put} changed before the put was complete: {cure}"));
            }
        }
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

/// Nothing if the bytes are many and have been unmapped, which is one of the errors that are looked for.
///
/// # Safety
/// Otherwise they are readable.
unsafe fn hash(start: usize, len: usize) -> Option<u64> {
    // SAFETY: an asynchronous `msync` changes nothing, and the caller vouches for the rest.
    unsafe {
        if len >= UNMAPPED_FROM {
            let slack = start % rustix::param::page_size();
            msync((start - slack) as *mut _, len + slack, MsyncFlags::ASYNC).ok()?;
        }
        Some(FxBuildHasher.hash_one(slice::from_raw_parts(start as *const u8, len)))
    }
}
