//! The PMI-1 server for one host's PEs.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;

use anyhow::{Result, ensure};
use pmi::wire::{MAX_LINE, OSHRUN_MARK, POOL_MARK, Request};

use super::fence::Fence;
use super::values::Values;
use crate::events::{self, Watchlist};
use crate::link::{self, Link};
use crate::protocol::{Batch, Stage, ToRoot};

struct Client {
    rank: usize,
    appnum: usize,
    socket: Option<File>,
    received: Vec<u8>,
    unsent: VecDeque<u8>,
    /// Its socket is full, and is watched for room instead of requests.
    is_full: bool,
    stage: Stage,
    /// The `cmd` of the reply that it waits for.
    awaits: Option<&'static str>,
}

impl Client {
    fn reply(&mut self, words: &str) {
        if let Some(name) = self.awaits.take() {
            self.unsent.extend(format!("cmd={name} {words}\n").as_bytes());
        }
    }

    fn reply_with_value(&mut self, value: Option<&str>) {
        match value {
            Some(value) => self.reply(&format!("rc=0 msg=success value={value}")),
            None => self.reply("rc=-1 msg=key_not_found value=unknown"),
        }
    }
}

pub struct Server {
    size: usize,
    /// In the order of the host's PEs.
    clients: Vec<Client>,
    sockets: Watchlist,
    pub fence: Fence,
    values: Values,
    /// What all the job's PEs shared for the last fence, and what has arrived for the current one.
    pool: Vec<u8>,
    next_pool: Vec<u8>,
}

impl Server {
    /// `size` counts the job's PEs, and `pes` this host's.
    pub fn new(size: usize, pes: usize) -> io::Result<Server> {
        let (sockets, fence, values) = (Watchlist::new()?, Fence::new(pes), Values::default());
        Ok(Server { size, clients: Vec::new(), sockets, fence, values, pool: Vec::new(), next_pool: Vec::new() })
    }

    pub fn add(&mut self, rank: usize, appnum: usize, socket: File) -> io::Result<()> {
        self.sockets.add_reader(&socket, self.clients.len())?;
        self.clients.push(Client {
            rank,
            appnum,
            socket: Some(socket),
            received: Vec::new(),
            unsent: VecDeque::new(),
            is_full: false,
            stage: Stage::Unconnected,
            awaits: None,
        });
        Ok(())
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.sockets.descriptor()
    }

    /// The indexes of the PEs that need to be served.
    pub fn ready(&mut self) -> io::Result<Vec<usize>> {
        self.sockets.ready()
    }

    pub fn stage(&self, index: usize) -> Stage {
        self.clients[index].stage
    }

    /// Serves what a PE has sent. A PE that breaks the protocol is not heard again.
    pub fn serve(&mut self, index: usize, root: &mut Link) -> Result<()> {
        self.flush(index)?;
        let client = &mut self.clients[index];
        let mut received = std::mem::take(&mut client.received);
        events::read_some(&mut client.socket, &mut received);
        let outcome = received.split_inclusive(|&byte| byte == b'\n').try_for_each(|line| {
            ensure!(line.len() <= MAX_LINE, "a PMI request is longer than the limit of {MAX_LINE} bytes");
            if line.ends_with(b"\n") {
                self.answer(index, Request::parse(&String::from_utf8_lossy(line))?, root)
            } else {
                self.clients[index].received = line.to_vec();
                Ok(())
            }
        });
        self.fence.send_if_due(root);
        if outcome.is_err() {
            self.clients[index].socket = None;
        }
        outcome
    }

    /// Writes as much of a PE's reply as its socket will take.
    fn flush(&mut self, index: usize) -> io::Result<()> {
        let client = &mut self.clients[index];
        let Some(socket) = &mut client.socket else { return Ok(()) };
        // A PE that has died needs no reply.
        let _ = link::write_some(socket, &mut client.unsent);
        let is_full = !client.unsent.is_empty();
        if std::mem::replace(&mut client.is_full, is_full) != is_full {
            self.sockets.turn(socket, index, is_full)?;
        }
        Ok(())
    }

    fn answer(&mut self, index: usize, request: Request, root: &mut Link) -> Result<()> {
        let client = &mut self.clients[index];
        let rank = client.rank;
        if let Some(name) = request.reply_name() {
            let is_early = client.awaits.replace(name).is_some() || client.is_full;
            ensure!(!is_early, "a PMI request came before the reply to the last one");
        }
        match request {
            Request::Init { version: 1 } => {
                client.stage = Stage::Active;
                let marks = [OSHRUN_MARK, POOL_MARK].map(|(key, value)| format!("{key}={value}"));
                client.reply(&format!("pmi_version=1 pmi_subversion=1 rc=0 {}", marks.join(" ")));
            }
            Request::Init { .. } => client.reply("pmi_version=1 pmi_subversion=1 rc=-1"),
            // MPICH sizes its buffers by these. Our own client knows that we take more.
            Request::GetMaxes => client.reply("kvsname_max=256 keylen_max=64 vallen_max=1024"),
            Request::GetAppnum => client.reply(&format!("appnum={}", client.appnum)),
            Request::GetUniverseSize => client.reply(&format!("size={}", self.size)),
            Request::GetKvsName => client.reply("kvsname=job"),
            Request::Put { key, value, .. } => {
                self.values.note_put(key, value);
                self.fence.add(Batch { puts: vec![(key.into(), value.into())], ..Batch::default() });
                client.reply("rc=0 msg=success");
            }
            Request::Get { key, .. } => {
                if let Some(value) = self.values.look_up(key, index, root) {
                    client.reply_with_value(Some(value));
                }
            }
            Request::Share { value } => self.fence.add(Batch { pool: format!("{value}\n"), ..Batch::default() }),
            Request::Collect => {
                client.reply(&format!("rc=0 length={}", self.pool.len()));
                client.unsent.extend(&self.pool);
            }
            Request::Barrier => self.fence.add(Batch { entered: 1, ..Batch::default() }),
            Request::Finalize => {
                client.stage = Stage::Finished;
                client.reply("rc=0");
            }
            Request::SetFinished { finished } => client.stage = if finished { Stage::Finished } else { Stage::Active },
            Request::AnnounceExit { status } => root.send(&ToRoot::AnnounceExit { rank, status }),
            Request::Abort { status, explained } => {
                client.stage = Stage::Aborted;
                root.send(&ToRoot::Abort { rank, status, explained });
            }
        }
        Ok(self.flush(index)?)
    }

    pub fn pool_arrived(&mut self, piece: &[u8]) {
        self.next_pool.extend(piece);
    }

    pub fn fence_done(&mut self) -> io::Result<()> {
        self.fence.reopen();
        self.values.fence_done();
        self.pool = std::mem::take(&mut self.next_pool);
        (0..self.clients.len()).try_for_each(|index| self.acknowledge(index))
    }

    pub fn value_arrived(&mut self, key: String, value: Option<String>) -> io::Result<()> {
        for index in self.values.arrived(key, value.as_deref()) {
            self.clients[index].reply_with_value(value.as_deref());
            self.flush(index)?;
        }
        Ok(())
    }

    pub fn exit_announced(&mut self, rank: usize) -> io::Result<()> {
        let index = self.clients.iter().position(|client| client.rank == rank);
        index.map_or(Ok(()), |index| self.acknowledge(index))
    }

    fn acknowledge(&mut self, index: usize) -> io::Result<()> {
        self.clients[index].reply("rc=0");
        self.flush(index)
    }
}
