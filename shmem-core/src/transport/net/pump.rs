//! The thread that keeps the network moving while the program computes or sleeps.
//!
//! While a thread of the program polls, the pump stands by on a timer and not on the network, so that arrivals do not
//! wake it. Otherwise it dozes on the provider's descriptor.

use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::Net;
use super::engine::NETWORK;
use crate::fail;

/// Bounds how long a record waits in a lane, and an arrival for a PE that has just stopped polling.
const STAND_BY: Duration = Duration::from_micros(400);
const FLUSH: Duration = Duration::from_micros(150);
/// Not every provider signals every event, so no doze is longer.
const LONGEST_DOZE: Duration = Duration::from_millis(20);
/// The same, for a provider that has no descriptor.
const LONGEST_BLIND_DOZE: Duration = Duration::from_micros(800);
const WATCH: Duration = Duration::from_millis(250);

impl Net {
    /// The pump's body, which returns after `stop`. It calls `wake` after traffic, which may end a sleeper's wait.
    pub fn pump(&self, wake: impl Fn()) {
        let (mut flushed, mut watched, mut active) = (Instant::now(), Instant::now(), Instant::now());
        loop {
            let in_library = self.pollers.load(Relaxed) > 0 || self.engine.is_locked();
            let now = Instant::now();
            let (flush_due, watch_due) = (now - flushed >= FLUSH, now - watched >= WATCH);
            if in_library && !watch_due && !(flush_due && self.holding.load(Relaxed)) {
                self.doze(None, STAND_BY);
                continue;
            }
            let mut engine = self.lock();
            if engine.is_stopped() {
                return;
            }
            engine.pump_dozes = false;
            if flush_due {
                flushed = now;
                engine.flush_lanes();
            }
            if watch_due {
                watched = now;
                if let Some(cause) = engine.watch(WATCH) {
                    drop(engine);
                    fail(NETWORK, cause);
                }
            }
            let busy = engine.poll();
            self.holding.store(!engine.armed.is_empty(), Relaxed);
            let unsent = engine.has_unsent();
            let endpoint = engine.parts().0;
            let fd = endpoint.wait_fd();
            let dozes = !in_library && (fd.is_none() && !busy || fd.is_some() && endpoint.may_sleep());
            engine.pump_dozes = dozes && !unsent;
            drop(engine);
            // An RMA write leaves no completion, so sleepers look again after every round.
            wake();
            if busy {
                active = now;
            }
            if in_library {
                self.doze(None, STAND_BY);
            } else if dozes {
                let blind = ((now - active) / 8).clamp(Duration::from_micros(20), LONGEST_BLIND_DOZE);
                let longest = if fd.is_some() { LONGEST_DOZE } else { blind };
                self.doze(fd, if unsent { FLUSH.min(longest) } else { longest });
            } else if !busy {
                std::thread::yield_now();
            }
        }
    }

    fn doze(&self, network: Option<i32>, timeout: Duration) {
        // SAFETY: the endpoint, which owns the descriptor, is never closed once the pump runs.
        let network = network.map(|fd| unsafe { BorrowedFd::borrow_raw(fd) });
        let bell = PollFd::new(&self.bell, PollFlags::IN);
        let mut fds = [bell.clone(), network.map_or(bell, |fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))];
        let _ = rustix::event::poll(&mut fds, timeout.try_into().ok().as_ref());
        if !fds[0].revents().is_empty() {
            let _ = rustix::io::read(&self.bell, &mut [0; 8]);
        }
    }
}
