//! PEs that disagree. Each case would reach undefined behaviour, or wrong data, if its calls paired up.

use shmem::testing::Job;
use shmem::{Error, Face, JobResult, Lock, Section, Team, op};

use crate::pair_fails_with;

/// PE 0 runs the first closure and PE 1 the second, and the job must end with `text` before both return.
#[track_caller]
fn differ<A, B>(text: &str, first: impl Fn(&mut Team) -> A, second: impl Fn(&mut Team) -> B) {
    pair_fails_with(text, |world| {
        if world.me() == 0 {
            drop(first(world))
        } else {
            drop(second(world))
        }
        world.barrier();
        Ok(())
    });
}

/// Uses each type once, so that later calls are told apart by their word alone.
fn learn_types(world: &mut Team) {
    world.broadcast_value(0, 0u8);
    world.broadcast_value(0, 0u64);
    world.reduce_value(0u8, op::sum);
    world.reduce_value(0u64, op::sum);
}

#[test]
fn lengths_of_arrays() {
    differ("an allocation of 16 bytes", |w| w.array::<u64>(1).is_ok(), |w| w.array::<u64>(2).is_ok());
    differ("an allocation of 1 bytes", |w| w.array::<u8>(0).is_ok(), |w| w.array::<u8>(1).is_ok());
}

#[test]
fn lengths_beyond_the_word() {
    pair_fails_with("calls an allocation of 50000001 bytes", |world| {
        learn_types(world);
        drop(world.array::<u8>(50_000_000 + world.me())?);
        Ok(())
    });
}

#[test]
fn element_types_of_arrays() {
    differ("type f64", |w| w.array::<u64>(1).is_ok(), |w| w.array::<f64>(1).is_ok());
    pair_fails_with("an allocation of 8 bytes (u64)", |world| {
        learn_types(world);
        if world.me() == 0 {
            _ = world.array::<u8>(8)?
        } else {
            _ = world.array::<u64>(1)?
        }
        Ok(())
    });
}

#[test]
fn element_types_with_one_name() {
    macro_rules! allocate {
        ($inner:ty, $len:literal) => {{
            #[derive(Clone, Copy, shmem::Pod, shmem::Zeroable)]
            #[repr(transparent)]
            struct Element($inner);
            |world: &mut Team| world.array::<Element>($len).is_ok()
        }};
    }
    differ("size 8, alignment 8", allocate!(u8, 8), allocate!(u64, 1));
}

#[test]
fn modes_of_arrays() {
    differ("in atomic elements", |w| w.array::<u64>(1).is_ok(), |w| w.atomics::<u64>(1).is_ok());
    differ("in placed lock elements", |w| Lock::new(w).is_ok(), |w| w.locks(1).is_ok());
    differ("in lock elements", |w| Lock::new(w).is_ok(), |w| w.atomics::<u64>(1).is_ok());
}

#[test]
fn alignments_and_new_lengths_of_arrays() {
    pair_fails_with("variant 12", |world| Ok(world.duplicate().array_aligned::<u8>(1, 64 << world.me()).map(drop)?));
    pair_fails_with("an allocation of 3 bytes", |world| {
        let len = 2 + world.me();
        Ok(world.array::<u8>(1)?.resize(world, len)?)
    });
}

#[test]
fn a_phase_and_a_barrier() {
    pair_fails_with("the start of an exclusive phase", |world| {
        let mut array = world.array::<u64>(1)?;
        if world.me() == 0 {
            array.exclusive(world, |_, _| unreachable!())
        } else {
            world.barrier()
        }
        unreachable!()
    });
}

#[test]
fn kinds_of_phase() {
    pair_fails_with("the start of a frozen phase", |world| {
        let mut array = world.array::<u64>(1)?;
        match world.me() {
            0 => array.exclusive(world, |_, _| unreachable!()),
            _ => array.frozen(world, |_, _| unreachable!()),
        }
    });
}

#[test]
fn arrays_of_a_phase() {
    pair_fails_with("the start of an exclusive phase", |world| {
        let mut arrays = [world.array::<u64>(0)?, world.array(0)?];
        arrays[world.me()].exclusive(world, |_, _| unreachable!())
    });
}

#[test]
fn the_end_of_a_phase_and_a_barrier_inside_it() {
    pair_fails_with("the end of an exclusive phase", |world| {
        let mut array = world.array::<u64>(1)?;
        array.exclusive(world, |_, world| (0..world.me()).for_each(|_| world.barrier()));
        unreachable!()
    });
}

#[test]
fn arrays_to_free() {
    pair_fails_with("a free of the block", |world| {
        let (first, second) = (world.array::<u64>(1)?, world.array(1)?);
        if world.me() == 0 { first } else { second }.free(world);
        unreachable!()
    });
}

#[test]
fn roots_of_a_broadcast() {
    for len in [1, 5000] {
        pair_fails_with("bytes from root", |world| {
            learn_types(world);
            world.broadcast_send(&vec![0u64; len]);
            world.barrier();
            unreachable!()
        });
    }
    Job::new(3).fails_with("from root 1", |world| {
        learn_types(world);
        world.broadcast(world.me() / 2, &mut [0u64; 5000]);
        unreachable!()
    });
}

#[test]
fn roots_that_never_listen() {
    Job::on_hosts(&[1, 1]).fails_with("8000 bytes from root 1", |world| {
        learn_types(world);
        loop {
            world.broadcast_send(&[0u64; 1000]);
        }
    });
}

#[test]
fn grids_and_faces_that_differ_in_their_order_alone() {
    for job in [Job::new(2), Job::on_hosts(&[1, 1])] {
        job.run(|world| {
            let me = world.me();
            let refuses = |error, text| matches!(error, Some(Error::BadGrid(cause)) if cause.contains(text));
            assert!(refuses(world.grid([1 + me, 2 - me], [true; 2]).err(), "different grids"));
            let mut grid = world.grid([2, 1], [true; 2])?;
            let face = |shift, counts: [usize; 2]| {
                let section = Section::of([3, 3], counts.map(|count| 0..count));
                Face { shift, source: section, dest: section }
            };
            let mut faces = [face([1, 0], [2, 3]), face([-1, 0], [2, 3])];
            faces.rotate_left(me);
            assert!(refuses(grid.halo(vec![0u8; 9], &faces).err(), "different lists of shifts"));
            assert!(refuses(grid.halo(vec![0u8; 9], &[face([1, 0], [2 + me, 3 - me])]).err(), "another shape"));
            Ok(())
        });
    }
}

#[test]
fn element_sizes_of_a_reduction() {
    pair_fails_with("a reduction of 80000 bytes (sum of u64)", |world| {
        learn_types(world);
        match world.me() {
            0 => world.reduce_in_place(&mut [0u8; 80_000], op::sum),
            _ => world.reduce_in_place(&mut [0u64; 10_000], op::sum),
        }
        unreachable!()
    });
}

#[test]
fn lengths_of_a_gather() {
    pair_fails_with("an fcollect of 16 bytes", |world| {
        learn_types(world);
        let len = 1 + world.me();
        world.all_gather(&vec![0u64; len], &mut vec![0; 2 * len]);
        unreachable!()
    });
}

#[test]
fn kinds_of_scan() {
    differ("an exclusive scan", |w| w.scan(&[1], &mut [0], op::sum), |w| w.exclusive_sum(&[1], &mut [0]));
}

#[test]
fn members_of_a_team() {
    differ("gave another list", |w| w.select([0, 1]).is_ok(), |w| w.select([1, 0]).is_ok());
    differ("a split into rows of 2 PEs", |w| w.split_2d(1).is_ok(), |w| w.split_2d(2).is_ok());
    differ("split", |w| w.split(0).size(), |w| w.all_gather_value(0usize));
}

#[test]
fn lists_that_differ_in_their_order_alone() {
    for job in [Job::new(4), Job::on_hosts(&[2, 2])] {
        job.fails_with("gave another list", |world| {
            let list = if world.me() == 2 { [0, 1, 3, 2] } else { [0, 3, 1, 2] };
            world.select(list)?.expect("all are members").barrier();
            unreachable!()
        });
    }
}

#[test]
fn channels_of_an_exchange() {
    pair_fails_with("the start of an exchange", |world| -> JobResult {
        let mut channels = [world.channel::<u8>()?, world.channel()?];
        channels[world.me()].exchange(world, |_, _| (), |_| unreachable!())
    });
}

#[test]
fn uneven_arrays() {
    differ("size 8", |w| w.uneven_array::<u8>(1).is_ok(), |w| w.uneven_array::<u64>(1).is_ok());
    pair_fails_with("a free of a group's blocks", |world| {
        let (first, second) = (world.uneven_array::<u64>(1)?, world.uneven_array(1)?);
        if world.me() == 0 { first } else { second }.free(world);
        unreachable!()
    });
}

#[test]
fn roots_of_a_reduction() {
    pair_fails_with("40000 bytes to root 1", |world| {
        learn_types(world);
        world.reduce_to(1 - world.me(), &[0u64; 5000], op::sum);
        world.barrier();
        unreachable!()
    });
}

#[test]
fn operators_of_a_reduction() {
    for job in [Job::new(2), Job::on_hosts(&[2, 1])] {
        // Neither, one or both of the operators have been used before.
        for known in 0..3 {
            job.fails_with("max of", |world| {
                let operators: [fn(u64, u64) -> u64; 2] = [op::sum, op::max];
                operators[..known].iter().for_each(|&known| _ = world.reduce_value(1, known));
                match world.me() {
                    0 => world.reduce_value(1u64, op::max),
                    _ => world.reduce_value(1u64, operators[0]),
                };
                unreachable!()
            });
        }
    }
}

#[test]
fn operators_that_are_borrowed_from_a_table() {
    pair_fails_with("max of", |world| {
        let operators: [fn(u64, u64) -> u64; 2] = [op::sum, op::max];
        for operator in &operators[world.me()..] {
            world.reduce_value(1, operator);
        }
        unreachable!()
    });
}

#[test]
fn one_operator_may_be_written_twice() {
    Job::new(2).run(|world| {
        let results = match world.me() {
            0 => [world.reduce_value(2u64, |a, b| a + b), world.reduce_value(2, u64::max)],
            _ => [world.reduce_value(3u64, |x, y| y + x), world.reduce_value(3, op::max)],
        };
        assert_eq!(results, [5, 3]);
        Ok(())
    });
}

#[test]
fn a_skipped_broadcast() {
    for job in [Job::new(3), Job::on_hosts(&[1, 1, 1, 1]), Job::on_hosts(&[1, 1, 2])] {
        job.fails_with("calls a broadcast of 8 bytes from root 1 (u64)", |world| {
            learn_types(world);
            if world.me() != 2 {
                world.broadcast_value(1, 1u64);
            }
            world.barrier();
            unreachable!()
        });
    }
}

#[test]
fn a_skipped_sync_with_a_chosen_pe() {
    // On one host, the first meeting of two PEs takes another way than later ones.
    for meetings in [0, 2] {
        pair_fails_with("calls a sync with chosen PEs", |world| {
            for _ in 0..meetings + world.me() {
                world.sync_with(&[1 - world.me()])?;
            }
            world.barrier();
            unreachable!()
        });
    }
}

#[test]
fn a_skipped_call_on_another_team() {
    for job in [Job::new(2), Job::on_hosts(&[2, 1])] {
        job.fails_with("each waits for the other", |world| {
            let mut team = world.duplicate();
            if world.me() != 1 {
                team.barrier();
            }
            world.barrier();
            unreachable!()
        });
    }
}

/// Unwinding would free working space that the other member still writes, and then run the operator's destructor.
#[test]
fn an_operator_that_panics_under_another_hook() {
    struct Unwound;
    impl Drop for Unwound {
        fn drop(&mut self) {
            if std::thread::panicking() {
                shmem::exit(0);
            }
        }
    }
    pair_fails_with("a panic cannot unwind", |world| {
        std::panic::set_hook(Box::new(|_| {}));
        let (me, unwound) = (world.me(), Unwound);
        world.reduce_to(1, &[1u64; 1000], move |a, b| {
            let _owned = &unwound;
            assert!(me == 0);
            a + b
        });
        unreachable!()
    });
}
