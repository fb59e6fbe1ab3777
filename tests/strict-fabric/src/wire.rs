//! Endpoints' names, and the sockets that carry whatever needs the target's CPU. No call here blocks on a peer.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use bytemuck::{Pod, Zeroable};
use rustix::event::{Timespec, epoll};
use rustix::net::SendFlags;
use serde::{Deserialize, Serialize};

use crate::counts::Stamp;
use crate::target::Access;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Name {
    /// It tells apart processes that have had the same id.
    pub nonce: u64,
    /// Where the process keeps its regions.
    pub table: usize,
    pub process: u32,
    pub adapter: u32,
    pub domain: u32,
    pub endpoint: u32,
}

impl Name {
    fn socket(&self) -> SocketAddr {
        SocketAddr::from_abstract_name(format!("strict-fabric-{}-{:x}", self.process, self.nonce)).expect("it is short")
    }

    pub fn is_open(&self) -> bool {
        UnixStream::connect_addr(&self.socket()).is_ok()
    }

    /// The domain and the endpoint, as a region names them.
    pub fn place(&self) -> (usize, usize) {
        (self.domain as usize, self.endpoint as usize)
    }
}

#[derive(Serialize, Deserialize)]
pub enum Frame {
    Hello(Name),
    Welcome(Name),
    Message(#[serde(with = "serde_bytes")] Vec<u8>),
    /// RMA or an atomic for the target's CPU, under a number that the answer repeats.
    Request(u64, Access),
    Answer(u64, #[serde(with = "serde_bytes")] Vec<u8>),
}

struct Wire {
    stream: UnixStream,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
}

/// An endpoint's sockets. A wire is known by its index, which is never reused.
pub struct Wires {
    /// Readable when `receive` has work.
    pub ready: OwnedFd,
    listener: UnixListener,
    wires: Vec<Option<Wire>>,
    /// The wires whose sockets were full.
    blocked: Vec<usize>,
}

const LISTENER: u64 = u64::MAX;
const HEADER: usize = size_of::<usize>();

pub fn watch(set: &OwnedFd, source: impl AsFd, token: u64) {
    epoll::add(set, source, epoll::EventData::new_u64(token), epoll::EventFlags::IN).expect("epoll");
}

impl Wires {
    pub fn new(name: &Name) -> Wires {
        let ready = epoll::create(epoll::CreateFlags::CLOEXEC).expect("epoll");
        let listener = UnixListener::bind_addr(&name.socket()).expect("the name is unique");
        listener.set_nonblocking(true).expect("it is a socket");
        watch(&ready, &listener, LISTENER);
        Wires { ready, listener, wires: Vec::new(), blocked: Vec::new() }
    }

    pub fn connect(&mut self, name: &Name) -> Option<usize> {
        Some(self.add(UnixStream::connect_addr(&name.socket()).ok()?))
    }

    fn add(&mut self, stream: UnixStream) -> usize {
        stream.set_nonblocking(true).expect("it is a socket");
        watch(&self.ready, &stream, self.wires.len() as u64);
        self.wires.push(Some(Wire { stream, outgoing: Vec::new(), incoming: Vec::new() }));
        self.wires.len() - 1
    }

    pub fn is_alive(&self, wire: usize) -> bool {
        self.wires[wire].is_some()
    }

    pub fn is_blocked(&self, wire: usize) -> bool {
        self.blocked.contains(&wire)
    }

    pub fn has_backlog(&self) -> bool {
        !self.blocked.is_empty()
    }

    pub fn send(&mut self, index: usize, frame: &Frame, stamp: Stamp) {
        let Some(wire) = &mut self.wires[index] else { return };
        let bytes = postcard2::to_vec(&(stamp.after(1), frame)).expect("frames serialise");
        wire.outgoing.extend_from_slice(&bytes.len().to_ne_bytes());
        wire.outgoing.extend_from_slice(&bytes);
        if !wire.flush() && !self.is_blocked(index) {
            self.blocked.push(index);
        }
    }

    pub fn flush(&mut self) {
        self.blocked.retain(|&index| self.wires[index].as_mut().is_some_and(|wire| !wire.flush()));
    }

    /// The frames that have arrived, each with its wire.
    pub fn receive(&mut self) -> Vec<(usize, Stamp, Frame)> {
        let mut events = Vec::with_capacity(64);
        // An interruption leaves the events for the next poll.
        let _ = epoll::wait(&self.ready, rustix::buffer::spare_capacity(&mut events), Some(&Timespec::default()));
        let mut frames = Vec::new();
        for token in events.iter().map(|event: &epoll::Event| { event.data }.u64()) {
            if token == LISTENER {
                while let Ok((stream, _)) = self.listener.accept() {
                    let index = self.add(stream);
                    self.read(index, &mut frames);
                }
            } else {
                self.read(token as usize, &mut frames);
            }
        }
        frames
    }

    fn read(&mut self, index: usize, frames: &mut Vec<(usize, Stamp, Frame)>) {
        let Some(wire) = &mut self.wires[index] else { return };
        let outcome = (&wire.stream).read_to_end(&mut wire.incoming);
        let mut rest = &wire.incoming[..];
        while let Some((header, body)) = rest.split_first_chunk::<HEADER>()
            && let Some((bytes, after)) = body.split_at_checked(usize::from_ne_bytes(*header))
        {
            let (stamp, frame) = postcard2::from_bytes(bytes).expect("peers send frames");
            frames.push((index, stamp, frame));
            rest = after;
        }
        let used = wire.incoming.len() - rest.len();
        wire.incoming.drain(..used);
        if !outcome.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            // A child of this process may hold the socket too, so closing it would not be enough.
            epoll::delete(&self.ready, &wire.stream).expect("it was added");
            self.wires[index] = None;
        }
    }
}

impl Wire {
    /// False if some must wait. What a peer that has gone cannot take is dropped, and `read` then notices.
    fn flush(&mut self) -> bool {
        while !self.outgoing.is_empty() {
            match rustix::net::send(&self.stream, &self.outgoing, SendFlags::NOSIGNAL) {
                Ok(sent) => drop(self.outgoing.drain(..sent)),
                Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => return false,
                Err(_) => self.outgoing.clear(),
            }
        }
        true
    }
}
