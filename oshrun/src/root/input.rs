//! Reads standard input for PE 0, one piece at a time.

use std::io::{self, IsTerminal, Stdin};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;

use crate::events::READ_SIZE;

/// How often a job in the background looks whether it has the terminal again.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(200);

pub struct Input {
    stdin: Stdin,
    wanted: bool,
    paused_until: Option<Instant>,
}

impl Input {
    /// Nothing is read until PE 0's agent asks.
    pub fn new() -> Input {
        Input { stdin: io::stdin(), wanted: false, paused_until: None }
    }

    pub fn want_more(&mut self) {
        self.wanted = true;
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.paused_until.filter(|&until| until > Instant::now())
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        (self.wanted && self.deadline().is_none()).then(|| self.stdin.as_fd())
    }

    /// The next piece, which is empty at the end.
    pub fn read(&mut self) -> Option<Vec<u8>> {
        let mut piece = vec![0; READ_SIZE];
        match nix::unistd::read(&self.stdin, &mut piece) {
            Ok(count) => piece.truncate(count),
            Err(Errno::EAGAIN | Errno::EINTR) => return None,
            // With SIGTTIN blocked, this is what a job in the background gets, instead of being stopped.
            Err(Errno::EIO) if self.stdin.is_terminal() => {
                self.paused_until = Some(Instant::now() + BACKGROUND_PAUSE);
                return None;
            }
            Err(_) => piece.clear(),
        }
        self.wanted = false;
        Some(piece)
    }
}
