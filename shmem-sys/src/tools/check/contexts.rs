//! Keeps private contexts on their threads, and destroyed ones out of use.

use std::ffi::c_long;
use std::thread::{self, ThreadId};

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use shmem_core::fail;

use crate::constants::SHMEM_CTX_PRIVATE;
use crate::shmem_ctx_t;
use crate::tools::meaning::{Function as F, Kind, Parameter as P};
use crate::tools::view::{View, site_name};

enum Restriction {
    Private { owner: ThreadId, created_at: usize },
    Destroyed { at: usize },
}

/// By handle. A new context often has the address of an old one, which keeps this small.
#[derive(Default)]
pub struct Contexts(RwLock<FxHashMap<usize, Restriction>>);

thread_local!(static THIS_THREAD: ThreadId = thread::current().id());

impl Contexts {
    #[inline]
    pub fn check(&self, call: View) {
        let Some(context) = call.ctx().created() else { return };
        match self.0.read().get(&context.addr().get()) {
            Some(&Restriction::Private { owner, created_at }) if THIS_THREAD.with(|this| *this != owner) => fail(
                call.routine(),
                format_args!("the context is private to another thread, which created it at {}", site_name(created_at)),
            ),
            Some(&Restriction::Destroyed { at }) => {
                fail(call.routine(), format_args!("the context was destroyed at {}", site_name(at)))
            }
            _ => {}
        }
        // Before the call, after which another thread may get the same handle.
        if call.plan.function == F::ContextDestroy {
            self.0.write().insert(context.addr().get(), Restriction::Destroyed { at: call.site });
        }
    }

    /// For the end of a call.
    #[inline]
    pub fn note(&self, call: View) {
        if call.plan.kind != Kind::CreateContext {
            return;
        }
        let [options, result] = [P::Options, P::Ctx].map(|name| call.named(name).expect("both routines have it"));
        // SAFETY: the routine has just stored the handle there.
        let shmem_ctx_t(handle) = unsafe { *(result as *const shmem_ctx_t) };
        match options as c_long & SHMEM_CTX_PRIVATE {
            0 => self.0.write().remove(&handle),
            _ => self
                .0
                .write()
                .insert(handle, Restriction::Private { owner: thread::current().id(), created_at: call.site }),
        };
    }

    pub fn clear(&self) {
        self.0.write().clear();
    }
}
