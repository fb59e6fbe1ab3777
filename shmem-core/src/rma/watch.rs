//! Waiting for, and testing, symmetric variables of this PE that others update.

use std::cell::Cell;
use std::fmt::Display;
use std::sync::atomic::{self, Ordering};

use crate::probe::hang::{self, State};
use crate::probe::symbols::name_of;
use crate::rma::wait;
use crate::{Routine, fail};

/// A comparison, as the set of outcomes that satisfy it: less is 1, equal is 2 and greater is 4.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compare {
    Less = 1,
    Equal = 2,
    LessOrEqual = 3,
    Greater = 4,
    NotEqual = 5,
    GreaterOrEqual = 6,
}

impl Compare {
    #[inline(always)]
    fn holds<T: Ord>(self, seen: T, value: T) -> bool {
        (self as u8 >> (seen.cmp(&value) as i8 + 1)) & 1 != 0
    }
}

/// An integer that can be read whole while another PE writes it.
pub trait Watched: Ord + Copy + Display + 'static {
    /// # Safety
    /// `variable` is readable and aligned.
    unsafe fn load(variable: *const Self) -> Self;
}

macro_rules! watched {
    ($($type:ty: $atomic:ident),*) => {$(
        impl Watched for $type {
            #[inline(always)]
            unsafe fn load(variable: *const Self) -> Self {
                // SAFETY: the caller's promise; an atomic has the layout of its integer.
                let variable = unsafe { &*variable.cast::<atomic::$atomic>() };
                // Acquire pairs with the writer's fence, signal or atomic, so that what it sent before is visible.
                variable.load(Ordering::Acquire)
            }
        }
    )*};
}

watched!(i16: AtomicI16, i32: AtomicI32, i64: AtomicI64, isize: AtomicIsize);
watched!(u16: AtomicU16, u32: AtomicU32, u64: AtomicU64, usize: AtomicUsize);

/// Ends the job unless `count` variables at `first` can be loaded and other PEs can reach them.
#[inline]
fn check<T>(r: Routine, first: *const T, count: usize) {
    let Some(bytes) = count.checked_mul(size_of::<T>()) else {
        fail(r, format_args!("{count} elements are more than memory holds; check the count"));
    };
    if count > 0 {
        super::require_symmetric(r, first.cast(), bytes);
        if !first.is_aligned() {
            fail(r, format_args!("address {first:p} is misaligned; align the variable to {} bytes", align_of::<T>()));
        }
    }
}

/// A condition and its variable's value, for a hang report.
///
/// # Safety
/// The variable is readable and aligned.
unsafe fn describe<T: Watched>(variable: *const T, compare: Compare, value: T) -> String {
    let operator = ["<", "==", "<=", ">", "!=", ">="][compare as usize - 1];
    // SAFETY: the caller's promise.
    let seen = unsafe { T::load(variable) };
    format!("{} is {seen}, awaits {operator} {value}", name_of(variable.addr(), size_of::<T>()))
}

/// Reads a variable for a caller that may be polling it.
///
/// # Safety
/// The variable stays allocated during the call.
pub unsafe fn fetch<T: Watched>(r: Routine, variable: *const T) -> T {
    check(r, variable, 1);
    wait::idle(r);
    // SAFETY: checked above.
    unsafe { T::load(variable) }
}

/// Waits until the variable compares as asked with `value`, and returns what it held at that moment.
///
/// # Safety
/// The variable stays allocated during the call.
pub unsafe fn wait_until<T: Watched>(r: Routine, variable: *const T, compare: Compare, value: T) -> T {
    check(r, variable, 1);
    let mut seen = value;
    // SAFETY: checked above.
    let state = move || State::Watching(unsafe { describe(variable, compare, value) });
    wait::until_as(r, state, || {
        // SAFETY: checked above.
        seen = unsafe { T::load(variable) };
        compare.holds(seen, value)
    });
    seen
}

/// Whether the variable compares as asked with `value` now.
///
/// # Safety
/// The variable stays allocated during the call.
pub unsafe fn test<T: Watched>(r: Routine, variable: *const T, compare: Compare, value: T) -> bool {
    check(r, variable, 1);
    // SAFETY: checked above.
    let holds = compare.holds(unsafe { T::load(variable) }, value);
    if !holds {
        // SAFETY: checked above.
        hang::answer(Some(r), move || State::Watching(unsafe { describe(variable, compare, value) }));
        wait::idle(r);
    }
    holds
}

/// What the variables of an array are compared with.
#[derive(Clone, Copy)]
pub enum Values<'a, T> {
    Same(T),
    Each(&'a [T]),
}

/// A condition on each of an array of variables. Where none is included, the waits return at once.
pub struct Watch<'a, T> {
    r: Routine,
    variables: *const T,
    count: usize,
    excluded: Option<&'a [i32]>,
    compare: Compare,
    values: Values<'a, T>,
}

impl<'a, T: Watched> Watch<'a, T> {
    /// A nonzero entry of `excluded` leaves its variable out. The slices hold `count` entries.
    ///
    /// # Safety
    /// The variables stay allocated while the watch exists.
    #[inline(always)]
    pub unsafe fn new(
        r: Routine,
        variables: *const T,
        count: usize,
        excluded: Option<&'a [i32]>,
        compare: Compare,
        values: Values<'a, T>,
    ) -> Self {
        check(r, variables, count);
        Watch { r, variables, count, excluded, compare, values }
    }

    /// Waits until each variable has met its condition.
    pub fn wait_all(&self) {
        for index in self.included().filter(|&index| !self.holds(index)) {
            wait::until_as(self.r, || self.state(), || self.holds(index));
        }
    }

    /// Waits for a variable that meets its condition, and returns its index.
    #[inline(always)]
    pub fn wait_any(&self) -> Option<usize> {
        self.wait_for(|| self.find_any())
    }

    /// Waits for at least one variable, passes `found` the position and index of each, and returns their number.
    pub fn wait_some(&self, mut found: impl FnMut(usize, usize)) -> usize {
        self.wait_for(|| self.find_some(&mut found)).unwrap_or(0)
    }

    #[inline(always)]
    pub fn test_all(&self) -> bool {
        self.or_idle(self.included().all(|index| self.holds(index)).then_some(())).is_some()
    }

    pub fn test_any(&self) -> Option<usize> {
        self.or_idle(self.find_any())
    }

    pub fn test_some(&self, found: impl FnMut(usize, usize)) -> usize {
        self.or_idle(self.find_some(found)).unwrap_or(0)
    }

    #[inline(always)]
    fn wait_for(&self, mut find: impl FnMut() -> Option<usize>) -> Option<usize> {
        let mut result = find();
        if result.is_some() {
            return result;
        }
        self.included().next()?;
        wait::until_as(
            self.r,
            || self.state(),
            || {
                result = find();
                result.is_some()
            },
        );
        result
    }

    fn or_idle<R>(&self, result: Option<R>) -> Option<R> {
        if result.is_none() && self.count > 0 {
            hang::answer(Some(self.r), || self.state());
            wait::idle(self.r);
        }
        result
    }

    #[inline(always)]
    fn find_any(&self) -> Option<usize> {
        /// Looking at so few costs less than the mispredicted branches of a search that starts anywhere.
        const FEW: usize = 8;
        let (start, is_met) = (fair_start(self.count), |&index: &usize| self.includes(index) && self.holds(index));
        if self.count <= FEW {
            let met = (0..self.count).fold(0u16, |met, index| met | u16::from(is_met(&index)) << index);
            let twice = met | met << FEW;
            return (met != 0).then(|| (start + (twice >> start).trailing_zeros() as usize) % FEW);
        }
        (start..self.count).chain(0..start).find(is_met)
    }

    fn find_some(&self, mut found: impl FnMut(usize, usize)) -> Option<usize> {
        let mut total = 0;
        for index in self.included().filter(|&index| self.holds(index)) {
            found(total, index);
            total += 1;
        }
        (total > 0).then_some(total)
    }

    fn included(&self) -> impl Iterator<Item = usize> {
        (0..self.count).filter(|&index| self.includes(index))
    }

    fn includes(&self, index: usize) -> bool {
        self.excluded.is_none_or(|excluded| excluded[index] == 0)
    }

    /// For a hang report: the first variable that does not meet its condition, and how many others do not.
    fn state(&self) -> State {
        let mut unmet = self.included().filter(|&index| !self.holds(index));
        let Some(index) = unmet.next() else { return State::Waiting };
        // SAFETY: as in `holds`.
        let first = unsafe { describe(self.variables.add(index), self.compare, self.value(index)) };
        State::Watching(format!("{first} ({} of {} variables unmet)", 1 + unmet.count(), self.included().count()))
    }

    fn value(&self, index: usize) -> T {
        match self.values {
            Values::Same(value) => value,
            Values::Each(values) => values[index],
        }
    }

    #[inline(always)]
    fn holds(&self, index: usize) -> bool {
        // SAFETY: `new` checked the array, and every index comes from a range within it.
        self.compare.holds(unsafe { T::load(self.variables.add(index)) }, self.value(index))
    }
}

/// Where a search of `count` variables starts, so that repeated calls report every satisfied one.
///
/// A cursor that steps by one starves some when calls on two arrays alternate. Steps of the golden ratio, taken as
/// a fraction of the length, reach every index under any repeating pattern of calls.
#[inline]
fn fair_start(count: usize) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    thread_local!(static FRACTION: Cell<u64> = const { Cell::new(0) });
    let fraction = FRACTION.replace(FRACTION.get().wrapping_add(GOLDEN_RATIO));
    ((u128::from(fraction) * count as u128) >> 64) as usize
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn comparisons_agree_with_the_operators() {
        for (a, b) in [(-1, 1), (1, 1), (1, -1), (i64::MIN, i64::MAX)] {
            assert_eq!(Compare::Less.holds(a, b), a < b);
            assert_eq!(Compare::Equal.holds(a, b), a == b);
            assert_eq!(Compare::LessOrEqual.holds(a, b), a <= b);
            assert_eq!(Compare::Greater.holds(a, b), a > b);
            assert_eq!(Compare::NotEqual.holds(a, b), a != b);
            assert_eq!(Compare::GreaterOrEqual.holds(a, b), a >= b);
        }
    }

    #[test]
    fn searches_start_everywhere_however_calls_interleave() {
        for count in 1..=32 {
            for period in 1..=8 {
                let starts: HashSet<_> = (0..).map(|_| fair_start(count)).step_by(period).take(8 * count).collect();
                assert_eq!(starts, (0..count).collect());
            }
        }
    }
}
