//! `--check`: the misuse that costs too much to look for in every run. Under a sanitizer, its care of the heap is on
//! without the flag.

mod bounds;
mod collectives;
mod contexts;
#[expect(unsafe_code)]
mod heap;
mod locks;
mod ordering;
#[expect(unsafe_code)]
mod poison;
#[expect(unsafe_code)]
mod sources;
mod thread_level;
#[expect(unsafe_code)]
mod watchpoint;

use std::fmt::Display;

use shmem_core::event::{ContextId, Event};
use shmem_core::job::inspect::Inspector;
use shmem_core::os::sanitizers::{hide_thread, unhide_thread};
use shmem_core::{Routine, fail};

use self::bounds::Bounds;
pub use self::collectives::{Agreement, SYNC_WORDS};
use self::contexts::Contexts;
pub use self::contexts::{context_created, context_destroyed};
use self::heap::Heap;
use self::locks::Locks;
pub use self::ordering::Cue;
use self::ordering::Ordering;
use self::sources::Sources;
use self::thread_level::SoleThread;
pub use self::thread_level::promise_one_thread;
use crate::call::Frame;
use crate::sanitizers::threads;
use crate::{CHECKER, Operand};

pub struct Checker {
    pe: Inspector,
    /// Whether `--check` is on, and not just a sanitizer.
    is_strict: bool,
    pub heap: Heap,
    pub locks: Locks,
    ordering: Ordering,
    contexts: Contexts,
    sources: Sources,
    sole_thread: SoleThread,
}

impl Checker {
    pub fn new(pe: Inspector) -> Self {
        Self {
            pe,
            heap: Heap::new(pe),
            locks: Locks::default(),
            contexts: Contexts::default(),
            sources: Sources::default(),
            sole_thread: SoleThread::default(),
            is_strict: pe.settings().check == Some(true),
            ordering: Ordering::new(pe),
        }
    }

    /// For the start of a call.
    pub fn enter(&self, routine: Routine, operands: &[Operand]) {
        hide_thread();
        self.sole_thread.check(routine);
        for operand in operands {
            if let Operand::Context(handle) = *operand {
                self.contexts.check(routine, handle);
            }
        }
    }

    /// For its end.
    pub fn leave(&self, cue: Option<Cue>) {
        if let Some(cue) = cue {
            if self.is_strict {
                self.ordering.take_cue(cue);
            }
            threads::acquire();
        }
        unhide_thread();
    }

    /// Ends the job if the event is an error. Returns whether it takes the event, which it does only with a free.
    pub fn observe(&self, call: &Frame, routine: Routine, event: &Event) -> bool {
        let bounds = Bounds { routine, pe: self.pe, heap: &self.heap };
        threads::observe(event);
        if call.routine().is_some() && call.cue.get().is_none() {
            call.cue.set(Cue::taken_by(self.pe, event));
        }
        match *event {
            Event::Transfer(transfer) if !call.hides_parts() => bounds.check_transfer(transfer),
            Event::Atomic(atomic) => bounds.check_atomic(atomic, call.hides_parts()),
            Event::Buffer { name, ref bytes } => bounds.check(name, bytes.clone(), self.pe.me()),
            Event::Watch(ref bytes) => bounds.check("the variable", bytes.clone(), self.pe.me()),
            Event::Collective { .. } => self.heap.verify_some(routine),
            Event::Free(block) => return self.heap.free(routine, call.site(), block),
            _ => {}
        }
        if self.is_strict {
            self.observe_strictly(call, bounds, event);
        }
        false
    }

    fn observe_strictly(&self, call: &Frame, bounds: Bounds, event: &Event) {
        let routine = bounds.routine;
        self.ordering.observe(call, routine, event);
        match *event {
            Event::Transfer(transfer) if !call.hides_parts() => self.sources.note(routine, call.site(), transfer),
            Event::Quiet { context, pes } => {
                self.sources.check(call.routine().unwrap_or(routine), context, pes);
                if context == ContextId::DEFAULT {
                    call.agreement.update(Agreement::completing);
                }
            }
            Event::CommonArguments(arguments) => call.agreement.update(|agreement| agreement.including(arguments)),
            Event::ActiveSet { psync } => collectives::check_psync(bounds, psync),
            Event::Lock { word, step } => self.locks.note(routine, word, step),
            Event::Collective { team, signature, .. } => {
                collectives::compare(call, routine, self.pe, team, signature);
                self.ordering.all_have_arrived();
            }
            _ => {}
        }
    }

    /// For when all PEs have finished with their blocks and contexts.
    pub fn close_session(&self) {
        self.heap.clear();
        self.locks.clear();
        self.contexts.clear();
        self.sources.clear();
        self.sole_thread.clear();
        self.ordering.clear();
    }
}

/// For a call that the standard leaves undefined, and from which other libraries return harmlessly. So does this one,
/// unless `--check` is on.
#[cold]
pub fn complain(routine: Routine, message: impl Display) {
    if CHECKER.get().is_some_and(|checker| checker.is_strict) {
        fail(routine, message);
    }
}
