//! Shows this crate's calls to `--profile`. A call's site is the innermost caller that lacks `#[track_caller]`.

use std::panic::Location;

use shmem_core::diagnostics::profile::{Site, Timer, Waits, count, count_quickly};
use shmem_core::diagnostics::{SEEN, is_watching};
use shmem_core::{Ctx, Routine, Team};

/// Times a call until it is dropped. Boxed, or every call would copy an absent timer, and stall on its earlier stores.
#[must_use]
pub struct Timed(pub Option<Box<Timer>>);

impl Drop for Timed {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.as_ref().inspect(|timer| timer.stop());
    }
}

#[cold]
#[inline(never)]
#[track_caller]
fn enter(routine: Routine, bytes: Option<usize>, pe: Option<i32>, waits: Waits) -> Option<Box<Timer>> {
    Some(Box::new(count(routine, Site::Source(Location::caller()), bytes, pe.map(|pe| pe as usize))?.start(waits)))
}

/// For a call that moves no data, and waits for no other PE's program.
#[inline(always)]
#[track_caller]
pub fn brief(routine: Routine) -> Timed {
    Timed(if is_watching() { enter(routine, None, None, Waits::Briefly) } else { None })
}

#[inline(always)]
#[track_caller]
pub fn wait(routine: Routine) -> Timed {
    Timed(if is_watching() { enter(routine, None, None, Waits::Unpredictably) } else { None })
}

#[inline(always)]
#[track_caller]
pub fn collective(routine: Routine, team: &Team, bytes: impl FnOnce() -> Option<usize>) -> Timed {
    Timed(if is_watching() { enter(routine, bytes(), None, Waits::ForTeam(team)) } else { None })
}

/// `pe` is a number in the world.
#[inline(always)]
#[track_caller]
pub fn transfer(routine: Routine, pe: i32, bytes: impl FnOnce() -> usize) -> Timed {
    Timed(if is_watching() { enter(routine, Some(bytes()), Some(pe), Waits::Briefly) } else { None })
}

/// For [`direct`]. Also returns the number under which the PE's memory is now reached fastest.
#[cold]
#[inline(never)]
#[track_caller]
pub fn detour(routine: Routine, ctx: Ctx, pe: i32, bytes: usize) -> (Timed, i32) {
    let is_counted = count_quickly(routine, Site::Source(Location::caller()), bytes, pe as usize);
    let timer = if is_counted { None } else { enter(routine, Some(bytes), Some(pe), Waits::Briefly) };
    (Timed(timer), if ctx == Ctx::DEFAULT { pe + SEEN } else { pe })
}

/// Calls a method of a context that has a fast path, with the routine before the arguments and the PE after them. It
/// asks about the tools only when that path's own first test has failed. A closure would keep its captures in memory.
macro_rules! direct {
    ($ctx:expr => $method:ident($routine:expr, $($argument:expr),*; $pe:expr), $bytes:expr, is_atomic: $is_atomic:literal) => {{
        let (ctx, routine, pe) = ($ctx, $routine, $pe);
        if shmem_core::diagnostics::must_detour($is_atomic, ctx, pe) {
            let (_timed, pe) = $crate::profile::detour(routine, ctx, pe, $bytes);
            ctx.$method(routine, $($argument,)* pe)
        } else {
            ctx.$method(routine, $($argument,)* pe)
        }
    }};
}
pub(crate) use direct;
