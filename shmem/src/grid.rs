//! Cartesian grids of PEs.

use shmem_core::grid::{self, BadGrid};
use shmem_core::{CollectiveGuard, Routine, Signature};

use crate::mode::Plain;
use crate::{Error, Team};

/// A team's members on a grid of `N` dimensions, placed so that most neighbours share a host.
///
/// The grid has a team of its own, in which the last coordinate varies fastest.
///
/// ```
/// shmem::testing::run(6, |world| {
///     let grid = world.grid([0, 0], [true, false])?;
///     assert_eq!(grid.dims(), [3, 2]);
///     let [row, column] = grid.coords();
///     assert_eq!(grid.neighbour([1, 0]), Some((row + 1) % 3 * 2 + column));
///     assert_eq!(grid.neighbour([0, 2]), None);
///     Ok(())
/// });
/// ```
pub struct Grid<'job, const N: usize> {
    core: grid::Grid,
    team: Team<'job>,
}

impl<'job> Team<'job> {
    /// Arranges all members on a grid. A dimension of 0 is chosen, as evenly as can be. Collective.
    pub fn grid<const N: usize>(&mut self, dims: [usize; N], periodic: [bool; N]) -> Result<Grid<'job, N>, Error> {
        self.arrange(dims, periodic, None)
    }

    /// As [`grid`](Self::grid), with the shape of the blocks that the PEs fill host by host. They must tile the grid.
    pub fn grid_of_blocks<const N: usize>(
        &mut self,
        dims: [usize; N],
        periodic: [bool; N],
        block: [usize; N],
    ) -> Result<Grid<'job, N>, Error> {
        self.arrange(dims, periodic, Some(&block))
    }

    /// Chooses the dimensions that are 0, so that the grid divides an array of `extents` into parts of the least
    /// surface. Not collective.
    pub fn grid_dims_for<const N: usize>(&self, dims: [usize; N], extents: [usize; N]) -> Result<[usize; N], Error> {
        let dims = grid::pick_dims(self.size(), &dims, Some(&extents)).map_err(Error::of_grid)?;
        Ok(std::array::from_fn(|d| dims[d]))
    }

    #[track_caller]
    fn arrange<const N: usize>(
        &mut self,
        dims: [usize; N],
        periodic: [bool; N],
        block: Option<&[usize]>,
    ) -> Result<Grid<'job, N>, Error> {
        let routine = Routine(&"Team::grid");
        // SAFETY: the core compares the arguments, and has then just made the grid.
        unsafe {
            Grid::adopt(self.checked::<u64, Plain, _>(routine, Signature::create_grid(0), 0, |team| {
                grid::Grid::create(team, &dims, &periodic, block)
            }))
        }
    }
}

impl<'job, const N: usize> Grid<'job, N> {
    /// # Safety
    /// The grid is new.
    unsafe fn adopt(core: Result<grid::Grid, BadGrid>) -> Result<Self, Error> {
        let core = core.map_err(Error::of_grid)?;
        // SAFETY: so is its team. We never destroy the core's grid, which does nothing but destroy that.
        let mut team = unsafe { Team::adopt(core.team()) };
        team.dependents += 1;
        Ok(Self { core, team })
    }

    /// The grid's team.
    pub fn team(&mut self) -> &mut Team<'job> {
        &mut self.team
    }

    /// The number of PEs along each dimension.
    pub fn dims(&self) -> [usize; N] {
        std::array::from_fn(|d| self.core.dims()[d])
    }

    /// Whether each dimension wraps around.
    pub fn periodic(&self) -> [bool; N] {
        std::array::from_fn(|d| self.core.periodic()[d])
    }

    /// This PE's coordinates.
    pub fn coords(&self) -> [usize; N] {
        self.coords_of(self.core.team().my_pe() as usize).expect("this PE is on the grid")
    }

    /// The coordinates of a member of the grid's team, if there is one.
    pub fn coords_of(&self, pe: usize) -> Option<[usize; N]> {
        self.core.coords(pe.try_into().ok()?)?.try_into().ok()
    }

    /// The member at some coordinates. Periodic ones wrap around, and beyond the edge of another is nobody.
    pub fn pe_at(&self, coords: [isize; N]) -> Option<usize> {
        self.core.pe_at(&coords).map(|pe| pe as usize)
    }

    /// As [`pe_at`](Self::pe_at), counted from this PE's coordinates.
    pub fn neighbour(&self, shift: [isize; N]) -> Option<usize> {
        self.core.neighbour(&shift).map(|pe| pe as usize)
    }

    /// Cuts the grid into grids of `dims`, such as its rows, and returns this PE's. Collective.
    #[track_caller]
    pub fn split(&mut self, dims: [usize; N]) -> Result<Self, Error> {
        let routine = Routine(&"Grid::split");
        // SAFETY: the core compares the arguments, and has then just made the grid.
        unsafe {
            Self::adopt(
                self.checked::<u64, _>(routine, Signature::create_grid(0), |team, grid| grid.split(team, &dims)),
            )
        }
    }

    /// As [`Team::checked`], on the grid's team.
    ///
    /// # Safety
    /// As there.
    #[track_caller]
    pub(crate) unsafe fn checked<T: bytemuck::Pod, R>(
        &mut self,
        routine: Routine,
        operation: Signature,
        calls: impl FnOnce(CollectiveGuard, &grid::Grid) -> R,
    ) -> R {
        assert!(self.has_its_team(), "the grid's team was swapped for another");
        // SAFETY: the caller's promise. The argument sets these calls apart from `Team::grid`.
        unsafe { self.team.checked::<T, Plain, R>(routine, operation, 1, |team| calls(team, &self.core)) }
    }

    fn has_its_team(&self) -> bool {
        std::ptr::eq(self.team.core(), self.core.team())
    }
}

impl<const N: usize> Drop for Grid<'_, N> {
    fn drop(&mut self) {
        self.team.dependents -= usize::from(self.has_its_team());
    }
}

impl<const N: usize> std::fmt::Debug for Grid<'_, N> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Grid")
            .field("dims", &self.dims())
            .field("periodic", &self.periodic())
            .field("coords", &self.coords())
            .finish()
    }
}
