//! What is dropped, or freed while in use, comes back.

use shmem::testing::Job;
use shmem::{Face, JobResult, Team};

use crate::neighbours;

const MIB: usize = 1 << 20;

/// Runs a job with a heap of 16 MiB, on one host and on uneven ones.
#[track_caller]
fn with_small_heap(main: impl Fn(&mut Team) -> JobResult) {
    for job in [Job::new(1), Job::new(3), Job::on_hosts(&[2, 1])] {
        job.env("SHMEM_SYMMETRIC_SIZE", "16M").run(&main);
    }
}

/// The resident shared memory of this process, which holds its heap and its working space.
fn shared_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix("RssShmem:")).unwrap();
    kib.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

#[test]
fn a_loop_that_drops_its_arrays_does_not_fill_the_heap() {
    with_small_heap(|world| {
        let (next, mut other) = (neighbours(world).0, world.duplicate());
        for team in [world, &mut other] {
            for round in 0..6 {
                let array = team.array::<u8>(10 * MIB)?;
                assert_eq!(array.mine().get(round), 0);
                // Nothing completes this put before the array is dropped.
                array.at(next).put(round + 1, 7);
            }
            for _ in 0..6 {
                drop(team.uneven_array::<u8>((6 + team.me()) * MIB)?);
            }
            // Only a failure prompts a search for these, which are few beside what was there before.
            team.array::<u8>(10 * MIB)?.free(team);
        }
        Ok(())
    });
}

#[test]
fn small_arrays_are_reclaimed_long_before_the_heap_is_full() {
    Job::new(2).run(|world| {
        let addresses = (0..20_000).map(|_| Ok(world.array::<u8>(1)?.as_ptr()));
        let distinct = addresses.collect::<JobResult<std::collections::HashSet<_>>>()?;
        assert!(distinct.len() < 5000, "{} places were used", distinct.len());
        Ok(())
    });
}

#[test]
fn an_array_stays_while_any_member_has_it() {
    with_small_heap(|world| {
        let (me, last, mut team) = (world.me(), world.size() - 1, world.duplicate());
        let arrays = [world.array_from_fn(8, |_| me + 1)?, team.array_from_fn(8, |_| me + 1)?];
        let kept = (me == last).then_some(arrays);
        drop(team);
        for _ in 0..4 {
            drop(world.array::<u8>(10 * MIB)?);
            drop(world.duplicate().array::<usize>(8)?);
        }
        for array in kept.iter().flatten() {
            assert_eq!(array.at(0).to_vec(), [1; 8]);
        }
        Ok(())
    });
}

#[test]
fn dropped_teams_go_with_their_dropped_arrays() {
    with_small_heap(|world| {
        for round in 0..6 {
            // The members differ from round to round, and the team goes first or last.
            let mut team = world.split(usize::from(world.me() == round % 3));
            let array = team.array::<u8>(10 * MIB)?;
            if (round + world.me()) % 2 == 0 {
                drop(team);
            }
            drop(array);
        }
        world.array::<u8>(10 * MIB)?.free(world);
        for _ in 0..6 {
            drop(world.select((0..world.size()).rev())?.expect("all are members").array::<u8>(10 * MIB)?);
        }
        for _ in 0..6 {
            drop(world.grid([0], [true])?.team().array::<u8>(10 * MIB)?);
        }
        Ok(())
    });
}

#[test]
fn halos_that_are_dropped_or_leaked_give_their_buffers_back() {
    const LEN: usize = 3 * MIB;
    let exchange = |world: &mut Team, round: usize, is_leaked: bool| -> JobResult {
        let mut halo = world.grid([0], [true])?.halo(vec![1u8; LEN], &Face::sides([LEN], LEN / 3))?;
        halo.exchange();
        halo.start();
        if (round + world.me()).is_multiple_of(2) {
            halo.wait();
        }
        if is_leaked {
            std::mem::forget(halo);
        }
        Ok(())
    };
    for job in [Job::new(2), Job::on_hosts(&[2, 1])] {
        job.prints("", || {
            shmem::run(|world| (0..25).try_for_each(|round| exchange(world, round, false)));
            for round in 0..25 {
                shmem::run(|world| exchange(world, round, true));
            }
            assert!(shared_bytes() < 64 * MIB, "{} bytes are in use", shared_bytes());
        });
    }
}

#[test]
fn locks_that_end_while_held_give_their_nodes_back() {
    // A PE has 16,384 nodes.
    const HELD: usize = 9000;
    fn hold_all<'job>(world: &mut Team<'job>) -> JobResult<shmem::PlacedLocks<'job>> {
        let locks = world.locks(HELD)?;
        (0..HELD).for_each(|index| std::mem::forget(locks.lock(world.me(), index)));
        Ok(locks)
    }
    for job in [Job::new(1), Job::on_hosts(&[2, 1])] {
        job.prints("", || {
            for _ in 0..2 {
                shmem::run(|world| {
                    hold_all(world)?.free(world);
                    drop(hold_all(world)?);
                    assert!(world.array::<u8>(usize::MAX).is_err(), "this searches for dropped arrays");
                    std::mem::forget(hold_all(world)?);
                    Ok(())
                });
            }
        });
    }
}
