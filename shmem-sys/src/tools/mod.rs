//! The tools that watch a program's calls: `--check`, `--reorder` and `--profile`.
//!
//! While one is on, every routine detours through the twin that the generator gave it, which makes a [`Call`]. What a
//! call means is read from its function's and parameters' names, in `plan.rs`. A routine that is unknown there is
//! still profiled and shown when it fails, and no operation is held back across it.

mod call;
mod check;
mod plan;
mod profile;
mod reorder;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use shmem_core::diagnostics::{self, Observer};
use shmem_core::settings::Settings;
use shmem_core::{Routine, fail, job};

pub use self::call::{Call, from_bits, to_bits};
use self::check::Checker;
pub use self::plan::Entry;
use self::plan::Kind;
use self::profile::Profiler;
use self::reorder::Reorderer;

struct Tools {
    checker: Option<Checker>,
    reorderer: Option<&'static Reorderer>,
    profiler: Option<Profiler>,
}

static TOOLS: OnceLock<Tools> = OnceLock::new();
/// Relaxed: it is set in init, which comes before any other call.
static ON: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn are_on() -> bool {
    ON.load(Ordering::Relaxed)
}

/// Starts the tools that the settings ask for. For the end of every init.
pub fn start(r: Routine) {
    let tools = TOOLS.get_or_init(|| {
        let settings = Settings::read().unwrap_or_else(|error| fail(r, error));
        Tools {
            checker: (settings.check == Some(true)).then(Checker::default),
            reorderer: settings.reorder.map(|seed| Reorderer::start(r, seed)),
            profiler: settings.profile.map(|folder| Profiler::new(r, folder, settings.timeline == Some(true))),
        }
    });
    if tools.checker.is_some() || tools.reorderer.is_some() || tools.profiler.is_some() {
        ON.store(true, Ordering::Relaxed);
        // SAFETY: a session's first init has not returned yet.
        unsafe { diagnostics::observe(r, Observer { leaving, left, queued, failed_call: check::failed_call }) };
    }
}

fn tools() -> &'static Tools {
    TOOLS.get().expect("the tools have started")
}

fn leaving() {
    tools().reorderer.inspect(|reorderer| reorderer.release_all());
    tools().profiler.as_ref().inspect(|profiler| profiler.leaving());
}

fn left(r: Routine) {
    tools().checker.as_ref().inspect(|checker| checker.end_session());
    tools().profiler.as_ref().inspect(|profiler| profiler.report(r));
}

fn queued(behind: usize) {
    if tools().profiler.is_some() {
        profile::queued(behind);
    }
}

impl Call<'_> {
    /// Returns the bits of the result if a tool has carried out the call, or will. `element` is the size of the
    /// routine's type, and `function` is its entry point.
    ///
    /// # Safety
    /// The caller is the routine's twin, and this call lies in its frame.
    #[inline(never)]
    pub unsafe fn enter(
        &mut self,
        entry: &Entry,
        description: &'static str,
        element: usize,
        function: *const (),
    ) -> Option<u64> {
        if !job::is_initialized() {
            return None;
        }
        let anchor = (&raw const *self).expose_provenance();
        let (plan, tools) = (entry.plan(description, element, function, anchor), tools());
        let view = *self.view.insert(call::View { plan, operands: self.operands, site: plan.return_address(anchor) });
        if let Some(profiler) = &tools.profiler {
            self.timer = profiler.enter(view);
        }
        if let Some(checker) = &tools.checker {
            checker.enter(view);
        }
        if tools.reorderer.is_some_and(|reorderer| reorderer.take(view)) {
            return Some(0);
        }
        tools.checker.as_ref().filter(|_| plan.kind == Kind::Heap)?.manage_heap(view)
    }

    /// # Safety
    /// The routine has returned.
    #[inline(never)]
    pub unsafe fn leave(&mut self) {
        let (Some(view), tools) = (self.view, tools()) else { return };
        tools.checker.as_ref().inspect(|checker| checker.leave(view));
        if let (Some(profiler), Some(timer)) = (&tools.profiler, &self.timer) {
            profiler.leave(view, timer);
        }
    }
}
