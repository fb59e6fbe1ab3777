//! Collectives that combine data.

use bytemuck::Pod;
use shmem_core::{Dst, Routine, Signature, Src};

use crate::job::without_unwinding;
use crate::op::{self, Arithmetic};
use crate::tools::enter;
use crate::{Team, Word};

/// The types of an [exact sum](Team::exact_sum): `f32` and `f64`.
pub trait Float: Word + Into<f64> + crate::sealed::Real {}

impl Float for f32 {}
impl Float for f64 {}

/// # Combining data
/// These are collective, and combine the members' slices element by element. The operator is a closure, a function such
/// as `u64::max`, or one from [`op`]. It must be associative and commutative, and the same on all members; then all get
/// the same bits, on every run with the same layout. Members compare their operators by name, and all closures count as
/// one. An element is at most 8 KiB.
///
/// ```
/// use shmem::op;
///
/// shmem::testing::run(4, |world| {
///     let me = world.me() as u32;
///     assert_eq!(world.reduce_value(me, u32::max), 3);
///     let mut sums = [1, me];
///     world.reduce_in_place(&mut sums, op::sum);
///     assert_eq!(sums, [4, 6]);
///     assert_eq!(world.reduce_value([me, me], |a, b| [a[0].min(b[0]), a[1] | b[1]]), [0, 3]);
///     let mut first = [0];
///     world.exclusive_sum(&[10], &mut first);
///     assert_eq!(first, [10 * me]);
///     Ok(())
/// });
/// ```
impl Team<'_> {
    /// Fills `dest` with the combination of all members' `source`.
    ///
    /// # Panics
    /// If the slices' lengths differ.
    #[inline]
    #[track_caller]
    pub fn reduce<T: Pod>(&mut self, source: &[T], dest: &mut [T], op: impl Fn(T, T) -> T) {
        require_same_len(source, dest);
        self.reduce_buffers(Src::of(source), Dst::of(dest), op)
    }

    /// Replaces `buffer` with the combination of all members' `buffer`.
    #[inline]
    #[track_caller]
    pub fn reduce_in_place<T: Pod>(&mut self, buffer: &mut [T], op: impl Fn(T, T) -> T) {
        let buffer = Dst::of(buffer);
        self.reduce_buffers(buffer.src(), buffer, op)
    }

    /// Returns the combination of all members' `value`.
    #[inline]
    #[track_caller]
    pub fn reduce_value<T: Pod>(&mut self, value: T, op: impl Fn(T, T) -> T) -> T {
        let mut result = [value];
        self.reduce(&[value], &mut result, op);
        result[0]
    }

    #[inline(always)]
    #[track_caller]
    fn reduce_buffers<T: Pod>(&mut self, source: Src, dest: Dst, op: impl Fn(T, T) -> T) {
        let (routine, signature) = (Routine(&"Team::reduce"), Signature::reduce(source.len()));
        // SAFETY: the length and the element's size are compared.
        unsafe { self.combining(routine, signature, 0, op, |team, op| team.reduce(dest, source, op)) }
    }

    /// As [`reduce`](Self::reduce), in the members' order, so the operator need not be commutative.
    #[track_caller]
    pub fn reduce_in_order<T: Pod>(&mut self, source: &[T], dest: &mut [T], op: impl Fn(T, T) -> T) {
        require_same_len(source, dest);
        let (routine, signature) = (Routine(&"Team::reduce_in_order"), Signature::reduce_in_order(size_of_val(source)));
        // SAFETY: the length and the element's size are compared.
        unsafe {
            self.combining(routine, signature, 0, op, |team, op| {
                team.reduce_in_order(Dst::of(dest), Src::of(source), op)
            })
        }
    }

    /// Returns the combination of all members' `source` on `root`, and `None` on the others.
    ///
    /// # Panics
    /// If `root` is not a member.
    #[track_caller]
    pub fn reduce_to<T: Pod>(&mut self, root: usize, source: &[T], op: impl Fn(T, T) -> T) -> Option<Vec<T>> {
        let (routine, signature) = (Routine(&"Team::reduce_to"), Signature::reduce_to(size_of_val(source)));
        let mut result =
            (self.world_pe(root) == self.world_pe(self.me())).then(|| Vec::<T>::with_capacity(source.len()));
        // SAFETY: the root has room for the result, which fills it; the length, the element's size and the root are
        // compared.
        unsafe {
            let dest = result.as_mut().map_or(Dst::EMPTY, |result| Dst::new(result.as_mut_ptr(), size_of_val(source)));
            self.combining(routine, signature, root, op, |team, op| {
                team.reduce_to(dest, Src::of(source), op, root as i32, false)
            });
            result.iter_mut().for_each(|result| result.set_len(source.len()));
        }
        result
    }

    /// Returns the sum of all members' `terms`, rounded once: its bits do not depend on how they are dealt or ordered.
    ///
    /// ```
    /// shmem::testing::run(3, |world| {
    ///     assert_eq!(world.exact_sum(&[[1e100, 0.5, -1e100][world.me()]]), 0.5);
    ///     Ok(())
    /// });
    /// ```
    #[track_caller]
    pub fn exact_sum<T: Float>(&mut self, terms: &[T]) -> T {
        self.exact_sums(terms, 1)[0]
    }

    /// As [`exact_sum`](Self::exact_sum) for each column of `rows`, which have `width` terms.
    ///
    /// # Panics
    /// Unless the terms make whole rows.
    #[track_caller]
    pub fn exact_sums<T: Float>(&mut self, rows: &[T], width: usize) -> Vec<T> {
        assert!(rows.len().is_multiple_of(width), "{} terms do not make rows of {width}", rows.len());
        let (routine, _call) = enter(&"Team::exact_sums");
        without_unwinding(routine, || self.guard(routine).exact_sums(rows, width))
    }

    /// As [`exact_sum`](Self::exact_sum) for the products `x[i] * y[i]`, which are not rounded.
    ///
    /// # Panics
    /// If the slices' lengths differ.
    #[track_caller]
    pub fn exact_dot<T: Float>(&mut self, x: &[T], y: &[T]) -> T {
        assert!(x.len() == y.len(), "{} and {} factors do not make pairs", x.len(), y.len());
        let (routine, _call) = enter(&"Team::exact_dot");
        without_unwinding(routine, || self.guard(routine).exact_dot(x, y))
    }

    /// Fills `dest` with the combination of `source` on this PE and the members before it.
    ///
    /// # Panics
    /// If the slices' lengths differ.
    #[track_caller]
    pub fn scan<T: Pod>(&mut self, source: &[T], dest: &mut [T], op: impl Fn(T, T) -> T) {
        self.scan_as(source, dest, op, true);
    }

    /// Fills `dest` with the sum of `source` on the members before this PE, which on the first is zero.
    ///
    /// # Panics
    /// If the slices' lengths differ.
    #[track_caller]
    pub fn exclusive_sum<T: Pod + Arithmetic>(&mut self, source: &[T], dest: &mut [T]) {
        self.scan_as(source, dest, op::sum, false);
    }

    #[track_caller]
    fn scan_as<T: Pod>(&mut self, source: &[T], dest: &mut [T], op: impl Fn(T, T) -> T, inclusive: bool) {
        require_same_len(source, dest);
        let kind = if inclusive { Signature::scan } else { Signature::exclusive_scan };
        let (routine, signature) = (Routine(&"Team::scan"), kind(size_of_val(source)));
        // SAFETY: the length and the element's size are compared.
        unsafe {
            self.combining(routine, signature, 0, op, |team, op| {
                team.scan(Dst::of(dest), Src::of(source), op, inclusive)
            })
        }
    }
}

#[inline]
#[track_caller]
fn require_same_len<T>(source: &[T], dest: &[T]) {
    assert!(source.len() == dest.len(), "{} elements do not fill a slice of {}", source.len(), dest.len());
}
