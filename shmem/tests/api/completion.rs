//! Calls that complete this PE's puts do so for an open scope of a context too.

use shmem::testing::Job;
use shmem::{Lock, Team};

/// The put that each test makes is a batch that would stay in its buffer, or a transfer that takes a while.
const LENS: [usize; 2] = [1, 4 << 20];

#[test]
fn a_guard_completes_the_puts_of_a_context() {
    const ROUNDS: usize = 6;
    Job::on_hosts(&[2, 1]).run(|world| {
        let (lock, placed, mut context) = (Lock::new(world)?, world.locks(1)?, world.context());
        for (len, is_placed) in LENS.into_iter().flat_map(|len| [(len, false), (len, true)]) {
            let total = world.array::<u8>(len)?;
            let rows = Vec::from_iter((0..=2 * ROUNDS).map(|value| vec![value as u8; len]));
            context.scope(|scope| {
                for _ in (0..ROUNDS).filter(|_| world.me() < 2) {
                    let _guards = (is_placed.then(|| placed.lock(0, 0)), (!is_placed).then(|| lock.lock()));
                    scope.write(total.at(2), 0, &rows[usize::from(total.at(2).get(len - 1)) + 1]);
                }
            });
            world.barrier();
            assert_eq!(usize::from(total.at(2).get(len - 1)), 2 * ROUNDS);
        }
        Ok(())
    });
}

#[test]
fn a_barrier_a_quiet_and_a_fence_cover_the_puts_of_a_context() {
    Job::on_hosts(&[2, 1]).run(|world| {
        let (flag, mut context, mut step) = (world.atomics::<u32>(1)?, world.context(), 0);
        let ways: [fn(&mut Team); 3] = [|world| world.barrier(), |_| shmem::quiet(), |_| shmem::fence()];
        for len in LENS {
            let array = world.array::<u8>(len)?;
            for way in ways.repeat(4) {
                step += 1;
                let row = vec![step; len];
                context.scope(|scope| {
                    if world.me() == 0 {
                        (0..3).for_each(|_| scope.write(array.at(2), 0, &row));
                    }
                    way(world);
                    if world.me() == 0 {
                        flag.at(1).store(0, step.into());
                    } else if world.me() == 1 {
                        flag.wait_until(0, |flag| flag == u32::from(step));
                        assert_eq!(array.at(2).get(len - 1), step);
                    }
                });
                world.barrier();
            }
        }
        Ok(())
    });
}
