//! Functions that a thread keeps at hand while it is inside some calls, so that code deep below can run them.
#![expect(unsafe_code)]

use std::cell::Cell;

/// One for each open call of [`Nest::holding`], in that call's frame.
struct Entry<'a> {
    function: &'a dyn Fn(),
    outer: *const Entry<'static>,
}

/// A list that is linked through the stack. It is meant for a thread-local variable.
pub struct Nest(Cell<*const Entry<'static>>);

impl Nest {
    pub const fn new() -> Self {
        Self(Cell::new(std::ptr::null()))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.get().is_null()
    }

    /// Runs `work` with `function` on the list.
    #[inline]
    pub fn holding<R>(&self, function: &dyn Fn(), work: impl FnOnce() -> R) -> R {
        /// Takes the entry off the list on return and on unwinding.
        struct Unlink<'a>(&'a Nest, *const Entry<'static>);
        impl Drop for Unlink<'_> {
            #[inline]
            fn drop(&mut self) {
                self.0.0.set(self.1);
            }
        }
        let entry = Entry { function, outer: self.0.get() };
        let _unlink = Unlink(self, self.0.replace((&raw const entry).cast()));
        work()
    }

    /// Calls the functions, from the innermost on.
    #[inline]
    pub fn call_all(&self) {
        let mut next = self.0.get();
        // SAFETY: an entry is on the list only while its call of `holding` is open, further up this thread's stack.
        while let Some(entry) = unsafe { next.as_ref() } {
            (entry.function)();
            next = entry.outer;
        }
    }
}
