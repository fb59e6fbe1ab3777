//! Cartesian grids and their halos.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use shmem_core::array::MAX_DIMS;
use shmem_core::grid::{self, BadGrid, Face, Grid, Halo};
use shmem_core::{Routine, fail};

use crate::arguments::{array, dimensions, require, status, store};
use crate::shmem_team_t;

pub type shmemx_grid_t = Option<NonNull<Grid>>;
pub type shmemx_halo_t = Option<NonNull<Halo>>;

#[repr(C)]
pub struct shmemx_face_t {
    pub(crate) shift: [c_int; MAX_DIMS],
    pub(crate) dest: *mut c_void,
    pub(crate) source: *const c_void,
    pub(crate) size: usize,
    pub(crate) ndims: c_int,
    pub(crate) counts: [usize; MAX_DIMS],
    pub(crate) dst: [isize; MAX_DIMS],
    pub(crate) sst: [isize; MAX_DIMS],
}

unsafe fn grid_of<'a>(r: Routine, grid: shmemx_grid_t) -> &'a Grid {
    grid.unwrap_or_else(|| fail(r, "the grid is SHMEMX_GRID_INVALID; check the result of its creation")).as_ref()
}

unsafe fn halo_of<'a>(r: Routine, halo: shmemx_halo_t) -> &'a mut Halo {
    halo.unwrap_or_else(|| fail(r, "the halo is SHMEMX_HALO_INVALID; check the result of its creation")).as_mut()
}

unsafe fn lengths(r: Routine, name: &str, first: *const c_int, count: usize) -> Vec<usize> {
    let length = |&value: &c_int| {
        usize::try_from(value)
            .unwrap_or_else(|_| fail(r, format_args!("{name} holds {value}; a length cannot be negative")))
    };
    array(r, name, first, count).iter().map(length).collect()
}

unsafe fn store_lengths(r: Routine, name: &str, first: *mut c_int, lengths: &[usize]) {
    require(r, name, first);
    lengths.iter().enumerate().for_each(|(i, &length)| first.add(i).write(length as c_int));
}

fn widened(values: &[c_int]) -> Vec<isize> {
    values.iter().map(|&value| value as isize).collect()
}

/// Stores the handle of what was made, or an invalid one, and returns the routine's status.
unsafe fn hand_out<T>(r: Routine, name: &str, handle: *mut Option<NonNull<T>>, made: Result<T, BadGrid>) -> c_int {
    let made = made.map(|made| NonNull::from(Box::leak(Box::new(made))));
    store(r, name, handle, made.as_ref().ok().copied());
    status(r, made)
}

/// Replaces the zeros of `dims` so that their product is `npes`, as evenly as it can. Unless `extents` is NULL, the
/// grid divides an array of those extents into parts with the least surface.
///
/// C: `shmemx_grid_pick_dims`
pub unsafe fn pick_dims(r: Routine, npes: c_int, ndims: c_int, extents: *const usize, dims: *mut c_int) -> c_int {
    let (npes, ndims) = (lengths(r, "npes", &npes, 1)[0], dimensions(r, ndims));
    let extents = (!extents.is_null()).then(|| array(r, "extents", extents, ndims));
    let picked = grid::pick_dims(npes, &lengths(r, "dims", dims, ndims), extents);
    status(r, picked.map(|picked| store_lengths(r, "dims", dims, &picked)))
}

/// Arranges a team's PEs as a grid. Zeros in `dims` are picked. `periodic` may be NULL for no periodic dimension. PEs
/// fill blocks of `block` host by host; with NULL each host holds a compact block.
///
/// C: `shmemx_grid_create`
pub unsafe fn create(
    r: Routine,
    parent: shmem_team_t,
    ndims: c_int,
    dims: *const c_int,
    periodic: *const c_int,
    block: *const c_int,
    grid: *mut shmemx_grid_t,
) -> c_int {
    let ndims = dimensions(r, ndims);
    let periodic: Vec<bool> = (0..ndims).map(|d| !periodic.is_null() && *periodic.add(d) != 0).collect();
    let (dims, block) =
        (lengths(r, "dims", dims, ndims), (!block.is_null()).then(|| lengths(r, "block", block, ndims)));
    hand_out(r, "grid", grid, Grid::create(parent.guard(r), &dims, &periodic, block.as_deref()))
}

/// Cuts a grid into grids of `dims`, and gives the caller's.
///
/// C: `shmemx_grid_split`
pub unsafe fn split(r: Routine, grid: shmemx_grid_t, dims: *const c_int, subgrid: *mut shmemx_grid_t) -> c_int {
    let grid = grid_of(r, grid);
    hand_out(r, "subgrid", subgrid, grid.split(grid.team().guard(r), &lengths(r, "dims", dims, grid.dims().len())))
}

/// Frees a grid and its team. SHMEMX_GRID_INVALID is ignored.
///
/// C: `shmemx_grid_destroy`
/// Skipped at exit.
pub unsafe fn destroy(r: Routine, grid: shmemx_grid_t) {
    grid.inspect(|grid| Box::from_raw(grid.as_ptr()).destroy(r));
}

/// Returns the team of a grid's PEs, in which the last coordinate varies fastest. It belongs to the grid, and the grid's
/// other routines number PEs by it.
///
/// C: `shmemx_grid_team`
pub unsafe fn team(r: Routine, grid: shmemx_grid_t) -> shmem_team_t {
    shmem_team_t::new(r, grid_of(r, grid).team().into())
}

/// Returns the number of dimensions, and fills each array that is not NULL.
///
/// C: `shmemx_grid_dims`
pub unsafe fn dims(r: Routine, grid: shmemx_grid_t, dims: *mut c_int, periodic: *mut c_int) -> c_int {
    let grid = grid_of(r, grid);
    let flags: Vec<usize> = grid.periodic().iter().map(|&flag| flag.into()).collect();
    for (first, values) in [(dims, grid.dims()), (periodic, &flags)].into_iter().filter(|(first, _)| !first.is_null()) {
        store_lengths(r, "dims", first, values);
    }
    flags.len() as c_int
}

/// Gives the coordinates of a PE. Returns nonzero if the grid has no such PE.
///
/// C: `shmemx_grid_coords`
pub unsafe fn coords(r: Routine, grid: shmemx_grid_t, pe: c_int, coords: *mut c_int) -> c_int {
    grid_of(r, grid).coords(pe).map(|found| store_lengths(r, "coords", coords, &found)).is_none().into()
}

/// The PE at `coords`, or -1 beyond an edge that is not periodic.
///
/// C: `shmemx_grid_pe`
pub unsafe fn pe(r: Routine, grid: shmemx_grid_t, coords: *const c_int) -> c_int {
    let grid = grid_of(r, grid);
    grid.pe_at(&widened(array(r, "coords", coords, grid.dims().len()))).unwrap_or(-1)
}

/// The PE at the caller's coordinates plus `shift`, or -1.
///
/// C: `shmemx_grid_neighbor`
pub unsafe fn neighbor(r: Routine, grid: shmemx_grid_t, shift: *const c_int) -> c_int {
    let grid = grid_of(r, grid);
    grid.neighbour(&widened(array(r, "shift", shift, grid.dims().len()))).unwrap_or(-1)
}

/// Prepares an exchange of faces between the neighbours of a grid. It is collective on the grid. Every PE lists faces with
/// the same shifts, in the same order. Returns 0 on success.
///
/// C: `shmemx_halo_create`
pub unsafe fn halo_create(
    r: Routine,
    grid: shmemx_grid_t,
    faces: *const shmemx_face_t,
    nfaces: usize,
    halo: *mut shmemx_halo_t,
) -> c_int {
    let (grid, faces) = (grid_of(r, grid), array(r, "faces", faces, nfaces));
    let shifts: Vec<_> = faces.iter().map(|face| widened(&face.shift[..grid.dims().len()])).collect();
    let faces = faces.iter().zip(&shifts).map(|(face, shift)| {
        let ndims = dimensions(r, face.ndims);
        Face {
            shift,
            dest: face.dest.cast(),
            source: face.source.cast(),
            size: face.size,
            counts: &face.counts[..ndims],
            dest_strides: &face.dst[..ndims],
            source_strides: &face.sst[..ndims],
        }
    });
    hand_out(r, "halo", halo, Halo::create(grid.team().guard(r), grid, &faces.collect::<Vec<_>>()))
}

/// Sends the faces. Their sources may be changed on return.
///
/// C: `shmemx_halo_start`
pub unsafe fn halo_start(r: Routine, halo: shmemx_halo_t) {
    halo_of(r, halo).start(r);
}

/// Returns 1 once every face has been received.
///
/// C: `shmemx_halo_test`
pub unsafe fn halo_test(r: Routine, halo: shmemx_halo_t) -> c_int {
    halo_of(r, halo).test(r).into()
}

/// Waits until every face of the exchange has been received.
///
/// C: `shmemx_halo_wait`
pub unsafe fn halo_wait(r: Routine, halo: shmemx_halo_t) {
    halo_of(r, halo).wait(r);
}

/// Frees a halo. It waits until the neighbours destroy it too.
///
/// C: `shmemx_halo_destroy`
/// Skipped at exit.
pub unsafe fn halo_destroy(r: Routine, halo: shmemx_halo_t) {
    halo.inspect(|halo| Box::from_raw(halo.as_ptr()).destroy(r));
}
