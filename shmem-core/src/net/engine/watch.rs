//! Notices peers that have failed or fallen silent, and says when that ends the job.

use shmem_ofi::tracing;

use super::{Engine, Peer};
use crate::os::descriptors;
use crate::tuning::{FAILURE_GRACE, WATCH_PERIOD};

impl Engine {
    #[cold]
    pub(super) fn note_failure(&mut self, pe: usize, cause: impl std::fmt::Display) {
        if self.failure.is_none() && self.timeout.is_some() {
            let (peer, us) = (self.config.directory.describe(pe), self.config.directory.describe(self.config.me));
            let line = descriptors::explain_failure(self.config.pes, &us, &peer, &cause)
                .unwrap_or_else(|| format!("the link from {us} to {peer} is down: {cause}"));
            self.failure = Some((line, self.now + FAILURE_GRACE));
        }
    }

    /// Call this every `WATCH_PERIOD`. It has all requests confirmed, and returns the cause if the job must end.
    pub fn watch(&mut self) -> Option<String> {
        let timeout = self.timeout?;
        self.now += WATCH_PERIOD;
        if self.room_checks > 2 * self.logged_checks {
            self.logged_checks = self.room_checks;
            tracing::debug!(links = self.peers.len(), room_checks = self.room_checks, "the network's work so far");
        }
        let mut silent = None;
        for index in 0..self.peers.len() {
            let Peer { pe, ref mut connection, .. } = self.peers[index];
            if connection.watch(self.now, timeout).is_some_and(|deadline| deadline <= self.now) {
                silent.get_or_insert(pe);
            }
            self.transmit(pe);
        }
        if let Some(pe) = silent {
            let cause = crate::net::lanes::silence(self.port(), timeout);
            self.note_failure(pe, cause);
        }
        if let Some((pe, cause)) = self.lanes.watch(timeout) {
            self.note_failure(pe.unwrap_or(self.config.me), cause);
        }
        let (cause, deadline) = self.failure.as_ref()?;
        (silent.is_some() || *deadline < self.now).then(|| cause.clone())
    }
}
