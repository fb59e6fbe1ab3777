//! `SHMEM_CHECK` and `SHMEM_REORDER` see calls through this crate.

use shmem::testing::Job;
use shmem::{JobResult, Team};

const ROUNDS: usize = 40;

fn reordered(job: Job, seed: u64) -> Job {
    job.env("SHMEM_REORDER", &seed.to_string())
}

/// PE 0 sends data and then a flag, and PE 1 looks at the data once it has seen the flag.
fn data_then_flag(world: &mut Team, is_fenced: bool) -> JobResult {
    let (data, flags) = (world.array::<u64>(ROUNDS)?, world.atomics::<u64>(ROUNDS)?);
    for round in 0..ROUNDS {
        if world.me() == 0 {
            data.at(1).put(round, 7);
            if is_fenced {
                shmem::fence();
            }
            flags.at(1).store(round, 1);
        } else {
            flags.wait_until(round, |flag| flag == 1);
            assert!(data.at(1).get(round) == 7, "the flag came before the data");
        }
        world.barrier();
    }
    Ok(())
}

/// Each PE puts to the next, and reads what it got.
fn put_then_meet(world: &mut Team, completes: bool) -> JobResult {
    let data = world.array::<u64>(ROUNDS)?;
    for round in 0..ROUNDS {
        data.at((world.me() + 1) % world.size()).put(round, 7);
        if completes {
            world.barrier()
        } else {
            world.sync()
        }
        assert!(data.at(world.me()).get(round) == 7, "the put was not complete");
    }
    Ok(())
}

#[test]
fn reordering_exposes_a_missing_fence() {
    reordered(Job::new(2), 1).fails_with("the flag came before the data", |world| data_then_flag(world, false));
}

#[test]
fn reordering_exposes_a_sync_in_place_of_a_barrier() {
    reordered(Job::new(2), 1).fails_with("the put was not complete", |world| put_then_meet(world, false));
}

#[test]
fn their_corrections_pass_under_both_tools() {
    for job in [Job::new(2), Job::on_hosts(&[1, 1])] {
        reordered(job, 2).env("SHMEM_CHECK", "1").run(|world| {
            data_then_flag(world, true)?;
            put_then_meet(world, true)
        });
    }
}

#[test]
fn a_check_shows_the_lines_of_different_collectives() {
    let line = line!() + 4;
    let differing = |world: &mut Team| {
        // Without the check these pair up, and only one PE's puts are complete afterwards.
        match world.me() {
            0 => world.barrier(),
            _ => world.sync(),
        }
        Ok(())
    };
    let job = Job::new(2).env("SHMEM_CHECK", "1");
    job.fails_with(&format!("PE 1 makes a different collective call, Team::sync at tools.rs:{}:", line + 1), differing);
    job.fails_with(&format!("; in Team::barrier at tools.rs:{line}, called from"), differing);
}

#[test]
fn a_check_leaves_a_team_the_memory_that_the_world_has_freed() {
    Job::new(2).env("SHMEM_CHECK", "1").env("SHMEM_SYMMETRIC_SIZE", "16M").run(|world| {
        let mut team = world.duplicate();
        world.array::<u8>(10 << 20)?.free(world);
        team.array::<u8>(10 << 20)?.free(&mut team);
        Ok(())
    });
}
