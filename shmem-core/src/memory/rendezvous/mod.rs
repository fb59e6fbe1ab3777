//! How the PEs of a host talk during start-up, and give each other their segments: each has a connection to their
//! leader, which has no name in the file system.

mod connection;
mod meeting;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::io::Errno;

use self::connection::Connection;
pub use self::meeting::Arrival;
use crate::os::descriptors;

pub struct Neighbours {
    /// The PEs of this host, in order. The first is the leader.
    pub pes: Vec<usize>,
    pub my_slot: usize,
    /// The leader's lead to the others, in order. Any other PE has one, to the leader.
    connections: Vec<Connection>,
}

impl Neighbours {
    /// For a job of one PE.
    pub fn none() -> Self {
        Self { pes: vec![0], my_slot: 0, connections: Vec::new() }
    }

    pub fn tell_leader(&self, message: &[u8]) -> io::Result<()> {
        self.connections[0].send(message)
    }

    pub fn hear_leader(&self) -> io::Result<Vec<u8>> {
        self.connections[0].receive()
    }

    /// For the leader.
    pub fn tell_others(&self, message: &[u8]) -> io::Result<()> {
        self.connections.iter().try_for_each(|connection| connection.send(message))
    }

    /// For the leader: a message from each, in order.
    pub fn hear_others(&self) -> io::Result<Vec<Vec<u8>>> {
        self.connections.iter().map(Connection::receive).collect()
    }

    /// Returns the segments of all slots, in order.
    pub fn exchange_segments(&self, own: OwnedFd) -> io::Result<Vec<OwnedFd>> {
        if self.my_slot != 0 {
            self.connections[0].send_descriptors(&[own.as_fd()])?;
            drop(own);
            return self.connections[0].receive_descriptors(self.pes.len());
        }
        let mut segments = vec![own];
        for connection in &self.connections {
            segments.extend(connection.receive_descriptors(1)?);
        }
        let borrowed: Vec<BorrowedFd> = segments.iter().map(AsFd::as_fd).collect();
        self.connections.iter().try_for_each(|connection| connection.send_descriptors(&borrowed))?;
        Ok(segments)
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionRefused | ConnectionReset | UnexpectedEof)
}

/// The line for an error of this module's, or of making a segment, on a host of at most `slots` PEs.
pub fn explain(error: &io::Error, slots: usize) -> String {
    let line = "cannot share memory with the PEs of this host";
    if is_hang_up(error) {
        // The PE at the other end has failed, and knows why. This gives the launcher time to end us in silence.
        std::thread::sleep(Duration::from_secs(3));
        format!("{line}: one of them has ended")
    } else if matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::TOOMANYREFS)) {
        let (limit, needed) = (descriptors::limit(), descriptors::needed_for(slots));
        format!("{line}: {error}: ulimit -n allows {limit}, so raise it by {needed}")
    } else {
        format!("{line}: {error}")
    }
}
