//! How the PEs of a host give each other their segments: through a socket of their leader's that has no name in the
//! file system and lives only during start-up. Both ends check that the other is the same user.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use nix::sys::socket::getsockopt;
use nix::sys::socket::sockopt::PeerCredentials;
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
        match (greeted, segment.pop()) {
            (Ok(()), Some(segment)) if greeting[0] == secret => arrivals.push((greeting[1], stream, segment)),
            (Err(error), _) if is_out_of_descriptors(&error) => return Err(error),
            _ => {}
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

fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::TOOMANYREFS))
}

/// The line for an error of this module's, or of making a segment, on a host of `slots` PEs.
pub fn explain(error: &io::Error, slots: usize) -> String {
    use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, UnexpectedEof};
    if matches!(error.kind(), BrokenPipe | ConnectionRefused | ConnectionReset | UnexpectedEof) {
        // The PE at the other end has failed, and knows why. This gives the launcher time to end us in silence.
        std::thread::sleep(Duration::from_secs(1));
    }
    let mut line = format!("cannot share memory with the PEs of this host: {error}");
    if is_out_of_descriptors(error) {
        let limit = rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        line += &format!(": ulimit -n allows {limit}, so raise it by {} for the host's {slots} PEs", 2 * slots + 8);
    }
    line
}

fn check_user(stream: &UnixStream) -> io::Result<()> {
    // A peer in another PID namespace has process id 0, which rustix's record of credentials cannot hold.
    let same = getsockopt(stream, PeerCredentials)?.uid() == rustix::process::geteuid().as_raw();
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
