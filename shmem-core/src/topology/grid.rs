//! The arithmetic of grids: their dimensions, and the blocks that hosts hold.

use std::collections::BTreeMap;

use crate::data::pattern::MAX_DIMS;

pub fn coords(mut rank: usize, dims: &[usize]) -> [usize; MAX_DIMS] {
    let mut coords = [0; MAX_DIMS];
    for (coord, len) in coords.iter_mut().zip(dims).rev() {
        (rank, *coord) = (rank / len, rank % len);
    }
    coords
}

pub fn rank(coords: impl IntoIterator<Item = usize>, dims: &[usize]) -> usize {
    coords.into_iter().zip(dims).fold(0, |rank, (coord, len)| rank * len + coord)
}

fn divisors(number: usize) -> Vec<usize> {
    let small = (1..=number.isqrt()).filter(|&divisor| number.is_multiple_of(divisor));
    let mut all: Vec<usize> = small.flat_map(|divisor| [divisor, number / divisor]).collect();
    all.sort_unstable();
    all.dedup();
    all
}

/// The `rank` factors of `product` with the least sum of `cost(dimension, factor)`, where `None` forbids one. Of equal
/// choices it takes that with the larger factors first.
pub fn cheapest_factors(
    product: usize,
    rank: usize,
    cost: impl Fn(usize, usize) -> Option<u128>,
) -> Option<Vec<usize>> {
    let divisors = divisors(product);
    // For each product, the best factors of the dimensions from `dimension` on.
    let mut best = BTreeMap::from([(1, (0, Vec::new()))]);
    for dimension in (0..rank).rev() {
        let extend = |product: usize| {
            let factors = divisors.iter().rev().filter(|&&factor| product.is_multiple_of(factor));
            let choices = factors.filter_map(|&factor| {
                let (rest_cost, rest) = best.get(&(product / factor))?;
                Some((cost(dimension, factor)? + rest_cost, factor, rest))
            });
            let (cost, factor, rest) = choices.min_by_key(|&(cost, ..)| cost)?;
            Some((product, (cost, [&[factor], &rest[..]].concat())))
        };
        best = divisors.iter().copied().filter_map(extend).collect();
    }
    best.remove(&product).map(|(_, factors)| factors)
}

/// `numerator / denominator` in fixed point, so that every PE ranks the choices alike.
pub fn ratio(numerator: usize, denominator: usize) -> u128 {
    numerator as u128 * (u128::from(u64::MAX) / denominator as u128)
}

/// For each rank of the grid, its position when the grid is counted block by block.
pub fn positions(dims: &[usize], block: &[usize]) -> impl Iterator<Item = usize> {
    let blocks: Vec<usize> = dims.iter().zip(block).map(|(len, block)| len / block).collect();
    let volume: usize = block.iter().product();
    (0..dims.iter().product()).map(move |pe| {
        let parts = coords(pe, dims).into_iter().zip(block);
        rank(parts.clone().map(|(coord, len)| coord / len), &blocks) * volume
            + rank(parts.map(|(coord, len)| coord % len), block)
    })
}

/// The block that parts the fewest neighbours, for hosts with these numbers of PEs. Equal hosts hold one block each.
pub fn best_block(dims: &[usize], periodic: &[bool], hosts: &[usize]) -> Vec<usize> {
    let of_volume = |volume: usize| {
        let parted = |d: usize, len: usize| {
            let blocks = dims[d] / len;
            let cuts = if periodic[d] && blocks > 1 { blocks } else { blocks.saturating_sub(1) };
            dims[d].is_multiple_of(len).then(|| ratio(cuts, dims[d]))
        };
        cheapest_factors(volume, dims.len(), parted).expect("a divisor of a product splits over its factors")
    };
    let largest = hosts.iter().copied().max().unwrap_or(1);
    if hosts.iter().all(|&pes| pes == largest) {
        return of_volume(largest);
    }
    let volumes = divisors(dims.iter().product()).into_iter().filter(|&volume| volume <= largest);
    volumes.map(of_volume).min_by_key(|block| parted_pairs(dims, periodic, hosts, block)).expect("1 is a divisor")
}

/// How many pairs of neighbours are on different hosts.
fn parted_pairs(dims: &[usize], periodic: &[bool], hosts: &[usize], block: &[usize]) -> usize {
    let host_at: Vec<usize> =
        hosts.iter().enumerate().flat_map(|(host, &pes)| std::iter::repeat_n(host, pes)).collect();
    let host_of: Vec<usize> = positions(dims, block).map(|position| host_at[position]).collect();
    let parted_along = |d: usize| {
        let step: usize = dims[d + 1..].iter().product();
        let next = |pe: usize| match pe / step % dims[d] + 1 < dims[d] {
            true => pe + step,
            false if periodic[d] => pe - step * (dims[d] - 1),
            false => pe,
        };
        (0..host_of.len()).filter(|&pe| host_of[pe] != host_of[next(pe)]).count()
    };
    (0..dims.len()).map(parted_along).sum()
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn hosts_hold_compact_blocks() {
        assert_eq!(best_block(&[12, 12], &[true; 2], &[9; 16]), [3, 3]);
        assert_eq!(best_block(&[10, 6, 14], &[false; 3], &[105; 8]), [5, 3, 7]);
        let uneven = [16, 16, 16, 8, 8];
        let block = best_block(&[8, 8], &[false; 2], &uneven);
        assert_eq!(parted_pairs(&[8, 8], &[false; 2], &uneven, &block), 20);
        let mut seen: Vec<usize> = positions(&[6, 4, 5], &[3, 2, 5]).collect();
        seen.sort_unstable();
        assert!(seen.into_iter().eq(0..120));
    }
}
