//! The limit on open files. A PE holds two descriptors for each neighbour while it starts, and over TCP a socket for
//! each peer that it talks to, or two while both are connecting.

use std::fmt::Display;

use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// For the launcher's socket, libfabric's queues and the like.
const FIXED: usize = 32;

/// What a PE may need to reach so many others.
pub fn needed_for(pes: usize) -> usize {
    2 * pes + FIXED
}

pub fn limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// A soft limit that has been raised.
pub struct Allowance {
    before: Rlimit,
}

impl Allowance {
    /// Raises it by what a job of `pes` may need, so that the program keeps all that it had, as far as the hard limit
    /// allows. Few jobs have a PE that talks to all others, so a shortfall is no error until it bites.
    pub fn for_job(pes: usize) -> Self {
        let before = getrlimit(Resource::Nofile);
        let raise = |soft: u64| soft.saturating_add(needed_for(pes) as u64).min(before.maximum.unwrap_or(u64::MAX));
        let _ = setrlimit(Resource::Nofile, Rlimit { current: before.current.map(raise), ..before });
        Self { before }
    }

    pub fn give_back(self) {
        let _ = setrlimit(Resource::Nofile, self.before);
    }
}

/// The line for a failure to reach `peer` in a job of `pes`, if a lack of descriptors is its likely cause.
pub fn explain_failure(pes: usize, us: &str, peer: &str, symptom: impl Display) -> Option<String> {
    let (limit, needed) = (limit(), needed_for(pes));
    if eventfd(0, EventfdFlags::CLOEXEC).err() == Some(Errno::MFILE) {
        return Some(format!(
            "{us} has no descriptor left for a socket to {peer}: ulimit -n allows {limit}, so raise it by {needed}"
        ));
    }
    // The peer has the same limit, as a rule, and cannot tell us that it has failed to accept a connection.
    (limit < (pes + FIXED) as u64).then(|| {
        format!(
            "{us} cannot reach {peer} ({symptom}), which may have no descriptor left: \
             ulimit -n allows {limit}, and a PE of this job may need {needed}, so raise it"
        )
    })
}
