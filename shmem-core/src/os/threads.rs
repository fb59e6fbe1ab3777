//! Starting, finding and stopping threads, for any layer.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use pmi::SignalsBlocked;
use rustix::thread::Pid;

use super::dormancy;
use super::sanitizers::hidden;
use crate::{Routine, fail};

/// How the names of our threads start. The program's threads are named after its file, whose name has no slash.
pub const NAME_PREFIX: &str = "ferrite/";
/// The threads that the last finalize stops. This is a static, as some start before the runtime exists.
static SESSION_THREADS: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());
/// Relaxed: whatever wakes one of them publishes it.
static MUST_STOP: AtomicBool = AtomicBool::new(false);

/// For a thread that has nothing to do but wait for the end of the job.
pub fn park_forever() -> ! {
    loop {
        super::signals::pause();
    }
}

/// The program's signals must go to the program's threads, so ours start with all of them blocked.
pub fn try_spawn<R: Send + 'static>(
    builder: Builder,
    body: impl FnOnce() -> R + Send + 'static,
) -> io::Result<JoinHandle<R>> {
    let _blocked = SignalsBlocked::start();
    builder.spawn(body)
}

/// Starts a thread that the caller joins.
pub fn start<R: Send + 'static>(
    routine: Routine,
    name: &str,
    body: impl FnOnce() -> R + Send + 'static,
) -> JoinHandle<R> {
    try_spawn(Builder::new().name(name.into()), || hidden(body)).unwrap_or_else(|error| {
        fail(routine, format_args!("cannot start a thread: {error}: raise ulimit -u or ulimit -v"))
    })
}

/// Starts a thread that lasts for the session. It must return once it is woken and [`must_stop`] holds.
pub fn start_for_session(routine: Routine, name: &str, body: impl FnOnce() + Send + 'static) {
    let thread = start(routine, name, body);
    SESSION_THREADS.lock().push(thread);
}

/// For an exit. ThreadSanitizer would take a thread that has ended unjoined for a leak, and change the status.
pub fn detach_session_threads() {
    if let Some(mut threads) = SESSION_THREADS.try_lock() {
        threads.clear();
    }
}

pub fn must_stop() -> bool {
    MUST_STOP.load(Relaxed)
}

/// Waits until the session's threads have gone. Those that are parked are woken here, and the others by `wake`.
pub fn stop_session_threads(wake: impl FnOnce()) {
    let threads = std::mem::take(&mut *SESSION_THREADS.lock());
    MUST_STOP.store(true, Relaxed);
    wake();
    threads.iter().for_each(|thread| thread.thread().unpark());
    threads.into_iter().for_each(|thread| _ = thread.join());
    MUST_STOP.store(false, Relaxed);
}

/// Runs `work`, which may never return, on a new thread, and waits for it while `keep_waiting` holds. Returns whether
/// the work is done.
pub fn run_aside(work: impl FnOnce() + Send + 'static, mut keep_waiting: impl FnMut() -> bool) -> io::Result<bool> {
    let (done, news) = mpsc::channel::<()>();
    try_spawn(Builder::new().name("ferrite/aside".into()), move || {
        hidden(work);
        drop(done);
    })?;
    while news.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
        if !keep_waiting() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A thread of this process, as the kernel describes it.
pub struct Task {
    /// In the process's own PID namespace. The name of its folder is another number if `/proc` belongs to an outer one.
    pub id: Pid,
    /// The letter that `ps` shows.
    pub state: char,
    /// Bit `n - 1` stands for signal `n`.
    pub blocked_signals: u64,
    /// Whether the library started it.
    pub is_ours: bool,
    /// The name of its folder.
    number: u64,
}

impl Task {
    fn read(number: u64) -> Option<Self> {
        let status = std::fs::read(format!("/proc/self/task/{number}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name: &str| status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim()));
        let id = Pid::from_raw(field("NSpid:").or(field("Pid:"))?.split_whitespace().last()?.parse().ok()?)?;
        Some(Self {
            id,
            number,
            state: field("State:")?.chars().next()?,
            blocked_signals: u64::from_str_radix(field("SigBlk:")?, 16).ok()?,
            is_ours: field("Name:")?.starts_with(NAME_PREFIX),
        })
    }

    /// The same thread as it is now, unless it has ended.
    pub fn now(&self) -> Option<Self> {
        Self::read(self.number)
    }

    /// Whether it is ours, or a library such as libfabric has started it during init.
    pub fn is_a_librarys(&self) -> bool {
        dormancy::is_a_librarys(self.number)
    }

    /// Whether it waits on a futex with no time-out. A signal cuts no such wait short.
    pub fn awaits_thread(&self) -> bool {
        dormancy::describe(self.number, "syscall")
            .and_then(|call| FutexCall::parse(&call))
            .is_some_and(|call| !call.has_timeout)
    }
}

/// How many threads the process has. It does not allocate.
pub fn count() -> Option<usize> {
    (rustix::fs::stat(c"/proc/self/task").ok()?.st_nlink as usize).checked_sub(2)
}

/// Whether all other threads but ours wait on a futex with no time-out, as idle pools do. A signal cuts no such wait short.
pub fn others_are_idle() -> bool {
    let Ok(caller) = std::fs::read_link("/proc/thread-self") else { return false };
    let folders = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    folders.filter(|folder| Some(&*folder.file_name()) != caller.file_name()).all(|folder| {
        let read = |file| std::fs::read_to_string(folder.path().join(file));
        // A thread that has just ended has no name any more.
        read("comm").ok().is_none_or(|name| name.starts_with(NAME_PREFIX))
            || read("syscall").ok().and_then(|call| FutexCall::parse(&call)).is_some_and(|call| !call.has_timeout)
    })
}

pub fn tasks() -> impl Iterator<Item = Task> {
    let folders = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    folders.filter_map(|folder| Task::read(folder.file_name().to_str()?.parse().ok()?))
}

/// The arguments of a `futex` call that a thread is in.
pub struct FutexCall {
    pub operation: i32,
    pub value: u64,
    pub has_timeout: bool,
}

impl FutexCall {
    /// From the thread's `syscall` file, which has the call's number and then its arguments in hexadecimal (proc(5)).
    pub fn parse(file: &str) -> Option<Self> {
        let mut words = file.split(' ');
        words.next()?.parse().ok().filter(|&number: &libc::c_long| number == libc::SYS_futex)?;
        let mut next = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        let _address = next()?;
        Some(Self { operation: next()? as i32, value: next()?, has_timeout: next()? != 0 })
    }
}
