//! Non-blocking collectives, gathers, votes, and the atomics that C has in `shmemx.h`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use shmem::testing::Job;
use shmem::{Update, op};

use crate::{everywhere, neighbours, pair_fails_with};

#[test]
fn several_are_under_way_between_blocking_calls() {
    everywhere(|world| {
        let (me, last, flags) = (world.me(), world.size() - 1, world.array::<usize>(1)?);
        for len in [0, 1, 300, 100_000] {
            let mut terms = Vec::from_iter((0..len).map(|i| 1.0 / (1 + i + 7 * me) as f64));
            let sums = world.start_reduce(terms.clone(), op::sum);
            let news = world.start_broadcast(last, vec![me as u16; len]);
            world.reduce_in_place(&mut terms, op::sum);
            assert!(sums.test() && news.test());
            flags.at(neighbours(world).0).put(0, len);
            let arrival = world.start_barrier();
            assert!(news.wait() == vec![last as u16; len] && sums.wait() == terms);
            std::thread::scope(|threads| threads.spawn(|| arrival.wait()).join()).unwrap();
            assert_eq!(flags.mine().get(0), len);
            drop(world.start_sync());
        }
        Ok(())
    });
}

/// The first use of a type is compared in full, and that too must wait for nobody.
#[test]
fn a_reduction_advances_while_a_member_spins() {
    for job in [Job::new(2), Job::on_hosts(&[1, 1])] {
        job.run(|world| {
            let (turn, has_run) = (world.atomics::<u32>(1)?, Arc::new(AtomicBool::new(false)));
            turn.wait_until(0, |turn| turn as usize >= world.me());
            let shown = has_run.clone();
            let sum = world.start_reduce(vec![1u8], move |a, b| {
                shown.store(true, Relaxed);
                a + b
            });
            turn.at(1).store(0, 1);
            while !has_run.load(Relaxed) {
                std::hint::spin_loop();
            }
            assert_eq!(sum.wait(), [2]);
            Ok(())
        });
    }
}

#[test]
fn a_forgotten_one_keeps_its_buffer_and_its_operator() {
    everywhere(|world| {
        let (mut team, offset) = (world.duplicate(), Box::new(0));
        std::mem::forget(team.start_reduce(vec![1u64; 1 << 16], move |a, b| a + b + *offset));
        let reused = vec![7u64; 1 << 16];
        team.barrier();
        assert!(reused.iter().all(|&value| value == 7));
        Ok(())
    });
    pair_fails_with("Team::start_barrier is still under way", |world| {
        std::mem::forget(world.start_barrier());
        Ok(())
    });
    pair_fails_with("Team::drop: a call of Team::start_broadcast is still under way", |world| {
        let pending = world.duplicate().start_broadcast(0, vec![0u8; 1 << 20]);
        pending.wait();
        Ok(())
    });
}

#[test]
fn members_that_disagree_end_the_job() {
    pair_fails_with("type f64", |world| {
        if world.me() == 0 {
            world.start_broadcast(0, vec![0u64]).wait();
        } else {
            world.start_broadcast(0, vec![0f64]).wait();
        }
        Ok(())
    });
    pair_fails_with("a non-blocking reduction of 16 bytes (sum of u64)", |world| {
        world.reduce_value(0u64, op::sum);
        let terms = vec![0u64; 1 + world.me()];
        world.start_reduce(terms, op::sum).wait();
        Ok(())
    });
    pair_fails_with("a gather of 1 bytes to root 1", |world| {
        world.gather(world.me(), &[0u8]);
        Ok(())
    });
    pair_fails_with("in an operator", |world| {
        world.start_reduce(vec![0u8], |_, _| panic!("in an operator")).wait();
        Ok(())
    });
}

#[test]
fn gathers_scatters_and_votes() {
    everywhere(|world| {
        let (me, pes) = (world.me(), world.size());
        for (root, len) in [(0, 0), (pes / 2, 3), (pes - 1, 50_000)] {
            let (all, mut own) = (Vec::from_iter(0..pes * len), vec![0; len]);
            world.scatter(root, if me == root { &all } else { &[] }, &mut own);
            assert!(own == all[me * len..][..len]);
            assert!(world.gather(root, &own) == (me == root).then_some(all));
        }
        assert!(world.all(true) && !world.any(false) && world.any(me == pes - 1) && !world.all(me != 0));
        Ok(())
    });
    Job::new(2).fails_with("a slice of 3 does not hold 2 elements for each of 2 PEs", |world| {
        world.scatter(0, &[1, 2, 3], &mut [0; 2]);
        Ok(())
    });
}

#[test]
fn extremes_and_floating_sums() {
    everywhere(|world| {
        let (me, pes) = (world.me(), world.size());
        let (signed, unsigned, floats) = (world.atomics::<i32>(1)?, world.atomics::<u64>(1)?, world.atomics::<f64>(3)?);
        signed.at(0).min(0, 1 - 2 * me as i32);
        unsigned.at(0).max(0, u64::MAX - me as u64);
        floats.at(0).add(0, 0.25);
        floats.at(0).min(1, -0.0);
        assert!(floats.at(0).fetch_max(2, f64::NAN) == 0.0);
        world.barrier();
        assert_eq!((signed.at(0).load(0), unsigned.at(0).load(0)), ((3 - 2 * pes as i32).min(0), u64::MAX));
        let mut old = 1.0;
        shmem::scope(|scope| scope.fetch(floats.at(0), 1, Update::Max(-1.0), &mut old));
        assert_eq!((floats.at(0).load(0), old.to_bits()), (0.25 * pes as f64, (-0.0f64).to_bits()));
        Ok(())
    });
}
