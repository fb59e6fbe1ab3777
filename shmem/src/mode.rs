//! The ways in which an array may be reached. One array has one, so plain and atomic accesses never meet.

/// Puts and gets.
pub enum Plain {}

/// Atomics and waits.
pub enum Atomic {}

/// Accumulates.
pub enum Summed {}

/// Gets alone, in a [frozen phase](crate::Sym::frozen).
pub enum ReadOnly {}

/// The word of a [`Lock`](crate::Lock).
pub(crate) enum Locking {}

/// The words of [`PlacedLocks`](crate::PlacedLocks).
pub(crate) enum PlacedLocking {}

/// The modes that allow gets: [`Plain`] and [`ReadOnly`].
pub trait Readable: sealed::Sealed {}

impl Readable for Plain {}
impl Readable for ReadOnly {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Plain {}
    impl Sealed for super::Atomic {}
    impl Sealed for super::Summed {}
    impl Sealed for super::ReadOnly {}
    impl Sealed for super::Locking {}
    impl Sealed for super::PlacedLocking {}
}

/// The modes that an array can be allocated with: all but [`ReadOnly`]. Members compare their names.
pub trait Allocated: sealed::Sealed + 'static {
    #[doc(hidden)]
    const NAME: &str;
}

impl Allocated for Plain {
    const NAME: &str = "plain";
}

impl Allocated for Atomic {
    const NAME: &str = "atomic";
}

impl Allocated for Summed {
    const NAME: &str = "summed";
}

impl Allocated for Locking {
    const NAME: &str = "lock";
}

impl Allocated for PlacedLocking {
    const NAME: &str = "placed lock";
}
