//! The PMI-1 server. Values live at the root; an agent fetches each one at most once per fence, when asked for it.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Result, ensure};
use pmi::wire::{MAX_LINE, OSHRUN_MARK, Request};

use crate::events;
use crate::link::Link;
use crate::protocol::{Stage, ToRoot};

struct Client {
    rank: usize,
    socket: Option<File>,
    received: Vec<u8>,
    stage: Stage,
    /// The `cmd` of the reply that it waits for.
    awaits: Option<&'static str>,
}

impl Client {
    fn reply(&mut self, words: &str) {
        if let Some((name, socket)) = self.awaits.take().zip(self.socket.as_mut()) {
            // The socket has room for a line, unless the PE is dead or does not read its replies.
            let _ = socket.write_all(format!("cmd={name} {words}\n").as_bytes());
        }
    }

    fn reply_with_value(&mut self, value: Option<&str>) {
        match value {
            Some(value) => self.reply(&format!("rc=0 msg=success value={value}")),
            None => self.reply("rc=-1 msg=key_not_found value=unknown"),
        }
    }
}

enum Lookup {
    Asked { clients: Vec<usize> },
    Known(String),
}

#[derive(Default)]
pub struct Server {
    size: usize,
    /// In the order of the host's PEs.
    clients: Vec<Client>,
    lookups: HashMap<String, Lookup>,
}

impl Server {
    pub fn new(size: usize) -> Server {
        Server { size, ..Server::default() }
    }

    pub fn add(&mut self, rank: usize, socket: File) {
        let stage = Stage::Unconnected;
        self.clients.push(Client { rank, socket: Some(socket), received: Vec::new(), stage, awaits: None });
    }

    pub fn descriptor(&self, index: usize) -> Option<BorrowedFd<'_>> {
        self.clients[index].socket.as_ref().map(File::as_fd)
    }

    pub fn stage(&self, index: usize) -> Stage {
        self.clients[index].stage
    }

    /// Serves what a PE has sent. A PE that breaks the protocol is not heard again.
    pub fn serve(&mut self, index: usize, root: &mut Link) -> Result<()> {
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
        outcome.inspect_err(|_| self.clients[index].socket = None)
    }

    fn answer(&mut self, index: usize, request: Request, root: &mut Link) -> Result<()> {
        let client = &mut self.clients[index];
        let rank = client.rank;
        if let Some(name) = request.reply_name() {
            ensure!(client.awaits.replace(name).is_none(), "a PMI request came before the reply to the last one");
        }
        match request {
            Request::Init { version: 1 } => {
                client.stage = Stage::Active;
                client.reply(&format!("pmi_version=1 pmi_subversion=1 rc=0 {}={}", OSHRUN_MARK.0, OSHRUN_MARK.1));
            }
            Request::Init { .. } => client.reply("pmi_version=1 pmi_subversion=1 rc=-1"),
            // MPICH sizes its buffers by these. Our own client knows that we take more.
            Request::GetMaxes => client.reply("kvsname_max=256 keylen_max=64 vallen_max=1024"),
            Request::GetAppnum => client.reply("appnum=0"),
            Request::GetUniverseSize => client.reply(&format!("size={}", self.size)),
            Request::GetKvsName => client.reply("kvsname=job"),
            Request::Put { key, value, .. } => {
                root.send(&ToRoot::Put { key: key.into(), value: value.into() });
                client.reply("rc=0 msg=success");
            }
            Request::Get { key, .. } => match self.lookups.get_mut(key) {
                Some(Lookup::Known(value)) => client.reply_with_value(Some(value)),
                Some(Lookup::Asked { clients }) => clients.push(index),
                None => {
                    self.lookups.insert(key.into(), Lookup::Asked { clients: vec![index] });
                    root.send(&ToRoot::Get { key: key.into() });
                }
            },
            Request::Barrier => root.send(&ToRoot::Fence { rank }),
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
        Ok(())
    }

    pub fn fence_done(&mut self) {
        // A script may run a second program, which writes the same keys again.
        self.lookups.clear();
        self.clients.iter_mut().for_each(|client| client.reply("rc=0"));
    }

    pub fn value_arrived(&mut self, key: String, value: Option<String>) {
        if let Some(Lookup::Asked { clients }) = self.lookups.remove(&key) {
            clients.into_iter().for_each(|index| self.clients[index].reply_with_value(value.as_deref()));
        }
        self.lookups.extend(value.map(|value| (key, Lookup::Known(value))));
    }

    pub fn exit_announced(&mut self, rank: usize) {
        self.clients.iter_mut().filter(|client| client.rank == rank).for_each(|client| client.reply("rc=0"));
    }
}
