//! Symmetric values.

use bytemuck::Pod;

use crate::{Error, Sym, Team};

/// One value on every member of a team: a [`Sym`] of one element.
///
/// ```
/// shmem::testing::run(2, |world| {
///     let name = world.value([b'a' + world.me() as u8; 3])?;
///     assert_eq!(&name.get(1), b"bbb");
///     Ok(())
/// });
/// ```
#[derive(Debug)]
#[must_use = "its memory stays allocated until a later allocation reclaims it"]
pub struct SymValue<'job, T>(Sym<'job, T>);

impl<'job> Team<'job> {
    /// Allocates a value on each member, which gives its own. Collective.
    pub fn value<T: Pod>(&mut self, mine: T) -> Result<SymValue<'job, T>, Error> {
        self.array_from_fn(1, |_| mine).map(SymValue)
    }
}

impl<T: Pod> SymValue<'_, T> {
    /// Returns a member's value, as [`Part::get`](crate::Part::get) does.
    #[inline(always)]
    #[track_caller]
    pub fn get(&self, pe: usize) -> T {
        self.0.at(pe).get(0)
    }

    /// Sets a member's value, as [`Part::put`](crate::Part::put) does.
    #[inline(always)]
    #[track_caller]
    pub fn put(&self, pe: usize, value: T) {
        self.0.at(pe).put(0, value);
    }

    /// Lends each member its own value, as [`Sym::exclusive`] does. Collective.
    #[track_caller]
    pub fn exclusive<'job, R>(&mut self, team: &mut Team<'job>, work: impl FnOnce(&mut T, &mut Team<'job>) -> R) -> R {
        self.0.exclusive(team, |mine, team| work(&mut mine[0], team))
    }

    /// Reclaims the value, as [`Sym::free`] does. Collective.
    #[track_caller]
    pub fn free(self, team: &mut Team) {
        self.0.free(team);
    }
}
