//! Arrays that many PEs add to.

use bytemuck::Pod;
use shmem_core::Routine;
use shmem_core::array::{Action, Completion};

use crate::mode::Summed;
use crate::sealed::{Accumulable, Sealed};
use crate::{Error, Part, Section, Sym, Team};

/// A symmetric array that takes accumulates, `element += scale * term`, and is read in phases.
///
/// Each element changes atomically. Accumulates are ordered and completed as puts are.
///
/// ```
/// shmem::testing::run(4, |world| {
///     let mut forces = world.sums::<f64>(3)?;
///     forces.at(0).accumulate(1, 0.5, &[1.0, 3.0]);
///     assert_eq!(forces.frozen(world, |all, _| all.at(0).to_vec()), [0.0, 2.0, 6.0]);
///     Ok(())
/// });
/// ```
pub type SymSum<'job, T> = Sym<'job, T, Summed>;

/// The types that can be accumulated: integers up to 64 bits, which wrap around, floats and complex numbers.
pub trait Number: Pod + Accumulable {}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Sealed for $type {}
        impl Number for $type {}
    )*};
}
numbers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64);
#[cfg(feature = "complex")]
numbers!(crate::Complex<f32>, crate::Complex<f64>);

impl<'job> Team<'job> {
    /// Allocates `len` sums on each member, all zero. Collective.
    #[track_caller]
    pub fn sums<T: Number>(&mut self, len: usize) -> Result<SymSum<'job, T>, Error> {
        self.allocate(Routine(&"Team::sums"), len, true)
    }

    /// As [`uneven_array`](Self::uneven_array), for sums.
    #[track_caller]
    pub fn uneven_sums<T: Number>(&mut self, len: usize) -> Result<SymSum<'job, T>, Error> {
        self.allocate_uneven(Routine(&"Team::uneven_sums"), len)
    }
}

impl<T: Number> Part<'_, T, Summed> {
    /// Adds `scale` times `terms` to the elements from `first` on.
    #[track_caller]
    pub fn accumulate(self, first: usize, scale: T, terms: &[T]) {
        let all = Section { first: 0, counts: [terms.len()], strides: [1] };
        self.accumulate_section(&Section { first, ..all }, scale, terms, &all);
    }

    /// As [`write_section`](Self::write_section), adding `scale` times the terms.
    #[track_caller]
    pub fn accumulate_section<const N: usize>(self, to: &Section<N>, scale: T, terms: &[T], from: &Section<N>) {
        let (routine, action) = (Routine(&"Part::accumulate"), Action::Accumulate(scale.scale()));
        // SAFETY: the sections lie in the part and the slice, which is free on return. Outside phases the part takes
        // only accumulates, which exclude each other.
        unsafe { self.move_section(routine, action, to, terms, from, Completion::OnReturn) };
    }

    /// As [`scatter`](Self::scatter), adding `scale` times the terms. An index may be repeated.
    #[track_caller]
    pub fn accumulate_at(self, indexes: &[usize], scale: T, terms: &[T]) {
        let (routine, action) = (Routine(&"Part::accumulate_at"), Action::Accumulate(scale.scale()));
        // SAFETY: as in `accumulate_section`.
        unsafe { self.move_indexed(routine, action, indexes, terms, Completion::OnReturn) };
    }
}
