//! `std::thread::scope` catches its closure's panic, joins its threads, and only then passes the panic on. Those threads may
//! wait for ever for what the closure had yet to do. On the stack that catcher looks like one of the program's, so this
//! watches whether the thread gets on.

use std::collections::BTreeSet;
use std::fs;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::thread::{Pid, gettid};
use shmem_core::fail;

/// How long destructors may take before the scope begins to join, and then how long it may go on joining.
const UNWINDING: Duration = Duration::from_secs(1);
const JOINING: Duration = Duration::from_secs(2);
const INTERVAL: Duration = Duration::from_millis(100);

struct Panic {
    text: String,
    time: Instant,
    thread: Pid,
    /// The process's threads at that time.
    threads: BTreeSet<i32>,
}

/// The last panic, while a watcher runs.
static WATCHED: Mutex<Option<Panic>> = Mutex::new(None);

fn watched() -> MutexGuard<'static, Option<Panic>> {
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends the job if this thread, which has begun to panic, comes to rest in a scope's join.
pub fn watch(text: String) {
    let mut watched = watched();
    let has_watcher =
        watched.is_some() || std::thread::Builder::new().name("ferrite/panic".into()).spawn(keep_watch).is_ok();
    *watched = has_watcher.then(|| Panic { text, time: Instant::now(), thread: gettid(), threads: threads() });
}

pub fn forget() {
    *watched() = None;
}

fn keep_watch() {
    loop {
        std::thread::sleep(INTERVAL);
        let mut watched = watched();
        // A program that starts threads has recovered.
        watched.take_if(|panic| {
            panic.time.elapsed() > UNWINDING && !(is_parked(panic.thread) && threads().is_subset(&panic.threads))
        });
        let Some(Panic { text, time, .. }) = &*watched else { return };
        if time.elapsed() > UNWINDING + JOINING {
            let cure = "if the program has caught it, use shmem::catch_unwind";
            fail(super::PANIC, format_args!("{text}; its thread has waited for others ever since: {cure}"));
        }
    }
}

fn threads() -> BTreeSet<i32> {
    let tasks = fs::read_dir("/proc/self/task").into_iter().flatten();
    tasks.filter_map(|task| task.ok()?.file_name().to_str()?.parse().ok()).collect()
}

/// Whether the thread is in `std::thread::park`, which waits without a time-out for a futex to leave the value -1.
fn is_parked(thread: Pid) -> bool {
    let call = fs::read_to_string(format!("/proc/self/task/{}/syscall", thread.as_raw_pid())).unwrap_or_default();
    let words: Vec<&str> = call.split(' ').collect();
    matches!(words[..], [number, _, _, "0xffffffff", "0x0", ..] if number.parse() == Ok(libc::SYS_futex))
}
