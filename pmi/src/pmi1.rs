//! The PMI-1 client: `oshrun`, MPICH's hydra, Flux and `srun --mpi=pmi2`.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

use crate::pool::{self, Pool};
use crate::relay::Relay;
use crate::socket::Socket;
use crate::text::TextStore;
use crate::wire::{MAX_LINE, OSHRUN_MARK, POOL_MARK, Request, field};
use crate::{Error, Gather, Launcher, mpi, store};

/// How long a process on its way out waits for a reply.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// How long Slurm has to answer a greeting that may not be the first.
const GREETING_PATIENCE: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };

pub enum Greeting {
    Always,
    /// The launcher ignores it if a library that we cannot see, such as a static MPI, has been first.
    MayBeIgnored,
    /// An MPI has already greeted a launcher that answers only once.
    Never,
}

pub struct Client {
    /// A descriptor of our own, since MPI_Finalize closes the inherited one.
    socket: Socket,
    rank: usize,
    size: usize,
    /// The name of the launcher's table, unless it offers a pool.
    kvs: Option<String>,
    under_oshrun: bool,
    pub relay: Option<Relay>,
}

impl Client {
    pub fn open(inherited: &Socket, rank: usize, size: usize, greeting: Greeting) -> Result<Client, Error> {
        let socket = inherited
            .duplicate()
            .map_err(|error| Error(format!("cannot keep the launcher's socket: {error}: raise ulimit -n")))?;
        let mut client = Client { socket, rank, size, kvs: None, under_oshrun: false, relay: None };
        let greeting = client.greet(greeting)?;
        let offers = |(key, value)| field(&greeting, key) == Some(value);
        client.under_oshrun = offers(OSHRUN_MARK);
        if !offers(POOL_MARK) {
            let reply = client.call(Request::GetKvsName)?;
            client.kvs = Some(field(&reply, "kvsname").ok_or_else(|| unexpected(&reply))?.to_owned());
        }
        Ok(client)
    }

    /// The reply, or nothing.
    fn greet(&self, greeting: Greeting) -> Result<String, Error> {
        let timeout = match greeting {
            Greeting::Always => None,
            Greeting::MayBeIgnored => Some(&GREETING_PATIENCE),
            Greeting::Never => return Ok(String::new()),
        };
        let request = Request::Init { version: 1 };
        self.send(request)?;
        let mut socket = [PollFd::new(self.socket.stream().map_err(lost)?, PollFlags::IN)];
        if rustix::io::retry_on_intr(|| rustix::event::poll(&mut socket, timeout)).map_err(lost)? == 0 {
            return Ok(String::new());
        }
        successful(self.receive(request)?.0)
    }

    fn send(&self, request: Request) -> Result<(), Error> {
        self.socket.send(request.to_string().as_bytes()).map_err(lost)
    }

    fn exchange(&self, request: Request) -> Result<(String, impl Read), Error> {
        self.send(request)?;
        self.receive(request)
    }

    /// The reply's line, whether it reports success or not, and a reader of what follows it.
    fn receive(&self, request: Request) -> Result<(String, impl Read), Error> {
        // The launcher speaks only when it is asked, so the buffer never holds the start of a later reply.
        let (mut reader, mut reply) = (BufReader::new(self.socket.stream().map_err(lost)?), String::new());
        (&mut reader).take(MAX_LINE as u64).read_line(&mut reply).map_err(lost)?;
        if reply.is_empty() {
            return Err(lost("it closed the PMI socket"));
        }
        if !reply.ends_with('\n') || field(&reply, "cmd") != request.reply_name() {
            return Err(unexpected(&reply));
        }
        Ok((reply, reader))
    }

    fn call(&self, request: Request) -> Result<String, Error> {
        successful(self.exchange(request)?.0)
    }

    fn call_on_the_way_out(&self, request: Request) -> bool {
        let limited = self.socket.stream().and_then(|stream| stream.set_read_timeout(Some(EXIT_PATIENCE)));
        limited.is_ok() && self.call(request).is_ok()
    }
}

fn succeeded(reply: &str) -> bool {
    field(reply, "rc").is_none_or(|code| code == "0")
}

fn successful(reply: String) -> Result<String, Error> {
    if succeeded(&reply) { Ok(reply) } else { Err(unexpected(&reply)) }
}

fn lost(cause: impl Display) -> Error {
    Error(format!("lost the connection to the launcher: {cause}"))
}

fn unexpected(reply: &str) -> Error {
    let start: String = reply.trim_end().chars().take(100).collect();
    Error(format!("the launcher gave an unexpected PMI reply: {start:?}"))
}

impl TextStore for Client {
    fn put(&mut self, key: &str, value: &str) -> Result<(), Error> {
        self.call(Request::Put { kvs: self.kvs.as_deref().unwrap_or_default(), key, value }).map(drop)
    }

    fn fence(&mut self) -> Result<(), Error> {
        self.call(Request::Barrier).map(drop)
    }

    fn get(&mut self, key: &str) -> Result<Option<String>, Error> {
        let (reply, _) = self.exchange(Request::Get { kvs: self.kvs.as_deref().unwrap_or_default(), key })?;
        Ok(field(&reply, "value").filter(|_| succeeded(&reply)).map(str::to_owned))
    }
}

impl Pool for Client {
    fn share(&mut self, word: &str) -> Result<(), Error> {
        self.send(Request::Share { value: word })
    }

    fn fence(&mut self) -> Result<(), Error> {
        TextStore::fence(self)
    }

    fn collect(&mut self) -> Result<Vec<u8>, Error> {
        let (reply, rest) = self.exchange(Request::Collect)?;
        let len = field(&reply, "length").and_then(|len| len.parse().ok()).ok_or_else(|| unexpected(&reply))?;
        let mut pool = Vec::new();
        if rest.take(len).read_to_end(&mut pool).map_err(lost)? as u64 != len {
            return Err(lost("it closed the PMI socket"));
        }
        Ok(pool)
    }
}

impl Launcher for Client {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn all_gather(&mut self, gather: &Gather) -> Result<Vec<Vec<u8>>, Error> {
        match self.kvs {
            Some(_) => store::all_gather(self, self.rank, self.size, gather),
            None => pool::all_gather(self, self.rank, gather),
        }
    }

    fn fence(&mut self) -> Result<(), Error> {
        // Once the MPI has spoken, a relay would take our reply for the MPI's.
        if let Some(relay) = self.relay.take() {
            let _ = relay.withdraw();
        }
        TextStore::fence(self)
    }

    fn announce_exit(&mut self, status: i32) -> bool {
        self.under_oshrun && self.call_on_the_way_out(Request::AnnounceExit { status })
    }

    fn set_finished(&mut self, finished: bool) {
        if self.under_oshrun && !(finished && mpi::is_running()) {
            // After MPI_Finalize the socket is shut, and oshrun already counts the process as finished.
            let _ = self.send(Request::SetFinished { finished });
        }
    }

    fn abort(&mut self, status: i32) {
        // If the launcher is gone, the caller's exit is all that is left to do.
        let _ = self.send(Request::Abort { status, explained: true });
    }

    fn finalize(&mut self) {
        // The goodbye is then MPI's to say. Without it, the launcher rightly ends ranks that wait for this one.
        if !mpi::is_running() {
            self.call_on_the_way_out(Request::Finalize);
        }
    }
}
