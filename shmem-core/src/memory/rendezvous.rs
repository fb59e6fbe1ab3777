//! How the PEs of a host give each other their segments: through a socket of their leader's that has no name in the
//! file system and lives only during start-up. Both ends check that the other is the same user.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};
use rustix::process::{Resource, Rlimit};

const FDS_PER_MESSAGE: usize = 64;
/// What a neighbour sends with its segment: the job's secret and its slot.
type Greeting = [u64; 2];

fn address(name: u128) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("ferrite-{name:032x}"))
}

/// Every PE listens before it tells its random `name`, so nobody else can take the name first.
pub fn listen(name: u128) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&address(name)?)
}

/// The leader's side: returns the segments of all `slots`, in order.
pub fn lead(listener: &UnixListener, secret: u64, own: OwnedFd, slots: usize) -> io::Result<Vec<OwnedFd>> {
    allow_descriptors(2 * slots);
    let mut arrivals = Vec::new();
    while arrivals.len() + 1 < slots {
        let (stream, _) = listener.accept()?;
        // A stray connection is dropped, and delays the job by this much at most.
        stream.set_read_timeout(Some(Duration::from_secs(10)))?;
        let (mut greeting, mut segment): (Greeting, _) = ([0; 2], Vec::new());
        let greeted =
            check_user(&stream).and_then(|()| receive(&stream, bytemuck::bytes_of_mut(&mut greeting), &mut segment));
        if let (Ok(()), Some(segment)) = (greeted, segment.pop())
            && greeting[0] == secret
        {
            arrivals.push((greeting[1], stream, segment));
        }
    }
    arrivals.sort_by_key(|&(slot, ..)| slot);
    let (streams, others): (Vec<_>, Vec<_>) =
        arrivals.into_iter().map(|(_, stream, segment)| (stream, segment)).unzip();
    let segments: Vec<OwnedFd> = [own].into_iter().chain(others).collect();
    let borrowed: Vec<BorrowedFd> = segments.iter().map(AsFd::as_fd).collect();
    for stream in &streams {
        borrowed.chunks(FDS_PER_MESSAGE).try_for_each(|chunk| send(stream, &[0], chunk))?;
    }
    Ok(segments)
}

/// Another PE's side: returns the segments of all `slots`, in order.
pub fn join(leader: u128, secret: u64, own: OwnedFd, slot: usize, slots: usize) -> io::Result<Vec<OwnedFd>> {
    allow_descriptors(slots);
    let stream = UnixStream::connect_addr(&address(leader)?)?;
    check_user(&stream)?;
    send(&stream, bytemuck::bytes_of::<Greeting>(&[secret, slot as u64]), &[own.as_fd()])?;
    let mut segments = Vec::new();
    while segments.len() < slots {
        receive(&stream, &mut [0], &mut segments)?;
    }
    Ok(segments)
}

fn check_user(stream: &UnixStream) -> io::Result<()> {
    let same = net::sockopt::socket_peercred(stream)?.uid == rustix::process::geteuid();
    if same { Ok(()) } else { Err(io::Error::other("they belong to different users")) }
}

/// Raises the soft limit on open files if a host has too many PEs for it.
fn allow_descriptors(count: usize) {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let wanted = count as u64 + 256;
    if limit.current.is_some_and(|current| current < wanted) {
        let current = Some(wanted.min(limit.maximum.unwrap_or(wanted)));
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}

fn send(stream: &UnixStream, bytes: &[u8], fds: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::new(0); rustix::cmsg_space!(ScmRights(FDS_PER_MESSAGE))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(fds));
    for _ in 0..100_000 {
        match net::sendmsg(stream, &[IoSlice::new(bytes)], &mut control, net::SendFlags::NOSIGNAL) {
            // The kernel limits a user's descriptors in flight; earlier receivers will take theirs.
            Err(Errno::TOOMANYREFS | Errno::INTR) => std::thread::sleep(Duration::from_micros(200)),
            result => return Ok(result.map(drop)?),
        }
    }
    Err(Errno::TOOMANYREFS.into())
}

fn receive(mut stream: &UnixStream, bytes: &mut [u8], fds: &mut Vec<OwnedFd>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(FDS_PER_MESSAGE))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let message = rustix::io::retry_on_intr(|| {
        net::recvmsg(stream, &mut [IoSliceMut::new(bytes)], &mut control, net::RecvFlags::CMSG_CLOEXEC)
    })?;
    if message.flags.contains(net::ReturnFlags::CTRUNC) {
        return Err(Errno::MFILE.into());
    }
    for part in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = part {
            fds.extend(received);
        }
    }
    stream.read_exact(&mut bytes[message.bytes..])
}
