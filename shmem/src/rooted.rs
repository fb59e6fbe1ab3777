//! Gathers to a root, scatters from one, and votes.

use bytemuck::Pod;
use shmem_core::{Dst, Element, Routine, Signature, Src};

use crate::mode::Plain;
use crate::team::no_such_pe;
use crate::{Team, op};

/// # Roots and votes
/// These are collective.
///
/// ```
/// shmem::testing::run(3, |world| {
///     let (me, mut mine) = (world.me(), [0; 2]);
///     world.scatter(0, if me == 0 { &[1, 2, 3, 4, 5, 6] } else { &[] }, &mut mine);
///     let products = world.gather(2, &[mine[0] * mine[1]]);
///     assert_eq!(products, (me == 2).then(|| vec![2, 12, 30]));
///     assert!(world.any(me == 1) && !world.all(me == 1));
///     Ok(())
/// });
/// ```
impl Team<'_> {
    /// Returns every member's `source` on `root`, joined in the members' order, and `None` on the others. The slices are
    /// equally long.
    ///
    /// # Panics
    /// If `root` is not a member.
    #[track_caller]
    pub fn gather<T: Pod>(&mut self, root: usize, source: &[T]) -> Option<Vec<T>> {
        let mut all = self.is_root(root).then(|| vec![T::zeroed(); source.len().saturating_mul(self.size())]);
        let (dest, source) = (all.as_mut().map_or(Dst::EMPTY, |all| Dst::of(all)), Src::of(source));
        // SAFETY: the length and the root are compared.
        unsafe {
            self.checked::<T, Plain, _>(Routine(&"Team::gather"), Signature::gather(source.len()), root, |team| {
                team.gather_to(Element::NONE, dest, source, root as i32)
            })
        }
        all
    }

    /// Cuts the root's `source` into a block for each member, and fills `dest` with this PE's. The others' `source` is not
    /// read, and may be empty.
    ///
    /// # Panics
    /// If `root` is not a member, or its `source` is not [`size`](Self::size) times as long as `dest`.
    #[track_caller]
    pub fn scatter<T: Pod>(&mut self, root: usize, source: &[T], dest: &mut [T]) {
        let (have, each, pes) = (source.len(), dest.len(), self.size());
        assert!(
            !self.is_root(root) || each.checked_mul(pes) == Some(have),
            "a slice of {have} does not hold {each} elements for each of {pes} PEs"
        );
        let (dest, source) = (Dst::of(dest), Src::of(source));
        // SAFETY: the length and the root are compared.
        unsafe {
            self.checked::<T, Plain, _>(Routine(&"Team::scatter"), Signature::scatter(dest.len()), root, |team| {
                team.scatter_from(Element::NONE, dest, source, root as i32)
            })
        }
    }

    /// Whether `condition` holds on every member.
    #[track_caller]
    pub fn all(&mut self, condition: bool) -> bool {
        self.combine_conditions(Routine(&"Team::all"), condition, op::and)
    }

    /// Whether `condition` holds on some member.
    #[track_caller]
    pub fn any(&mut self, condition: bool) -> bool {
        self.combine_conditions(Routine(&"Team::any"), condition, op::or)
    }

    #[track_caller]
    fn combine_conditions(&mut self, routine: Routine, condition: bool, op: impl Fn(u8, u8) -> u8) -> bool {
        let mut votes = [u8::from(condition)];
        let buffer = Dst::of(&mut votes);
        // SAFETY: the length and the element's size are compared.
        unsafe {
            self.combining(routine, Signature::reduce(1), 0, op, |team, op| team.reduce(buffer, buffer.src(), op))
        };
        votes != [0]
    }

    #[track_caller]
    fn is_root(&self, root: usize) -> bool {
        if root >= self.size() {
            no_such_pe(root, self.size());
        }
        root == self.me()
    }
}
