//! What the event loops are made of: poll, epoll, non-blocking reads and signals.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};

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

/// Descriptors of which there is one for each PE or host, each with an index. The set counts as one descriptor in
/// `Waits`, so a wait costs no more in a large job. A descriptor leaves the set when its last copy is closed.
pub struct Watchlist {
    epoll: Epoll,
    /// Room for every descriptor to be ready at once.
    events: Vec<EpollEvent>,
}

impl Watchlist {
    pub fn new() -> io::Result<Watchlist> {
        Ok(Watchlist { epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?, events: vec![EpollEvent::empty()] })
    }

    pub fn add_reader(&mut self, descriptor: impl AsFd, index: usize) -> io::Result<()> {
        self.events.push(EpollEvent::empty());
        Ok(self.epoll.add(descriptor, EpollEvent::new(EpollFlags::EPOLLIN, index as u64))?)
    }

    /// Reports each time that a full descriptor has room again.
    pub fn add_writer(&mut self, descriptor: impl AsFd, index: usize) -> io::Result<()> {
        self.events.push(EpollEvent::empty());
        Ok(self.epoll.add(descriptor, EpollEvent::new(EpollFlags::EPOLLOUT | EpollFlags::EPOLLET, index as u64))?)
    }

    /// Makes a reader wait for room to write instead, or for input again.
    pub fn turn(&self, descriptor: impl AsFd, index: usize, writes: bool) -> io::Result<()> {
        let flags = if writes { EpollFlags::EPOLLOUT } else { EpollFlags::EPOLLIN };
        Ok(self.epoll.modify(descriptor, &mut EpollEvent::new(flags, index as u64))?)
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }

    /// The indexes of the descriptors that are ready now.
    pub fn ready(&mut self) -> io::Result<Vec<usize>> {
        let count = self.epoll.wait(&mut self.events, PollTimeout::ZERO)?;
        Ok(self.events[..count].iter().map(|event| event.data() as usize).collect())
    }
}

pub fn nonblocking(descriptor: impl Into<OwnedFd>) -> io::Result<File> {
    let descriptor = descriptor.into();
    fcntl(&descriptor, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(descriptor.into())
}

/// Appends one read's worth and returns its length, which is 0 at the end.
pub fn read_once(file: &File, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); READ_SIZE];
    let (bytes, _) = rustix::io::read(file, &mut space)?;
    buffer.extend_from_slice(bytes);
    Ok(bytes.len())
}

/// As `read_once`, but closes the source at its end, or on an error.
pub fn read_some(source: &mut Option<File>, buffer: &mut Vec<u8>) -> usize {
    let Some(file) = source else { return 0 };
    match read_once(file, buffer) {
        Ok(count @ 1..) => return count,
        Err(error) if error.kind() == ErrorKind::WouldBlock => {}
        _ => *source = None,
    }
    0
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
    pending_signals_in_full(signals).into_iter().map(|(signal, _)| signal).collect()
}

/// Also tells who sent each.
pub fn pending_signals_in_full(signals: &SignalFd) -> Vec<(Signal, siginfo)> {
    let caught = std::iter::from_fn(|| signals.read_signal().ok().flatten());
    caught.filter_map(|info| Some((Signal::try_from(info.ssi_signo.cast_signed()).ok()?, info))).collect()
}

pub fn signal_name(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |signal| signal.to_string())
}

/// The status with which a shell reports a death by this signal.
pub fn signal_status(number: i32) -> u8 {
    (number as u8).wrapping_add(128)
}
