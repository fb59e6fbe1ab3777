//! Messages over a pair of pipes. Neither end ever blocks, so a full pipe cannot delay the end of a job.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::events::{self, Waits};

const MAX_MESSAGE: usize = 32 << 20;
const HEADER: usize = size_of::<u32>();

pub struct Link {
    /// None once the peer has closed it.
    input: Option<File>,
    output: File,
    received: Vec<u8>,
    /// How much of `received` has been decoded.
    consumed: usize,
    unsent: VecDeque<u8>,
}

impl Link {
    pub fn new(input: OwnedFd, output: OwnedFd) -> Result<Link> {
        let (input, output) = (Some(events::nonblocking(input)?), events::nonblocking(output)?);
        Ok(Link { input, output, received: Vec::new(), consumed: 0, unsent: VecDeque::new() })
    }

    pub fn is_closed(&self) -> bool {
        self.input.is_none()
    }

    pub fn close(&mut self) {
        self.input = None;
        self.unsent.clear();
    }

    pub fn backlog(&self) -> usize {
        self.unsent.len()
    }

    pub fn send_raw(&mut self, bytes: &[u8]) {
        if !self.is_closed() {
            self.unsent.extend(bytes);
        }
    }

    pub fn send(&mut self, message: &impl Serialize) {
        let body = postcard::to_stdvec(message).expect("messages hold only plain data");
        self.send_raw(&(body.len() as u32).to_le_bytes());
        self.send_raw(&body);
    }

    /// Writes what the pipe will take.
    pub fn flush(&mut self) {
        while !self.unsent.is_empty() {
            match self.output.write(self.unsent.as_slices().0) {
                Ok(count) => drop(self.unsent.drain(..count)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                // The peer is gone, which the other pipe will tell after its last words.
                Err(_) => self.unsent.clear(),
            }
        }
    }

    pub fn watch<'a, T: Copy>(&'a self, waits: &mut Waits<'a, T>, token: T) {
        if let Some(input) = &self.input {
            waits.readable(input.as_fd(), token);
        }
        if !self.unsent.is_empty() {
            waits.writable(self.output.as_fd(), token);
        }
    }

    /// Reads what has arrived, and returns whether anything had.
    pub fn fill(&mut self) -> bool {
        self.received.drain(..std::mem::take(&mut self.consumed));
        let count = events::read_some(&mut self.input, &mut self.received);
        if self.is_closed() {
            self.close();
        }
        count > 0
    }

    /// The bytes that no message has used yet.
    pub fn unread(&self) -> &[u8] {
        &self.received[self.consumed..]
    }

    pub fn skip(&mut self, count: usize) {
        self.consumed += count;
    }

    pub fn receive<M: DeserializeOwned>(&mut self) -> Result<Option<M>> {
        let Some((&header, rest)) = self.unread().split_first_chunk::<HEADER>() else { return Ok(None) };
        let length = u32::from_le_bytes(header) as usize;
        ensure!(length <= MAX_MESSAGE, "a message of {length} bytes is over the limit");
        let Some(body) = rest.get(..length) else { return Ok(None) };
        let message = postcard::from_bytes(body)?;
        self.skip(HEADER + length);
        Ok(Some(message))
    }
}

/// Paces heartbeats and measures a peer's silence. It counts beats rather than time, so that a process that was
/// suspended does not blame its peer on waking.
pub struct Pulse {
    interval: Duration,
    pub next_beat: Instant,
    silence: Duration,
}

impl Pulse {
    pub fn new(silence_limit: Duration) -> Pulse {
        let interval = (silence_limit / 8).min(Duration::from_millis(500));
        Pulse { interval, next_beat: Instant::now() + interval, silence: Duration::ZERO }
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
