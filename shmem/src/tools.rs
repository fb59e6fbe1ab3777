//! Shows this crate's calls to the diagnostic tools. Each public method holds a [`Call`] while it is in the core.

use shmem_core::Routine;
#[cfg(feature = "tools")]
pub(crate) use shmem_tools::{Call, OBSERVER, function_at};

#[cfg(not(feature = "tools"))]
pub(crate) use self::absent::{Call, OBSERVER, function_at};

/// What a build without the feature `tools` has in their place.
#[cfg(not(feature = "tools"))]
mod absent {
    pub static OBSERVER: Option<&dyn shmem_core::event::Observer> = None;

    pub struct Call;

    impl Call {
        pub fn of_caller(_: super::Routine) -> Self {
            Self
        }

        pub fn of_waiter(_: super::Routine, _: impl FnOnce() -> std::ops::Range<usize>) -> Self {
            Self
        }
    }

    // Callers end a call by dropping it.
    impl Drop for Call {
        fn drop(&mut self) {}
    }

    pub fn function_at(_address: usize) -> Option<String> {
        None
    }
}

/// Names the routine that the program has called, and shows the call until the second result is dropped.
#[inline(always)]
#[track_caller]
pub(crate) fn enter(name: &'static &'static str) -> (Routine, Call) {
    (Routine(name), Call::of_caller(Routine(name)))
}

/// Calls a method of a context that has a fast path, with the routine before the arguments and the PE after them. It
/// asks about the tools only when that path's own first test has failed. A closure would keep its captures in memory.
macro_rules! direct {
    ($ctx:expr => $method:ident($routine:expr, $($argument:expr),*; $pe:expr), is_atomic: $is_atomic:literal) => {{
        let (ctx, routine, pe) = ($ctx, $routine, $pe);
        if ctx.is_observed($is_atomic, pe) {
            let _call = $crate::tools::Call::of_caller(routine);
            ctx.$method(routine, $($argument,)* pe)
        } else {
            ctx.$method(routine, $($argument,)* pe)
        }
    }};
}
pub(crate) use direct;
