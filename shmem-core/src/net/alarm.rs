//! The timer that ends the progress thread's longest stand-by. While a thread of the program polls, it keeps putting
//! the timer off, so that the progress thread does not wake only to find nothing to do.
//!
//! In a virtual machine, each change to a core's next timer takes as long as a round trip, and waking a thread takes
//! longer still. So the alarm is moved as seldom and as cheaply as it can be.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};

use crate::tuning::MAX_STAND_BY;

/// The alarm is put off when it is this near.
const NEAR: Duration = Duration::from_micros(70);

pub struct Alarm {
    /// Starting one before stopping the other changes the core's next timer once. Restarting one would do so twice.
    timers: [OwnedFd; 2],
    state: Mutex<State>,
    /// Whether it has been stopped for the length of a wait. Written under the lock, and read as a hint.
    suspended: AtomicBool,
}

#[derive(Default)]
struct State {
    running: usize,
    /// `None` unless the progress thread waits for it.
    set_at: Option<Instant>,
    /// The wait in which it was last put off.
    wait: Option<u64>,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let timer = || timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC);
        Ok(Self { timers: [timer()?, timer()?], state: Mutex::default(), suspended: false.into() })
    }

    /// For the progress thread: sets the alarm, and has `sleep` wait for its descriptors.
    pub fn sleep_on(&self, sleep: impl FnOnce([BorrowedFd; 2])) {
        self.set(&mut self.state.lock());
        sleep(self.timers.each_ref().map(AsFd::as_fd));
        let mut state = self.state.lock();
        (state.set_at, state.wait) = (None, None);
        self.suspended.store(false, Relaxed);
    }

    /// `wait` numbers the wait that the caller is in, if any. One that has lasted since the last time stops the alarm,
    /// and must call `resume` when it ends.
    pub fn put_off(&self, wait: Option<u64>) {
        let mut state = self.state.lock();
        if self.suspended.load(Relaxed) || state.set_at.is_none_or(|set_at| set_at.elapsed() < MAX_STAND_BY - NEAR) {
            return;
        }
        if wait.is_some() && std::mem::replace(&mut state.wait, wait) == wait {
            self.start(state.running, Duration::ZERO);
            self.suspended.store(true, Relaxed);
        } else {
            self.set(&mut state);
        }
    }

    #[inline]
    pub fn resume(&self) {
        if self.suspended.load(Relaxed) {
            self.set_if_suspended();
        }
    }

    #[cold]
    fn set_if_suspended(&self) {
        let mut state = self.state.lock();
        if self.suspended.swap(false, Relaxed) {
            self.set(&mut state);
        }
    }

    fn set(&self, state: &mut State) {
        state.running ^= 1;
        self.start(state.running, MAX_STAND_BY);
        self.start(state.running ^ 1, Duration::ZERO);
        state.set_at = Some(Instant::now());
    }

    /// A delay of zero stops the timer. Either way, it forgets that it has rung.
    fn start(&self, timer: usize, delay: Duration) {
        let once = Itimerspec { it_interval: Default::default(), it_value: delay.try_into().expect("it is short") };
        let _ = timerfd_settime(&self.timers[timer], TimerfdTimerFlags::empty(), &once);
    }
}
