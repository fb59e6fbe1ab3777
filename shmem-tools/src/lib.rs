//! The diagnostic tools: `--check`, `--reorder`, `--profile`, and reports of hangs and crashes.
//!
//! They observe the events of `shmem-core`, and so see every front end alike. A front end does two things for them:
//!
//! - It passes [`OBSERVER`] to the core's init.
//! - While `shmem_core::event::is_on`, it holds a [`Call`] during each routine, which gives the routine's name and its
//!   place in the program. Events outside any call are still checked and reordered, but are not timed and have no line.

mod call;
mod check;
#[expect(unsafe_code)]
mod crash;
mod hang;
#[expect(unsafe_code)]
mod lent;
mod log;
mod profile;
mod reorder;
#[expect(unsafe_code)]
mod return_address;
#[expect(unsafe_code)]
mod sanitizers;
mod site;
mod symbols;

use std::sync::OnceLock;

use shmem_core::event::hang::State;
use shmem_core::event::{Attempt, Block, Event, Observer, Placed, Stage, Transfer};
use shmem_core::job::inspect::Inspector;
use shmem_core::{Routine, job};
use shmem_report::Sites;

pub use self::call::{Call, Operand, Operands};
use self::check::Checker;
pub use self::check::{SYNC_WORDS, complain, context_created, context_destroyed, promise_one_thread};
pub use self::profile::set_profiling;
use self::reorder::Reorderer;
pub use self::return_address::ReturnSlot;
pub use self::site::{Site, function_at};

pub static OBSERVER: Option<&dyn Observer> = Some(&Dispatcher);

/// The tools that can change what the core does. The first session starts those that the settings ask for.
static CHECKER: OnceLock<Checker> = OnceLock::new();
static REORDERER: OnceLock<Reorderer> = OnceLock::new();

/// Passes each event to the tools that are on.
struct Dispatcher;

impl Observer for Dispatcher {
    fn observe(&self, routine: Routine, event: &Event) -> bool {
        let is_only_counted = CHECKER.get().is_none() && REORDERER.get().is_none();
        call::with_thread(|thread| {
            !(is_only_counted && profile::observe_quickly(thread, event)) && dispatch(thread, routine, event)
        })
    }

    fn allocate(&self, routine: Routine, block: &Block, size: usize, attempt: Attempt) -> Option<(usize, usize)> {
        match CHECKER.get() {
            Some(checker) => {
                call::with_thread(|thread| checker.heap.allocate(thread.current(), routine, block, size, attempt))
            }
            None => Some((attempt(size)?, 0)),
        }
    }

    fn placed(&self, address: usize) -> Option<Placed> {
        let block = CHECKER.get()?.heap.own_around(address)?;
        Some(Placed { outer: block.outer.start, bytes: block.bytes, is_live: block.freed_at.is_none() })
    }

    fn note_wait(&self, routine: Option<Routine>, state: &dyn Fn() -> State) {
        hang::note_wait(routine, state);
    }

    fn start_log(&self, pe: usize) {
        log::start(pe);
    }

    fn describe_call(&self) -> Option<String> {
        CHECKER.get()?;
        let (stack, mut sites) = (site::capture_stack(), Sites::default());
        let call = call::with_thread(|thread| thread.current().describe());
        let place =
            call.map(|call| format!("; in {call}")).or_else(|| Some(format!("; at {}", sites.caller(&stack)?)))?;
        Some(place + &sites.outer_callers(&stack))
    }
}

/// Returns whether a tool takes the event.
#[inline(never)]
fn dispatch(thread: &call::Thread, routine: Routine, event: &Event) -> bool {
    let call = thread.current();
    if let Event::Life(stage) = *event {
        reach(routine, stage);
        return false;
    } else if call.is_in_tool() {
        return false;
    }
    profile::observe(thread, call, routine, event);
    // Exit handlers run when other PEs may be gone.
    let is_taken = !job::is_exiting()
        && call.as_tool(|| {
            CHECKER.get().is_some_and(|checker| checker.observe(call, routine, event))
                || REORDERER.get().is_some_and(|reorderer| reorderer.observe(call, routine, event))
        });
    if matches!(event, Event::Lock { .. } | Event::Transfer(Transfer { signal: Some(_), .. })) {
        call.hide_parts();
    }
    is_taken
}

#[cold]
fn reach(routine: Routine, stage: Stage) {
    match stage {
        Stage::Opening => hang::open_session(routine),
        Stage::Opened => {
            let pe = Inspector::get(routine);
            hang::note_opened(routine, pe);
            if pe.settings().check == Some(true) || pe.is_sanitized() {
                CHECKER.get_or_init(|| Checker::new(pe));
            }
            if let Some(seed) = pe.settings().reorder {
                REORDERER.get_or_init(|| Reorderer::new(pe, seed));
            }
            profile::open_session(routine, pe);
        }
        Stage::Closing => {
            if let Some(checker) = CHECKER.get() {
                checker.heap.verify_all(routine);
            }
            call::enter_last_barrier(routine);
            if let Some(reorderer) = REORDERER.get() {
                call::as_tool(|| reorderer.close_session());
            }
        }
        Stage::Closed => {
            call::leave_last_barrier();
            if let Some(checker) = CHECKER.get() {
                checker.close_session();
            }
            call::as_tool(|| profile::close_session(routine));
        }
        Stage::Aborting => profile::write_own(),
    }
}
