//! Notices a non-blocking put whose source changes before the put is complete.

use std::ffi::c_int;
use std::hash::BuildHasher;
use std::slice;

use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use rustix::mm::{MsyncFlags, msync};
use shmem_core::fail;

use crate::shmem_ctx_t;
use crate::tools::meaning::{Kind, Parameter as P};
use crate::tools::view::{Completes, View, site_name};

/// Further puts go unwatched until some of these are complete.
const MOST_PUTS: usize = 1 << 14;
/// From this size on, the C library may unmap a block when it is freed.
const UNMAPPED_FROM: usize = 64 << 10;

struct Put {
    ctx: shmem_ctx_t,
    pe: c_int,
    source: usize,
    len: usize,
    hash: Option<u64>,
    routine: &'static str,
    site: usize,
}

#[derive(Default)]
pub struct Sources(Mutex<Vec<Put>>);

impl Sources {
    /// For the end of a call.
    #[inline]
    pub fn note(&self, call: View) {
        if call.plan.kind != Kind::Put || !call.plan.is_nbi {
            return;
        }
        let mut puts = self.0.lock();
        if let (Some(source), Some(pe), len @ 1..) = (call.named(P::Source), call.pe(), call.bytes())
            && puts.len() < MOST_PUTS
        {
            let (ctx, routine, site) = (call.ctx(), call.plan.name, call.site);
            // SAFETY: the put has just read these bytes.
            puts.push(Put { ctx, pe, source, len, hash: unsafe { hash(source, len) }, routine, site });
        }
    }

    /// For the start of a call, which may complete some puts.
    #[inline]
    pub unsafe fn check(&self, call: View) {
        let completes = call.completes();
        if completes == Completes::Nothing {
            return;
        }
        for Put { source, len, hash: before, routine, site, pe, .. } in
            self.0.lock().extract_if(.., |put| completes.covers(put.ctx, put.pe))
        {
            if hash(source, len) != before {
                let put = format!("{routine}(source={source:#x}, {len} bytes, pe={pe}) at {}", site_name(site));
                fail(
                    call.routine(),
                    format_args!(
                        "the source of {put} changed before the put was complete: call shmem_quiet before reusing it"
                    ),
                );
            }
        }
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

/// Nothing if the bytes have been unmapped.
unsafe fn hash(start: usize, len: usize) -> Option<u64> {
    if len >= UNMAPPED_FROM {
        let slack = start % rustix::param::page_size();
        msync((start - slack) as *mut _, len + slack, MsyncFlags::ASYNC).ok()?;
    }
    Some(FxBuildHasher.hash_one(slice::from_raw_parts(start as *const u8, len)))
}
