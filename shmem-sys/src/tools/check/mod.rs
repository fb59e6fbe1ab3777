//! `--check`: the misuse that costs too much to look for in every run.

#[forbid(unsafe_code)]
mod bounds;
mod collectives;
mod contexts;
mod heap;
mod poison;
mod sources;

use std::cell::Cell;

use shmem_core::Routine;
use shmem_core::diagnostics::stack;
use shmem_report::Sites;

use self::contexts::Contexts;
use self::heap::Heap;
use self::sources::Sources;
use super::meaning::Kind;
use super::view::View;

thread_local!(static CURRENT: Cell<Option<View<'static>>> = const { Cell::new(None) });

#[derive(Default)]
pub struct Checker {
    heap: Heap,
    contexts: Contexts,
    sources: Sources,
}

impl Checker {
    /// # Safety
    /// `leave` follows while the call's operands exist.
    pub unsafe fn enter(&self, call: View) {
        CURRENT.set(Some(std::mem::transmute::<View, View<'static>>(call)));
        self.contexts.check(call);
        match call.plan.kind {
            Kind::Put | Kind::Get | Kind::Atomic | Kind::Section | Kind::Wait | Kind::Lock | Kind::Unlock => {
                call.transfer_buffers(|buffer| bounds::check(&self.heap, call, buffer));
            }
            _ => {
                if let Some(team) = call.active_set().as_deref().or_else(|| call.team()) {
                    collectives::check(call, team, &self.heap);
                }
            }
        }
        self.sources.check(call);
    }

    /// Allocates or frees in the routine's place, unless the routine has nothing to do or will fail by itself.
    pub unsafe fn manage_heap(&self, call: View) -> Option<u64> {
        matches!(call.plan.kind, Kind::Heap | Kind::Block).then(|| self.heap.manage(call))?.map(|result| result as u64)
    }

    pub fn leave(&self, call: View) {
        self.contexts.note(call);
        self.sources.note(call);
        CURRENT.set(None);
    }

    pub unsafe fn end_session(&self, r: Routine) {
        self.heap.clear(r);
        self.contexts.clear();
        self.sources.clear();
    }
}

/// Completes the line of every fatal error, the core's own too, with the call and its place in the source.
pub fn failed_call() -> Option<String> {
    match CURRENT.take() {
        Some(call) => Some(format!("; in {}", call.describe())),
        None => Sites::default().caller(&stack::capture()).map(|site| format!("; at {site}")),
    }
}
