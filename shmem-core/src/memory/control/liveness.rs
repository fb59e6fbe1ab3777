//! Tells a PE's neighbours whether its process still exists.
//!
//! The service thread holds a robust mutex, which the kernel marks when its owner dies in any way. That needs no descriptor,
//! which the program could close, and no process id, which means nothing in another PID namespace.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::os::process::RobustMutex;

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    NotStarted,
    InSession,
    BetweenSessions,
    /// The process has run its last exit handler.
    Exited,
    /// The process went in the middle of a session, without its exit handlers.
    Died,
}

/// Valid when all zero.
#[repr(C)]
pub struct Liveness {
    /// A `Fate`. Stores release and loads acquire, so that a neighbour sees what the PE did before it.
    fate: AtomicU32,
    mutex: RobustMutex,
}

impl Liveness {
    /// Runs `serve` on the thread whose death is to count as the process's.
    pub fn hold_during(&self, serve: impl FnOnce()) {
        self.mutex.hold_during(|| {
            self.set(Fate::InSession);
            serve();
        });
    }

    /// Only the PE itself calls this.
    pub fn set(&self, fate: Fate) {
        self.fate.store(fate as u32, Release);
    }

    /// What the PE, or a neighbour that found it dead, has last set.
    pub fn last_set(&self) -> Fate {
        [Fate::NotStarted, Fate::InSession, Fate::BetweenSessions, Fate::Exited, Fate::Died]
            [self.fate.load(Acquire) as usize]
    }

    pub fn fate(&self) -> Fate {
        if self.last_set() == Fate::InSession && self.mutex.holder_has_died() {
            _ = self.fate.compare_exchange(Fate::InSession as u32, Fate::Died as u32, Release, Relaxed);
        }
        self.last_set()
    }
}
