//! Admits one thread at a time to a context's state.
//!
//! A locked instruction costs as much as all the rest of a batched put, and most contexts that threads may share are
//! only ever used by one. So the lock is *biased* to the first thread that takes it, which needs only plain loads and
//! stores. A second thread ends the bias for good, and the lock is then a spin lock.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::os::asymmetric_fence;

/// Names a running thread by an address, which is neither 0 nor 1. `std` has no name that is as quick to get.
#[derive(Clone, Copy, PartialEq)]
pub struct ThreadName(pub u64);

impl ThreadName {
    #[inline(always)]
    pub fn current() -> Self {
        // The ELF ABI keeps the thread pointer at its own address. A call would make its callers save their registers.
        #[cfg(all(target_arch = "x86_64", not(feature = "portable")))]
        // SAFETY: every thread has that word.
        unsafe {
            let pointer;
            std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, preserves_flags, pure, readonly));
            Self(pointer)
        }
        #[cfg(not(all(target_arch = "x86_64", not(feature = "portable"))))]
        // SAFETY: it takes nothing, and always succeeds.
        Self(unsafe { libc::pthread_self() } as _)
    }
}

/// Whether several threads may use a context at once.
#[derive(Clone, Copy)]
pub struct Sharing(bool);

impl Sharing {
    pub const THREADS: Self = Self(true);

    /// Spares each operation a lock.
    ///
    /// # Safety
    /// No two operations on a context that is made with the result overlap in time.
    pub const unsafe fn none() -> Self {
        Self(false)
    }

    pub(super) fn is_shared(self) -> bool {
        self.0
    }
}

/// In place of the favoured thread's name.
const NOBODY_YET: u64 = 0;
const NOBODY: u64 = 1;

pub struct ProducerLock<T> {
    is_shared: bool,
    /// The thread to which the lock is biased. It changes only under `busy`.
    favoured: AtomicU64,
    /// Whether that thread is inside.
    is_inside: AtomicBool,
    /// The spin lock.
    busy: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: `with_as` and `try_as_favoured` are the only ways to the value, and they admit one thread at a time.
unsafe impl<T: Send> Sync for ProducerLock<T> {}

impl<T> ProducerLock<T> {
    pub fn new(value: T, Sharing(is_shared): Sharing) -> Self {
        let (favoured, is_inside, busy) = (NOBODY_YET.into(), false.into(), false.into());
        Self { is_shared, favoured, is_inside, busy, value: value.into() }
    }

    /// One call is one operation in the sense of [`Sharing::none`]. `work` must not wait for a peer.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        self.with_as(
            #[inline(always)]
            |value, _| work(value),
        )
    }

    /// As `with`, and tells `work` the caller's name.
    #[inline(always)]
    pub fn with_as<R>(&self, work: impl FnOnce(&mut T, ThreadName) -> R) -> R {
        let thread = ThreadName::current();
        let held = if !self.is_shared || self.enter_as_favoured(thread) { &self.is_inside } else { self.spin(thread) };
        // SAFETY: the lock or the promise keeps out all others.
        let result = work(unsafe { &mut *self.value.get() }, thread);
        // Release pairs with the next holder's acquire in `spin`.
        held.store(false, Release);
        result
    }

    /// As `with_as`, but returns false in place of taking the spin lock.
    #[inline(always)]
    pub fn try_as_favoured(&self, work: impl FnOnce(&mut T, ThreadName) -> bool) -> bool {
        let thread = ThreadName::current();
        if self.is_shared && !self.enter_as_favoured(thread) {
            return false;
        }
        // SAFETY: the bias or the promise keeps out all others.
        let result = work(unsafe { &mut *self.value.get() }, thread);
        // Release is as in `with_as`.
        self.is_inside.store(false, Release);
        result
    }

    #[inline(always)]
    fn enter_as_favoured(&self, thread: ThreadName) -> bool {
        if self.favoured.load(Relaxed) != thread.0 {
            return false;
        }
        self.is_inside.store(true, Relaxed);
        // Pairs with the fence in `spin`: either we see that the bias has ended, or that thread sees us inside.
        asymmetric_fence::light();
        let is_favoured = self.favoured.load(Relaxed) == thread.0;
        if !is_favoured {
            // Release is as in `with_as`.
            self.is_inside.store(false, Release);
        }
        is_favoured
    }

    /// Takes the spin lock, and returns it.
    #[inline(never)]
    fn spin(&self, thread: ThreadName) -> &AtomicBool {
        while self.busy.swap(true, Acquire) {
            std::thread::yield_now();
        }
        match self.favoured.load(Relaxed) {
            NOBODY => {}
            NOBODY_YET => self.favoured.store(if asymmetric_fence::is_enabled() { thread.0 } else { NOBODY }, Relaxed),
            _ => {
                self.favoured.store(NOBODY, Relaxed);
                asymmetric_fence::heavy();
                while self.is_inside.load(Acquire) {
                    std::thread::yield_now();
                }
            }
        }
        &self.busy
    }
}

#[cfg(all(test, not(loom)))]
#[test]
fn no_update_is_lost_when_the_bias_ends() {
    asymmetric_fence::enable();
    let locks = Vec::from_iter((0..200).map(|_| ProducerLock::new(0u32, Sharing::THREADS)));
    let start = std::sync::Barrier::new(2);
    let count = || {
        for lock in &locks {
            start.wait();
            (0..2000).for_each(|_| lock.with(|count| *count = std::hint::black_box(*count) + 1));
        }
    };
    std::thread::scope(|scope| drop([scope.spawn(count), scope.spawn(count)]));
    assert!(locks.iter().all(|lock| lock.with(|count| *count) == 4000));
}
