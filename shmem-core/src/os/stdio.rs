//! The library's own lines, and the program's streams.

use std::ffi::c_int;
use std::io::Write;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use crate::os::threads;

/// How long another thread may keep a stream locked before we go on without it.
const LOCK_TIMEOUT: Duration = Duration::from_millis(100);

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
    fn fcloseall() -> c_int;
    fn ftrylockfile(stream: *mut libc::FILE) -> c_int;
    fn funlockfile(stream: *mut libc::FILE);
}

/// Prints a line in one write, so that lines of different PEs do not mix. It takes no lock, as the program may hold it.
pub fn print_line(line: &str) {
    let line = format!("{line}\n");
    let mut rest = line.as_bytes();
    while !rest.is_empty()
        && let Ok(written @ 1..) = rustix::io::retry_on_intr(|| rustix::io::write(std::io::stderr(), rest))
    {
        rest = &rest[written..];
    }
}

/// For before `main`.
pub fn buffer_output_by_line() {
    // SAFETY: the stream exists, and chooses its own buffer.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
}

/// Flushes C's standard output and error, unless another thread keeps them locked.
pub fn flush_standard_streams() {
    // SAFETY: both streams exist for the life of the process, and each is unlocked only after it was locked.
    unsafe {
        for stream in [stdout, stderr] {
            if Stopwatch::start().wait(LOCK_TIMEOUT, || ftrylockfile(stream) == 0) {
                libc::fflush(stream);
                funlockfile(stream);
            }
        }
    }
}

/// For a process that is about to end.
pub fn flush_all_streams() {
    // SAFETY: glibc's `fcloseall` flushes every stream as `exit` does, and leaves them usable.
    unsafe { fcloseall() };
}

/// Flushes the standard output of a Rust program, whose standard library is ours. It waits for the stream's lock.
pub fn flush_rust_output() {
    let _ = std::io::stdout().flush();
}

/// As [`flush_rust_output`], but returns false if a thread keeps the stream locked, as the caller itself may.
pub fn try_flush_rust_output() -> bool {
    flush_within(LOCK_TIMEOUT, flush_rust_output)
}

/// Flushes gfortran's units, if the program has any. It waits for each unit's lock.
pub fn flush_fortran_units() {
    // SAFETY: this is the FLUSH intrinsic of gfortran's stable ABI, for which a null unit means all.
    unsafe {
        let flush = libc::dlsym(libc::RTLD_DEFAULT, c"_gfortran_flush_i4".as_ptr());
        if let Some(flush) = std::mem::transmute::<*mut libc::c_void, Option<extern "C" fn(*const i32)>>(flush) {
            flush(std::ptr::null());
        }
    }
}

/// Runs a `flush` that may wait for a lock for ever, and returns whether it was done in time.
pub fn flush_within(limit: Duration, flush: fn()) -> bool {
    let mut stopwatch = Stopwatch::start();
    threads::run_aside(flush, || stopwatch.elapsed() < limit).unwrap_or(false)
}

/// Measures the time that a PE has had for its output. It stands still while the reader of standard output or error
/// lags behind, and while the process is stopped. It must be read often.
pub struct Stopwatch {
    elapsed: Duration,
    read_at: Instant,
}

impl Stopwatch {
    /// A longer gap between two readings means that the process did not run.
    const LONGEST_STEP: Duration = Duration::from_millis(250);

    pub fn start() -> Self {
        Self { elapsed: Duration::ZERO, read_at: Instant::now() }
    }

    pub fn elapsed(&mut self) -> Duration {
        let step = std::mem::replace(&mut self.read_at, Instant::now()).elapsed();
        if !reader_lags() {
            self.elapsed += step.min(Self::LONGEST_STEP);
        }
        self.elapsed
    }

    /// Returns whether `condition` came to hold before the stopwatch reached `limit`.
    pub fn wait(&mut self, limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
        while !condition() {
            if self.elapsed() >= limit {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }
}

fn reader_lags() -> bool {
    let (output, errors) = (std::io::stdout(), std::io::stderr());
    let mut files = [output.as_fd(), errors.as_fd()].map(|file| PollFd::from_borrowed_fd(file, PollFlags::OUT));
    rustix::event::poll(&mut files, Some(&Timespec::default())).is_ok_and(|ready| ready < files.len())
}
