//! Notices a second thread in a program that has asked for less. Ferrite serves it, but other libraries may not.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, ThreadId};

use parking_lot::Mutex;
use shmem_core::{Routine, report};
use shmem_report::Sites;

use crate::{CHECKER, call, site};

#[derive(Default)]
pub struct SoleThread {
    /// The thread that has promised to be the only caller, and where it did so.
    promise: Mutex<Option<(ThreadId, String)>>,
    /// Keeps the threads of other programs off that lock. Relaxed: the lock orders the promise.
    is_promised: AtomicBool,
}

/// For an init that has asked for calls from this thread alone.
pub fn promise_one_thread() {
    if let Some(checker) = CHECKER.get().filter(|checker| checker.is_strict) {
        let place = Sites::default().caller(&site::capture_stack()).unwrap_or("an unknown place".into());
        *checker.sole_thread.promise.lock() = Some((thread::current().id(), place));
        checker.sole_thread.is_promised.store(true, Relaxed);
    }
}

impl SoleThread {
    /// It prints one line at most.
    pub fn check(&self, routine: Routine) {
        if !self.is_promised.load(Relaxed) {
            return;
        }
        let broken = self.promise.lock().take_if(|(sole, _)| *sole != thread::current().id());
        if let Some((_, place)) = broken {
            self.clear();
            let site = call::with_thread(|thread| thread.current().site());
            let cure = "other libraries need SHMEM_THREAD_SERIALIZED or SHMEM_THREAD_MULTIPLE for that";
            report(routine, format_args!("a second thread calls at {site}, but {place} asked for one alone: {cure}"));
        }
    }

    pub fn clear(&self) {
        self.is_promised.store(false, Relaxed);
    }
}
