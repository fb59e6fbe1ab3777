//! Heat spreads from one cell of a torus that is cut into a tile for each PE. The result does not depend on the cut.

#![forbid(unsafe_code)]

use shmem::{Face, op};

/// The side of the torus, which the sides of most small grids divide.
const SIDE: usize = 120;
const STEPS: usize = 50;

pub fn main() {
    shmem::run(|world| {
        let mut grid = world.grid([0, 0], [true, true])?;
        if grid.dims().iter().any(|&pes| !SIDE.is_multiple_of(pes)) {
            return Err(format!("a grid of {:?} PEs does not divide a side of {SIDE}", grid.dims()).into());
        }
        let [rows, columns] = grid.dims().map(|pes| SIDE / pes + 2);
        let faces = Face::sides([rows, columns], 1);
        let mut old = grid.halo(vec![0.0f64; rows * columns], &faces)?;
        let mut new = grid.halo(old.to_vec(), &faces)?;
        if grid.coords() == [0, 0] {
            old[columns + 1] = 1000.0;
        }

        let inside = || (1..rows - 1).flat_map(|row| row * columns + 1..(row + 1) * columns - 1);
        for _ in 0..STEPS {
            old.exchange();
            for i in inside() {
                new[i] = (4.0 * old[i] + old[i - 1] + old[i + 1] + old[i - columns] + old[i + columns]) / 8.0;
            }
            std::mem::swap(&mut old, &mut new);
        }

        let cells: Vec<f64> = inside().map(|i| old[i]).collect();
        let heat = world.exact_sum(&cells);
        let hottest = world.reduce_value(cells.into_iter().fold(0.0, f64::max), op::max);
        if world.me() == 0 {
            println!("heat {heat:.3}, hottest cell {hottest:.6}");
        }
        Ok(())
    });
}
