//! Notices an MPI in the same process that sees another job than we do.
//!
//! An MPI that finds no launcher of its own kind runs as a job of one rank and says nothing. While it runs we can ask
//! it. But it may start and end between two of our calls, so we also work out whether it can reach our launcher at all.

use std::env;
use std::sync::OnceLock;

use crate::Error;
use crate::mpi::{Family, Mpi};

/// The job that we have joined, and what its launcher offers.
pub struct Job {
    pub size: usize,
    pub offers_pmix: bool,
    /// PMI-1 or PMI-2 by any route, which MPICH and its relatives speak.
    pub offers_pmi: bool,
    /// Slurm's, Flux's or Cray's PMI library, which Open MPI could use before release 5.
    pub offers_library: bool,
}

/// Not set by callbacks, with which the program chooses the job's processes itself.
static JOB: OnceLock<Job> = OnceLock::new();
/// An MPI that will see a job of one rank if the program starts it, and what to say then.
static STRANDED: OnceLock<(Mpi, Error)> = OnceLock::new();

pub fn joined(job: Job) {
    let job = JOB.get_or_init(|| job);
    if let Some(mpi) = Mpi::find().filter(|mpi| !mpi.has_started() && is_stranded(mpi, job)) {
        let error = mismatch(&mpi, 1, job);
        STRANDED.get_or_init(|| (mpi, error));
    }
}

/// True only where it is certain.
fn is_stranded(mpi: &Mpi, job: &Job) -> bool {
    let may_speak_pmix = || {
        // Slurm's PMI-1 library needs nothing of the launcher, and Intel's MPI loads what its variables name.
        [c"PMIx_Init", c"PMI_Init"].iter().any(|symbol| mpi.links(symbol))
            || mpi.description().to_lowercase().contains("pmix")
            || ["I_MPI_PMI", "I_MPI_PMI_LIBRARY"].iter().any(|name| env::var_os(name).is_some())
    };
    job.size > 1
        && match mpi.family() {
            Family::OpenMpi { major } => !job.offers_pmix && (major >= 5 || !job.offers_library),
            Family::Mpich => !job.offers_pmi && !may_speak_pmix(),
            Family::Other => false,
        }
}

fn mismatch(mpi: &Mpi, ranks: usize, job: &Job) -> Error {
    let (name, launchers) = match mpi.family() {
        Family::OpenMpi { .. } => ("Open MPI", "Open MPI's mpirun or `srun --mpi=pmix`"),
        Family::Mpich if !job.offers_pmi => ("MPI", "that MPI's own mpiexec, oshrun or `srun --mpi=pmi2`"),
        _ => ("MPI", "that MPI's own mpiexec"),
    };
    let pes = job.size;
    Error(format!(
        "this program's {name} sees a job of size {ranks}, but OpenSHMEM one of size {pes}: \
         start the program with {launchers}"
    ))
}

/// For the program's own threads.
pub fn check_mpi() -> Result<(), Error> {
    let Some(job) = JOB.get() else { return Ok(()) };
    let Some(mpi) = Mpi::find().filter(Mpi::has_started) else { return Ok(()) };
    match mpi.place() {
        Some((_, ranks)) if ranks != job.size => Err(mismatch(&mpi, ranks, job)),
        None if is_stranded(&mpi, job) => Err(mismatch(&mpi, 1, job)),
        _ => Ok(()),
    }
}

/// The part of the check that any thread may make, as often as it likes.
pub fn watch_mpi() -> Result<(), Error> {
    match STRANDED.get() {
        Some((mpi, error)) if mpi.has_started() => Err(error.clone()),
        _ => Ok(()),
    }
}
