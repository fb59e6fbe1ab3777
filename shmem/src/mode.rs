//! The ways in which an array may be reached. One array has one, so plain and atomic accesses never meet.

use crate::sealed::Sealed;

/// Puts and gets.
#[derive(Clone, Copy, Debug)]
pub enum Plain {}

/// Atomics and waits.
#[derive(Clone, Copy, Debug)]
pub enum Atomic {}

/// Accumulates.
#[derive(Clone, Copy, Debug)]
pub enum Summed {}

/// Gets alone, in a [frozen phase](crate::Sym::frozen).
#[derive(Clone, Copy, Debug)]
pub enum ReadOnly {}

/// The word of a [`Lock`](crate::Lock).
pub(crate) enum Locking {}

/// The words of [`PlacedLocks`](crate::PlacedLocks).
pub(crate) enum PlacedLocking {}

/// The modes that allow gets: [`Plain`] and [`ReadOnly`].
pub trait Readable: Sealed {}

impl Readable for Plain {}
impl Readable for ReadOnly {}

/// The modes that an array can be allocated with: all but [`ReadOnly`]. Members compare their names.
pub trait Allocated: Sealed + 'static {
    #[doc(hidden)]
    const NAME: &str;
}

macro_rules! allocated {
    ($($mode:ty => $name:literal),*) => {$(
        impl Sealed for $mode {}
        impl Allocated for $mode {
            const NAME: &str = $name;
        }
    )*};
}
allocated!(Plain => "plain", Atomic => "atomic", Summed => "summed", Locking => "lock", PlacedLocking => "placed lock");
impl Sealed for ReadOnly {}
