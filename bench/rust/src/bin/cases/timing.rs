//! The timing of `cases/measure.h`.

use std::time::Instant;

use shmem::{Team, op};

const SAMPLES: usize = 5;

/// Times `work` between two barriers, remote completion included.
pub fn timed(world: &mut Team, work: impl FnOnce(&mut Team)) -> f64 {
    world.barrier();
    let started = Instant::now();
    work(world);
    shmem::quiet();
    let took = started.elapsed();
    world.barrier();
    took.as_nanos() as f64
}

/// Times `step` on PE 0, while the others wait in the closing barrier.
pub fn timed_on_zero(world: &mut Team, n: usize, step: impl FnMut(usize)) -> f64 {
    timed(world, |world| (0..if world.me() == 0 { n } else { 0 }).for_each(step))
}

/// Times `step` until the slowest PE is done.
pub fn timed_together(world: &mut Team, n: usize, mut step: impl FnMut(&mut Team, usize)) -> f64 {
    world.barrier();
    let started = Instant::now();
    (0..n).for_each(|i| step(world, i));
    world.barrier();
    started.elapsed().as_nanos() as f64
}

pub fn measure<'job>(
    world: &mut Team<'job>,
    sample_ns: f64,
    mut run: impl FnMut(&mut Team<'job>, usize) -> f64,
) -> f64 {
    let mut slowest = |world: &mut Team<'job>, n| {
        let mine = run(world, n);
        world.reduce_value(mine, op::max)
    };
    let mut n = 1;
    slowest(world, n);
    loop {
        let took = slowest(world, n);
        if took >= sample_ns / 4.0 {
            n = (n as f64 * sample_ns / took) as usize + 1;
            break;
        }
        n *= if took < sample_ns / 256.0 { 32 } else { 4 };
    }
    let mut samples = [(); SAMPLES].map(|()| slowest(world, n) / n as f64);
    samples.sort_by(f64::total_cmp);
    samples[SAMPLES / 2]
}
