//! Starting and ending the library, and asking about the job.

use std::ffi::{c_char, c_int, c_void};

use shmem_core::{Routine, fail, job, pmi, rma};

use crate::arguments::{require, store};
use crate::constants::{
    SHMEM_MAJOR_VERSION, SHMEM_MINOR_VERSION, SHMEM_THREAD_MULTIPLE, SHMEM_THREAD_SERIALIZED, SHMEM_VENDOR_STRING,
};

pub type shmemx_allgather_t = Option<unsafe extern "C" fn(*const c_void, *mut c_void, usize, *mut c_void) -> c_int>;
pub type shmemx_abort_t = Option<unsafe extern "C" fn(c_int, *mut c_void)>;

/// C programs have symmetric variables, which can move only before the program starts threads. Rust programs that do not
/// link this crate keep theirs where they are.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static CONSTRUCTOR: extern "C" fn() = before_main;

extern "C" fn before_main() {
    unsafe extern "C" {
        safe fn ferrite_fork_is_wrapped() -> c_int;
    }
    shmem_core::use_words(shmem_core::Words {
        allocator: "shmem_malloc",
        finalizing: "shmem_finalize",
        finalized: "called shmem_finalize",
        sessions: "call shmem_init and shmem_finalize",
        global_exit: "shmem_global_exit",
        too_early: "called before shmem_init: call shmem_init first",
        too_late: "called after shmem_finalize, or in a forked child: call it in a PE, between shmem_init and shmem_finalize",
        free: ["shmem_free", "shmemx_team_free", "shmemx_group_free", "shmemx_local_free"],
    });
    rma::share_variables(ferrite_fork_is_wrapped() != 0);
}

/// Makes this process a PE of the job. All PEs call it before any other routine. It may be called again, and each call then
/// needs its own shmem_finalize.
///
/// C: `shmem_init`
/// Fortran: `shmem_init`
pub unsafe fn init(r: Routine) {
    // A link from an archive keeps the constructor only if something refers to it.
    std::hint::black_box(&CONSTRUCTOR);
    job::init(r, None, shmem_tools::OBSERVER);
}

/// Is like shmem_init, and gives the level of thread support. That is always SHMEM_THREAD_MULTIPLE. Returns 0.
///
/// C: `shmem_init_thread`
pub unsafe fn init_thread(r: Routine, requested: c_int, provided: *mut c_int) -> c_int {
    query_thread(r, provided);
    let is_first = !job::is_initialized();
    init(r);
    if is_first && requested < SHMEM_THREAD_SERIALIZED {
        shmem_tools::promise_one_thread();
    }
    0
}

/// Deprecated: use shmem_init. `npes` is ignored, and a second call does nothing.
///
/// C: `start_pes`
/// Fortran: `start_pes`
pub unsafe fn start_pes(r: Routine, _npes: c_int) {
    if !job::is_initialized() {
        init(r);
    }
}

/// Like shmem_init, for a program whose processes can already reach each other, through MPI for one: no launcher is
/// asked. This process becomes PE `rank` of `size`. `allgather` is called only during this call. `abort_job` and
/// `user`, which both callbacks receive, must stay valid until the process ends.
///
/// C: `shmemx_init_callbacks`
pub unsafe fn init_callbacks(
    r: Routine,
    rank: c_int,
    size: c_int,
    allgather: shmemx_allgather_t,
    abort_job: shmemx_abort_t,
    user: *mut c_void,
) {
    if !(0..size).contains(&rank) {
        fail(r, format_args!("rank {rank} is not in a job of size {size}; pass a rank from 0 to size - 1"));
    }
    let (Some(allgather), Some(abort_job)) = (allgather, abort_job) else {
        fail(r, "a callback is NULL; pass both allgather and abort_job");
    };
    // An address may go to another thread, where a pointer may not.
    let user = user.expose_provenance();
    let user = move || std::ptr::with_exposed_provenance_mut(user);
    let allgather = Box::new(move |mine: &[u8], all: &mut [u8]| {
        match allgather(mine.as_ptr().cast(), all.as_mut_ptr().cast(), mine.len(), user()) {
            0 => Ok(()),
            status => Err(pmi::Error::new(format!("the allgather callback returned {status}"))),
        }
    });
    let abort = Box::new(move |status| abort_job(status, user()));
    let callbacks = pmi::Callbacks { rank: rank as usize, size: size as usize, allgather, abort };
    job::init(r, Some(pmi::from_callbacks(callbacks)), shmem_tools::OBSERVER);
}

/// Completes this PE's operations, and waits for all PEs. The call that matches the first shmem_init also frees all blocks,
/// teams and contexts. A PE that exits with status 0 finalizes by itself.
///
/// C: `shmem_finalize`
/// Fortran: `shmem_finalize`
pub unsafe fn finalize(r: Routine) {
    job::finalize(r);
}

/// Ends every PE, and the job with `status`. One PE calls it. Each PE flushes its streams, and runs its exit handlers.
///
/// C: `shmem_global_exit`
/// Fortran: `shmem_global_exit`
pub fn global_exit(r: Routine, status: c_int) -> ! {
    job::global_exit(r, status)
}

/// Gives 1 between shmem_init and the last shmem_finalize, and else 0. It may be called at any time.
///
/// C: `shmem_query_initialized`
pub unsafe fn query_initialized(r: Routine, initialized: *mut c_int) {
    store(r, "initialized", initialized, job::is_initialized().into());
}

/// Gives the level of thread support, which is SHMEM_THREAD_MULTIPLE.
///
/// C: `shmem_query_thread`
pub unsafe fn query_thread(r: Routine, provided: *mut c_int) {
    store(r, "provided", provided, SHMEM_THREAD_MULTIPLE);
}

/// Returns the number of this PE, counting from 0.
///
/// C: `shmem_my_pe`, `_my_pe`
/// Fortran: `shmem_my_pe`, `my_pe`
#[inline(always)]
pub fn my_pe(r: Routine) -> c_int {
    job::my_pe(r)
}

/// Returns the number of PEs in the job.
///
/// C: `shmem_n_pes`, `_num_pes`
/// Fortran: `shmem_n_pes`, `num_pes`
#[inline(always)]
pub fn n_pes(r: Routine) -> c_int {
    job::n_pes(r)
}

/// Returns 1 if `pe` exists and runs the same program, so that all its symmetric objects can be reached.
///
/// C: `shmem_pe_accessible`
/// Fortran: `shmem_pe_accessible`
pub fn pe_accessible(r: Routine, pe: c_int) -> c_int {
    rma::is_pe_accessible(r, pe).into()
}

/// Gives the version of the specification that the library follows.
///
/// C: `shmem_info_get_version`
/// Fortran: `shmem_info_get_version`
pub unsafe fn info_get_version(r: Routine, major: *mut c_int, minor: *mut c_int) {
    store(r, "major", major, SHMEM_MAJOR_VERSION);
    store(r, "minor", minor, SHMEM_MINOR_VERSION);
}

/// Gives SHMEM_VENDOR_STRING. `name` has room for SHMEM_MAX_NAME_LEN characters.
///
/// C: `shmem_info_get_name`
pub unsafe fn info_get_name(r: Routine, name: *mut c_char) {
    require(r, "name", name);
    name.copy_from_nonoverlapping(SHMEM_VENDOR_STRING.as_ptr().cast(), SHMEM_VENDOR_STRING.len());
    name.add(SHMEM_VENDOR_STRING.len()).write(0);
}
