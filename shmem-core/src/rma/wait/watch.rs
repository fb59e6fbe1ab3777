//! Waiting for, and testing, variables of this PE that other PEs update.

use std::cell::Cell;
use std::fmt::Display;
use std::sync::atomic::{self, Ordering};

use super::{idle, until_as};
use crate::Routine;
use crate::event::hang::{self, State};
use crate::tuning::FEW_VARIABLES;

/// An integer that can be read whole while another PE writes it.
pub trait Watched: Ord + Copy + Display + 'static {
    /// The atomic type of the same size.
    #[doc(hidden)]
    type Variable;

    #[doc(hidden)]
    fn load(variable: &Self::Variable) -> Self;
}

macro_rules! watched {
    ($($type:ty: $atomic:ident),*) => {$(
        impl Watched for $type {
            type Variable = atomic::$atomic;

            #[inline(always)]
            fn load(variable: &Self::Variable) -> Self {
                // Acquire pairs with the writer's fence, signal or atomic, so that what it sent before is visible.
                variable.load(Ordering::Acquire)
            }
        }
    )*};
}

watched!(i16: AtomicI16, i32: AtomicI32, i64: AtomicI64, isize: AtomicIsize);
watched!(u16: AtomicU16, u32: AtomicU32, u64: AtomicU64, usize: AtomicUsize);

/// What each of some variables is awaited to hold.
pub trait Condition<T> {
    /// Whether the variable at `index` is watched at all.
    #[inline(always)]
    fn includes(&self, _index: usize) -> bool {
        true
    }

    fn accepts(&self, index: usize, value: T) -> bool;

    /// What a hang report says that the variable awaits, or `None` if `value` is known to be accepted.
    fn awaited(&self, index: usize, value: T) -> Option<String>;
}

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

/// What the variables are compared with.
#[derive(Clone, Copy)]
pub enum Values<'a, T> {
    Same(T),
    Each(&'a [T]),
}

/// The condition of OpenSHMEM's waits. Its slices have an entry for each variable.
pub struct Comparison<'a, T> {
    pub compare: Compare,
    pub values: Values<'a, T>,
    /// A nonzero entry leaves its variable out.
    pub excluded: Option<&'a [i32]>,
}

impl<T: Watched> Comparison<'_, T> {
    #[inline(always)]
    fn value(&self, index: usize) -> T {
        match self.values {
            Values::Same(value) => value,
            Values::Each(values) => values[index],
        }
    }
}

impl<T: Watched> Condition<T> for Comparison<'_, T> {
    #[inline(always)]
    fn includes(&self, index: usize) -> bool {
        self.excluded.is_none_or(|excluded| excluded[index] == 0)
    }

    #[inline(always)]
    fn accepts(&self, index: usize, value: T) -> bool {
        self.compare.holds(value, self.value(index))
    }

    fn awaited(&self, index: usize, value: T) -> Option<String> {
        let operator = ["<", "==", "<=", ">", "!=", ">="][self.compare as usize - 1];
        (!self.accepts(index, value)).then(|| format!("{operator} {}", self.value(index)))
    }
}

/// Some variables and their condition. Where none is included, the waits return at once.
pub struct Watch<'a, T: Watched, C> {
    pub routine: Routine,
    pub variables: &'a [T::Variable],
    pub condition: C,
}

impl<T: Watched, C: Condition<T>> Watch<'_, T, C> {
    /// Waits until one variable is accepted, and returns the value that was.
    #[inline(always)]
    pub fn wait_at(&self, index: usize) -> T {
        self.wait_for(index, || self.accepted(index))
    }

    /// Waits until each variable has been accepted.
    pub fn wait_all(&self) {
        for index in self.included().filter(|&index| !self.holds(index)) {
            until_as(self.routine, || self.state(index), || self.holds(index));
        }
    }

    /// Waits until a variable is accepted, and returns its index. Repeated calls report each accepted one in the end.
    #[inline(always)]
    pub fn wait_any(&self) -> Option<usize> {
        self.wait_for_index(|| self.find_any())
    }

    /// As `wait_any`, but returns the lowest index that is accepted.
    #[inline(always)]
    pub fn wait_first(&self) -> Option<usize> {
        self.wait_for_index(|| self.included().find(|&index| self.holds(index)))
    }

    /// Waits for at least one variable, passes `found` the position and index of each, and returns their number.
    pub fn wait_some(&self, mut found: impl FnMut(usize, usize)) -> usize {
        self.wait_for_index(|| self.find_some(&mut found)).unwrap_or(0)
    }

    #[inline(always)]
    pub fn test_at(&self, index: usize) -> bool {
        self.or_idle(self.accepted(index)).is_some()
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
    fn wait_for_index(&self, mut find: impl FnMut() -> Option<usize>) -> Option<usize> {
        if let Some(found) = find() {
            return Some(found);
        }
        Some(self.wait_for(self.included().next()?, find))
    }

    /// Waits until `find` gives a value. The variables before `first` are of no more concern.
    #[inline(always)]
    fn wait_for<R>(&self, first: usize, mut find: impl FnMut() -> Option<R>) -> R {
        let mut result = find();
        if result.is_none() {
            let has_found = || {
                result = find();
                result.is_some()
            };
            until_as(self.routine, move || self.state(first), has_found);
        }
        result.expect("the wait ended")
    }

    #[inline(always)]
    fn or_idle<R>(&self, result: Option<R>) -> Option<R> {
        if result.is_none() && !self.variables.is_empty() {
            hang::answer(Some(self.routine), || self.state(0));
            idle(self.routine);
        }
        result
    }

    #[inline(always)]
    fn find_any(&self) -> Option<usize> {
        let count = self.variables.len();
        let (start, is_met) = (fair_start(count), |&index: &usize| self.condition.includes(index) && self.holds(index));
        if count <= FEW_VARIABLES {
            let met = (0..count).fold(0u32, |met, index| met | u32::from(is_met(&index)) << index);
            let twice = met | met << FEW_VARIABLES;
            return (met != 0).then(|| (start + (twice >> start).trailing_zeros() as usize) % FEW_VARIABLES);
        }
        (start..count).chain(0..start).find(is_met)
    }

    fn find_some(&self, mut found: impl FnMut(usize, usize)) -> Option<usize> {
        let mut total = 0;
        for index in self.included().filter(|&index| self.holds(index)) {
            found(total, index);
            total += 1;
        }
        (total > 0).then_some(total)
    }

    #[inline(always)]
    fn included(&self) -> impl Iterator<Item = usize> {
        (0..self.variables.len()).filter(|&index| self.condition.includes(index))
    }

    #[inline(always)]
    fn accepted(&self, index: usize) -> Option<T> {
        Some(T::load(&self.variables[index])).filter(|&value| self.condition.accepts(index, value))
    }

    #[inline(always)]
    fn holds(&self, index: usize) -> bool {
        self.accepted(index).is_some()
    }

    /// For a hang report: the first variable from `first` on that is still awaited, and how many are.
    #[cold]
    fn state(&self, first: usize) -> State {
        let mut unmet = self.included().filter(|&index| index >= first).filter_map(|index| {
            let value = T::load(&self.variables[index]);
            Some((index, value, self.condition.awaited(index, value)?))
        });
        let Some((index, value, awaited)) = unmet.next() else { return State::Waiting };
        let address = std::ptr::from_ref(&self.variables[index]).addr();
        let mut condition = format!("is {value}, awaits {awaited}");
        if self.variables.len() > 1 {
            condition += &format!(" ({} of {} variables unmet)", 1 + unmet.count(), self.included().count());
        }
        State::Watching { address, size: size_of::<T>(), condition }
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
