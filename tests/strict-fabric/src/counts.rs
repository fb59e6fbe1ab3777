//! What a process has asked of the network.
//!
//! Round trips in series are counted by a logical clock, which every operation, message and completion carries. A
//! completion that the user happens to read between two posts would make the second seem to depend on the first. So in
//! lockstep, operations stay at their source until the counting thread is seen to wait for them.

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

/// A thread that polls this often with no post between is waiting.
const POLLS_OF_A_WAIT: u32 = 64;
/// A thread that waits by watching memory never polls. This keeps its job alive.
const LONGEST_HOLD: Duration = Duration::from_millis(500);

/// How many one-way trips in series lead to an event, since the start of a count. A later count's stamps are greater.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp {
    count: Duration,
    trips: u32,
}

impl Stamp {
    pub fn after(self, trips: u32) -> Stamp {
        Stamp { trips: self.trips.saturating_add(trips), ..self }
    }
}

struct Lockstep {
    thread: libc::pid_t,
    idle_polls: u32,
    last_post: Instant,
}

#[derive(Default)]
pub struct Tally {
    /// Sends, writes, reads and atomics that were accepted.
    pub posts: usize,
    pub sends: usize,
    /// The posts that wait for their target to poll.
    pub target_cpu: usize,
    /// Ranges that were pinned, and so not found in a cache.
    pub registrations: usize,
    /// The bytes that pinning had to bring into memory.
    pub faulted_in: usize,
    /// Connections and handshakes that this process began.
    pub connections: usize,
    pub connections_at_once: usize,
    /// The endpoints that took posts.
    pub endpoints: BTreeSet<usize>,
    /// The bytes posted on each adapter.
    pub bytes: Vec<usize>,
}

#[derive(Default)]
pub struct Counts {
    pub tally: Tally,
    pub clock: Stamp,
    /// The receives that are posted now.
    pub receives: usize,
    /// The connections that are being made now.
    pub connecting: usize,
    is_counting: bool,
    lockstep: Option<Lockstep>,
    /// In lockstep, only what was posted in an earlier round may move.
    round: u64,
}

fn this_thread() -> libc::pid_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::gettid() }
}

fn is_asleep(thread: libc::pid_t) -> bool {
    let status = std::fs::read_to_string(format!("/proc/self/task/{thread}/stat")).unwrap_or_default();
    status.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('S'))
}

impl Counts {
    pub fn restart(&mut self, in_lockstep: bool) {
        let count = SystemTime::UNIX_EPOCH.elapsed().expect("it is past").max(self.clock.count + Duration::new(0, 1));
        (self.tally, self.clock, self.is_counting) = (Tally::default(), Stamp { count, trips: 0 }, true);
        self.lockstep =
            in_lockstep.then(|| Lockstep { thread: this_thread(), idle_polls: 0, last_post: Instant::now() });
        self.round += 1;
    }

    pub fn stop(&mut self) -> String {
        (self.lockstep, self.is_counting) = (None, false);
        self.to_string()
    }

    pub fn is_counting(&self) -> bool {
        self.is_counting
    }

    pub fn is_in_lockstep(&self) -> bool {
        self.lockstep.is_some()
    }

    pub fn observe(&mut self, stamp: Stamp) {
        self.clock = self.clock.max(stamp);
    }

    /// Notes that something wants to leave this process, and gives its round.
    pub fn departure(&mut self) -> u64 {
        if let Some(lockstep) = &mut self.lockstep {
            (lockstep.idle_polls, lockstep.last_post) = (0, Instant::now());
        }
        self.round
    }

    pub fn holds(&self, round: u64) -> bool {
        self.is_in_lockstep() && round == self.round
    }

    /// Another thread's poll shows a wait only while the counting thread sleeps.
    pub fn note_poll(&mut self) {
        let Some(lockstep) = &mut self.lockstep else { return };
        if lockstep.idle_polls < POLLS_OF_A_WAIT && (lockstep.thread == this_thread() || is_asleep(lockstep.thread)) {
            lockstep.idle_polls += 1;
            self.round += u64::from(lockstep.idle_polls == POLLS_OF_A_WAIT);
        }
    }

    pub fn end_a_long_hold(&mut self) {
        if self.lockstep.as_ref().is_some_and(|lockstep| lockstep.last_post.elapsed() > LONGEST_HOLD) {
            self.round += 1;
        }
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Tally { posts, sends, target_cpu, registrations, connections, connections_at_once, .. } = self.tally;
        write!(f, "posts={posts} sends={sends} round_trips={} target_cpu={target_cpu}", self.clock.trips.div_ceil(2))?;
        write!(
            f,
            " registrations={registrations} connections={connections} connections_at_once={connections_at_once}"
        )?;
        write!(f, " faulted_in={}", self.tally.faulted_in)?;
        write!(f, " endpoints={} receives={}", self.tally.endpoints.len(), self.receives)?;
        for adapter in 0..crate::settings::SETTINGS.adapters {
            write!(f, " bytes_{adapter}={}", self.tally.bytes.get(adapter).unwrap_or(&0))?;
        }
        Ok(())
    }
}
