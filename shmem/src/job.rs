//! The start and end of a PE, and what concerns all of its operations.

use std::sync::atomic::{AtomicBool, Ordering};

use shmem_core::{Ctx, Routine, fail, job, pmi};

use crate::tools::{OBSERVER, enter};
use crate::{Team, panics};

/// What the closure of [`run`] returns.
pub type JobResult<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// The swap that starts a run acquires what the store that ended the last one released.
static RUNNING: AtomicBool = AtomicBool::new(false);

pub(crate) fn is_running() -> bool {
    RUNNING.load(Ordering::Acquire)
}

/// Joins the job, runs `main` with the team of all PEs, and waits for the other PEs to finish too.
///
/// Arrays, teams and contexts cannot outlive the closure, and those that are left are freed after it. If it returns an
/// error, or any thread has a panic that it does not catch, the whole job ends with status 1 and a line that names this PE and the cause.
///
/// A process may call this again, but not within itself.
///
/// ```
/// let total = shmem::run(|world| Ok(world.reduce_value(1, shmem::op::sum)));
/// assert!(total >= 1);
/// ```
pub fn run<T>(main: impl FnOnce(&mut Team<'_>) -> JobResult<T>) -> T {
    run_on(Routine(&"shmem::run"), None, main)
}

/// As [`run`], in a program that has its own way to reach the other processes, such as MPI, and needs no launcher of ours.
///
/// This process becomes PE `me` of `pes`. `all_gather` fills its second slice with every process's first, in order, and
/// `abort` ends them all with a status. Only the first run of a process uses them, and a later one must give the same
/// `me` and `pes`.
///
/// # Safety
/// The processes give one `pes` and distinct numbers below it, and `all_gather` does as said: the PEs learn from it
/// where each other's memory is.
pub unsafe fn run_with<T>(
    me: usize,
    pes: usize,
    mut all_gather: impl FnMut(&[u8], &mut [u8]) -> JobResult + Send + 'static,
    abort: impl FnMut(i32) + Send + 'static,
    main: impl FnOnce(&mut Team<'_>) -> JobResult<T>,
) -> T {
    let allgather = Box::new(move |mine: &[u8], all: &mut [u8]| {
        all_gather(mine, all).map_err(|error| pmi::Error(with_causes(&*error)))
    });
    let launcher = pmi::from_callbacks(pmi::Callbacks { rank: me, size: pes, allgather, abort: Box::new(abort) });
    run_on(Routine(&"shmem::run_with"), Some(launcher), main)
}

/// Every init and finalize is here, because each is a collective of the world, which has one handle.
fn run_on<T>(
    routine: Routine,
    launcher: Option<Box<dyn pmi::Launcher>>,
    main: impl FnOnce(&mut Team<'_>) -> JobResult<T>,
) -> T {
    if RUNNING.swap(true, Ordering::Acquire) {
        fail(routine, "it is running already: pass its team on, and in tests use shmem::testing");
    }
    let refusal =
        job::ExitRefusal::start("called inside shmem::run: return from its closure, or end the job with shmem::exit");
    // SAFETY: the caller of `run_with` vouches for its launcher, and outside a run no thread has an array or a team.
    unsafe { job::init(routine, launcher, OBSERVER) };
    // SAFETY: `RUNNING` makes this the only handle. The closure works for any lifetime, so nothing that carries this
    // one outlives it.
    let mut world = unsafe { Team::world(routine) };
    // Showing an error runs the program's code too.
    let main = || main(&mut world).unwrap_or_else(|error| fail(routine, with_causes(&*error)));
    let result = without_unwinding(routine, || panics::watching(main));
    drop(world);
    // SAFETY: every handle borrowed from the closure's team, and has gone with it.
    unsafe { job::finalize(routine) };
    drop(refusal);
    RUNNING.store(false, Ordering::Release);
    result
}

/// An error and the chain of its sources, on one line.
fn with_causes(error: &dyn std::error::Error) -> String {
    /// A chain may be a loop.
    const MAX_CAUSES: usize = 16;
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).take(MAX_CAUSES) {
        // Many errors show their source themselves.
        let cause = cause.to_string();
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}

/// Ends every PE of the job with `status`, after each has flushed its standard output. Any one thread may call it, inside [`run`].
///
/// ```
/// shmem::run(|_| -> shmem::JobResult { shmem::exit(0) });
/// ```
pub fn exit(status: i32) -> ! {
    job::global_exit(Routine(&"shmem::exit"), status)
}

/// Waits until all of this PE's puts and atomics have taken effect. That covers a context only inside this thread's
/// scope of it.
#[inline]
#[track_caller]
pub fn quiet() {
    let (routine, _call) = enter(&"shmem::quiet");
    Ctx::DEFAULT.quiet(routine);
}

/// Makes each PE see this PE's earlier puts and atomics to it before the later ones. Cheaper than [`quiet`].
#[inline]
#[track_caller]
pub fn fence() {
    let (routine, _call) = enter(&"shmem::fence");
    Ctx::DEFAULT.fence(routine);
}

/// Ends the job if a panic unwinds past it. Soundness rests on this, since a program can replace the hook or bypass it.
pub(crate) struct NoUnwinding(pub Routine);

impl NoUnwinding {
    #[inline(always)]
    pub fn end(self) {
        std::mem::forget(self);
    }
}

impl Drop for NoUnwinding {
    fn drop(&mut self) {
        panics::refuse_unwinding(self.0);
    }
}

#[inline(always)]
pub(crate) fn without_unwinding<R>(routine: Routine, work: impl FnOnce() -> R) -> R {
    let guard = NoUnwinding(routine);
    let result = work();
    guard.end();
    result
}

#[cfg(test)]
#[test]
fn an_abort_that_unwinds_cannot_revive_a_failed_pe() {
    use std::panic::{catch_unwind, resume_unwind};
    const IS_THE_PE: &str = "FERRITE_TEST_IS_THE_PE";

    if std::env::var_os(IS_THE_PE).is_some() {
        let gather = |mine: &[u8], all: &mut [u8]| {
            all.copy_from_slice(mine);
            Ok(())
        };
        let main = |_: &mut Team| {
            let _ = catch_unwind(|| run(|_| Ok(())));
            std::process::abort()
        };
        // SAFETY: the one PE gathers its own bytes.
        return unsafe { run_with(0, 1, gather, |_| resume_unwind(Box::new(())), main) };
    }
    let mut pe = std::process::Command::new(std::env::current_exe().unwrap());
    let outcome = pe.args(["--exact", std::thread::current().name().unwrap()]).env(IS_THE_PE, "1").output().unwrap();
    assert_eq!(outcome.status.code(), Some(1), "{outcome:?}");
    assert!(String::from_utf8_lossy(&outcome.stderr).contains("it is running already"), "{outcome:?}");
}
