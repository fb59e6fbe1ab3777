//! Finds the launcher from the environment.

use std::env;
use std::path::Path;

use rustix::io::FdFlags;

use crate::mpi::{self, Mpi};
use crate::pmi1::Greeting;
use crate::pmi2::Route;
use crate::relay::{Fatal, Relay};
use crate::same_job::{self, Job};
use crate::socket::Socket;
use crate::{Error, Launcher, callbacks, inheritance, libraries, pmi1, pmi2, pmix};

const ADVICE: &str = "start the program with oshrun, `srun --mpi=pmix`, `srun --mpi=pmi2`, Open MPI's mpirun \
                      or mpiexec.hydra (without -pmi-port)";

/// Variables that hold the number of processes started together. A plain batch script has SLURM_NTASKS too, so
/// that one proves nothing.
const SIZES: [&str; 5] =
    ["FLUX_JOB_SIZE", "SLURM_STEP_NUM_TASKS", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE"];

/// Variables that only a launcher sets, and that do not tell how many processes it started.
const MARKS: [&str; 2] = ["PMI_PORT", "PMIX_RANK"];

/// What PALS, ALPS and `srun --mpi=cray_shasta` set for Cray's PMI library.
const CRAY_MARKS: [&str; 2] = ["PALS_RANKID", "ALPS_APP_PE"];

pub fn number<T: std::str::FromStr>(name: &str) -> Option<T> {
    env::var(name).ok()?.parse().ok()
}

fn is_set(name: &str) -> bool {
    env::var_os(name).is_some()
}

/// This process's rank, if a launcher that we can talk to has put it in the environment.
pub fn rank_hint() -> Option<usize> {
    ["PMI_RANK", "PMIX_RANK"].into_iter().chain(CRAY_MARKS).find_map(number)
}

fn announced_place() -> Option<(usize, usize)> {
    number("PMI_RANK").zip(number("PMI_SIZE")).filter(|(rank, size)| rank < size)
}

fn offers_pmix() -> bool {
    is_set("PMIX_NAMESPACE") && is_set("PMIX_RANK")
}

fn cray_mark() -> Option<&'static str> {
    CRAY_MARKS.into_iter().find(|name| is_set(name))
}

/// Only `srun --mpi=pmi2` sets both of these.
fn is_slurms_socket() -> bool {
    is_set("PMI_JOBID") && is_set("SLURM_STEP_ID")
}

/// Connects to the launcher. With no sign of one, the process is a job of its own. `fatal` is for an MPI that starts
/// later and cannot share the launcher with us.
pub fn connect(fatal: Fatal) -> Result<Box<dyn Launcher>, Error> {
    if inheritance::is_run_by_a_pe() {
        return Ok(callbacks::job_of_one());
    }
    let launcher = open(fatal)?;
    same_job::joined(Job {
        size: launcher.size(),
        offers_pmix: offers_pmix(),
        offers_pmi: is_set("PMI_FD") || is_set("PMI_PORT") || cray_mark().is_some(),
        offers_library: is_slurms_socket() || is_set("FLUX_JOB_ID") || cray_mark().is_some(),
    });
    Ok(launcher)
}

fn open(fatal: Fatal) -> Result<Box<dyn Launcher>, Error> {
    if let Some(socket) = inheritance::launcher_socket() {
        return open_on_socket(socket, fatal);
    }
    if offers_pmix() {
        return Ok(Box::new(pmix::Client::open()?));
    }
    if is_set("PMI_FD") && number("PMI_SIZE") != Some(1) {
        return Err(Error::new(if mpi::has_ended() {
            "MPI_Finalize has closed the launcher's socket, PMI_FD: call shmem_init before it"
        } else {
            "PMI_FD no longer names the launcher's socket: the program, and any wrapper that runs it, \
             must leave that descriptor open"
        }));
    }
    if let Some(mark) = cray_mark().filter(|_| !is_set("PMI_FD")) {
        return open_on_cray().map_err(|cause| {
            let cure = "load the module cray-pmi, or set PALS_PMI=pmix";
            Error(format!("{mark} shows one of Cray's launchers, but {cause}: {cure}, or {ADVICE}"))
        });
    }
    let crowd = SIZES.into_iter().find(|name| number::<usize>(name).is_some_and(|size| size > 1));
    match crowd.or_else(|| MARKS.into_iter().find(|name| is_set(name))) {
        Some(name @ "FLUX_JOB_SIZE") => Err(Error(format!(
            "{name} shows a Flux job that offers no PMI: give `flux run` the option `-o pmi=simple`"
        ))),
        Some(name) => Err(Error(format!("{name} shows a launcher that offers neither PMI nor PMIx: {ADVICE}"))),
        None => Ok(callbacks::job_of_one()),
    }
}

fn open_on_cray() -> Result<Box<dyn Launcher>, Error> {
    let library = pmi2::Library::find().map_or_else(|| pmi2::Library::load(pmi2::FILE.as_ref()), Ok);
    let client = pmi2::Client::open(library.map_err(|error| Error(error.to_string()))?, announced_place())?;
    // A library that finds no launcher of its own may make each process a job of one.
    let size = announced_place().map(|(_, size)| size);
    if rank_hint() != Some(client.rank()) || size.is_some_and(|size| size != client.size()) {
        return Err(Error(format!("the {} on the library path sees another job", pmi2::FILE)));
    }
    Ok(Box::new(client))
}

fn open_on_socket(socket: Socket, fatal: Fatal) -> Result<Box<dyn Launcher>, Error> {
    let (rank, size) = announced_place()
        .ok_or_else(|| Error(format!("PMI_FD is set, but PMI_RANK and PMI_SIZE give no place in a job: {ADVICE}")))?;
    // A program that this PE runs must not speak in its name.
    if let Ok(stream) = socket.stream() {
        let _ = rustix::io::fcntl_setfd(stream, FdFlags::CLOEXEC);
    }
    // Slurm answers one greeting on a socket, and that fixes the version of PMI.
    let (greets_once, mpi_is_first) = (is_slurms_socket(), mpi::has_started());
    if let Some(library) = pmi2_of_mpi(greets_once && !mpi_is_first, size) {
        let needs_relay = !library.has_started();
        let mut client = pmi2::Client::open(library, Some((rank, size)))?;
        client.route =
            if needs_relay { Route::Relayed(Relay::start(socket, 2, fatal)?) } else { Route::Inherited(socket) };
        return Ok(Box::new(client));
    }
    if !greets_once {
        return Ok(Box::new(pmi1::Client::open(&socket, rank, size, Greeting::Always)?));
    }
    let greeting = if mpi_is_first && !mpi_is_apart(size) { Greeting::Never } else { Greeting::MayBeIgnored };
    let mut client = pmi1::Client::open(&socket, rank, size, greeting).map_err(|error| {
        Error(format!("{error}: beside an MPI that speaks PMI-2 without libpmi2, use shmemx_init_callbacks"))
    })?;
    if !mpi_is_first {
        client.relay = Some(Relay::start(socket, 1, fatal)?);
    }
    Ok(Box::new(client))
}

/// The PMI-2 library through which the program's MPI has reached the socket, or, if we `must_foresee` it, will.
fn pmi2_of_mpi(must_foresee: bool, size: usize) -> Option<pmi2::Library> {
    // Intel's MPI loads the library that this variable names, in MPI_Init.
    let intels = env::var_os("I_MPI_PMI_LIBRARY")
        .filter(|path| must_foresee && libraries::is_named(Path::new(path), pmi2::PREFIX));
    let library = pmi2::Library::find().or_else(|| pmi2::Library::load(&intels?).ok())?;
    let is_in_use = library.has_started() && !mpi_is_apart(size);
    // Cray's compilers link theirs into every program, and it never uses the socket.
    (!library.is_crays && (is_in_use || must_foresee)).then_some(library)
}

/// Whether a running MPI has started without the launcher of our job of this `size`.
fn mpi_is_apart(size: usize) -> bool {
    Mpi::find().and_then(|mpi| mpi.place()).is_some_and(|(_, ranks)| ranks != size)
}
