//! Arrays of atomics, and signals.

use bytemuck::Pod;
use shmem_core::Routine;
use shmem_core::rma::Return;

use crate::mode::Atomic;
use crate::sealed;
use crate::tools::{Call, direct};
use crate::{Error, Part, Signal, Sym, Team, Update};

/// A symmetric array whose elements are reached by atomics and waits, not by puts and gets.
///
/// Methods that return a value wait for it. The others are ordered and completed as puts are, and are much faster
/// between hosts, where they travel in batches. An atomic orders no other operation: use a [`fence`](crate::fence).
///
/// ```
/// shmem::testing::run(4, |world| {
///     let tickets = world.atomics::<u64>(1)?;
///     let ticket = tickets.at(0).fetch_add(0, 1);
///     assert_eq!(world.reduce_value(1 << ticket, shmem::op::or), 0b1111);
///     Ok(())
/// });
/// ```
pub type SymAtomic<'job, T> = Sym<'job, T, Atomic>;

/// The types that can be atomic: integers and floats of 32 and 64 bits.
pub trait Word: Pod + Default + sealed::Word {}

/// The words that also have bitwise atomics and waits. Their sums wrap around.
pub trait Integer: Word + Ord + sealed::Watched {}

macro_rules! words {
    ($($type:ty $(: $kind:ident)?),*) => {$(
        impl Word for $type {}
        $(impl $kind for $type {})?
    )*};
}
words!(i32: Integer, u32: Integer, i64: Integer, u64: Integer, isize: Integer, usize: Integer, f32, f64);

impl<'job> Team<'job> {
    /// Allocates `len` atomics on each member, all zero. Collective.
    #[track_caller]
    pub fn atomics<T: Word>(&mut self, len: usize) -> Result<SymAtomic<'job, T>, Error> {
        self.allocate(Routine(&"Team::atomics"), len, true)
    }

    /// As [`uneven_array`](Self::uneven_array), for atomics.
    #[track_caller]
    pub fn uneven_atomics<T: Word>(&mut self, len: usize) -> Result<SymAtomic<'job, T>, Error> {
        self.allocate_uneven(Routine(&"Team::uneven_atomics"), len)
    }
}

impl<T: Word> Part<'_, T, Atomic> {
    #[inline(always)]
    #[track_caller]
    fn update(self, routine: Routine, index: usize, update: Update<T>) {
        let (element, update) = (self.element(index), update.into_core());
        // SAFETY: the element is the part's, and all its accesses are atomics of this type.
        unsafe { direct!(self.ctx => atomic(routine, update, element; self.pe), is_atomic: true) }
    }

    #[inline(always)]
    #[track_caller]
    fn fetch(self, routine: Routine, index: usize, update: Update<T>) -> T {
        let (element, update) = (self.element(index), update.into_core());
        // SAFETY: as in `update`.
        unsafe { direct!(self.ctx => fetch_atomic(routine, update, element; self.pe), is_atomic: true) }
    }

    /// Returns an element.
    #[inline(always)]
    #[track_caller]
    pub fn load(self, index: usize) -> T {
        self.fetch(Routine(&"Part::load"), index, Update::Fetch)
    }

    /// Sets an element.
    #[inline(always)]
    #[track_caller]
    pub fn store(self, index: usize, value: T) {
        self.update(Routine(&"Part::store"), index, Update::Swap(value));
    }

    /// Sets an element, and returns what it held.
    #[inline(always)]
    #[track_caller]
    pub fn swap(self, index: usize, value: T) -> T {
        self.fetch(Routine(&"Part::swap"), index, Update::Swap(value))
    }

    /// Sets an element if it has the bits of `expected`. Returns what it held, as `Ok` if it was set.
    #[inline(always)]
    #[track_caller]
    pub fn compare_exchange(self, index: usize, expected: T, new: T) -> Result<T, T> {
        let old = self.fetch(Routine(&"Part::compare_exchange"), index, Update::CompareSwap { expected, new });
        if old.to_word() == expected.to_word() { Ok(old) } else { Err(old) }
    }
}

macro_rules! updates {
    ($kind:ident: $($update:ident $name:ident $fetching:ident $text:literal;)*) => {
        impl<T: $kind> Part<'_, T, Atomic> {$(
            #[doc = concat!($text, ".")]
            #[inline(always)]
            #[track_caller]
            pub fn $name(self, index: usize, value: T) {
                self.update(Routine(&concat!("Part::", stringify!($name))), index, Update::$update(value));
            }

            #[doc = concat!($text, ", and returns what it held.")]
            #[inline(always)]
            #[track_caller]
            pub fn $fetching(self, index: usize, value: T) -> T {
                self.fetch(Routine(&concat!("Part::", stringify!($fetching))), index, Update::$update(value))
            }
        )*}
    };
}

updates! { Word:
    Add add fetch_add "Adds `value` to an element";
    Min min fetch_min "Lowers an element to `value` if that is less, in the order of [`Update::Min`]";
    Max max fetch_max "Raises an element to `value` if that is greater, in the order of [`Update::Min`]";
}

updates! { Integer:
    And and fetch_and "Clears the bits of an element that are clear in `value`";
    Or or fetch_or "Sets the bits of an element that are set in `value`";
    Xor xor fetch_xor "Flips the bits of an element that are set in `value`";
}

impl<T: Pod> Part<'_, T> {
    /// As [`write`](Self::write), and then updates element `flag` of `flags`. Whoever sees that sees the data too.
    ///
    /// ```
    /// use shmem::Signal;
    ///
    /// shmem::testing::run(2, |world| {
    ///     let (data, ready) = (world.array::<u8>(5)?, world.atomics::<u64>(1)?);
    ///     if world.me() == 0 {
    ///         data.at(1).write_signal(0, b"hello", ready.at(1), 0, Signal::Set(1));
    ///     } else {
    ///         ready.wait_until(0, |flag| flag == 1);
    ///         assert_eq!(data.mine().to_vec(), b"hello");
    ///     }
    ///     Ok(())
    /// });
    /// ```
    ///
    /// # Panics
    /// Unless both parts are on one PE, and [routed](crate::Scope::route) through one context.
    #[inline]
    #[track_caller]
    pub fn write_signal(self, first: usize, source: &[T], flags: Part<u64, Atomic>, flag: usize, signal: Signal) {
        assert!(self.pe == flags.pe && self.ctx == flags.ctx, "a signal needs the PE and the context of its data");
        let (routine, dest) = (Routine(&"Part::write_signal"), self.span(first, source.len()));
        let _call = Call::of_caller(routine);
        // SAFETY: the elements are the parts', each is reached through its own context, and the put has finished with
        // the slice when it returns.
        unsafe {
            let (flag, len, source) = (flags.element(flag), size_of_val(source), source.as_ptr().cast());
            self.ctx.put_signal(routine, dest.cast(), source, len, flag, signal.into_core(), self.pe, Return::Blocking)
        }
    }
}
