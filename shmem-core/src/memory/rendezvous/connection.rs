//! Messages and descriptors on a Unix socket.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};

/// The kernel allows 253, and a user's descriptors in flight count against `ulimit -n`.
const FDS_PER_MESSAGE: usize = 64;

pub struct Connection(pub UnixStream);

impl Connection {
    pub fn send(&self, message: &[u8]) -> io::Result<()> {
        let framed = [&message.len().to_ne_bytes(), message].concat();
        let mut rest = framed.as_slice();
        while !rest.is_empty() {
            // A C program does not ignore SIGPIPE.
            rest = &rest[retry_on_intr(|| net::send(&self.0, rest, net::SendFlags::NOSIGNAL))?..];
        }
        Ok(())
    }

    /// It reads no further than the message's end, since descriptors that follow would be lost.
    pub fn receive(&self) -> io::Result<Vec<u8>> {
        let mut len = [0; size_of::<usize>()];
        (&self.0).read_exact(&mut len)?;
        let mut message = vec![0; usize::from_ne_bytes(len)];
        (&self.0).read_exact(&mut message)?;
        Ok(message)
    }

    pub fn send_descriptors(&self, fds: &[BorrowedFd]) -> io::Result<()> {
        fds.chunks(FDS_PER_MESSAGE).try_for_each(|chunk| self.send_chunk(chunk))
    }

    fn send_chunk(&self, fds: &[BorrowedFd]) -> io::Result<()> {
        let mut space = [MaybeUninit::new(0); rustix::cmsg_space!(ScmRights(FDS_PER_MESSAGE))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(fds));
        for _ in 0..100_000 {
            match net::sendmsg(&self.0, &[IoSlice::new(&[0])], &mut control, net::SendFlags::NOSIGNAL) {
                // The kernel limits a user's descriptors in flight; earlier receivers will take theirs.
                Err(Errno::TOOMANYREFS | Errno::INTR) => std::thread::sleep(Duration::from_micros(200)),
                result => return Ok(result.map(drop)?),
            }
        }
        Err(Errno::TOOMANYREFS.into())
    }

    pub fn receive_descriptors(&self, count: usize) -> io::Result<Vec<OwnedFd>> {
        let mut fds = Vec::with_capacity(count);
        while fds.len() < count {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(FDS_PER_MESSAGE))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let message = retry_on_intr(|| {
                net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut [0])], &mut control, net::RecvFlags::CMSG_CLOEXEC)
            })?;
            if message.flags.contains(net::ReturnFlags::CTRUNC) {
                return Err(Errno::MFILE.into());
            }
            if message.bytes == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            for part in control.drain() {
                if let RecvAncillaryMessage::ScmRights(received) = part {
                    fds.extend(received);
                }
            }
        }
        Ok(fds)
    }
}
