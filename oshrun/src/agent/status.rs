//! The socket over which a PE's library says what the PE is doing.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixDatagram;

use shmem_report::hang::{Answer, Question};

/// More than the kernel lets a datagram have, by default.
const LONGEST_ANSWER: usize = 256 << 10;

pub struct Status {
    socket: UnixDatagram,
}

impl Status {
    pub fn pair() -> io::Result<(Status, UnixDatagram)> {
        let (ours, theirs) = UnixDatagram::pair()?;
        ours.set_nonblocking(true)?;
        Ok((Status { socket: ours }, theirs))
    }

    /// A PE that has gone, or does not read, is simply not heard from.
    pub fn ask(&self, question: Question) {
        let _ = self.socket.send(&postcard2::to_vec(&question).expect("it can be encoded"));
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    pub fn read(&self) -> Answer {
        let mut bytes = vec![0; LONGEST_ANSWER];
        let activities = self.socket.recv(&mut bytes).ok().and_then(|len| postcard2::from_bytes(&bytes[..len]).ok());
        activities.ok_or_else(|| "gave an answer that cannot be read".into())
    }
}
