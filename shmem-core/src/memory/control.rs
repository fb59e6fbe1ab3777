//! The block at the start of each PE's scratch space, through which its neighbours reach it.

mod liveness;

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use rustix::thread::futex;

pub use self::liveness::{Fate, Liveness};
use super::accumulator::Accumulator;
use crate::os::cpu::CachePadded;

/// How many locks on chosen PEs one PE can hold or wait for.
pub const LOCK_NODES: usize = 16 << 10;
/// How many words each PE has for the tools.
pub const TOOL_WORDS: usize = 5 << 10;

/// Valid when all zero, as a new segment is.
#[repr(C)]
pub struct Control {
    /// The session in which this PE has left the job, by `shmem_finalize` or by exiting.
    pub left: AtomicU64,
    /// Set by `shmem_global_exit`: bit 32 and the status.
    exit_order: AtomicU64,
    /// The PE's `Image::skew`, stored before the vote that ends the mapping of memory, and so relaxed.
    pub skew: AtomicUsize,
    /// Under `--check`: how far below the heap's top the PE's blocks of teams, groups and its own have reached. Relaxed:
    /// the program orders a block's allocation before its use.
    pub deepest_block: AtomicU64,
    pub liveness: Liveness,
    /// What a thread that is stuck in a collective says of itself. `team::stall` gives the words their meanings.
    pub stall: [AtomicU64; 5],
    /// The cores that the host's PEs may run on.
    pub cores: [AtomicU64; 16],
    /// Wakes the PE's service thread.
    pub service: Bell,
    /// Wakes the PE's threads that sleep in a wait, and counts them.
    pub waiters: Bell,
    pub sleepers: AtomicU32,
    /// The newest request in the PE's mailbox.
    pub mailbox: CachePadded<crate::os::loom_shim::AtomicU64>,
    pub accumulator: Accumulator,
    /// Used in the leader's block only.
    pub host: CachePadded<HostControl>,
    /// This PE's places in the queues of those locks. They cost no memory until they are used.
    pub lock_nodes: [AtomicU32; LOCK_NODES],
    /// For `job::notes`. These too cost no memory until they are used.
    pub tool_words: [AtomicU64; TOOL_WORDS],
}

#[repr(C)]
pub struct HostControl {
    /// Threads asleep in a wait, over all PEs of the host.
    pub sleepers: AtomicU32,
    /// Whether a PE has reported a fatal error.
    pub failed: AtomicU32,
    /// Whether a PE has called `shmem_global_exit`.
    pub exit_is_called: AtomicU32,
    /// Whether a PE has said that memory cannot be registered.
    pub has_explained_pins: AtomicBool,
}

impl Control {
    /// Tells the PE's service thread to end it. The first order stands.
    pub fn order_exit(&self, status: i32) {
        // Relaxed: the bell publishes it.
        let order = 1 << 32 | u64::from(status as u32);
        let _ = self.exit_order.compare_exchange(0, order, Ordering::Relaxed, Ordering::Relaxed);
        self.service.ring();
    }

    pub fn exit_order(&self) -> Option<i32> {
        Some(self.exit_order.load(Ordering::Relaxed)).filter(|&order| order != 0).map(|order| order as i32)
    }

    /// Wakes the PE's sleeping waiters. Relaxed: they sleep with a time-out, so a missed one is only late.
    #[inline]
    pub fn wake(&self) {
        if self.sleepers.load(Ordering::Relaxed) != 0 {
            self.waiters.ring();
        }
    }
}

/// A futex that counts its rings.
#[repr(transparent)]
pub struct Bell(AtomicU32);

impl Bell {
    /// Read this, then test the condition, then sleep. Acquire pairs with `ring`.
    pub fn rings(&self) -> u32 {
        self.0.load(Ordering::Acquire)
    }

    pub fn ring(&self) {
        self.0.fetch_add(1, Ordering::Release);
        let _ = futex::wake(&self.0, futex::Flags::empty(), i32::MAX as u32);
    }

    /// Returns after a ring beyond `rings`, the time-out, or a signal.
    pub fn sleep(&self, rings: u32, timeout: Option<Duration>) {
        let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
        let _ = futex::wait(&self.0, futex::Flags::empty(), rings, timeout.as_ref());
    }
}
