//! `--check`: the misuse that costs too much to look for in every run.

mod bounds;
mod collectives;
mod contexts;
#[expect(unsafe_code)]
mod heap;
mod locks;
#[expect(unsafe_code)]
mod poison;
#[expect(unsafe_code)]
mod sources;

use std::fmt::Display;

use shmem_core::event::{ContextId, Event};
use shmem_core::job::inspect::Inspector;
use shmem_core::{Routine, fail};

use self::bounds::Bounds;
pub use self::collectives::{Agreement, SYNC_WORDS};
use self::contexts::Contexts;
pub use self::contexts::{context_created, context_destroyed};
use self::heap::Heap;
use self::locks::Locks;
use self::sources::Sources;
use crate::call::Frame;
use crate::{CHECKER, Operand};

pub struct Checker {
    pe: Inspector,
    pub heap: Heap,
    pub locks: Locks,
    contexts: Contexts,
    sources: Sources,
}

impl Checker {
    pub fn new(pe: Inspector) -> Self {
        Self {
            pe,
            heap: Heap::new(pe),
            locks: Locks::default(),
            contexts: Contexts::default(),
            sources: Sources::default(),
        }
    }

    /// For the start of a call.
    pub fn check_operands(&self, routine: Routine, operands: &[Operand]) {
        for operand in operands {
            if let Operand::Context(handle) = *operand {
                self.contexts.check(routine, handle);
            }
        }
    }

    /// Ends the job if the event is an error. Returns whether it takes the event, which it does only with a free.
    pub fn observe(&self, call: &Frame, routine: Routine, event: &Event) -> bool {
        let bounds = Bounds { routine, pe: self.pe, heap: &self.heap };
        match *event {
            Event::Transfer(transfer) if !call.hides_parts() => {
                bounds.check_transfer(transfer);
                self.sources.note(routine, call.site(), transfer);
            }
            Event::Atomic(atomic) => bounds.check_atomic(atomic, call.hides_parts()),
            Event::Buffer { name, ref bytes } => bounds.check(name, bytes.clone(), self.pe.me()),
            Event::Quiet { context, pes } => {
                self.sources.check(call.routine().unwrap_or(routine), context, pes);
                if context == ContextId::DEFAULT {
                    call.agreement.update(Agreement::completing);
                }
            }
            Event::CommonArguments(arguments) => call.agreement.update(|agreement| agreement.including(arguments)),
            Event::ActiveSet { psync } => collectives::check_psync(bounds, psync),
            Event::Collective { team, signature, .. } => collectives::compare(call, routine, self.pe, team, signature),
            Event::Lock { word, step } => self.locks.note(routine, word, step),
            Event::Free(block) => return self.heap.free(routine, call.site(), block),
            _ => {}
        }
        false
    }

    /// For when all PEs have finished with their blocks and contexts.
    pub fn close_session(&self) {
        self.heap.clear();
        self.locks.clear();
        self.contexts.clear();
        self.sources.clear();
    }
}

/// For a call that the standard leaves undefined, and from which other libraries return harmlessly. So does this one,
/// unless `--check` is on.
#[cold]
pub fn complain(routine: Routine, message: impl Display) {
    if CHECKER.get().is_some() {
        fail(routine, message);
    }
}
