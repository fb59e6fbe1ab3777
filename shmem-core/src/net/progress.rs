//! Who polls the engine: a thread of the program while it waits, and otherwise the progress thread.
//!
//! The progress thread makes operations complete while the program computes. But if it slept on the provider's
//! descriptor all the time, each arrival would wake it, and it would take the core from a thread that is waiting for
//! that very arrival. So it keeps out of the way while the program polls:
//!
//! ```text
//!              the program polls, and nothing is due
//!   +-> Decide --------------------------------------> StandBy --+
//!   |     | otherwise                                     ^      |
//!   |     v         the program is in the library,        |      |
//!   +-- Poll ------ or the provider will not let us sleep-+      |
//!   |     | nothing more to do                                   |
//!   |     v                                                      |
//!   +-- Listen                                                   |
//!   +------------------------------------------------------------+
//! ```

use std::io;
use std::mem::replace;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use rustix::event::{EventfdFlags, PollFd, PollFlags};

use super::Net;
use super::alarm::Alarm;
use super::engine::{Engine, NETWORK};
use crate::fail;
use crate::os::threads;
use crate::tuning::{
    BLIND_POLLS, FLUSH_PERIOD, MAX_IDLE_POLLS, MAX_LISTEN, MAX_STAND_BY, MIN_LISTEN, MIN_STAND_BY, WATCH_PERIOD,
};

/// What the program's threads and the progress thread tell each other. The atomics are hints, and relaxed: the
/// engine's lock orders what they describe.
pub struct Progress {
    /// Threads that want the engine's lock in order to send. Pollers give way to them.
    senders: AtomicUsize,
    /// Threads that are awake in a wait, polling.
    pollers: AtomicUsize,
    /// How many polls of the program's threads have found something.
    busy_polls: AtomicU64,
    /// How often a thread that streams has polled, which it does before each full batch.
    polls_between_batches: AtomicU64,
    /// Polls since the alarm was last looked at, with more weight for busy ones.
    polls_since_look: AtomicU64,
    /// Whether an aggregation buffer may be armed.
    has_armed: AtomicBool,
    /// Whether the thread sleeps on the provider's descriptor.
    listens: AtomicBool,
    /// Whether it sleeps for so long that whoever leaves something unsent must wake it.
    sleeps_long: AtomicBool,
    /// Writing to it wakes the thread.
    bell: OwnedFd,
    alarm: Alarm,
}

impl Progress {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            senders: 0.into(),
            pollers: 0.into(),
            busy_polls: 0.into(),
            polls_between_batches: 0.into(),
            polls_since_look: 0.into(),
            has_armed: false.into(),
            listens: false.into(),
            sleeps_long: false.into(),
            bell: rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            alarm: Alarm::new()?,
        })
    }

    /// Whether a thread wants the engine's lock in order to send.
    #[inline(always)]
    pub(super) fn has_senders(&self) -> bool {
        self.senders.load(Relaxed) > 0
    }

    /// Notes that a poll of the program's has found something. The caller has the engine's lock.
    #[inline(always)]
    pub(super) fn note_traffic(&self) {
        self.busy_polls.store(self.busy_polls.load(Relaxed) + 1, Relaxed);
    }

    /// Sleeps until the bell, the time-out or one of at most two `sources`, and returns whether it was a source.
    fn sleep(&self, sources: &[BorrowedFd], timeout: Duration) -> bool {
        let mut fds = [0; 3].map(|_| PollFd::new(&self.bell, PollFlags::IN));
        let fds = &mut fds[..=sources.len()];
        for (fd, source) in fds[1..].iter_mut().zip(sources) {
            *fd = PollFd::new(source, PollFlags::IN);
        }
        let _ = rustix::event::poll(fds, timeout.try_into().ok().as_ref());
        if !fds[0].revents().is_empty() {
            let _ = rustix::io::read(&self.bell, &mut [0; 8]);
        }
        fds[1..].iter().any(|fd| !fd.revents().is_empty())
    }
}

/// The side of the program's threads.
impl Net {
    pub(super) fn lock(&self) -> MutexGuard<'_, Engine> {
        self.engine.try_lock().unwrap_or_else(|| {
            self.progress.senders.fetch_add(1, Relaxed);
            let engine = self.engine.lock();
            self.progress.senders.fetch_sub(1, Relaxed);
            engine
        })
    }

    /// Runs `work` under the lock, and wakes the progress thread if that left something for it to finish.
    pub(super) fn with_engine<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> R {
        let mut engine = self.lock();
        let result = work(&mut engine);
        self.unlock(engine);
        result
    }

    fn unlock(&self, engine: MutexGuard<Engine>) {
        let progress = &self.progress;
        progress.has_armed.store(engine.has_armed(), Relaxed);
        if engine.has_unsent() {
            progress.alarm.resume();
            if progress.sleeps_long.load(Relaxed) {
                progress.sleeps_long.store(false, Relaxed);
                drop(engine);
                self.hand_over();
            }
        }
    }

    #[cold]
    pub(super) fn poll_and_unlock(&self, mut engine: MutexGuard<Engine>) {
        engine.poll();
        self.unlock(engine);
    }

    /// Handles what has arrived, unless another thread is at it. Returns whether there was anything.
    pub fn poll(&self) -> bool {
        self.poll_in(None)
    }

    /// As `poll`, for a thread between the two calls of `set_polling`.
    pub fn poll_waiting(&self) -> bool {
        self.poll_in(Some(self.waits.count()))
    }

    /// `wait` numbers the wait that the caller is in.
    fn poll_in(&self, wait: Option<u64>) -> bool {
        /// After this many idle polls, or 4 busy ones, the alarm may be near.
        const LOOK_EVERY: u64 = 64;
        let progress = &self.progress;
        if progress.has_senders() {
            return false;
        }
        let Some(mut engine) = self.engine.try_lock() else { return false };
        let is_busy = engine.poll();
        if is_busy {
            progress.note_traffic();
        }
        // A waiter's idle polls count too, as RMA leaves its target no completion.
        let weight = if is_busy { LOOK_EVERY / 4 } else { wait.is_some().into() };
        let mut polls = progress.polls_since_look.load(Relaxed) + weight;
        // This is under the lock, so that whoever leaves something unsent later finds the alarm as we leave it.
        if polls >= LOOK_EVERY && !engine.has_unsent() {
            polls = 0;
            progress.alarm.put_off(wait);
        }
        progress.polls_since_look.store(polls, Relaxed);
        self.unlock(engine);
        is_busy
    }

    /// Sends what the aggregation buffers hold, because the caller is about to wait for something.
    pub fn flush(&self) {
        self.waits.note_wait();
        if self.progress.has_armed.load(Relaxed) {
            self.with_engine(Engine::flush);
        }
    }

    /// Call this under the engine's lock.
    pub(super) fn note_poll_between_batches(&self) {
        let polls = &self.progress.polls_between_batches;
        polls.store(polls.load(Relaxed) + 1, Relaxed);
    }

    /// Whether several threads are polling, and so may be waiting for each other's core.
    pub fn has_rival_pollers(&self) -> bool {
        self.progress.pollers.load(Relaxed) > 1
    }

    /// Tells the progress thread that the caller starts or stops polling.
    pub fn set_polling(&self, polling: bool) {
        self.progress.pollers.fetch_add(if polling { 1 } else { usize::MAX }, Relaxed);
        if !polling {
            self.progress.alarm.resume();
        }
    }

    /// Wakes the progress thread, to do what the caller will not.
    pub fn hand_over(&self) {
        let _ = rustix::io::write(&self.progress.bell, &1u64.to_ne_bytes());
    }

    /// Whether the progress thread has not been seen to wake since it began to listen to the network.
    pub fn progress_thread_listens(&self) -> bool {
        self.progress.listens.load(Relaxed)
    }

    /// The progress thread's body, which returns after `stop` or the session. It calls `wake` after each poll, as an
    /// RMA write may have ended a sleeper's wait and left no completion.
    pub fn run_progress_thread(&self, wake: impl Fn()) {
        let now = Instant::now();
        let mut thread = Thread {
            net: self,
            now,
            flushed: now,
            watched: now,
            active: now,
            busy_polls: 0,
            polls_between_batches: 0,
            idle_polls: 0,
            stand_by: MIN_STAND_BY,
        };
        let mut state = DECIDE;
        while !threads::must_stop() {
            state = match state {
                State::Decide { woken_by_network } => thread.decide(woken_by_network),
                State::Poll(program) => {
                    let Some(next) = thread.poll(program) else { return };
                    wake();
                    next
                }
                State::Listen { network, has_unsent } => thread.listen(network, has_unsent),
                State::StandBy => thread.stand_by(),
            };
        }
    }
}

enum State {
    /// Looks at what the program is doing, without taking the lock.
    Decide { woken_by_network: bool },
    /// Sends the armed buffers and checks the time-outs if those are due, and polls once.
    Poll(Program),
    /// Sleeps until the provider's descriptor is readable. Without one, sleeps for a short time.
    Listen { network: Option<BorrowedFd<'static>>, has_unsent: bool },
    /// Sleeps on a timer, so that arrivals do not wake it.
    StandBy,
}

const DECIDE: State = State::Decide { woken_by_network: false };

#[derive(Clone, Copy, PartialEq)]
enum Program {
    /// No thread is in the library, so all progress is ours to make.
    Computes,
    /// A thread is in the library, but nothing has arrived lately.
    Waits,
    /// A thread is in the library, and messages are arriving.
    HandlesTraffic,
}

struct Thread<'a> {
    net: &'a Net,
    /// When it last decided, flushed, checked the time-outs, and found something in a poll.
    now: Instant,
    flushed: Instant,
    watched: Instant,
    active: Instant,
    /// These counts of `Progress` at the last decision.
    busy_polls: u64,
    polls_between_batches: u64,
    /// How often in a row the provider has refused to let it sleep, and yet had nothing to show.
    idle_polls: u32,
    /// The length of the next stand-by.
    stand_by: Duration,
}

impl Thread<'_> {
    fn is_flush_due(&self) -> bool {
        self.now - self.flushed >= FLUSH_PERIOD
    }

    fn is_watch_due(&self) -> bool {
        self.now - self.watched >= WATCH_PERIOD
    }

    fn decide(&mut self, woken_by_network: bool) -> State {
        let progress = &self.net.progress;
        let batches = progress.polls_between_batches.load(Relaxed);
        let batches = batches - replace(&mut self.polls_between_batches, batches);
        let since = replace(&mut self.now, Instant::now());
        // A thread that sends full batches this often makes progress as well as we would.
        let streams = FLUSH_PERIOD * batches as u32 > self.now - since;
        let is_in_library = streams || progress.pollers.load(Relaxed) > 0 || self.net.engine.is_locked();
        let had_traffic =
            replace(&mut self.busy_polls, progress.busy_polls.load(Relaxed)) != self.busy_polls || streams;
        if !is_in_library {
            State::Poll(Program::Computes)
        } else if !(woken_by_network || had_traffic) {
            State::Poll(Program::Waits)
        } else if self.is_watch_due() || self.is_flush_due() && progress.has_armed.load(Relaxed) {
            State::Poll(Program::HandlesTraffic)
        } else {
            State::StandBy
        }
    }

    /// `None` means that the engine has stopped.
    fn poll(&mut self, program: Program) -> Option<State> {
        let (progress, mut engine) = (&self.net.progress, self.net.lock());
        if engine.is_stopped() {
            return None;
        }
        if self.is_flush_due() {
            self.flushed = self.now;
            engine.flush();
        }
        if self.is_watch_due() {
            self.watched = self.now;
            if let Some(cause) = engine.watch() {
                drop(engine);
                fail(NETWORK, cause);
            }
        }
        let network = engine.port().wait_fd();
        let polls = if network.is_none() && program == Program::Computes { BLIND_POLLS } else { 1 };
        let (is_busy, has_unsent) = ((0..polls).any(|_| engine.poll()), engine.has_unsent());
        if is_busy {
            self.active = self.now;
        }
        let may_listen =
            program != Program::HandlesTraffic && if network.is_some() { engine.port().may_sleep() } else { !is_busy };
        progress.has_armed.store(engine.has_armed(), Relaxed);
        progress.sleeps_long.store(may_listen && !has_unsent, Relaxed);
        Some(if may_listen {
            State::Listen { network, has_unsent }
        } else if program == Program::Computes {
            // We poll again at once. A yield would leave the core to the program until the scheduler's next tick.
            self.idle_polls = if is_busy { 0 } else { self.idle_polls + 1 };
            if self.idle_polls < MAX_IDLE_POLLS { DECIDE } else { State::StandBy }
        } else {
            State::StandBy
        })
    }

    fn listen(&mut self, network: Option<BorrowedFd>, has_unsent: bool) -> State {
        let (progress, quiet_for) = (&self.net.progress, self.now - self.active);
        let timeout = match network {
            Some(_) => quiet_for.clamp(MIN_LISTEN, MAX_LISTEN),
            None => (quiet_for / 8).clamp(MIN_STAND_BY, MAX_STAND_BY),
        };
        progress.listens.store(network.is_some(), Relaxed);
        let woken_by_network =
            progress.sleep(network.as_slice(), if has_unsent { timeout.min(FLUSH_PERIOD) } else { timeout });
        progress.listens.store(false, Relaxed);
        self.idle_polls = 0;
        if self.now.elapsed() > MAX_STAND_BY {
            self.stand_by = MIN_STAND_BY;
        }
        State::Decide { woken_by_network }
    }

    fn stand_by(&mut self) -> State {
        let progress = &self.net.progress;
        if self.stand_by < MAX_STAND_BY {
            progress.sleep(&[], self.stand_by);
        } else {
            progress.alarm.sleep_on(|timers| _ = progress.sleep(&timers, WATCH_PERIOD));
        }
        self.stand_by = MAX_STAND_BY.min(2 * self.stand_by);
        DECIDE
    }
}
