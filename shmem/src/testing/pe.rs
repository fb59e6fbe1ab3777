//! The side of a test's job that is a PE. Its standard input is a socket to the supervisor, which serves all-gathers.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::process::{Signal, set_parent_process_death_signal};
use shmem_core::{Routine, fail};

pub const VARIABLE: &str = "FERRITE_TEST_ROLE";
const EARLIER_RUN: &str = "the test called shmem::run before this job, and a process cannot join a second job: make that \
                           earlier run with shmem::testing too, or in a test of its own";

/// Which PE of which of a test's jobs a process is.
pub struct Role {
    pub job: usize,
    pub rank: usize,
}

impl Role {
    pub fn encode(&self) -> String {
        format!("{},{}", self.job, self.rank)
    }

    pub fn of_this_process() -> Option<Self> {
        let text = std::env::var(VARIABLE).ok()?;
        let (job, rank) = text.split_once(',')?;
        Some(Self { job: job.parse().ok()?, rank: rank.parse().ok()? })
    }

    pub fn play(self, size: usize, program: impl FnOnce()) -> ! {
        set_parent_process_death_signal(Some(Signal::KILL)).expect("the signal is valid");
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned().expect("standard input is open"));
        // Tells the supervisor that we have come this far, and fails if it died before the call above.
        all_gather(&socket, &[0], &mut vec![0; size]).expect("the test is running");
        let gather = move |mine: &[u8], all: &mut [u8]| {
            all_gather(&socket, mine, all).map_err(|error| format!("lost the test's process: {error}").into())
        };
        if size > 1 && crate::team::is_after_a_run() {
            fail(Routine(&"shmem::testing"), EARLIER_RUN);
        }
        // A process keeps the launcher of its first run, so the program's own `shmem::run` finds it.
        // SAFETY: the supervisor numbers the PEs, and serves their all-gathers.
        unsafe { crate::run_with(self.rank, size, gather, drop, |_| Ok(())) };
        program();
        std::process::exit(0)
    }
}

fn all_gather(mut socket: &UnixStream, mine: &[u8], all: &mut [u8]) -> io::Result<()> {
    socket.write_all(&[&mine.len().to_ne_bytes(), mine].concat())?;
    socket.read_exact(all)
}

/// The supervisor's side of one all-gather.
pub fn serve_all_gather(sockets: &[UnixStream]) -> io::Result<()> {
    let mut all = Vec::new();
    for mut socket in sockets {
        let mut len = [0; size_of::<usize>()];
        socket.read_exact(&mut len)?;
        socket.take(usize::from_ne_bytes(len) as u64).read_to_end(&mut all)?;
    }
    sockets.iter().try_for_each(|mut socket| socket.write_all(&all))
}
