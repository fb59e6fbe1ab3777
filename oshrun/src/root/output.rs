//! Writes the PEs' output. A thread does the writing, so that a stalled reader cannot delay the end of the job.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use nix::errno::Errno;
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::stat::fstat;

use super::destinations::{self, Destinations, Files};
use crate::events::Waits;
use crate::options::output::Style;
use crate::placement::Placement;
use crate::plan::Plan;
use crate::protocol::Stream;

struct Shared {
    /// Bytes queued and not yet written. The writer's Release pairs with the Acquire in `Output::backlog`, so that
    /// whoever sees nothing left also sees any failure.
    backlog: AtomicUsize,
    failure: OnceLock<Errno>,
    /// Readable when either has changed.
    progress: EventFd,
}

/// One of our own streams, or one of the `Destinations`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Sink {
    Out,
    Err,
    File(usize),
}

pub struct Output {
    queue: Sender<(Sink, Vec<u8>)>,
    shared: Arc<Shared>,
    style: Style,
    destinations: Destinations,
    placement: Placement,
    started: Instant,
    /// Whether our own two streams are one file.
    merged: bool,
    /// The PE whose line is unfinished, in each file that has one.
    open_lines: HashMap<Sink, usize>,
}

pub fn streams_share_a_file() -> bool {
    let identity = |file: BorrowedFd| fstat(file).map(|stat| (stat.st_dev, stat.st_ino));
    identity(io::stdout().as_fd()) == identity(io::stderr().as_fd())
}

impl Output {
    pub fn start(plan: &Plan) -> anyhow::Result<Output> {
        let progress = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        let shared = Arc::new(Shared { backlog: AtomicUsize::new(0), failure: OnceLock::new(), progress });
        let (queue, pieces) = mpsc::channel();
        let (for_writer, files) = (Arc::clone(&shared), plan.destinations.files());
        std::thread::Builder::new().spawn(move || write_pieces(&pieces, &for_writer, files))?;
        Ok(Output {
            queue,
            shared,
            style: plan.output.clone(),
            destinations: plan.destinations.clone(),
            placement: plan.placement.clone(),
            started: Instant::now(),
            merged: streams_share_a_file(),
            open_lines: HashMap::new(),
        })
    }

    pub fn backlog(&self) -> usize {
        self.shared.backlog.load(Ordering::Acquire)
    }

    pub fn progress(&self) -> BorrowedFd<'_> {
        self.shared.progress.as_fd()
    }

    /// Resets `progress`, and returns the first error in writing.
    pub fn take_progress(&self) -> Option<Errno> {
        let _ = self.shared.progress.read();
        self.shared.failure.get().copied()
    }

    pub fn write(&mut self, rank: usize, stream: Stream, bytes: Vec<u8>) {
        let own = if stream == Stream::Out { Sink::Out } else { Sink::Err };
        let file = self.destinations.file(rank, stream).map(Sink::File);
        if file.is_some() && self.style.copies {
            self.write_to(own, rank, bytes.clone());
        }
        self.write_to(file.unwrap_or(own), rank, bytes);
    }

    fn write_to(&mut self, sink: Sink, rank: usize, mut bytes: Vec<u8>) {
        let continues = self.end_line_unless(Some(rank), sink);
        if !bytes.ends_with(b"\n") {
            self.open_lines.insert(self.file_of(sink), rank);
        }
        if !self.style.prefix.0.is_empty() {
            let prefix = destinations::fill_in(&self.style.prefix, &self.placement, rank, self.started.elapsed());
            let lines = bytes.split_inclusive(|&byte| byte == b'\n');
            let parts: Vec<&[u8]> = lines.flat_map(|line| [prefix.as_bytes(), line]).skip(continues.into()).collect();
            bytes = parts.concat();
        }
        self.enqueue(sink, bytes);
    }

    /// Prints a line of `oshrun`'s own.
    pub fn say(&mut self, line: &str) {
        self.pass_on(format!("oshrun: {line}\n").into_bytes());
    }

    /// Prints whole lines that are no PE's.
    pub fn pass_on(&mut self, lines: Vec<u8>) {
        self.end_line_unless(None, Sink::Err);
        self.enqueue(Sink::Err, lines);
    }

    /// Ends another writer's unfinished line, so that two never share one. Returns whether this writer has one.
    fn end_line_unless(&mut self, writer: Option<usize>, sink: Sink) -> bool {
        let Some(open) = self.open_lines.remove(&self.file_of(sink)) else { return false };
        if Some(open) != writer {
            self.enqueue(sink, b"\n".to_vec());
        }
        Some(open) == writer
    }

    fn file_of(&self, sink: Sink) -> Sink {
        if self.merged && sink == Sink::Err { Sink::Out } else { sink }
    }

    fn enqueue(&self, sink: Sink, bytes: Vec<u8>) {
        self.shared.backlog.fetch_add(bytes.len(), Ordering::Relaxed);
        self.queue.send((sink, bytes)).expect("the writer runs as long as the queue exists");
    }
}

fn write_pieces(pieces: &Receiver<(Sink, Vec<u8>)>, shared: &Shared, mut files: Files) {
    for (sink, bytes) in pieces {
        let outcome = match sink {
            Sink::Out => write_all(io::stdout().as_fd(), &bytes),
            Sink::Err => write_all(io::stderr().as_fd(), &bytes),
            Sink::File(place) => match files.get(place) {
                Ok(file) => write_all(file.as_fd(), &bytes),
                Err(error) => Err(error.raw_os_error().map_or(Errno::EIO, Errno::from_raw)),
            },
        };
        if let Err(error) = outcome {
            shared.failure.get_or_init(|| error);
        }
        shared.backlog.fetch_sub(bytes.len(), Ordering::Release);
        // This fails only when the counter is full, and so readable already.
        let _ = shared.progress.write(1);
    }
}

fn write_all(file: BorrowedFd, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match nix::unistd::write(file, bytes) {
            Ok(count) => bytes = &bytes[count..],
            // ssh makes the files that it shares with us non-blocking.
            Err(Errno::EAGAIN | Errno::EINTR) => {
                let mut waits = Waits::new();
                waits.writable(file, ());
                waits.wait(None).map_err(|_| Errno::EIO)?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
