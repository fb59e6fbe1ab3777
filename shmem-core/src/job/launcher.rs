//! The process's one connection to its launcher.

use std::time::Duration;

use parking_lot::Mutex;
use pmi::Launcher;
use shmem_settings::SOCKET_VARIABLE;

use crate::{Routine, fail};

pub type Slot = Mutex<Option<Box<dyn Launcher>>>;

/// A static, because a failure must reach the launcher before the runtime exists.
pub static LAUNCHER: Slot = Mutex::new(None);

/// The routine to blame for an MPI that starts after us and cannot share our job.
const MPI_INIT: Routine = Routine(&"MPI_Init");

/// What started the job, as far as that decides what a PE's end does to the others.
#[derive(Clone, Copy, PartialEq)]
pub enum Starter {
    /// It knows of the global exit, and names a PE that dies.
    Oshrun,
    /// `srun --mpi=pmi2`, which by default lets the other tasks run on when one fails.
    SlurmPmi,
    /// The program's own all-gather, under a launcher that we do not speak to.
    Callbacks,
    Other,
}

impl Starter {
    pub fn detect(has_callbacks: bool) -> Self {
        let is_set = |name| std::env::var_os(name).is_some();
        match () {
            () if has_callbacks => Self::Callbacks,
            () if is_set(SOCKET_VARIABLE) => Self::Oshrun,
            () if is_set("PMI_FD") && is_set("PMI_JOBID") && is_set("SLURM_STEP_ID") => Self::SlurmPmi,
            () => Self::Other,
        }
    }
}

/// Takes `launcher`, or else connects to whatever started the process. Returns its rank and the job's size.
pub fn install(routine: Routine, launcher: Option<Box<dyn Launcher>>) -> (usize, usize) {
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
