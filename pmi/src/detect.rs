//! Finds the launcher from the environment.

use std::env;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;

use rustix::fs::FileType;
use rustix::io::FdFlags;

use crate::{Error, Launcher, callbacks, mpi, pmi1, pmix};

const ADVICE: &str = "start the program with oshrun, `srun --mpi=pmix`, `srun --mpi=pmi2`, Open MPI's mpirun \
                      or mpiexec.hydra (without -pmi-port)";

/// Variables that hold the number of processes started together. A plain batch script has SLURM_NTASKS too, so
/// that one proves nothing.
const SIZES: [&str; 4] = ["SLURM_STEP_NUM_TASKS", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE"];

/// Variables that only a launcher sets, and that do not tell how many processes it started.
const MARKS: [&str; 4] = ["PMI_PORT", "PALS_RANKID", "ALPS_APP_PE", "PMIX_RANK"];

fn number<T: std::str::FromStr>(name: &str) -> Option<T> {
    env::var(name).ok()?.parse().ok()
}

/// This process's rank, if a launcher that we can talk to has put it in the environment.
pub fn rank_hint() -> Option<usize> {
    number("PMI_RANK").or_else(|| number("PMIX_RANK"))
}

/// Connects to the launcher. With no sign of one, the process is a job of its own.
pub fn connect() -> Result<Box<dyn Launcher>, Error> {
    let offers_pmix = env::var_os("PMIX_NAMESPACE").is_some() && env::var_os("PMIX_RANK").is_some();
    if let Some(socket) = number("PMI_FD").and_then(adopt_socket) {
        return connect_pmi1(socket);
    }
    if offers_pmix {
        return Ok(Box::new(pmix::Client::open()?));
    }
    if env::var_os("PMI_FD").is_some() && number("PMI_SIZE") != Some(1) {
        return Err(Error::new(
            "PMI_FD does not name an open socket: call shmem_init before MPI_Finalize, \
             and let wrapper programs pass open files on",
        ));
    }
    let crowd = SIZES.iter().find(|name| number::<usize>(name).is_some_and(|size| size > 1));
    match crowd.or_else(|| MARKS.iter().find(|name| env::var_os(name).is_some())) {
        Some(name) => Err(Error(format!("{name} shows a launcher that offers neither PMI-1 nor PMIx: {ADVICE}"))),
        None => Ok(callbacks::job_of_one()),
    }
}

fn connect_pmi1(socket: UnixStream) -> Result<Box<dyn Launcher>, Error> {
    let (rank, size) = number("PMI_RANK")
        .zip(number("PMI_SIZE"))
        .filter(|(rank, size)| rank < size)
        .ok_or_else(|| Error(format!("PMI_FD is set, but PMI_RANK and PMI_SIZE give no place in a job: {ADVICE}")))?;
    // Slurm, which alone sets both of these, never answers a second `init`.
    let under_slurm = env::var_os("PMI_JOBID").is_some() && env::var_os("SLURM_STEP_ID").is_some();
    let greet = !(under_slurm && mpi::has_started());
    Ok(Box::new(pmi1::Client::open(socket, rank, size, greet)?))
}

/// A descriptor of our own for the socket, since MPI_Finalize closes the inherited one.
#[expect(unsafe_code)]
fn adopt_socket(inherited: RawFd) -> Option<UnixStream> {
    // Once MPI has closed it, the number may belong to one of the program's own sockets.
    if inherited < 0 || mpi::has_ended() {
        return None;
    }
    // SAFETY: the launcher passed this descriptor to us, and if it is not open the calls below merely fail.
    let inherited = unsafe { BorrowedFd::borrow_raw(inherited) };
    if FileType::from_raw_mode(rustix::fs::fstat(inherited).ok()?.st_mode) != FileType::Socket {
        return None;
    }
    // A program that this PE runs must not speak in its name.
    rustix::io::fcntl_setfd(inherited, FdFlags::CLOEXEC).ok()?;
    inherited.try_clone_to_owned().ok().map(UnixStream::from)
}
