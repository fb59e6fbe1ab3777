//! The network and the target's adapter: threads that serve peers whether or not the user polls.

use std::io::{self, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use libfabric_sys::*;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::SendFlags;
use serde::{Deserialize, Serialize};

use crate::memory::Buffer;
use crate::node::{self, Node};

/// How long a quiet connection may hold back what it carries.
const LATENESS: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Target {
    pub key: u64,
    pub address: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Send(#[serde(with = "serde_bytes")] Vec<u8>),
    Write {
        target: Target,
        #[serde(with = "serde_bytes")]
        data: Vec<u8>,
        delivered: bool,
    },
    Read {
        target: Target,
        len: usize,
    },
    Atomic {
        target: Target,
        op: fi_op,
        operand: Vec<u8>,
        compare: Vec<u8>,
    },
}

impl Request {
    /// The others complete at their source as soon as they have left it.
    fn is_answered(&self) -> bool {
        !matches!(self, Request::Send(_) | Request::Write { delivered: false, .. })
    }
}

fn address(name: u64) -> SocketAddr {
    SocketAddr::from_abstract_name(format!("strict-fabric-{name:x}")).expect("the name is short")
}

/// The source's end of a connection, made on first use.
pub struct Link {
    name: u64,
    stream: Option<UnixStream>,
}

impl Link {
    pub fn to(name: u64) -> Link {
        Link { name, stream: None }
    }

    /// Gives the answer, which is empty if there is none.
    pub fn carry(&mut self, request: &Request) -> io::Result<Vec<u8>> {
        let stream = match &self.stream {
            Some(stream) => stream,
            None => self.stream.insert(UnixStream::connect_addr(&address(self.name))?),
        };
        write_frame(stream, &postcard::to_stdvec(request).expect("requests serialise"))?;
        if request.is_answered() { read_frame(stream) } else { Ok(Vec::new()) }
    }
}

fn write_frame(stream: &UnixStream, bytes: &[u8]) -> io::Result<()> {
    let frame = [&bytes.len().to_ne_bytes()[..], bytes].concat();
    let mut rest = &frame[..];
    while !rest.is_empty() {
        rest = &rest[rustix::io::retry_on_intr(|| rustix::net::send(stream, rest, SendFlags::NOSIGNAL))?..];
    }
    Ok(())
}

fn read_frame(mut stream: &UnixStream) -> io::Result<Vec<u8>> {
    let mut len = [0; size_of::<usize>()];
    stream.read_exact(&mut len)?;
    let mut bytes = vec![0; usize::from_ne_bytes(len)];
    stream.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Starts to serve `node`'s peers, for the life of the process.
pub fn start(node: &'static Node) {
    let listener = UnixListener::bind_addr(&address(node.name)).expect("the name is unique");
    let accept = move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || serve(node, &stream));
        }
    };
    // SAFETY: these calls only change this thread's mask, which new threads inherit. Hardware takes no signals.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        thread::spawn(accept);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
}

fn serve(node: &Node, stream: &UnixStream) {
    let mut random = node::seeded();
    // Requests whose source thinks them complete. Later ones overtake them.
    let mut late: Vec<Request> = Vec::new();
    loop {
        while !late.is_empty() && (random.u8(..3) == 0 || !becomes_readable(stream)) {
            let request = late.swap_remove(random.usize(..late.len()));
            carry_out(node, request, &mut random);
        }
        let Ok(frame) = read_frame(stream) else { break };
        let request: Request = postcard::from_bytes(&frame).expect("peers send requests");
        if !request.is_answered() {
            late.push(request);
        } else if carry_out(node, request, &mut random).is_none_or(|answer| write_frame(stream, &answer).is_err()) {
            break;
        }
    }
    for request in late {
        carry_out(node, request, &mut random);
    }
}

fn becomes_readable(stream: &UnixStream) -> bool {
    let limit = Timespec::try_from(LATENESS).expect("it is short");
    rustix::event::poll(&mut [PollFd::new(stream, PollFlags::IN)], Some(&limit)) == Ok(1)
}

/// Gives the answer, or None once the endpoint is closed.
fn carry_out(node: &Node, request: Request, random: &mut Rng) -> Option<Vec<u8>> {
    let memory = node.memory.lock();
    if node.is_closed() {
        return None;
    }
    let find = |target: Target, len, right| memory.require_remote(target.key, target.address, len, right);
    match request {
        Request::Send(message) => {
            node.inbox.lock().push(message);
            node.wake();
            Some(Vec::new())
        }
        Request::Write { target, data, .. } => {
            store_out_of_order(find(target, data.len(), FI_REMOTE_WRITE), &data, random);
            Some(Vec::new())
        }
        Request::Read { target, len } => Some(find(target, len, FI_REMOTE_READ).load()),
        Request::Atomic { target, op, operand, compare } => {
            let word = find(target, operand.len(), FI_REMOTE_READ | FI_REMOTE_WRITE);
            require!(word.start % word.len == 0, "an atomic on the unaligned address {:#x}", word.start);
            // The lock makes this atomic against other network atomics, and deliberately not against the CPU's.
            let old = word.load();
            if let Some(new) = updated(op, &old, &operand, &compare) {
                word.store(&new);
            }
            Some(old)
        }
    }
}

/// Stores the end before the start. No aligned word is torn, as no adapter tears one.
fn store_out_of_order(dest: Buffer, data: &[u8], random: &mut Rng) {
    let cut = ((dest.start + random.usize(..=data.len())) & !7).saturating_sub(dest.start);
    Buffer { start: dest.start + cut, len: dest.len - cut, ..dest }.store(&data[cut..]);
    if cut > 0 && random.u8(..8) == 0 {
        thread::sleep(LATENESS);
    }
    dest.store(&data[..cut]);
}

fn updated(op: fi_op, old: &[u8], operand: &[u8], compare: &[u8]) -> Option<Vec<u8>> {
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0u64, |number, byte| number << 8 | u64::from(*byte));
    let new = match op {
        FI_ATOMIC_READ => return None,
        FI_CSWAP if old != compare => return None,
        FI_CSWAP | FI_ATOMIC_WRITE => number(operand),
        FI_SUM => number(old).wrapping_add(number(operand)),
        FI_BAND => number(old) & number(operand),
        FI_BOR => number(old) | number(operand),
        FI_BXOR => number(old) ^ number(operand),
        _ => crate::broken(format_args!("atomic operation {op} is not supported")),
    };
    Some(new.to_le_bytes()[..old.len()].to_vec())
}
