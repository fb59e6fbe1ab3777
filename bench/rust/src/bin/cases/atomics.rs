//! Atomics, signals, waits and locks.

use shmem::mode::Atomic;
use shmem::{Part, Signal, Team};

use crate::one_sided::draws;
use crate::timing::{timed, timed_on_zero, timed_together};
use crate::{Arrays, holds_pattern, me_and_far};

/// PE 0 repeats `step` on the last PE's word, which starts as 0 and ends as `last`. The steps' results add up to `sum`.
fn on_word(
    world: &mut Team,
    Arrays { atomics, .. }: &mut Arrays,
    n: usize,
    [last, sum]: [usize; 2],
    step: impl Fn(Part<usize, Atomic>, usize) -> usize,
) -> f64 {
    let ((me, far), mut fetched) = (me_and_far(world), 0);
    atomics.mine().store(0, 0);
    let target = atomics.at(far);
    let took = timed(world, |_| fetched = (0..if me == 0 { n } else { 0 }).map(move |i| step(target, i)).sum());
    assert!(me != 0 || [target.load(0), fetched] == [last, sum]);
    took
}

macro_rules! on_word {
    ($($name:ident($n:ident) = $results:expr, |$word:ident, $i:pat_param| $step:expr;)*) => {$(
        pub fn $name(world: &mut Team, arrays: &mut Arrays, $n: usize, _: usize) -> f64 {
            on_word(world, arrays, $n, $results, |$word, $i| $step)
        }
    )*};
}

on_word! {
    store(n) = [n, 0], |word, i| { word.store(0, i + 1); 0 };
    load(n) = [0, n], |word, _| word.load(0) + 1;
    add(n) = [3 * n, 0], |word, _| { word.add(0, 3); 0 };
    xor(n) = [n, 0], |word, i| { word.xor(0, i ^ (i + 1)); 0 };
    fetch_add(n) = [n, n * (n - 1) / 2], |word, _| word.fetch_add(0, 1);
    swap(n) = [n, n * (n - 1) / 2], |word, i| word.swap(0, i + 1);
    compare_exchange(n) = [n, n], |word, i| word.compare_exchange(0, i, i + 1).is_ok().into();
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

/// One way of a ping-pong.
pub fn write_signal<'job>(world: &mut Team<'job>, arrays: &mut Arrays<'job>, n: usize, count: usize) -> f64 {
    let ((me, far), flags) = (me_and_far(world), world.atomics::<u64>(1).expect("it fits"));
    arrays.prepare(world, count);
    let took = arrays.source.frozen(world, |source, world| {
        let (source, other) = (&source.mine()[..count], far - me);
        let send = |round| arrays.dest.at(other).write_signal(0, source, flags.at(other), 0, Signal::Set(round));
        timed(world, |_| {
            for round in 1..=n as u64 {
                (me == 0).then(|| send(round));
                flags.wait_until(0, |flag| flag == round);
                (me == far).then(|| send(round));
            }
        })
    });
    assert!(holds_pattern(&arrays.dest.mine().slice(..count).to_vec(), far - me, 0));
    flags.free(world);
    took / 2.0
}

pub fn wait_any(world: &mut Team, Arrays { atomics, .. }: &mut Arrays, n: usize, count: usize) -> f64 {
    (0..count).for_each(|i| atomics.mine().store(i, usize::from(i == count / 2)));
    timed_on_zero(world, n, |_| assert_eq!(atomics.wait_any(..count, |_, flag| flag == 1), Some(count / 2)))
}

pub fn random_update(world: &mut Team, Arrays { atomics, .. }: &mut Arrays, n: usize, _: usize) -> f64 {
    let (next, mut draw) = draws(world);
    atomics.exclusive(world, |table, _| table.fill(0));
    let target = atomics.at(next);
    let took = timed_together(world, n, move |_, _| target.add(draw(), 1));
    atomics.exclusive(world, |table, _| assert_eq!(table.iter().sum::<usize>(), n));
    took
}

pub fn lock_alone(world: &mut Team, Arrays { lock, .. }: &mut Arrays, n: usize, _: usize) -> f64 {
    let took = timed_on_zero(world, n, |_| drop(lock.lock()));
    assert!(world.me() != 0 || lock.try_lock().is_some());
    took
}

/// All PEs add to a word of PE 0's, under the guard that `lock` gives.
fn increment<G>(world: &mut Team, words: &shmem::Sym<usize>, n: usize, lock: impl Fn() -> G) -> f64 {
    words.mine().put(0, 0);
    let counter = words.at(0);
    let took = timed_together(world, n, |_, _| {
        let _guard = lock();
        counter.put(0, counter.get(0) + 1);
    });
    assert_eq!(world.broadcast_value(0, words.mine().get(0)), n * world.size());
    took / world.size() as f64
}

pub fn locked_increment(world: &mut Team, Arrays { dest, lock, .. }: &mut Arrays, n: usize, _: usize) -> f64 {
    increment(world, dest, n, || lock.lock())
}

pub fn placed_lock(world: &mut Team, arrays: &mut Arrays, n: usize, _: usize) -> f64 {
    let locks = world.locks(1).expect("they fit");
    let took = increment(world, &arrays.dest, n, || locks.lock(0, 0));
    locks.free(world);
    took
}
