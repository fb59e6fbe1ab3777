//! What generic and threaded programs need of the crate's types.

use std::fmt::Debug;

use shmem::op::{Arithmetic, sum};
use shmem::{Context, Error, Face, Float, Frozen, Grid, Halo, Integer, Lock, Pool, Sym, Team};

use crate::everywhere;

#[test]
fn a_thread_can_take_a_halo() {
    fn crosses_threads<T: Send + Sync + Debug>() {}
    crosses_threads::<(Team, Sym<u8>, Frozen<u8>, Pool<u8>, Grid<2>, Halo<u8>, Lock, Context, Error)>();
    everywhere(|world| {
        let (me, (next, previous)) = (world.me(), crate::neighbours(world));
        let mut grid = world.grid([0], [true])?;
        let mut halo = grid.halo(vec![me; 3], &Face::sides([3], 1))?;
        let exchange = move || {
            halo.exchange();
            halo
        };
        let halo = std::thread::scope(|threads| threads.spawn(exchange).join().unwrap());
        assert_eq!(halo[..], [previous, me, next], "{halo:?} of {grid:?}");
        Ok(())
    });
}

#[test]
fn every_bound_has_a_name() {
    fn total<T: Float>(team: &mut Team, term: T) -> T {
        team.exact_sum(&[term])
    }
    fn count<T: Integer + Arithmetic>(team: &mut Team, one: T) -> Result<[T; 2], Error> {
        let expected = team.reduce_value(one, sum);
        let counted = team.atomics(1)?.scoped(team, |counter, team| {
            (0..team.size()).for_each(|pe| counter.at(pe).add(0, one));
            counter.wait_until(0, |count| count >= expected)
        });
        Ok([expected, counted])
    }
    everywhere(|world| {
        assert_eq!(total(world, 0.5f32), world.size() as f32 / 2.0);
        assert_eq!(count(world, 1usize)?, [world.size(); 2]);
        Ok(())
    });
}

#[test]
fn a_scoped_array_is_freed_when_its_closure_gives_up() {
    everywhere(|world| {
        let mut address = || world.array::<u8>(64).unwrap().scoped(world, |array, _| Err::<(), _>(array.as_ptr()));
        assert_eq!(address(), address());
        Ok(())
    });
}
