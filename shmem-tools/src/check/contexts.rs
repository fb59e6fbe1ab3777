//! Keeps private contexts on their threads, and destroyed ones out of use.
//!
//! This is for front ends that give out raw handles, and they report them: the core must not be given a dangling one.

use std::thread::{self, ThreadId};

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use shmem_core::{Routine, fail};

use crate::{CHECKER, Site, call};

enum Restriction {
    Private { owner: ThreadId, created_at: Site },
    Destroyed { at: Site },
}

/// By handle. A new context often has the address of an old one, which keeps this small.
#[derive(Default)]
pub struct Contexts(RwLock<FxHashMap<usize, Restriction>>);

thread_local!(static THIS_THREAD: ThreadId = thread::current().id());

pub fn context_created(handle: usize, is_private: bool) {
    restrict(handle, |created_at| {
        is_private.then(|| Restriction::Private { owner: thread::current().id(), created_at })
    });
}

/// For before the context is freed, after which another thread may get the same handle.
pub fn context_destroyed(handle: usize) {
    restrict(handle, |at| Some(Restriction::Destroyed { at }));
}

fn restrict(handle: usize, restriction: impl FnOnce(Site) -> Option<Restriction>) {
    let Some(checker) = CHECKER.get().filter(|checker| checker.is_strict) else { return };
    match restriction(call::with_thread(|thread| thread.current().site())) {
        Some(restriction) => checker.contexts.0.write().insert(handle, restriction),
        None => checker.contexts.0.write().remove(&handle),
    };
}

impl Contexts {
    pub fn check(&self, routine: Routine, handle: usize) {
        match self.0.read().get(&handle) {
            Some(Restriction::Private { owner, created_at }) if THIS_THREAD.with(|this| this != owner) => fail(
                routine,
                format_args!("the context is private to another thread, which created it at {created_at}"),
            ),
            Some(Restriction::Destroyed { at }) => fail(routine, format_args!("the context was destroyed at {at}")),
            _ => {}
        }
    }

    pub fn clear(&self) {
        self.0.write().clear();
    }
}
