//! Writes the PEs' output. A thread does the writing, so that a stalled reader cannot delay the end of the job.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};

use nix::errno::Errno;
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::stat::fstat;

use crate::events::Waits;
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

pub struct Output {
    queue: Sender<(Stream, Vec<u8>)>,
    shared: Arc<Shared>,
    tagged: bool,
    merged: bool,
    /// For each `Stream`, the PE whose line is unfinished.
    open_line: [Option<usize>; 2],
}

pub fn streams_share_a_file() -> bool {
    let identity = |file: BorrowedFd| fstat(file).map(|stat| (stat.st_dev, stat.st_ino));
    identity(io::stdout().as_fd()) == identity(io::stderr().as_fd())
}

impl Output {
    pub fn start(plan: &Plan) -> anyhow::Result<Output> {
        let tagged = plan.tags_output;
        let progress = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        let shared = Arc::new(Shared { backlog: AtomicUsize::new(0), failure: OnceLock::new(), progress });
        let (queue, pieces) = mpsc::channel();
        let for_writer = Arc::clone(&shared);
        std::thread::Builder::new().spawn(move || write_pieces(&pieces, &for_writer))?;
        Ok(Output { queue, shared, tagged, merged: streams_share_a_file(), open_line: [None; 2] })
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

    pub fn write(&mut self, rank: usize, stream: Stream, mut bytes: Vec<u8>) {
        let open_line = self.end_line_unless(Some(rank), stream);
        let continues = std::mem::replace(open_line, (!bytes.ends_with(b"\n")).then_some(rank)).is_some();
        if self.tagged {
            let tag = format!("[{rank}] ");
            let lines = bytes.split_inclusive(|&byte| byte == b'\n');
            let parts: Vec<&[u8]> = lines.flat_map(|line| [tag.as_bytes(), line]).skip(continues.into()).collect();
            bytes = parts.concat();
        }
        self.enqueue(stream, bytes);
    }

    /// Prints a line of `oshrun`'s own.
    pub fn say(&mut self, line: &str) {
        self.pass_on(format!("oshrun: {line}\n").into_bytes());
    }

    /// Prints whole lines that are no PE's.
    pub fn pass_on(&mut self, lines: Vec<u8>) {
        self.end_line_unless(None, Stream::Err);
        self.enqueue(Stream::Err, lines);
    }

    /// Ends another writer's unfinished line, so that two never share one.
    fn end_line_unless(&mut self, writer: Option<usize>, stream: Stream) -> &mut Option<usize> {
        let file = if self.merged { Stream::Out } else { stream } as usize;
        if self.open_line[file].take_if(|open| Some(*open) != writer).is_some() {
            self.enqueue(stream, b"\n".to_vec());
        }
        &mut self.open_line[file]
    }

    fn enqueue(&self, stream: Stream, bytes: Vec<u8>) {
        self.shared.backlog.fetch_add(bytes.len(), Ordering::Relaxed);
        self.queue.send((stream, bytes)).expect("the writer runs as long as the queue exists");
    }
}

fn write_pieces(pieces: &Receiver<(Stream, Vec<u8>)>, shared: &Shared) {
    for (stream, bytes) in pieces {
        let outcome = match stream {
            Stream::Out => write_all(io::stdout().as_fd(), &bytes),
            Stream::Err => write_all(io::stderr().as_fd(), &bytes),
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
