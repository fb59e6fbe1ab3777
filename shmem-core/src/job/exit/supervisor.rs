//! What the service thread does while its PE exits: it lets held threads go on if an exit handler waits for them, and ends a
//! PE whose time is up.

use std::fmt::Display;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::hold::{self, Release};
use crate::Routine;
use crate::error::{self, words};
use crate::job::ending;
use crate::job::life::{self, Change};
use crate::os::stdio::{self, Stopwatch};
use crate::os::threads::FutexCall;
use crate::runtime::Runtime;
use crate::settings::DEFAULT_EXIT_TIMEOUT;

const PERIOD: Duration = Duration::from_millis(10);
/// A handler that waits this long for a thread or a condition is probably joining a worker.
const JOIN_WAIT: Duration = Duration::from_millis(30);
/// One that waits this long for a lock probably wants it from a held thread, which may be the main one.
const LOCK_WAIT: Duration = Duration::from_millis(300);
/// Other locks, such as Rust's, a read-write lock or a semaphore, look like conditions, which a worker meets as a rule.
const CONDITION_WAIT: Duration = Duration::from_secs(2);
/// One that takes this long may be polling for a worker's answer.
const POLL_WAIT: Duration = Duration::from_secs(2);
/// The time for C's streams, when the rest is given up.
const LAST_FLUSH: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    Lock,
    Condition,
    Thread,
}

/// Names the caller as the thread that is about to call `exit`.
pub fn watch_this_thread(runtime: &Runtime) {
    let thread = std::fs::read_link("/proc/thread-self").unwrap_or_default();
    runtime.exit.system_call.get_or_init(|| Path::new("/proc").join(thread).join("syscall"));
}

pub fn wait_for_others(runtime: &Runtime, wait: impl FnOnce()) {
    runtime.exit.waits_for_others.store(true, Relaxed);
    wait();
    runtime.exit.waits_for_others.store(false, Relaxed);
}

pub fn supervise(runtime: &Runtime) -> ! {
    let limit = runtime.settings.exit_timeout.unwrap_or(DEFAULT_EXIT_TIMEOUT);
    let limit = if limit.is_zero() { Duration::MAX } else { limit };
    let [mut own_work, mut handlers, mut meeting, mut read, mut waited] = [Duration::ZERO; 5];
    let (mut stopwatch, mut last_wait) = (Stopwatch::start(), None);
    loop {
        std::thread::sleep(PERIOD);
        let before = std::mem::replace(&mut read, stopwatch.elapsed());
        let step = read - before;
        if runtime.exit.waits_for_others.load(Relaxed) {
            // Each of the others has the limit too, and says why it is late.
            meeting += step;
            if meeting > limit.saturating_mul(3) {
                cut_short("other PEs have not ended in three times SHMEM_EXIT_TIMEOUT, and may lose output");
            }
            continue;
        }
        own_work += step;
        if own_work > limit {
            cut_short(format_args!(
                "the exit handlers were cut short after {} s, and output may be lost: raise SHMEM_EXIT_TIMEOUT",
                limit.as_secs_f64()
            ));
        }
        let Some(system_call) = runtime.exit.system_call.get() else { continue };
        let wait = current_wait(system_call);
        waited = if std::mem::replace(&mut last_wait, wait) == wait { waited + step } else { Duration::ZERO };
        handlers += step;
        if wait == Some(Wait::Lock) && waited >= LOCK_WAIT || wait == Some(Wait::Condition) && waited >= CONDITION_WAIT
        {
            hold::release(Release::MainThread);
        } else if wait.is_some() && waited >= JOIN_WAIT || handlers >= POLL_WAIT {
            hold::release(Release::Workers);
        }
    }
}

fn current_wait(system_call: &Path) -> Option<Wait> {
    let call = FutexCall::parse(&std::fs::read_to_string(system_call).ok()?)?;
    // A mutex waits privately for a word that is not 0. Only a join does not wait privately.
    Some(if call.operation == libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG && call.value as u32 != 0 {
        Wait::Lock
    } else if call.operation & libc::FUTEX_PRIVATE_FLAG != 0 {
        Wait::Condition
    } else {
        Wait::Thread
    })
}

/// Ends this PE with a line, and with a status other than 0.
pub fn cut_short(cause: impl Display) -> ! {
    life::apply(Change::CutShort);
    error::report(Routine(&words().global_exit), cause);
    stdio::flush_within(LAST_FLUSH, stdio::flush_all_streams);
    ending::abort(life::now().ordered_status().expect("there is an order"))
}
