//! ARMCI's start and end, and what it holds in between.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crossbeam_utils::atomic::AtomicCell;
use parking_lot::Mutex;
use shmem_core::job::inspect::Inspector;
use shmem_core::wait::chores;
use shmem_core::{CollectiveGuard, Context, Ctx, Routine, Sharing, Team, Words, fail, job, pmi};

use crate::completion::Requests;
use crate::group::Groups;
use crate::mutex::Mutexes;
use crate::node;

/// What the part that calls MPI does for this one. `mpi/core.h` has the same structure.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Mpi {
    rank: c_int,
    size: c_int,
    allgather: unsafe extern "C" fn(*const c_void, *mut c_void, usize) -> c_int,
    abort: extern "C" fn(c_int),
    progress: extern "C" fn(),
}

/// Lasts from the first `ARMCI_Init` to the last `ARMCI_Finalize`. OpenSHMEM's session may be longer.
pub struct Session {
    mpi: Mpi,
    /// Keeps one rank's operations on a location in order. The world owns it, so a rank that just exits completes it too.
    context: &'static Context,
    /// Whether `SHMEM_REORDER` holds operations back.
    pub is_reordered: bool,
    pub requests: Requests,
    pub groups: Groups,
    /// Those of `ARMCI_Create_mutexes`.
    pub mutexes: Mutex<Option<Arc<Mutexes>>>,
}

/// The cell releases and acquires, for threads that were started before the init.
static SESSION: AtomicCell<Option<&Session>> = AtomicCell::new(None);
/// The status that the program has asked the job to end with, or 0. Relaxed: the thread that sets it reads it.
static ABORT_STATUS: AtomicI32 = AtomicI32::new(0);

const TOO_EARLY: &str = "called before ARMCI_Init: call ARMCI_Init or GA_Initialize first";
const TOO_LATE: &str = "called after the last ARMCI_Finalize, or in a forked child: call it in a rank, before that";
const WORDS: Words = Words {
    allocator: "ARMCI_Malloc",
    finalizing: "ARMCI_Finalize",
    finalized: "called ARMCI_Finalize",
    sessions: "call ARMCI_Init and ARMCI_Finalize",
    global_exit: "shmem_global_exit",
    too_early: TOO_EARLY,
    too_late: TOO_LATE,
    free: ["shmem_free", "shmemx_team_free", "ARMCI_Free or ARMCI_Free_group", "shmemx_local_free"],
};

#[cold]
pub fn not_initialized(r: Routine) -> ! {
    fail(r, if node::is_known() { TOO_LATE } else { TOO_EARLY })
}

impl Session {
    #[inline]
    pub fn active() -> Option<&'static Self> {
        SESSION.load()
    }

    /// The session, or the end of a program that called `r` too early or too late.
    #[inline]
    pub fn get(r: Routine) -> &'static Self {
        Self::active().unwrap_or_else(|| not_initialized(r))
    }

    #[inline]
    pub fn ranks(&self) -> c_int {
        self.mpi.size
    }

    #[inline]
    pub fn ctx(&self) -> Ctx<'_> {
        Ctx::from(self.context)
    }

    /// Runs `work`, which waits for other ranks. One of them may be inside MPI, waiting for a message that this rank has
    /// started. A program expects ARMCI to call MPI, so doing that on the caller's thread suits every level of threading.
    #[inline]
    pub fn driving_mpi<R>(&self, work: impl FnOnce() -> R) -> R {
        chores::driving(&|| (self.mpi.progress)(), work)
    }

    /// Runs collectives on a team.
    #[inline]
    pub unsafe fn together<R>(&self, r: Routine, team: &Team, work: impl FnOnce(CollectiveGuard) -> R) -> R {
        self.driving_mpi(|| work(team.guard(r)))
    }
}

/// For the first init. The part that calls MPI counts the others.
pub unsafe fn open(r: Routine, mpi: Mpi) {
    if Session::active().is_some() {
        fail(r, "another copy of libarmci has started ARMCI in this process: link the same one everywhere");
    }
    if !job::is_initialized() {
        shmem_core::replace_words(WORDS);
    }
    let allgather = Box::new(move |mine: &[u8], all: &mut [u8]| {
        match (mpi.allgather)(mine.as_ptr().cast(), all.as_mut_ptr().cast(), mine.len()) {
            0 => Ok(()),
            status => Err(pmi::Error::new(format!("MPI_Allgather returned {status}"))),
        }
    });
    let abort = Box::new(move |status| match ABORT_STATUS.load(Relaxed) {
        0 => (mpi.abort)(status),
        asked => (mpi.abort)(asked),
    });
    let callbacks = pmi::Callbacks { rank: mpi.rank as usize, size: mpi.size as usize, allgather, abort };
    let launcher = Some(pmi::from_callbacks(callbacks));
    chores::driving(&|| (mpi.progress)(), || job::init(r, launcher, shmem_tools::OBSERVER));
    node::set_place(mpi.rank, mpi.size);
    let world = Team::world(r);
    let context = &*world.contexts().insert(world.new_context(Sharing::THREADS).in_program_order());
    let is_reordered = Inspector::get(r).settings().reorder.is_some();
    let (requests, groups, mutexes) = Default::default();
    SESSION.store(Some(Box::leak(Box::new(Session { mpi, context, is_reordered, requests, groups, mutexes }))));
}

/// For the last finalize.
pub unsafe fn close(r: Routine) {
    let session = Session::get(r);
    // An exit handler may finalize on the way out of a job that has ended.
    if job::is_initialized() && !job::is_exiting() {
        Team::world(r).contexts().destroy(r, session.context);
        session.groups.destroy_all(r);
    }
    SESSION.store(None);
    session.driving_mpi(|| job::finalize(r));
    drop(Box::from_raw(std::ptr::from_ref(session).cast_mut()));
}

/// Ends the job with the program's message, if it has one, and with its `code` as the status.
pub unsafe fn abort(r: Routine, message: *const c_char, code: c_int) -> ! {
    // A code whose low byte is 0 would look like success.
    ABORT_STATUS.store(code & 255, Relaxed);
    let message = if message.is_null() { c"the program ends the job" } else { CStr::from_ptr(message) };
    let message = message.to_string_lossy().replace(char::is_control, " ");
    fail(r, format_args!("{} (code {code})", message.trim_end()))
}

/// Ends the job for misuse that the part that calls MPI has found.
pub unsafe fn refuse(routine: *const c_char, cause: *const c_char) -> ! {
    let routine: &str = CStr::from_ptr(routine).to_string_lossy().into_owned().leak();
    fail(Routine(Box::leak(Box::new(routine))), CStr::from_ptr(cause).to_string_lossy())
}

/// Lets both libraries move, for a program that waits in a loop of its own.
pub fn progress(r: Routine) {
    (Session::get(r).mpi.progress)();
    shmem_core::wait::idle(r);
}
