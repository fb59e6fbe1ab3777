//! The lock that admits one accumulate at a time to a PE's memory.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

/// Valid when all zero.
///
/// A holder only adds a bounded number of bytes, and waits for nothing. So the network's engine may wait for it.
#[repr(C)]
pub struct Accumulator {
    /// Acquire and release order one holder's sums before the next's.
    held: AtomicBool,
    /// Requests that wait for the lock. Neighbours give way to them. Relaxed: it is a hint.
    requests: AtomicU32,
}

impl Accumulator {
    /// Runs `add` under the lock, for a PE that has the memory mapped.
    #[inline]
    pub fn for_neighbour<R>(&self, add: impl FnOnce() -> R) -> R {
        self.acquire(|| self.requests.load(Relaxed) == 0);
        self.release_after(add)
    }

    /// Runs `add` under the lock, for an active message that has arrived.
    pub fn for_request<R>(&self, add: impl FnOnce() -> R) -> R {
        self.requests.fetch_add(1, Relaxed);
        self.acquire(|| true);
        self.requests.fetch_sub(1, Relaxed);
        self.release_after(add)
    }

    #[inline]
    fn acquire(&self, is_our_turn: impl Fn() -> bool) {
        let mut spins = 0u8;
        while !is_our_turn() || self.held.load(Relaxed) || self.held.swap(true, Acquire) {
            spins = spins.saturating_add(1);
            // The holder may need our core.
            if spins == u8::MAX { std::thread::yield_now() } else { std::hint::spin_loop() }
        }
    }

    #[inline]
    fn release_after<R>(&self, add: impl FnOnce() -> R) -> R {
        let result = add();
        self.held.store(false, Release);
        result
    }
}
