//! Sockets that the program may close behind our back, and whose numbers may then pass to its own files.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;

use rustix::fs::FileType;
use rustix::net::SendFlags;

/// Checked before each use, and never closed.
pub struct Socket {
    stream: ManuallyDrop<UnixStream>,
    inode: u64,
}

/// What tells the socket with this number from any other, if it is a socket.
pub fn inode(number: RawFd) -> Option<u64> {
    // SAFETY: the number is not -1, and if it is not open the call merely fails.
    let status = rustix::fs::fstat((number >= 0).then(|| unsafe { BorrowedFd::borrow_raw(number) })?).ok()?;
    (FileType::from_raw_mode(status.st_mode) == FileType::Socket).then_some(status.st_ino)
}

impl Socket {
    pub fn new(stream: UnixStream) -> Socket {
        let inode = inode(stream.as_raw_fd()).expect("a stream is a socket");
        Socket { stream: ManuallyDrop::new(stream), inode }
    }

    /// The socket that has this number now.
    pub fn at(number: RawFd) -> Option<Socket> {
        let inode = inode(number)?;
        // SAFETY: the descriptor is open. It is never closed through this stream, which is used only after a check.
        Some(Socket { stream: ManuallyDrop::new(unsafe { UnixStream::from_raw_fd(number) }), inode })
    }

    pub fn inode(&self) -> u64 {
        self.inode
    }

    pub fn stream(&self) -> io::Result<&UnixStream> {
        if inode(self.stream.as_raw_fd()) == Some(self.inode) {
            Ok(&self.stream)
        } else {
            Err(io::Error::other("the program has closed its descriptor"))
        }
    }

    /// The same socket under a new number, which is closed on exec.
    pub fn duplicate(&self) -> io::Result<Socket> {
        self.stream()?.try_clone().map(Socket::new)
    }

    /// Makes this number name `other`, until an exec.
    pub fn replace_with(&mut self, other: &UnixStream) -> io::Result<()> {
        // SAFETY: both are open, and the number that changes its meaning is this value's.
        if unsafe { libc::dup3(other.as_raw_fd(), self.stream()?.as_raw_fd(), libc::O_CLOEXEC) } < 0 {
            return Err(io::Error::last_os_error());
        }
        self.inode = inode(other.as_raw_fd()).expect("a stream is a socket");
        Ok(())
    }

    pub fn send(&self, mut bytes: &[u8]) -> io::Result<()> {
        let stream = self.stream()?;
        while !bytes.is_empty() {
            // MPI_Finalize may have shut the socket down, and a C program does not ignore SIGPIPE.
            bytes = &bytes[rustix::io::retry_on_intr(|| rustix::net::send(stream, bytes, SendFlags::NOSIGNAL))?..];
        }
        Ok(())
    }

    /// Whether this process made the socket's other end, which a launcher's is not.
    pub fn is_home_made(&self) -> bool {
        let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
        let (number, mut len) = (self.stream.as_raw_fd(), size_of_val(&peer) as libc::socklen_t);
        // SAFETY: `peer` is as long as `len` says. rustix cannot give the 0 of a peer in another PID namespace.
        unsafe { libc::getsockopt(number, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut len) };
        peer.pid.cast_unsigned() == std::process::id()
    }
}
