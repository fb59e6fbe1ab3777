//! The signals that a thread blocks. The program's signals must go to the program's threads, and never to ours.

use std::mem::MaybeUninit;

pub struct SignalMask(libc::sigset_t);

impl SignalMask {
    pub fn of_this_thread() -> Self {
        Self::swap(None)
    }

    pub fn apply_to_this_thread(&self) {
        Self::swap(Some(self));
    }

    fn all() -> Self {
        let mut set = MaybeUninit::zeroed();
        // SAFETY: a set is plain data.
        unsafe {
            libc::sigfillset(set.as_mut_ptr());
            Self(set.assume_init())
        }
    }

    fn swap(new: Option<&Self>) -> Self {
        let (new, mut old) = (new.map_or(std::ptr::null(), |new| &raw const new.0), MaybeUninit::zeroed());
        // SAFETY: a set is plain data, and `new` is null or one. The call fails only for an unknown first argument.
        unsafe {
            libc::pthread_sigmask(libc::SIG_SETMASK, new, old.as_mut_ptr());
            Self(old.assume_init())
        }
    }
}

/// While it lives, this thread blocks every signal that it can. A thread that it starts inherits that.
pub struct SignalsBlocked {
    before: SignalMask,
}

impl SignalsBlocked {
    #[must_use]
    pub fn start() -> Self {
        Self { before: SignalMask::swap(Some(&SignalMask::all())) }
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        self.before.apply_to_this_thread();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocks_interrupts() -> bool {
        // SAFETY: the set is valid.
        unsafe { libc::sigismember(&SignalMask::of_this_thread().0, libc::SIGINT) == 1 }
    }

    #[test]
    fn a_new_thread_keeps_the_mask_and_its_parent_does_not() {
        let blocked = SignalsBlocked::start();
        let child = std::thread::spawn(blocks_interrupts);
        drop(blocked);
        assert!(child.join().unwrap() && !blocks_interrupts());
    }
}
