//! The tools that watch a program's calls: `--check`, `--reorder`, and the C side of `--profile`.
//!
//! While one is on, every routine detours through the twin that the generator gave it, which makes a [`Call`].
//! `meaning.rs` says what each routine does, and `plan.rs` which of its operands is which.

#[forbid(unsafe_code)]
mod buffers;
mod check;
#[forbid(unsafe_code)]
mod meaning;
mod operands;
mod plan;
mod reorder;
mod view;

use std::ffi::c_int;
use std::sync::OnceLock;

use shmem_core::diagnostics::profile::{self, Due, Site, Timer, Waits};
use shmem_core::diagnostics::{self, Observer, SEEN};
use shmem_core::{Routine, job};

use self::check::Checker;
use self::meaning::Kind;
pub use self::meaning::{Function, Parameter};
pub use self::operands::{from_bits, to_bits};
use self::plan::Declaration;
pub use self::plan::Entry;
use self::reorder::Reorderer;
use self::view::View;

struct Tools {
    checker: Option<Checker>,
    reorderer: Option<&'static Reorderer>,
}

/// They start with the first C call, as a Rust program may have made the init.
static TOOLS: OnceLock<Tools> = OnceLock::new();

impl Tools {
    fn start(r: Routine) -> Self {
        let settings = diagnostics::settings(r);
        diagnostics::observe(Observer { leaving, left, failed_call: check::failed_call });
        Self {
            checker: (settings.check == Some(true)).then(Checker::default),
            reorderer: settings.reorder.map(|seed| Reorderer::start(r, seed)),
        }
    }
}

fn checker() -> Option<&'static Checker> {
    TOOLS.get()?.checker.as_ref()
}

fn leaving() {
    TOOLS.get().and_then(|tools| tools.reorderer).inspect(|reorderer| reorderer.end_session());
}

fn left(r: Routine) {
    // SAFETY: all PEs have finished with their blocks.
    checker().inspect(|checker| unsafe { checker.end_session(r) });
}

/// A call in progress. Its methods are for the routine's twin, in whose frame it must lie.
pub struct Call<'a> {
    /// What to add to the PE's number.
    pub mark: c_int,
    /// Absent if there is nothing to do when it returns.
    watched: Option<(View<'a>, Option<Timer>)>,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { mark: SEEN, watched: None }
    }

    fn anchor(&self) -> usize {
        (&raw const *self).expose_provenance()
    }

    /// The short way for a plain transfer or atomic, when `--profile` is the only tool. Unless it is true, `enter` follows.
    #[inline(never)]
    pub unsafe fn is_counted(&self, entry: &Entry, bytes: usize, pe: c_int) -> bool {
        entry.get().filter(|plan| plan.is_only_counted).is_some_and(|plan| {
            profile::count_quickly(plan.routine(), Site::Code(plan.return_address(self.anchor())), bytes, pe as usize)
        })
    }

    /// Returns the bits of the result if a tool has carried out the call, or will. The [`Declaration`] comes in pieces:
    /// as one constant for each routine, it would cost every PE 150 KiB of relocated memory.
    #[inline(never)]
    pub unsafe fn enter(
        &mut self,
        entry: &Entry,
        text: &'static str,
        function: Function,
        parameters: &'static [Parameter],
        element: usize,
        entry_point: *const (),
        operands: &'a [u64],
    ) -> Option<u64> {
        self.mark = 0;
        // Outside a session the routine fails by itself.
        if !job::is_initialized() {
            return None;
        }
        // `shmem_global_exit` makes calls detour, so that exit handlers do not wait for PEs that are gone.
        if job::is_exiting() {
            return (job::is_in_exit_handler() && function.only_tidies()).then_some(0);
        }
        let plan = entry.plan(&Declaration { text, function, parameters, element, entry_point }, self.anchor());
        let call = View { plan, operands, site: plan.return_address(self.anchor()) };
        let tools = TOOLS.get_or_init(|| Tools::start(call.routine()));
        if call.target().is_some() {
            self.mark = SEEN;
        }
        self.watched = Some((call, count(call).map(|due| start_timer(call, due))));
        tools.checker.as_ref().inspect(|checker| checker.enter(call));
        if tools.reorderer.is_some_and(|reorderer| reorderer.take(call)) {
            return Some(0);
        }
        tools.checker.as_ref()?.manage_heap(call)
    }

    /// For when the routine has returned.
    #[inline(always)]
    pub fn leave(&self) {
        if let Some((call, timer)) = &self.watched {
            leave(call, timer.as_ref());
        }
    }
}

#[inline(never)]
fn leave(call: &View, timer: Option<&Timer>) {
    checker().inspect(|checker| checker.leave(*call));
    timer.inspect(|timer| timer.stop());
}

fn count(call: View) -> Option<Due> {
    diagnostics::settings(call.routine()).profile.as_ref()?;
    let bytes = call.plan.has_size.then(|| call.bytes());
    profile::count(call.routine(), Site::Code(call.site), bytes, bytes.and_then(|_| call.target()))
}

fn start_timer(call: View, due: Due) -> Timer {
    let waits = match call.plan.kind {
        // By the names that C sees, which cannot change.
        Kind::Wait if call.plan.name.contains("wait") => Waits::Unpredictably,
        Kind::Other if !call.plan.name.ends_with("_test") => Waits::Unpredictably,
        Kind::Lock => Waits::Unpredictably,
        _ => call.team().map_or(Waits::Briefly, Waits::ForTeam),
    };
    let timer = due.start(waits);
    call.started_halo().inspect(|halo| halo.messages().for_each(|(bytes, pe)| timer.add_message(bytes, pe)));
    timer
}
