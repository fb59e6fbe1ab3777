//! Whether any thread of the program but the caller could still call the library.
//!
//! A thread is *dormant* while it sleeps, with no time-out, on a futex that only its own process can wake: a mutex, a
//! condition variable, a join, or the idle pool of OpenMP. If the one other thread is stuck, it sleeps for ever,
//! unless a signal's handler posts a semaphore.

use std::fs;
use std::sync::OnceLock;

use super::threads::{FutexCall, NAME_PREFIX};

/// The threads that libfabric and the launcher's library started for us.
static STARTED_BY_INIT: OnceLock<Vec<u64>> = OnceLock::new();

/// The threads' ids as `/proc` has them, which in a container may differ from `gettid`'s.
fn threads() -> Option<Vec<u64>> {
    fs::read_dir("/proc/self/task").ok()?.map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

/// Runs the process's first init. Where the caller is the only thread, all that appear meanwhile are the libraries'.
pub fn noting_new_threads<R>(start: impl FnOnce() -> R) -> R {
    let before = threads();
    let started = start();
    if let (Some([caller]), Some(mut after)) = (before.as_deref(), threads()) {
        after.retain(|thread| thread != caller);
        STARTED_BY_INIT.get_or_init(|| after);
    }
    started
}

pub(super) fn describe(thread: u64, file: &str) -> Option<String> {
    fs::read_to_string(format!("/proc/self/task/{thread}/{file}")).ok()
}

pub(super) fn is_a_librarys(thread: u64) -> bool {
    STARTED_BY_INIT.get().is_some_and(|ours| ours.contains(&thread))
        || describe(thread, "comm").is_some_and(|name| name.starts_with(NAME_PREFIX))
}

/// Whether a thread of the program has yet to end. A main thread that has ended stays listed, as a zombie.
pub fn has_program_threads() -> bool {
    let has_ended = |thread| describe(thread, "status").is_some_and(|status| status.contains("\nState:\tZ"));
    threads().is_none_or(|all| all.into_iter().any(|thread| !is_a_librarys(thread) && !has_ended(thread)))
}

/// The program's other threads, if all are dormant, each with its counts of context switches. Two equal results show
/// that none has run in between, which one alone cannot: a thread may wake one that was looked at before it.
pub fn dormant_threads() -> Option<Vec<(u64, String)>> {
    dormant_threads_but(0)
}

/// As `dormant_threads`, and leaves out so many that are not dormant, as they are known to wait for the caller.
pub fn dormant_threads_but(mut waiters: usize) -> Option<Vec<(u64, String)>> {
    let caller: u64 = fs::read_link("/proc/thread-self").ok()?.file_name()?.to_str()?.parse().ok()?;
    let (all, mut dormant) = (threads()?, Vec::new());
    for &thread in &all {
        let read = |file: &str| describe(thread, file);
        if thread == caller || is_a_librarys(thread) {
            continue;
        }
        if !sleeps_for_good(&read("syscall")?, &all) {
            waiters = waiters.checked_sub(1)?;
            continue;
        }
        let status = read("status")?;
        if handles_notifications(&status)? {
            return None;
        }
        dormant.push((thread, status.lines().filter(|line| line.contains("ctxt_switches")).collect()));
    }
    Some(dormant)
}

/// Whether the process has a handler for a signal that tells it of an event. Language runtimes handle faults and requests
/// to stop, and libraries take the last real-time signals, so those say nothing about the program.
fn handles_notifications(status: &str) -> Option<bool> {
    use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGIO, SIGRTMIN, SIGUSR1, SIGUSR2, SIGVTALRM};
    let caught = u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigCgt:"))?.trim(), 16).ok()?;
    let named = [SIGALRM, SIGCHLD, SIGHUP, SIGIO, SIGUSR1, SIGUSR2, SIGVTALRM];
    Some(named.into_iter().chain(SIGRTMIN()..SIGRTMIN() + 16).any(|signal| caught >> (signal - 1) & 1 != 0))
}

fn sleeps_for_good(call: &str, threads: &[u64]) -> bool {
    let Some(FutexCall { operation, value, has_timeout }) = FutexCall::parse(call) else { return false };
    let waits = [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&(operation & libc::FUTEX_CMD_MASK));
    // A join waits on a futex that is not marked private, while that holds the other thread's id.
    let is_private = operation & libc::FUTEX_PRIVATE_FLAG != 0 || threads.contains(&value);
    waits && !has_timeout && is_private
}

#[cfg(all(test, not(loom)))]
#[test]
fn only_an_untimed_wait_for_this_process_is_dormant() {
    let futex = |operation: u32, value: u32, timeout: u32| {
        sleeps_for_good(&format!("{} 0x7f00 {operation:#x} {value:#x} {timeout:#x} 0x0 0x0\n", libc::SYS_futex), &[77])
    };
    assert!(futex(0x80, 2, 0) && futex(0x189, 0, 0) && futex(0x109, 77, 0));
    assert!(!futex(0x80, 2, 0x7f10) && !futex(0, 2, 0) && !futex(0x81, 1, 0));
    assert!(!sleeps_for_good("running\n", &[]) && !sleeps_for_good("-1 0x7f00 0x7f10\n", &[]));
}
