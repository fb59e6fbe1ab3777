//! Collectives that combine data.

use bytemuck::Pod;
use shmem_core::exact::Real;
use shmem_core::operator::combine;
use shmem_core::{Operation, Operator, Routine};

use crate::job::without_unwinding;
use crate::op::{self, Arithmetic};
use crate::{Team, Word, profile};

/// The core's limit.
const LARGEST_ELEMENT: usize = 8 << 10;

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
        // SAFETY: the slices are equally long, and distinct.
        unsafe { self.reduce_raw(source.as_ptr(), dest, op) }
    }

    /// Replaces `buffer` with the combination of all members' `buffer`.
    #[inline]
    #[track_caller]
    pub fn reduce_in_place<T: Pod>(&mut self, buffer: &mut [T], op: impl Fn(T, T) -> T) {
        let buffer = std::ptr::from_mut(buffer);
        // SAFETY: the source is the destination.
        unsafe { self.reduce_raw(buffer.cast(), buffer, op) }
    }

    /// Returns the combination of all members' `value`.
    #[inline]
    #[track_caller]
    pub fn reduce_value<T: Pod>(&mut self, value: T, op: impl Fn(T, T) -> T) -> T {
        let mut result = [value];
        self.reduce(&[value], &mut result, op);
        result[0]
    }

    /// # Safety
    /// `dest` is writable, and `source` is either `dest` or as many other readable elements.
    #[inline(always)]
    #[track_caller]
    unsafe fn reduce_raw<T: Pod>(&mut self, source: *const T, dest: *mut [T], op: impl Fn(T, T) -> T) {
        let (routine, count) = (Routine(&"Team::reduce"), dest.len());
        // SAFETY: the caller's promise; the length and the element's size are compared.
        unsafe {
            self.combining(routine, Operation::reduce(count * size_of::<T>()), 0, op, |team, op| {
                team.reduce(routine, dest.cast(), source.cast(), count, op)
            })
        }
    }

    /// As [`reduce`](Self::reduce), in the members' order, so the operator need not be commutative.
    #[track_caller]
    pub fn reduce_in_order<T: Pod>(&mut self, source: &[T], dest: &mut [T], op: impl Fn(T, T) -> T) {
        require_same_len(source, dest);
        let (routine, operation) = (Routine(&"Team::reduce_in_order"), Operation::reduce_in_order(size_of_val(source)));
        let (from, to, count) = (source.as_ptr().cast(), dest.as_mut_ptr().cast(), source.len());
        // SAFETY: the slices are equally long; the length, the element's size and the variant are compared.
        unsafe {
            self.combining(routine, operation, 0, op, |team, op| team.reduce_in_order(routine, to, from, count, op))
        }
    }

    /// Returns the combination of all members' `source` on `root`, and `None` on the others.
    ///
    /// # Panics
    /// If `root` is not a member.
    #[track_caller]
    pub fn reduce_to<T: Pod>(&mut self, root: usize, source: &[T], op: impl Fn(T, T) -> T) -> Option<Vec<T>> {
        let (routine, operation) = (Routine(&"Team::reduce_to"), Operation::reduce_to(size_of_val(source)));
        let mut result =
            (self.world_pe(root) == self.world_pe(self.me())).then(|| Vec::<T>::with_capacity(source.len()));
        let to = result.as_mut().map_or(std::ptr::dangling_mut(), Vec::as_mut_ptr).cast();
        let (from, count) = (source.as_ptr().cast(), source.len());
        // SAFETY: the root has room for the result, which fills it; the length, the element's size and the root are
        // compared.
        unsafe {
            self.combining(routine, operation, root, op, |team, op| {
                team.reduce_to(routine, to, from, count, op, root as i32, false)
            });
            result.iter_mut().for_each(|result| result.set_len(count));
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
    pub fn exact_sum<T: Real + Word>(&mut self, terms: &[T]) -> T {
        self.exact_sums(terms, 1)[0]
    }

    /// As [`exact_sum`](Self::exact_sum) for each column of `rows`, which have `width` terms.
    ///
    /// # Panics
    /// Unless the terms make whole rows.
    #[track_caller]
    pub fn exact_sums<T: Real + Word>(&mut self, rows: &[T], width: usize) -> Vec<T> {
        assert!(rows.len().is_multiple_of(width), "{} terms do not make rows of {width}", rows.len());
        let routine = Routine(&"Team::exact_sums");
        let _timed = profile::collective(routine, self.core(), || Some(width.saturating_mul(size_of::<T>())));
        // SAFETY: we have the team's only handle.
        without_unwinding(routine, || unsafe { self.core().turn() }.exact_sums(routine, rows, width))
    }

    /// As [`exact_sum`](Self::exact_sum) for the products `x[i] * y[i]`, which are not rounded.
    ///
    /// # Panics
    /// If the slices' lengths differ.
    #[track_caller]
    pub fn exact_dot<T: Real + Word>(&mut self, x: &[T], y: &[T]) -> T {
        assert!(x.len() == y.len(), "{} and {} factors do not make pairs", x.len(), y.len());
        let routine = Routine(&"Team::exact_dot");
        let _timed = profile::collective(routine, self.core(), || None);
        // SAFETY: we have the team's only handle.
        without_unwinding(routine, || unsafe { self.core().turn() }.exact_dot(routine, x, y))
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
        let kind = if inclusive { Operation::scan } else { Operation::exclusive_scan };
        let (routine, operation) = (Routine(&"Team::scan"), kind(size_of_val(source)));
        let (from, to, count) = (source.as_ptr().cast(), dest.as_mut_ptr().cast(), source.len());
        // SAFETY: the slices are equally long; the length, the element's size and the variant are compared.
        unsafe {
            self.combining(routine, operation, 0, op, |team, op| team.scan(routine, to, from, count, op, inclusive))
        }
    }
}

#[inline]
#[track_caller]
fn require_same_len<T>(source: &[T], dest: &[T]) {
    assert!(source.len() == dest.len(), "{} elements do not fill a slice of {}", source.len(), dest.len());
}

/// Lends `call` the core's form of an operator: a vectorised loop around it. A panic in it ends the job on the spot, as
/// unwinding would free working space that other members still use.
#[inline(always)]
pub(crate) fn with_operator<T: Pod, R>(
    routine: Routine,
    op: impl Fn(T, T) -> T,
    call: impl FnOnce(Operator) -> R,
) -> R {
    const { assert!(size_of::<T>() <= LARGEST_ELEMENT, "an element of a reduction is at most 8 KiB") };
    // SAFETY: the core calls it as `Operator::new` says, which is what `combine` needs.
    let each = |out: *mut u8, a: *const u8, b: *const u8, count| unsafe {
        let (out, a, b) = (out.cast::<T>(), a.cast::<T>(), b.cast::<T>());
        without_unwinding(routine, || match count {
            1 => out.write_unaligned(op(a.read_unaligned(), b.read_unaligned())),
            _ => combine(out, a, b, count, &op),
        })
    };
    call(Operator::new(size_of::<T>(), &each))
}
