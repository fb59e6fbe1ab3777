//! The process's one connection to its launcher.

use std::time::Duration;

use parking_lot::Mutex;
use pmi::Launcher;

use crate::{Routine, fail};

pub type Slot = Mutex<Option<Box<dyn Launcher>>>;

pub static LAUNCHER: Slot = Mutex::new(None);

/// The routine to blame for an MPI that starts after us and cannot share our job.
const MPI_INIT: Routine = Routine(&"MPI_Init");

#[expect(unsafe_code)]
#[used]
#[unsafe(link_section = ".init_array.00101")]
static CONSTRUCTOR: extern "C" fn() = before_main;

/// Runs just before the one that says goodbye to the launcher.
#[expect(unsafe_code)]
#[used]
#[unsafe(link_section = ".fini_array.00102")]
static DESTRUCTOR: extern "C" fn() = at_exit;

extern "C" fn before_main() {
    pmi::note_inheritance();
}

/// An MPI may start after the last finalize, and the program may leave because of what it finds.
extern "C" fn at_exit() {
    if !super::ending::has_ended() {
        check_mpi(Routine(&"exit"));
    }
}

/// Takes `launcher`, or else connects to whatever started the process. Returns its rank and the job's size.
pub fn install(routine: Routine, launcher: Option<Box<dyn Launcher>>) -> (usize, usize) {
    // A static link keeps them only if something refers to them.
    std::hint::black_box((&CONSTRUCTOR, &DESTRUCTOR));
    let connect = || pmi::connect(|error| fail(MPI_INIT, error)).unwrap_or_else(|error| fail(routine, error));
    let launcher = launcher.unwrap_or_else(connect);
    pmi::claim_place();
    let place = (launcher.rank(), launcher.size());
    *LAUNCHER.lock() = Some(launcher);
    place
}

/// Uses the launcher, unless another thread is stuck in it: an ending must not wait for that.
pub fn with<R>(work: impl FnOnce(&mut dyn Launcher) -> R) -> Option<R> {
    Some(work(LAUNCHER.try_lock_for(Duration::from_millis(200))?.as_mut()?.as_mut()))
}

/// Ends the job if an MPI in this process sees, or has seen, another job than ours. For the program's own threads.
pub fn check_mpi(routine: Routine) {
    pmi::check_mpi().unwrap_or_else(|error| fail(routine, error));
}

/// As much of [`check_mpi`] as our own threads may do, so that such a job does not run on until its end.
pub fn watch_mpi() {
    pmi::watch_mpi().unwrap_or_else(|error| fail(MPI_INIT, error));
}
