//! Holds the program's threads still, so that its exit handlers and destructors do not free what they are using.
//!
//! A thread that stopped inside `printf` or `malloc` would leave a lock taken and a buffer half written. So a timer
//! keeps signalling each thread until it is found outside the languages' runtime libraries, or idle in a system call.
//! The thread then waits in the signal's handler. Other libraries' own threads, which have no code of the program
//! on their stacks, go on, as an exit handler may need them.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32};
use std::time::Duration;

use rustix::thread::{Pid, futex, gettid};

use crate::job::life;
use crate::os::loader;
use crate::os::signals::{self, Interruption, SystemCall};
use crate::os::stack;
use crate::os::stdio::Stopwatch;
use crate::os::threads::{self, Task, park_forever};

/// The starts of the file names of libraries that exit handlers rely on.
const RUNTIME_LIBRARIES: &str = "libc.so libc-2. ld- linux-vdso libpthread libgcc_s libstdc++ libc++ libgfortran \
                                 libquadmath libifcore libflang libjemalloc libtcmalloc libfabric libshmem";
/// How long a thread runs between two signals, and how long it is left in a system call that blocks.
const RETRY: [Duration; 2] = [Duration::from_micros(40), Duration::from_millis(5)];
/// Each time that this passes, a thread may stop in more places. One that copies large arrays seldom leaves `memcpy`.
const PERIOD: Duration = Duration::from_secs(1);
const FAULTS: [c_int; 3] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT];

/// Which of the held threads go on. Each includes those before it.
#[derive(Clone, Copy)]
pub enum Release {
    Workers = 1,
    MainThread,
}

struct Plan {
    program: Vec<Range<usize>>,
    runtime_libraries: Vec<Range<usize>>,
    errand: Option<fn()>,
}

struct Thread {
    id: Pid,
    timer: AtomicI32,
    /// Whether it is held, or has been let go on.
    is_settled: AtomicBool,
}

// These are statics because signal handlers read them.
static PLAN: OnceLock<Plan> = OnceLock::new();
// These atomics are relaxed, as are a `Thread`'s: each is a hint that is read again, or comes before a system call.
/// How many times `PERIOD` has passed.
static PERIODS_WAITED: AtomicU8 = AtomicU8::new(0);
static RELEASED: AtomicU32 = AtomicU32::new(0);
static FAULT_ACTIONS: OnceLock<[Option<libc::sigaction>; 3]> = OnceLock::new();

/// Returns once the program's other threads are held, except for those that block signals. Each runs `errand` first.
pub fn other_threads(errand: Option<fn()>) {
    PLAN.get_or_init(|| Plan::new(errand));
    contain_faults();
    // SAFETY: the handler takes no lock that the thread may hold where it stops.
    let Some(signal) = (unsafe { signals::claim(on_timer) }) else { return };
    let (mut known, mut stopwatch) = (Vec::<&Thread>::new(), Stopwatch::start());
    let can_be_held = |task: &Task| {
        task.id != gettid() && !task.is_ours && task.state != 'Z' && task.blocked_signals >> (signal - 1) & 1 == 0
    };
    loop {
        let elapsed = stopwatch.elapsed();
        let periods = elapsed.div_duration_f32(PERIOD) as u8;
        PERIODS_WAITED.store(periods, Relaxed);
        let mut is_done = true;
        for task in threads::tasks().filter(|task| !task.is_ours && life::exiting_thread() != Some(task.id)) {
            match known.iter().find(|thread| thread.id == task.id) {
                // A thread blocks the signal while it is in the handler, and one in `sigwait` swallows it. One that is
                // in the middle of a long write to a file takes it late.
                Some(thread) => {
                    let may_come = periods < 3 || task.state == 'D' || task.state == 'R' && can_be_held(&task);
                    is_done &= thread.is_settled.load(Relaxed) || !may_come;
                }
                None if can_be_held(&task) => {
                    known.push(Thread::signal(task.id, signal));
                    is_done = false;
                }
                None => {}
            }
        }
        if is_done {
            return;
        }
        std::thread::sleep((elapsed / 4).clamp(Duration::from_micros(200), Duration::from_millis(20)));
    }
}

pub fn release(whom: Release) {
    if RELEASED.fetch_max(whom as u32, Relaxed) < whom as u32 {
        let _ = futex::wake(&RELEASED, futex::Flags::PRIVATE, i32::MAX as u32);
    }
}

impl Plan {
    fn new(errand: Option<fn()>) -> Self {
        let mut plan = Self { program: Vec::new(), runtime_libraries: Vec::new(), errand };
        loader::find_map(|object| {
            let path = object.path.to_string_lossy();
            let name = path.rsplit('/').next().unwrap_or_default();
            let segments = object.segments().map(|segment| object.addresses(segment));
            if name.is_empty() {
                plan.program.extend(segments);
            } else if RUNTIME_LIBRARIES.split_whitespace().any(|start| name.starts_with(start)) {
                plan.runtime_libraries.extend(segments);
            }
            None::<()>
        });
        plan
    }

    fn may_stop(&self, at: &Interruption) -> bool {
        let periods = PERIODS_WAITED.load(Relaxed);
        match at.system_call {
            Some(call) if call.is_idle() => true,
            // A stream that has not yet noted what it wrote would write that again.
            Some(_) => periods >= 2,
            None => periods >= 1 || !self.runtime_libraries.iter().any(|range| range.contains(&at.address)),
        }
    }

    /// Whether code of the program is on this thread's stack, beyond the frames of our signal handler.
    fn runs_program(&self, at: &Interruption) -> bool {
        let (mut is_beyond, mut found) = (false, false);
        stack::walk(&mut |caller| {
            is_beyond |= caller.return_address == at.address;
            found = is_beyond && self.program.iter().any(|range| range.contains(&caller.return_address));
            !found
        });
        found || !is_beyond
    }
}

impl Thread {
    /// Gives the thread a timer that signals it. The system calls are raw, as an older glibc has them in another library.
    fn signal(id: Pid, signal: c_int) -> &'static Self {
        let thread = &*Box::leak(Box::new(Self { id, timer: 0.into(), is_settled: false.into() }));
        // SAFETY: the event is plain data, and the kernel writes an `int` for the timer.
        let has_timer = unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            (event.sigev_notify, event.sigev_notify_thread_id) = (libc::SIGEV_THREAD_ID, id.as_raw_pid());
            (event.sigev_signo, event.sigev_value.sival_ptr) = (signal, (&raw const *thread).cast_mut().cast());
            libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &raw const event, thread.timer.as_ptr()) == 0
        };
        if has_timer {
            thread.signal_after(RETRY[0]);
        } else {
            thread.is_settled.store(true, Relaxed);
        }
        thread
    }

    fn signal_after(&self, delay: Duration) {
        // SAFETY: the setting is plain data, and the timer is ours.
        unsafe {
            let mut once: libc::itimerspec = std::mem::zeroed();
            once.it_value.tv_nsec = delay.subsec_nanos().into();
            libc::syscall(libc::SYS_timer_settime, self.timer.load(Relaxed), 0, &raw const once, 0usize);
        }
    }

    fn stop_or_retry(&self, plan: &Plan, at: &Interruption) {
        if life::exiting_thread() == Some(self.id) {
            return;
        }
        if !plan.may_stop(at) {
            return self.signal_after(RETRY[usize::from(matches!(at.system_call, Some(SystemCall::Pending(_))))]);
        }
        let is_main = self.id == rustix::process::getpid();
        let is_held = is_main || plan.runs_program(at);
        self.is_settled.store(true, Relaxed);
        if !is_held {
            return;
        }
        if let Some(errand) = plan.errand {
            let _ = std::panic::catch_unwind(errand);
        }
        let own = if is_main { Release::MainThread } else { Release::Workers };
        while let released = RELEASED.load(Relaxed)
            && released < own as u32
        {
            let _ = futex::wait(&RELEASED, futex::Flags::PRIVATE, released, None);
        }
    }
}

extern "C" fn on_timer(_: c_int, signal: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both, and the value of a timer with this signal is a leaked `Thread`.
    let (thread, at) = unsafe {
        if (*signal).si_code != libc::SI_TIMER {
            return;
        }
        (&*(*signal).si_value().sival_ptr.cast::<Thread>(), Interruption::of(&*context.cast()))
    };
    if let Some(plan) = PLAN.get() {
        signals::keeping_errno(|| thread.stop_or_retry(plan, &at));
    }
}

/// A thread that is not held may use what a destructor has freed. Its crash must not cost the rest of the output.
fn contain_faults() {
    extern "C" fn on_fault(number: c_int) {
        if !life::this_thread_exits() && !life::is_forked_child() {
            park_forever();
        }
        for (signal, action) in FAULTS.into_iter().zip(FAULT_ACTIONS.get().into_iter().flatten()) {
            if let Some(action) = action.filter(|_| signal == number) {
                // SAFETY: the program had this action before.
                unsafe {
                    libc::sigaction(signal, &action, std::ptr::null_mut());
                    libc::raise(signal);
                }
            }
        }
    }
    // SAFETY: an action is plain data, and the handler makes only calls that are safe in a signal handler.
    let take = |signal| unsafe {
        let [mut action, mut before]: [libc::sigaction; 2] = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (on_fault as extern "C" fn(_) as usize, libc::SA_ONSTACK);
        (libc::sigaction(signal, &action, &mut before) == 0).then_some(before)
    };
    FAULT_ACTIONS.get_or_init(|| FAULTS.map(take));
}
