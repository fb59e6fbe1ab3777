//! Tells a PE's neighbours whether its process still exists.
//!
//! The steward holds a robust mutex, which the kernel marks when its owner dies in any way. That needs no descriptor,
//! which the program could close, and no process id, which means nothing in another PID namespace.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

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
pub struct Life {
    /// A `Fate`. Stores release and loads acquire, so that the mutex is ready for whoever sees `InSession`.
    fate: AtomicU32,
    mutex: UnsafeCell<libc::pthread_mutex_t>,
}

// SAFETY: the mutex is used only through the C library.
unsafe impl Sync for Life {}

impl Life {
    /// Runs `serve` on the thread whose death is to count as the process's.
    pub fn vouch_during(&self, serve: impl FnOnce()) {
        // SAFETY: nobody uses the mutex before the first `InSession`, and this thread unlocks what it has locked.
        unsafe {
            if self.stated() == Fate::NotStarted {
                let mut attributes = MaybeUninit::uninit();
                libc::pthread_mutexattr_init(attributes.as_mut_ptr());
                libc::pthread_mutexattr_setpshared(attributes.as_mut_ptr(), libc::PTHREAD_PROCESS_SHARED);
                libc::pthread_mutexattr_setrobust(attributes.as_mut_ptr(), libc::PTHREAD_MUTEX_ROBUST);
                libc::pthread_mutex_init(self.mutex.get(), attributes.as_ptr());
            }
            libc::pthread_mutex_lock(self.mutex.get());
            self.state(Fate::InSession);
            serve();
            libc::pthread_mutex_unlock(self.mutex.get());
        }
    }

    /// For the PE itself.
    pub fn state(&self, fate: Fate) {
        self.fate.store(fate as u32, Release);
    }

    /// What the PE, or a neighbour that found it dead, has last stated.
    pub fn stated(&self) -> Fate {
        [Fate::NotStarted, Fate::InSession, Fate::BetweenSessions, Fate::Exited, Fate::Died]
            [self.fate.load(Acquire) as usize]
    }

    pub fn fate(&self) -> Fate {
        if self.stated() == Fate::InSession {
            // SAFETY: the mutex is ready. A dead PE's stays locked, as nobody will want it again.
            match unsafe { libc::pthread_mutex_trylock(self.mutex.get()) } {
                // SAFETY: this thread has just locked it.
                0 => _ = unsafe { libc::pthread_mutex_unlock(self.mutex.get()) },
                libc::EOWNERDEAD => {
                    _ = self.fate.compare_exchange(Fate::InSession as u32, Fate::Died as u32, Release, Relaxed);
                }
                _ => {}
            }
        }
        self.stated()
    }
}
