//! Collectives, locks and allocation. As in C, results alternate between the halves of a symmetric buffer.

use shmem::bytemuck::cast_slice_mut;
use shmem::{Team, op};

use crate::{Arrays, TABLE, holds_pattern, timed, timed_together};

fn half<T>(dest: &mut [T], round: usize, count: usize) -> &mut [T] {
    &mut dest[round % 2 * TABLE / 2..][..count]
}

/// Lends `work` the source, of which `count` words hold this PE's pattern, and the destination.
fn with_slices(
    world: &mut Team,
    arrays: &mut Arrays,
    count: usize,
    work: impl FnOnce(&mut Team, &mut [usize], &mut [usize]) -> f64,
) -> f64 {
    arrays.prepare(world, count);
    arrays.source.exclusive(world, |source, world| {
        arrays.dest.exclusive(world, |dest, world| work(world, &mut source[..count], dest))
    })
}

pub fn barrier(world: &mut Team, _: &mut Arrays, n: usize, _: usize) -> f64 {
    timed(world, |world| (0..n).for_each(|_| world.barrier()))
}

pub fn broadcast(world: &mut Team, arrays: &mut Arrays, n: usize, count: usize) -> f64 {
    let (me, pes) = (world.me(), world.size());
    with_slices(world, arrays, count, |world, source, dest| {
        let took = timed_together(world, n, |world, i| {
            if i % pes == me {
                world.broadcast_send(source)
            } else {
                world.broadcast(i % pes, half(dest, i, count))
            }
            if pes > 2 {
                world.sync();
            }
        });
        assert!(me == (n - 1) % pes || holds_pattern(half(dest, n - 1, count), (n - 1) % pes, 0));
        took
    })
}

pub fn sum(world: &mut Team, arrays: &mut Arrays, n: usize, count: usize) -> f64 {
    let (me, pes) = (world.me(), world.size());
    with_slices(world, arrays, count, |world, source, dest| {
        let [terms, sums] = [source, dest].map(cast_slice_mut::<usize, f64>);
        (0..count).for_each(|i| terms[i] = (i + me) as f64);
        let took = timed_together(world, n, |world, i| world.reduce(terms, half(sums, i, count), op::sum));
        assert!((0..count).all(|i| half(sums, n - 1, count)[i] == (i * pes + pes * (pes - 1) / 2) as f64));
        took
    })
}

pub fn all_gather(world: &mut Team, arrays: &mut Arrays, n: usize, count: usize) -> f64 {
    let total = count * world.size();
    with_slices(world, arrays, count, |world, source, dest| {
        let took = timed_together(world, n, |world, i| world.all_gather(source, half(dest, i, total)));
        assert!(half(dest, n - 1, total).chunks(count).enumerate().all(|(pe, part)| holds_pattern(part, pe, 0)));
        took
    })
}

pub fn all_to_all(world: &mut Team, arrays: &mut Arrays, n: usize, count: usize) -> f64 {
    let (first, total) = (count * world.me(), count * world.size());
    with_slices(world, arrays, total, |world, source, dest| {
        let took = timed_together(world, n, |world, i| world.all_to_all(source, half(dest, i, total)));
        assert!(half(dest, n - 1, total).chunks(count).enumerate().all(|(pe, part)| holds_pattern(part, pe, first)));
        took
    })
}

pub fn locked_increment(world: &mut Team, Arrays { words, lock, .. }: &mut Arrays, n: usize, _: usize) -> f64 {
    words.mine().put(0, 0);
    let counter = words.at(0);
    let took = timed_together(world, n, |_, _| {
        let _guard = lock.lock();
        counter.put(0, counter.get(0) + 1);
    });
    assert_eq!(world.broadcast_value(0, words.mine().get(0)), n * world.size());
    took / world.size() as f64
}

pub fn allocate(world: &mut Team, _: &mut Arrays, n: usize, count: usize) -> f64 {
    timed(world, |world| (0..n).for_each(|_| world.array_uncleared::<usize>(count).expect("it fits").free(world)))
}
