//! Messages over a pair of pipes, or a socket. Neither end ever blocks, so a full pipe cannot delay the end of a job.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{events, framing};

pub struct Link {
    /// The input and the output. None once the link is closed.
    files: Option<(File, File)>,
    received: Vec<u8>,
    /// How much of `received` has been decoded.
    consumed: usize,
    unsent: VecDeque<u8>,
    /// Whether our exit could discard bytes that are on their way, so that the peer has to close first.
    pub must_linger: bool,
    /// The first error of either direction.
    pub failure: Option<io::Error>,
}

impl Link {
    pub fn new(input: OwnedFd, output: OwnedFd) -> io::Result<Link> {
        let files = Some((events::nonblocking(input)?, events::nonblocking(output)?));
        Ok(Link {
            files,
            received: Vec::new(),
            consumed: 0,
            unsent: VecDeque::new(),
            must_linger: false,
            failure: None,
        })
    }

    pub fn over_socket(socket: OwnedFd) -> io::Result<Link> {
        // A fence must not wait for more bytes to fill its packet.
        rustix::net::sockopt::set_tcp_nodelay(&socket, true)?;
        // To close it while heartbeats still arrive would reset the connection.
        Ok(Link { must_linger: true, ..Link::new(socket.try_clone()?, socket)? })
    }

    pub fn is_closed(&self) -> bool {
        self.files.is_none()
    }

    pub fn close(&mut self) {
        self.files = None;
        self.unsent.clear();
    }

    pub fn backlog(&self) -> usize {
        self.unsent.len()
    }

    /// Whether we may exit without losing what we have sent.
    pub fn has_delivered(&self) -> bool {
        if self.must_linger { self.is_closed() } else { self.unsent.is_empty() }
    }

    pub fn send_raw(&mut self, bytes: &[u8]) {
        if !self.is_closed() {
            self.unsent.extend(bytes);
        }
    }

    pub fn send(&mut self, message: &impl Serialize) {
        self.send_raw(&framing::encode(message));
    }

    /// Writes what the output will take.
    pub fn flush(&mut self) {
        let Some((_, output)) = &mut self.files else { return };
        // If the peer is gone, the input will tell that after its last words.
        if let Err(error) = write_some(output, &mut self.unsent) {
            self.failure.get_or_insert(error);
        }
    }

    pub fn input(&self) -> Option<BorrowedFd<'_>> {
        self.files.as_ref().map(|(input, _)| input.as_fd())
    }

    pub fn output(&self) -> Option<BorrowedFd<'_>> {
        self.files.as_ref().map(|(_, output)| output.as_fd())
    }

    /// Reads what has arrived, and returns whether anything had.
    pub fn fill(&mut self) -> bool {
        self.received.drain(..std::mem::take(&mut self.consumed));
        let Some((input, _)) = &self.files else { return false };
        match events::read_once(input, &mut self.received) {
            Ok(1..) => return true,
            Ok(0) => self.close(),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => {
                self.failure.get_or_insert(error);
                self.close();
            }
        }
        false
    }

    /// The bytes that no message has used yet.
    pub fn unread(&self) -> &[u8] {
        &self.received[self.consumed..]
    }

    pub fn skip(&mut self, count: usize) {
        self.consumed += count;
    }

    pub fn receive<M: DeserializeOwned>(&mut self) -> Result<Option<M>> {
        let Some((message, length)) = framing::decode(self.unread())? else { return Ok(None) };
        self.skip(length);
        Ok(Some(message))
    }
}

/// Writes what a non-blocking file will take. An error discards the rest.
pub fn write_some(file: &mut File, unsent: &mut VecDeque<u8>) -> io::Result<()> {
    while !unsent.is_empty() {
        match file.write(unsent.as_slices().0) {
            Ok(count) => drop(unsent.drain(..count)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            Err(error) => {
                unsent.clear();
                return Err(error);
            }
        }
    }
    Ok(())
}

/// Paces heartbeats and measures a peer's silence. It counts beats rather than time, so that a process that was
/// suspended does not blame its peer on waking.
pub struct Pulse {
    pub limit: Duration,
    interval: Duration,
    pub next_beat: Instant,
    silence: Duration,
}

impl Pulse {
    pub fn new(silence_limit: Duration) -> Pulse {
        let interval = (silence_limit / 8).min(Duration::from_millis(500));
        Pulse { limit: silence_limit, interval, next_beat: Instant::now() + interval, silence: Duration::ZERO }
    }

    pub fn heard(&mut self) {
        self.silence = Duration::ZERO;
    }

    /// When a heartbeat is due, how long the peer has been silent.
    pub fn beat(&mut self) -> Option<Duration> {
        let now = Instant::now();
        (now >= self.next_beat).then(|| {
            self.next_beat = now + self.interval;
            self.silence += self.interval;
            self.silence - self.interval
        })
    }
}
