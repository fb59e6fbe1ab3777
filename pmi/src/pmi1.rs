//! The PMI-1 client: `oshrun`, MPICH's hydra, Flux and `srun --mpi=pmi2`.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::net::SendFlags;

use crate::wire::{MAX_LINE, OSHRUN_MARK, Request, field};
use crate::{Error, Launcher, mpi};

/// Bytes of a value in one request. Slurm takes a request in a single read of 1,024 bytes.
const PORTABLE_CHUNK: usize = 256;
const OSHRUN_CHUNK: usize = MAX_LINE / 4;

/// A chunk is hexadecimal, after a letter that says whether another follows.
const MORE: char = 'm';
const LAST: char = 'z';

/// How long a process on its way out waits for a reply.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

pub struct Client {
    socket: BufReader<UnixStream>,
    rank: usize,
    size: usize,
    kvs: String,
    under_oshrun: bool,
}

impl Client {
    /// `greet` is false if an MPI library has already sent `init` to a launcher that takes only one.
    pub fn open(socket: UnixStream, rank: usize, size: usize, greet: bool) -> Result<Client, Error> {
        let mut client = Client { socket: BufReader::new(socket), rank, size, kvs: String::new(), under_oshrun: false };
        if greet {
            let reply = client.call(Request::Init { version: 1 })?;
            client.under_oshrun = field(&reply, OSHRUN_MARK.0) == Some(OSHRUN_MARK.1);
        }
        let reply = client.call(Request::GetKvsName)?;
        client.kvs = field(&reply, "kvsname").ok_or_else(|| unexpected(&reply))?.to_owned();
        Ok(client)
    }

    fn send(&self, request: Request) -> io::Result<()> {
        let line = request.to_string();
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            // MPI_Finalize may have shut the socket down, and a C program does not ignore SIGPIPE.
            let sent =
                rustix::io::retry_on_intr(|| rustix::net::send(self.socket.get_ref(), rest, SendFlags::NOSIGNAL));
            rest = &rest[sent?..];
        }
        Ok(())
    }

    /// The reply, whether it reports success or not.
    fn exchange(&mut self, request: Request) -> Result<String, Error> {
        let lost = |cause: &dyn std::fmt::Display| Error(format!("lost the connection to the launcher: {cause}"));
        self.send(request).map_err(|error| lost(&error))?;
        let mut reply = String::new();
        (&mut self.socket).take(MAX_LINE as u64).read_line(&mut reply).map_err(|error| lost(&error))?;
        if reply.is_empty() {
            return Err(lost(&"it closed the PMI socket"));
        }
        if !reply.ends_with('\n') || field(&reply, "cmd") != request.reply_name() {
            return Err(unexpected(&reply));
        }
        Ok(reply)
    }

    fn call(&mut self, request: Request) -> Result<String, Error> {
        let reply = self.exchange(request)?;
        if succeeded(&reply) { Ok(reply) } else { Err(unexpected(&reply)) }
    }

    fn call_on_the_way_out(&mut self, request: Request) -> bool {
        self.socket.get_ref().set_read_timeout(Some(EXIT_PATIENCE)).is_ok() && self.call(request).is_ok()
    }
}

fn succeeded(reply: &str) -> bool {
    field(reply, "rc").is_none_or(|code| code == "0")
}

fn unexpected(reply: &str) -> Error {
    let start: String = reply.trim_end().chars().take(100).collect();
    Error(format!("the launcher gave an unexpected PMI reply: {start:?}"))
}

/// All ranks, and any MPI library, share one key space.
fn chunk_key(rank: usize, key: &str, index: usize) -> String {
    format!("ferrite-{rank}-{key}-{index}")
}

impl Launcher for Client {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error> {
        let limit = if self.under_oshrun { OSHRUN_CHUNK } else { PORTABLE_CHUNK };
        let kvs = self.kvs.clone();
        let count = value.len().div_ceil(limit).max(1);
        for index in 0..count {
            let chunk = &value[index * limit..value.len().min((index + 1) * limit)];
            let text = format!("{}{}", if index + 1 < count { MORE } else { LAST }, hex::encode(chunk));
            self.call(Request::Put { kvs: &kvs, key: &chunk_key(self.rank, key, index), value: &text })?;
        }
        Ok(())
    }

    fn fence(&mut self) -> Result<(), Error> {
        self.call(Request::Barrier).map(drop)
    }

    fn get(&mut self, rank: usize, key: &str) -> Result<Vec<u8>, Error> {
        let kvs = self.kvs.clone();
        let mut value = Vec::new();
        for index in 0.. {
            let reply = self.exchange(Request::Get { kvs: &kvs, key: &chunk_key(rank, key, index) })?;
            if !succeeded(&reply) {
                return Err(Error::missing(rank, key));
            }
            let text = field(&reply, "value").unwrap_or_default();
            let chunk = text.strip_prefix([MORE, LAST]).and_then(|digits| hex::decode(digits).ok());
            value.extend(chunk.ok_or_else(|| unexpected(&reply))?);
            if text.starts_with(LAST) {
                break;
            }
        }
        Ok(value)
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
