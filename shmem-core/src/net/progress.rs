//! The thread that keeps the network moving while the program computes or sleeps.
//!
//! It dozes on the provider's descriptor. But while a thread of the program handles traffic itself, the pump stands by
//! on a timer, so that arrivals do not wake it.

use std::mem::{replace, take};
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::engine::NETWORK;
use super::{Net, alarm};
use crate::fail;
use crate::os::threads;

/// A stand-by doubles from the first to the last while the program stays busy in the library. It bounds how long a
/// record waits in a lane, and an arrival for a PE that has just stopped polling.
const FIRST_STAND_BY: Duration = Duration::from_micros(30);
const LAST_STAND_BY: Duration = alarm::DELAY;
const FLUSH: Duration = Duration::from_micros(150);
/// Not every provider signals every event, so a doze ends after about as long as all has been quiet.
const DOZE: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(100)];

/// How often in a row a provider may refuse a doze and yet have nothing to show, before the pump stands by.
const MOST_IDLE_ROUNDS: u32 = 8;

const WATCH: Duration = Duration::from_millis(250);

struct Round {
    busy: bool,
    unsent: bool,
    fd: Option<RawFd>,
    may_doze: bool,
}

impl Net {
    /// The pump's body, which returns after `stop` or the session. It calls `wake` after traffic, which may end a sleeper's wait.
    pub fn pump(&self, wake: impl Fn()) {
        let (mut flushed, mut watched, mut active) = (Instant::now(), Instant::now(), Instant::now());
        let (mut stand_by, mut busy_polls, mut woken_by_network) = (FIRST_STAND_BY, 0, false);
        let mut idle_rounds = 0;
        while !threads::is_dismissed() {
            let in_library = self.pollers.load(Relaxed) > 0 || self.engine.is_locked();
            let had_traffic = replace(&mut busy_polls, self.busy_polls.load(Relaxed)) != busy_polls;
            let stands_by = (take(&mut woken_by_network) || had_traffic) && in_library;
            let now = Instant::now();
            let (flush_due, watch_due) = (now - flushed >= FLUSH, now - watched >= WATCH);
            if !stands_by || watch_due || flush_due && self.holding.load(Relaxed) {
                let Some(round) = self.round(flush_due, watch_due, !stands_by) else { return };
                [(flush_due, &mut flushed), (watch_due, &mut watched), (round.busy, &mut active)]
                    .into_iter()
                    .for_each(|(happened, last)| *last = if happened { now } else { *last });
                // An RMA write leaves no completion, so sleepers look again after every round.
                wake();
                if round.may_doze {
                    let blind = ((now - active) / 8).clamp(FIRST_STAND_BY, LAST_STAND_BY);
                    let longest = if round.fd.is_some() { (now - active).clamp(DOZE[0], DOZE[1]) } else { blind };
                    self.pump_listens.store(round.fd.is_some(), Relaxed);
                    // SAFETY: the endpoint's descriptor is not closed once the pump runs.
                    let network = round.fd.map(|fd| unsafe { BorrowedFd::borrow_raw(fd) });
                    woken_by_network =
                        self.doze(network.as_slice(), if round.unsent { FLUSH.min(longest) } else { longest });
                    self.pump_listens.store(false, Relaxed);
                    idle_rounds = 0;
                    if now.elapsed() > LAST_STAND_BY {
                        stand_by = FIRST_STAND_BY;
                    }
                    continue;
                } else if !in_library {
                    // A yield would leave the core to a thread that computes, until the scheduler's next tick.
                    idle_rounds = if round.busy { 0 } else { idle_rounds + 1 };
                    if idle_rounds < MOST_IDLE_ROUNDS {
                        continue;
                    }
                }
            }
            if stand_by < LAST_STAND_BY {
                self.doze(&[], stand_by);
            } else {
                self.alarm.sleep_on(|timers| _ = self.doze(&timers, WATCH));
            }
            stand_by = LAST_STAND_BY.min(2 * stand_by);
        }
    }

    /// Whether the pump has not been seen to wake since it began to listen to the network.
    pub fn pump_listens(&self) -> bool {
        self.pump_listens.load(Relaxed)
    }

    /// Does what is due and polls once. `None` means that the engine has stopped.
    fn round(&self, flush: bool, watch: bool, wants_to_doze: bool) -> Option<Round> {
        let mut engine = Some(self.lock()).filter(|engine| !engine.is_stopped())?;
        if flush {
            engine.flush_lanes();
        }
        if let Some(cause) = watch.then(|| engine.watch(WATCH)).flatten() {
            drop(engine);
            fail(NETWORK, cause);
        }
        let (busy, unsent) = (engine.poll(), engine.has_unsent());
        self.holding.store(!engine.armed.is_empty(), Relaxed);
        let endpoint = engine.parts().0;
        let fd = endpoint.wait_fd();
        let may_doze = wants_to_doze && if fd.is_some() { endpoint.may_sleep() } else { !busy };
        engine.pump_dozes = may_doze && !unsent;
        Some(Round { busy, unsent, fd, may_doze })
    }

    /// Sleeps until the bell, the time-out or one of at most two `sources`, and returns whether it was a source.
    fn doze(&self, sources: &[BorrowedFd], timeout: Duration) -> bool {
        let mut fds = [0; 3].map(|_| PollFd::new(&self.bell, PollFlags::IN));
        let fds = &mut fds[..=sources.len()];
        fds[1..].iter_mut().zip(sources).for_each(|(fd, source)| *fd = PollFd::new(source, PollFlags::IN));
        let _ = rustix::event::poll(fds, timeout.try_into().ok().as_ref());
        if !fds[0].revents().is_empty() {
            let _ = rustix::io::read(&self.bell, &mut [0; 8]);
        }
        fds[1..].iter().any(|fd| !fd.revents().is_empty())
    }
}
