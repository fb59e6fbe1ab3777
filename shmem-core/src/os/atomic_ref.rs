//! A reference in a static, which handlers of signals and forks can read, as it takes no lock.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

/// An `Option<&'static T>`. A store releases what it refers to, and loads acquire that.
pub struct AtomicRef<T>(AtomicPtr<T>);

impl<T: Sync> AtomicRef<T> {
    pub const fn none() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline(always)]
    pub fn load(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null, or comes from a reference of that lifetime, which threads may share.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub fn store(&self, value: Option<&'static T>) {
        self.0.store(value.map_or(ptr::null(), ptr::from_ref).cast_mut(), Release);
    }

    pub fn take(&self) -> Option<&'static T> {
        // SAFETY: as in `load`.
        unsafe { self.0.swap(ptr::null_mut(), AcqRel).as_ref() }
    }
}
