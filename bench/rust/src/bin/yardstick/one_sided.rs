//! Puts, gets and atomics. Unless all PEs are active, PE 0 aims them at the last.

use shmem::{Strides, Team, quiet, scope};

use crate::{Arrays, TABLE, WINDOW, holds_pattern, pattern, timed, timed_on_zero, timed_together};

const SLOTS: usize = 256;

fn me_and_far(world: &Team) -> (usize, usize) {
    (world.me(), world.size() - 1)
}

pub fn word_put(world: &mut Team, Arrays { words, .. }: &mut Arrays, n: usize, _: usize) -> f64 {
    let far = me_and_far(world).1;
    words.exclusive(world, |words, _| words.fill(0));
    let target = words.at(far);
    let took = timed_on_zero(world, n, move |i| target.put(i % WINDOW, i + 1));
    assert_eq!(target.get((n - 1) % WINDOW), n);
    took
}

pub fn word_get(world: &mut Team, Arrays { words, .. }: &mut Arrays, n: usize, _: usize) -> f64 {
    let ((me, far), mut sum) = (me_and_far(world), 0);
    words.exclusive(world, |words, _| words.fill(me + 2));
    let target = words.at(far);
    let took = timed(world, |_| sum = (0..if me == 0 { n } else { 0 }).map(move |i| target.get(i % WINDOW)).sum());
    assert!(me != 0 || sum == (far + 2) * n);
    took
}

pub fn fetch_add(world: &mut Team, Arrays { atomics, .. }: &mut Arrays, n: usize, _: usize) -> f64 {
    let ((me, far), mut last) = (me_and_far(world), 0);
    atomics.mine().store(0, 0);
    let target = atomics.at(far);
    let took = timed(world, |_| last = (0..if me == 0 { n } else { 0 }).fold(0, move |_, _| target.fetch_add(0, 1)));
    assert!(me != 0 || last == n - 1);
    took
}

pub fn ping_pong(world: &mut Team, Arrays { atomics, .. }: &mut Arrays, n: usize, _: usize) -> f64 {
    let (me, far) = me_and_far(world);
    atomics.mine().store(0, 0);
    let took = timed(world, |_| {
        for round in (1..n + 1).filter(|_| me == 0 || me == far) {
            if me == 0 {
                atomics.at(far).store(0, round);
            }
            atomics.wait_until(0, |flag| flag == round);
            if me == far {
                atomics.at(0).store(0, round);
            }
        }
    });
    took / 2.0
}

pub fn put_stream(world: &mut Team, arrays: &mut Arrays, n: usize, count: usize) -> f64 {
    let (me, far) = me_and_far(world);
    arrays.prepare(world, count * SLOTS);
    let target = arrays.dest.at(far);
    let took = arrays.source.frozen(world, |source, world| {
        let (source, starts) = (source.mine(), (0..if me == 0 { n } else { 0 }).map(move |i| i % SLOTS * count));
        timed(world, |_| scope(|scope| starts.for_each(move |at| scope.write(target, at, &source[at..][..count]))))
    });
    assert!(holds_pattern(&target.slice(..count * n.min(SLOTS)).to_vec(), 0, 0));
    took
}

pub fn get_stream(world: &mut Team, arrays: &mut Arrays, n: usize, count: usize) -> f64 {
    let (me, far) = me_and_far(world);
    arrays.prepare(world, count * SLOTS);
    let (source, dest) = (arrays.source.at(far), arrays.dest.mine());
    let starts = (0..if me == 0 { n } else { 0 }).map(move |i| i % SLOTS * count);
    let took = timed(world, |_| {
        scope(|scope| starts.for_each(move |at| scope.copy(source.slice(at..at + count), dest.slice(at..))))
    });
    assert!(me != 0 || holds_pattern(&dest.slice(..count * n.min(SLOTS)).to_vec(), far, 0));
    took
}

pub fn put_block(world: &mut Team, arrays: &mut Arrays, n: usize, count: usize) -> f64 {
    let (me, far) = me_and_far(world);
    arrays.prepare(world, count);
    let target = arrays.dest.at(far);
    let took = arrays.source.frozen(world, |source, world| {
        let source = &source.mine()[..count];
        timed_on_zero(world, n, move |_| {
            target.write(0, source);
            quiet();
        })
    });
    arrays.dest.exclusive(world, |dest, _| assert!(me != far || holds_pattern(&dest[..count], 0, 0)));
    took
}

pub fn get_block(world: &mut Team, arrays: &mut Arrays, n: usize, count: usize) -> f64 {
    let (me, far) = me_and_far(world);
    arrays.prepare(world, count);
    arrays.dest.exclusive(world, |dest, world| {
        let took = timed_on_zero(world, n, |_| arrays.source.at(far).read(0, &mut dest[..count]));
        assert!(me != 0 || holds_pattern(&dest[..count], far, 0));
        took
    })
}

pub fn strided_put(world: &mut Team, arrays: &mut Arrays, n: usize, count: usize) -> f64 {
    let (me, far) = me_and_far(world);
    arrays.prepare(world, 3 * count);
    let took = arrays.source.frozen(world, |source, world| {
        timed_on_zero(world, n, |_| {
            arrays.dest.at(far).write_strided(0, source.mine(), Strides::new(count, 3));
            quiet();
        })
    });
    let is_delivered = |dest: &[usize]| (0..count).all(|i| dest[3 * i..][..2] == [pattern(0, i), 0]);
    arrays.dest.exclusive(world, |dest, _| assert!(me != far || is_delivered(dest)));
    took
}

pub fn strided_get(world: &mut Team, arrays: &mut Arrays, n: usize, count: usize) -> f64 {
    let (me, far) = me_and_far(world);
    arrays.prepare(world, 3 * count);
    arrays.dest.exclusive(world, |dest, world| {
        let took = timed_on_zero(world, n, |_| arrays.source.at(far).read_strided(0, dest, Strides::new(count, 3)));
        assert!(me != 0 || (0..count).all(|i| dest[i] == pattern(far, 3 * i)));
        took
    })
}

/// The PE opposite, and random indexes of its table.
fn draws(world: &Team) -> (usize, impl FnMut() -> usize + Copy + use<>) {
    let mut state = world.me() + 1;
    let draw = move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % TABLE
    };
    ((world.me() + world.size() / 2) % world.size(), draw)
}

pub fn random_update(world: &mut Team, Arrays { atomics, .. }: &mut Arrays, n: usize, _: usize) -> f64 {
    let (next, mut draw) = draws(world);
    atomics.exclusive(world, |table, _| table.fill(0));
    let target = atomics.at(next);
    let took = timed_together(world, n, move |_, _| target.add(draw(), 1));
    atomics.exclusive(world, |table, _| assert_eq!(table.iter().sum::<usize>(), n));
    took
}

pub fn random_read(world: &mut Team, arrays: &mut Arrays, n: usize, _: usize) -> f64 {
    let ((next, mut draw), mut sum) = (draws(world), 0);
    arrays.prepare(world, TABLE);
    let (target, mut replay) = (arrays.source.at(next), draw);
    let took = timed_together(world, 1, |_, _| sum = (0..n).map(move |_| target.get(draw())).sum());
    assert_eq!((0..n).map(|_| pattern(next, replay())).sum::<usize>(), sum);
    took
}
