//! Contexts and threads. A sweep's size is the number of threads on PE 0, and times are for one operation of any.

use std::sync::Barrier;
use std::time::Instant;

use shmem::{Team, quiet};

use crate::timing::timed_on_zero;
use crate::{Arrays, WINDOW, me_and_far};

pub const PUT: u8 = 0;
pub const GET: u8 = 1;
pub const FETCH_ADD: u8 = 2;
pub const PUT_QUIET: u8 = 3;

/// With `OWN`, each thread has a context to itself.
pub fn in_threads<const OPERATION: u8, const OWN: bool>(
    world: &mut Team,
    arrays: &mut Arrays,
    n: usize,
    count: usize,
) -> f64 {
    let ((me, far), gate) = (me_and_far(world), Barrier::new(count));
    arrays.dest.exclusive(world, |words, _| words[..count * WINDOW].fill(1));
    arrays.atomics.exclusive(world, |words, _| words[..count * WINDOW].fill(1));
    let work = |thread: usize, mut context: shmem::Context| {
        let (words, atomics) =
            (arrays.dest.at(far).slice(thread * WINDOW..), arrays.atomics.at(far).slice(thread * WINDOW..));
        gate.wait();
        let started = Instant::now();
        let sum = context.scope(|scope| {
            let (words, atomics) = if OWN { (scope.route(words), scope.route(atomics)) } else { (words, atomics) };
            let step = |i: usize| match OPERATION {
                GET => words.get(i % WINDOW),
                FETCH_ADD => atomics.fetch_add(0, 1) - i,
                _ => {
                    words.put(i % WINDOW, i);
                    (OPERATION == PUT_QUIET).then(|| if OWN { scope.quiet() } else { quiet() });
                    1
                }
            };
            (0..n).map(step).sum::<usize>()
        });
        quiet();
        let ended = Instant::now();
        assert!(sum == n && (![PUT, PUT_QUIET].contains(&OPERATION) || words.get((n - 1) % WINDOW) == n - 1));
        (started, ended)
    };
    let spans = std::thread::scope(|threads| {
        let (work, contexts) = (&work, (0..if me == 0 { count } else { 0 }).map(|thread| (thread, world.context())));
        let running = Vec::from_iter(contexts.map(|(thread, context)| threads.spawn(move || work(thread, context))));
        running.into_iter().map(|thread| thread.join().expect("it ran")).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    });
    world.barrier();
    spans.map_or(0.0, |(started, ended)| (ended - started).as_nanos() as f64 / count as f64)
}

pub fn short_lived_context(world: &mut Team, arrays: &mut Arrays, n: usize, _: usize) -> f64 {
    let (target, maker) = (arrays.dest.at(me_and_far(world).1), world.duplicate());
    let took = timed_on_zero(world, n, |i| maker.context().scope(|scope| scope.route(target).put(0, i + 1)));
    assert_eq!(target.get(0), n);
    world.barrier();
    took
}
