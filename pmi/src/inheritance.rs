//! Whether the place in a job that the environment describes is really this process's.
//!
//! The launcher's variables outlast its socket, which the program may close, and pass on to any program that a PE runs.

use std::env;
use std::sync::OnceLock;

use crate::detect::number;
use crate::socket::{self, Socket};

/// Holds a PE's process id, its launcher's socket and its place, for the programs that it runs.
const CLAIM: &str = "FERRITE_PE";

/// A launcher that starts a new job changes at least one of these, or brings a new socket.
const PLACE: [&str; 10] = [
    "PMI_FD",
    "PMI_PORT",
    "PMI_RANK",
    "PMI_SIZE",
    "PMIX_NAMESPACE",
    "PMIX_RANK",
    "SLURM_STEP_ID",
    "PALS_APID",
    "ALPS_APP_ID",
    "FLUX_JOB_ID",
];

/// The socket that `PMI_FD` named when the library was loaded.
static SOCKET_AT_LOAD: OnceLock<Option<u64>> = OnceLock::new();

/// For when the library is loaded, which is before the program can close a descriptor or start a thread.
pub fn note_inheritance() {
    if let Some(descriptor) = number("PMI_FD") {
        SOCKET_AT_LOAD.get_or_init(|| socket::inode(descriptor));
    }
    if env::var_os(CLAIM).is_none() && PLACE.iter().any(|name| env::var_os(name).is_some()) {
        // SAFETY: the loader runs this before `main`, or within a `dlopen`, where libraries commonly set variables.
        unsafe { env::set_var(CLAIM, "") };
    }
}

fn place() -> String {
    PLACE.map(|name| env::var(name).unwrap_or_default()).join(",")
}

struct Claim {
    process: u32,
    socket: u64,
    place: String,
}

fn earlier_claim() -> Option<Claim> {
    let text = env::var(CLAIM).ok()?;
    let (process, rest) = text.split_once(':')?;
    let (socket, place) = rest.split_once(':')?;
    Some(Claim { process: process.parse().ok()?, socket: socket.parse().ok()?, place: place.into() })
}

/// Tells the programs that this process will run that its place in the job is taken.
pub fn claim_place() {
    if env::var_os(CLAIM).is_some() && !is_run_by_a_pe() {
        let socket = SOCKET_AT_LOAD.get().copied().flatten().unwrap_or(0);
        // SAFETY: the variable exists, so glibc only swaps one pointer and frees nothing that a thread may be reading.
        unsafe { env::set_var(CLAIM, format!("{}:{socket}:{}", std::process::id(), place())) };
    }
}

/// Whether the launcher's variables are those of a PE that has started this program, as with `system`.
pub fn is_run_by_a_pe() -> bool {
    earlier_claim().is_some_and(|claim| claim.process != std::process::id() && claim.place == place())
        && launcher_socket().is_none()
}

/// The socket that `PMI_FD` names, unless the program has closed or replaced it, or it is another PE's.
pub fn launcher_socket() -> Option<Socket> {
    let socket = Socket::at(number("PMI_FD")?)?;
    let is_replaced = SOCKET_AT_LOAD.get().is_some_and(|&at_load| at_load != Some(socket.inode()));
    let is_taken = earlier_claim().is_some_and(|claim| claim.socket == socket.inode());
    // A program that loads the library late may have replaced it before that.
    (!is_replaced && !is_taken && !socket.is_home_made()).then_some(socket)
}
