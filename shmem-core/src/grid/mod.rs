//! Cartesian grids of PEs, and persistent halo exchanges on them.
//!
//! The methods that make a grid or a halo are collective. They compare their arguments, and fail on every member or on
//! none.

mod buffers;
mod dimensions;
#[expect(unsafe_code)]
mod halo;
#[expect(unsafe_code)]
mod link;

use std::sync::Arc;

pub use self::dimensions::pick_dims;
pub(crate) use self::halo::Halos;
pub use self::halo::{Face, Halo};
use crate::data::pattern::{BadShape, MAX_DIMS};
use crate::topology::grid as layout;
use crate::{BadList, CollectiveGuard, Routine, Signature, Team};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadGrid {
    #[error("a grid cannot have {0} dimensions: use 1 to {MAX_DIMS}")]
    Rank(usize),
    #[error("{given} values were given for {rank} dimensions: give one for each")]
    Ragged { given: usize, rank: usize },
    #[error("a grid of {dims:?} does not fit {pes} PEs: the product must be {pes}, and 0 leaves a dimension open")]
    DoesNotFit { dims: Vec<usize>, pes: usize },
    #[error("no grid of {pes} PEs that matches {dims:?} divides the extents {extents:?}: change one of the three")]
    Indivisible { dims: Vec<usize>, pes: usize, extents: Vec<usize> },
    #[error("blocks of {block:?} do not tile a grid of {dims:?}: each length must divide the grid's")]
    Block { block: Vec<usize>, dims: Vec<usize> },
    #[error("face {0}: {1}")]
    Face(usize, BadShape),
    #[error("face {0} has a null buffer: give a source wherever it is sent, and a destination wherever it is received")]
    NoBuffer(usize),
    #[error("face {face} has another shape here than on PE {pe}, which sends it: give both the same size and counts")]
    ShapesDisagree { face: usize, pe: usize },
    #[error("the PEs gave different {0}: give the same on every PE")]
    Disagreement(&'static str),
    #[error("the arguments of PE {0} were refused: see its error")]
    Elsewhere(usize),
    #[error(transparent)]
    Team(#[from] BadList),
}

/// Its PEs are numbered as in a C array: the last coordinate varies fastest.
pub struct Grid {
    team: Arc<Team>,
    dims: Vec<usize>,
    periodic: Vec<bool>,
}

impl Grid {
    /// Arranges all of `parent`. Dimensions that are 0 are picked. The PEs fill blocks host by host: those of `block`,
    /// or else ones that keep the most neighbours on one host.
    pub fn create(
        parent: CollectiveGuard,
        dims: &[usize],
        periodic: &[bool],
        block: Option<&[usize]>,
    ) -> Result<Self, BadGrid> {
        let checked = pick_dims(parent.members.len(), dims, None).and_then(|dims| {
            one_each(periodic.len(), dims.len())?;
            block.map_or(Ok(()), |block| tiles(block, &dims))?;
            Ok(dims)
        });
        let arguments = format!("{dims:?} {periodic:?} {block:?}");
        let dims = agree(parent, checked, "grids", &arguments)?;
        let hosts = &parent.hosts;
        let sizes: Vec<usize> = (0..hosts.count()).map(|host| hosts.positions(host).len()).collect();
        let block = block.map_or_else(|| layout::best_block(&dims, periodic, &sizes), <[usize]>::to_vec);
        let ranks = layout::positions(&dims, &block).map(|position| hosts.ranks[position] as usize);
        Self::of(parent, ranks, &dims, periodic)
    }

    fn of(
        parent: CollectiveGuard,
        ranks: impl Iterator<Item = usize>,
        dims: &[usize],
        periodic: &[bool],
    ) -> Result<Self, BadGrid> {
        let ranks: Vec<i32> = ranks.map(|rank| rank as i32).collect();
        let team = parent.create_from_list(&ranks)?.expect("the caller is a member");
        Ok(Self { team, dims: dims.to_vec(), periodic: periodic.to_vec() })
    }

    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    pub fn periodic(&self) -> &[bool] {
        &self.periodic
    }

    /// `None` if the grid has no such PE.
    pub fn coords(&self, pe: i32) -> Option<Vec<usize>> {
        self.team().world_pe(pe)?;
        Some(layout::coords(pe as usize, &self.dims)[..self.dims.len()].to_vec())
    }

    /// The PE at one coordinate for each dimension. Periodic ones wrap around, and beyond another's edge is nobody.
    pub fn pe_at(&self, coords: &[isize]) -> Option<i32> {
        self.pe_from(0, coords, 1)
    }

    /// As `pe_at`, counted from the caller's coordinates.
    pub fn neighbour(&self, shift: &[isize]) -> Option<i32> {
        self.pe_from(self.team().rank, shift, 1)
    }

    fn pe_from(&self, origin: usize, shift: &[isize], sign: i128) -> Option<i32> {
        one_each(shift.len(), self.dims.len()).ok()?;
        let mut coords = layout::coords(origin, &self.dims);
        for (d, &shift) in shift.iter().enumerate() {
            let (moved, len) = (coords[d] as i128 + sign * shift as i128, self.dims[d] as i128);
            coords[d] = (self.periodic[d] || (0..len).contains(&moved)).then(|| moved.rem_euclid(len) as usize)?;
        }
        Some(layout::rank(coords, &self.dims) as i32)
    }

    /// Cuts the grid into grids of `dims`, and returns the caller's. They are periodic where this one is.
    pub fn split(&self, team: CollectiveGuard, dims: &[usize]) -> Result<Self, BadGrid> {
        assert!(std::ptr::eq(&*team, self.team()), "the guard is of the grid's team");
        agree(team, tiles(dims, &self.dims), "sub-grids", &format!("{dims:?}"))?;
        let mine = layout::coords(self.team().rank, &self.dims);
        let ranks = (0..dims.iter().product()).map(|rank| {
            let within = layout::coords(rank, dims);
            layout::rank((0..dims.len()).map(|d| mine[d] / dims[d] * dims[d] + within[d]), &self.dims)
        });
        Self::of(team, ranks, dims, &self.periodic)
    }

    /// Frees the grid and its team, and waits for nobody. Its halos and sub-grids live on.
    pub fn destroy(self, routine: Routine) {
        self.team.runtime.teams.destroy(routine, Arc::as_ptr(&self.team));
    }

    /// The grid's PEs, in its order.
    pub fn team(&self) -> &Team {
        &self.team
    }
}

fn one_each(given: usize, rank: usize) -> Result<(), BadGrid> {
    if given == rank { Ok(()) } else { Err(BadGrid::Ragged { given, rank }) }
}

fn tiles(block: &[usize], dims: &[usize]) -> Result<(), BadGrid> {
    one_each(block.len(), dims.len())?;
    let divides = block.iter().zip(dims).all(|(&block, &len)| len.is_multiple_of(block));
    if divides { Ok(()) } else { Err(BadGrid::Block { block: block.to_vec(), dims: dims.to_vec() }) }
}

/// Gives `own` back if every member's is `Ok` and all have the same `arguments`, which are called `name`.
fn agree<T>(team: CollectiveGuard, own: Result<T, BadGrid>, name: &'static str, arguments: &str) -> Result<T, BadGrid> {
    let refusal = if own.is_ok() { 0 } else { team.runtime.placement.me as u64 + 1 };
    let ([refusal], comparison) = team.vote_and_compare(Signature::create_grid(0), [refusal], arguments);
    let own = own?;
    match refusal {
        0 => comparison.map(|()| own).map_err(|_| BadGrid::Disagreement(name)),
        _ => Err(BadGrid::Elsewhere(refusal as usize - 1)),
    }
}
