//! `--check`: the misuse that costs too much to look for in every run.

mod blocks;
mod collectives;
mod contexts;
mod sources;

use std::cell::Cell;

use shmem_core::diagnostics::stack;
use shmem_report::Sites;

use self::blocks::Blocks;
use self::contexts::Contexts;
use self::sources::Sources;
use super::call::View;
use super::plan::Kind;

thread_local!(static CURRENT: Cell<Option<View<'static>>> = const { Cell::new(None) });

#[derive(Default)]
pub struct Checker {
    blocks: Blocks,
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
            // Of the extensions, only contiguous transfers have an extent that the names of their operands tell.
            Kind::Other if call.pe().and(call.named("nelems")).is_none() => {}
            Kind::Put | Kind::Get | Kind::Atomic | Kind::Wait | Kind::Lock | Kind::Unlock | Kind::Other => {
                let [dest, source] = call.sides();
                dest.inspect(|dest| self.blocks.check(call, "dest", dest.extent()));
                source.inspect(|source| self.blocks.check(call, "source", source.extent()));
                if call.plan.function.starts_with("put_signal") {
                    call.named("sig_addr")
                        .inspect(|&flag| self.blocks.check(call, "sig_addr", flag..flag.saturating_add(8)));
                }
            }
            _ => _ = call.team().inspect(|team| collectives::check(call, team, &self.blocks)),
        }
        self.sources.check(call);
    }

    /// Allocates or frees in the routine's place, unless the routine has nothing to do or will fail by itself.
    pub unsafe fn manage_heap(&self, call: View) -> Option<u64> {
        call.team().and_then(|_| self.blocks.manage(call)).map(|address| address as u64)
    }

    pub fn leave(&self, call: View) {
        self.contexts.note(call);
        self.sources.note(call);
        CURRENT.set(None);
    }

    pub fn end_session(&self) {
        self.blocks.clear();
        self.contexts.clear();
        self.sources.clear();
    }
}

/// Completes the line of every fatal error, the core's own too, with the call and its place in the source.
pub fn failed_call() -> Option<String> {
    match CURRENT.take() {
        Some(call) => Some(format!("; in {}", call.describe())),
        None => Sites::caller_of(&stack::capture()).map(|site| format!("; at {site}")),
    }
}
