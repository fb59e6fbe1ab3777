//! Choosing the dimensions that a program has left open.

use super::{BadGrid, one_each};
use crate::data::pattern::MAX_DIMS;
use crate::topology::grid::{cheapest_factors, ratio};

/// Replaces the zeros of `dims` so that the grid has `pes` PEs and is as near to a cube as it can be. With the
/// `extents` of an array, the grid divides them, and it is each PE's part that has the least surface.
pub fn pick_dims(pes: usize, dims: &[usize], extents: Option<&[usize]>) -> Result<Vec<usize>, BadGrid> {
    if !(1..=MAX_DIMS).contains(&dims.len()) {
        return Err(BadGrid::Rank(dims.len()));
    }
    let allowed = |d: usize, factor: usize| dims[d] == 0 || dims[d] == factor;
    let cube = i32::try_from(pes)
        .ok()
        .and_then(|_| {
            cheapest_factors(pes, dims.len(), |d, factor| allowed(d, factor).then(|| (factor as u128).pow(2)))
        })
        .ok_or_else(|| BadGrid::DoesNotFit { dims: dims.to_vec(), pes })?;
    let Some(extents) = extents else { return Ok(cube) };
    one_each(extents.len(), dims.len())?;
    let surface = |d: usize, factor: usize| {
        (allowed(d, factor) && extents[d] != 0 && extents[d].is_multiple_of(factor)).then(|| ratio(factor, extents[d]))
    };
    cheapest_factors(pes, dims.len(), surface).ok_or_else(|| BadGrid::Indivisible {
        dims: dims.to_vec(),
        pes,
        extents: extents.to_vec(),
    })
}

#[cfg(all(test, not(loom)))]
#[test]
fn dimensions_are_balanced_for_any_prime_factors() {
    assert_eq!(pick_dims(72, &[0, 0], None), Ok(vec![9, 8]));
    assert_eq!(pick_dims(2 * 3 * 5 * 7 * 11, &[0, 0, 0], None), Ok(vec![15, 14, 11]));
    assert_eq!(pick_dims(24, &[0, 1, 0, 2], None), Ok(vec![4, 1, 3, 2]));
    assert_eq!(pick_dims(1 << 20, &[0; 16], None).unwrap()[3..5], [4, 2]);
    assert_eq!(pick_dims(12, &[0, 0, 0], Some(&[8, 9, 64])), Ok(vec![1, 3, 4]));
    assert!(matches!(pick_dims(0, &[0], None), Err(BadGrid::DoesNotFit { .. })));
    assert!(matches!(pick_dims(7, &[0, 0], Some(&[8, 8])), Err(BadGrid::Indivisible { .. })));
}
