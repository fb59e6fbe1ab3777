//! Lets an MPI start after us under Slurm, whose server answers only the first greeting on a socket.
//!
//! The descriptor in `PMI_FD` is made to lead to a thread, which answers later greetings itself and passes all else on.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec};

use crate::socket::Socket;
use crate::wire::field;
use crate::{Error, SignalsBlocked};

/// How often the thread looks whether it is keeping the process alive.
const PERIOD: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };

/// Ends the job, for a thread that has no caller to tell.
pub type Fatal = fn(Error) -> !;

pub struct Relay {
    /// The descriptor in `PMI_FD`.
    public: Socket,
    ends: Arc<Ends>,
}

struct Ends {
    mpi: Socket,
    launcher: Socket,
}

impl Relay {
    /// We have greeted the launcher in this `version` of PMI.
    pub fn start(public: Socket, version: u32, fatal: Fatal) -> Result<Relay, Error> {
        Relay::try_start(public, version, fatal).map_err(|error| {
            Error(format!("cannot keep the launcher's socket ready for MPI: {error}: raise ulimit -n or ulimit -u"))
        })
    }

    fn try_start(mut public: Socket, version: u32, fatal: Fatal) -> io::Result<Relay> {
        let (theirs, ours) = UnixStream::pair()?;
        let ends = Arc::new(Ends { mpi: Socket::new(ours), launcher: public.duplicate()? });
        public.replace_with(&theirs)?;
        let relay = Relay { public, ends: Arc::clone(&ends) };
        let _blocked = SignalsBlocked::start();
        let spawned = std::thread::Builder::new().name("ferrite/relay".into()).spawn(move || {
            // Whichever side has gone, the MPI learns of it from its own socket.
            let _ = ends.serve(version, fatal);
            ends.hang_up();
        });
        spawned.map(|_| relay)
    }

    /// Ends the thread, and returns the descriptor in `PMI_FD`, which leads straight to the launcher again.
    pub fn withdraw(mut self) -> io::Result<Socket> {
        self.ends.hang_up();
        self.public.replace_with(self.ends.launcher.stream()?)?;
        Ok(self.public)
    }
}

impl Ends {
    fn hang_up(&self) {
        let _ = self.mpi.stream().and_then(|stream| stream.shutdown(Shutdown::Both));
    }

    fn serve(&self, version: u32, fatal: Fatal) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        // Until the MPI has spoken, the launcher's replies are for our own client.
        let mut heard = 1;
        loop {
            let mut sides = [self.mpi.stream()?, self.launcher.stream()?].map(|side| PollFd::new(side, PollFlags::IN));
            if rustix::io::retry_on_intr(|| rustix::event::poll(&mut sides[..heard], Some(&PERIOD)))? == 0 {
                if is_last_thread() {
                    return Ok(());
                }
                continue;
            }
            let from_mpi = !sides[0].revents().is_empty();
            let (from, to) = if from_mpi { (&self.mpi, &self.launcher) } else { (&self.launcher, &self.mpi) };
            let len = from.stream()?.read(&mut buffer)?;
            match &buffer[..len] {
                [] => return Ok(()),
                greeting if from_mpi && greeting.starts_with(b"cmd=init ") => {
                    let reply = answer(&String::from_utf8_lossy(greeting), version);
                    from.send(reply.unwrap_or_else(|error| fatal(error)).as_bytes())?;
                }
                message => to.send(message)?,
            }
            heard = 2;
        }
    }
}

/// Whether the program's threads have all ended. The main thread then stays as a zombie, and the process ends with us.
fn is_last_thread() -> bool {
    let status = std::fs::read("/proc/self/status").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    status.contains("\nState:\tZ") && status.contains("\nThreads:\t2\n")
}

fn answer(greeting: &str, version: u32) -> Result<String, Error> {
    let asked = |key| field(greeting, key).unwrap_or_default();
    let (major, minor) = (asked("pmi_version"), asked("pmi_subversion"));
    if major.parse() != Ok(version) {
        return Err(Error(format!(
            "this program's MPI speaks PMI-{major}, but shmem_init has settled on PMI-{version} with Slurm: \
             call MPI_Init before shmem_init"
        )));
    }
    Ok(format!("cmd=response_to_init rc=0 pmi_version={major} pmi_subversion={minor}\n"))
}
