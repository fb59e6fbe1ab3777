//! What both event loops are made of: poll, non-blocking reads and signals.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

/// The most that one read takes: a pipe's capacity.
pub const READ_SIZE: usize = 64 << 10;

/// The descriptors of one wait, each with a token that says what it is.
pub struct Waits<'a, T> {
    descriptors: Vec<PollFd<'a>>,
    tokens: Vec<T>,
}

impl<'a, T> Waits<'a, T> {
    pub fn new() -> Self {
        Waits { descriptors: Vec::new(), tokens: Vec::new() }
    }

    pub fn readable(&mut self, descriptor: BorrowedFd<'a>, token: T) {
        self.descriptors.push(PollFd::new(descriptor, PollFlags::POLLIN));
        self.tokens.push(token);
    }

    pub fn writable(&mut self, descriptor: BorrowedFd<'a>, token: T) {
        self.descriptors.push(PollFd::new(descriptor, PollFlags::POLLOUT));
        self.tokens.push(token);
    }

    /// The tokens of the descriptors that are ready, or none at the deadline.
    pub fn wait(mut self, deadline: Option<Instant>) -> io::Result<Vec<T>> {
        // poll rounds down to milliseconds, and waking early would spin.
        let left = deadline.map(|at| at.saturating_duration_since(Instant::now()) + Duration::from_micros(999));
        let timeout = left.map_or(PollTimeout::NONE, |left| left.try_into().unwrap_or(PollTimeout::MAX));
        match poll(&mut self.descriptors, timeout) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let polled = self.descriptors.iter().zip(self.tokens);
        Ok(polled.filter(|(descriptor, _)| descriptor.any() != Some(false)).map(|(_, token)| token).collect())
    }
}

pub fn nonblocking(descriptor: impl Into<OwnedFd>) -> io::Result<File> {
    let descriptor = descriptor.into();
    fcntl(&descriptor, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(descriptor.into())
}

/// Appends one read's worth and returns its length. Closes the source at its end, or on an error.
pub fn read_some(source: &mut Option<File>, buffer: &mut Vec<u8>) -> usize {
    let Some(file) = source else { return 0 };
    let before = buffer.len();
    match file.take(READ_SIZE as u64).read_to_end(buffer) {
        Ok(READ_SIZE) => {}
        Err(error) if error.kind() == ErrorKind::WouldBlock => {}
        _ => *source = None,
    }
    buffer.len() - before
}

/// Diverts SIGCHLD and the signals given to a descriptor. Call it before starting any thread.
#[expect(unsafe_code)]
pub fn catch_signals(signals: &[Signal]) -> io::Result<SignalFd> {
    let mut set: SigSet = signals.iter().copied().chain([Signal::SIGCHLD]).collect();
    // SAFETY: no handler is installed. An ignored SIGCHLD, which exec hands down, would discard exit statuses.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    // SAFETY: as above. Under nohup, SIGHUP stays ignored.
    unsafe {
        if matches!(signal(Signal::SIGHUP, SigHandler::SigIgn)?, SigHandler::SigIgn) {
            set.remove(Signal::SIGHUP);
        } else {
            signal(Signal::SIGHUP, SigHandler::SigDfl)?;
        }
    }
    set.thread_block()?;
    Ok(SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?)
}

pub fn pending_signals(signals: &SignalFd) -> Vec<Signal> {
    let caught = std::iter::from_fn(|| signals.read_signal().ok().flatten());
    caught.filter_map(|info| Signal::try_from(info.ssi_signo.cast_signed()).ok()).collect()
}

pub fn signal_name(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |signal| signal.to_string())
}

/// The status with which a shell reports a death by this signal.
pub fn signal_status(number: i32) -> u8 {
    (number as u8).wrapping_add(128)
}
