//! Panics, errors and exits on one PE while the others wait.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use shmem::testing::Job;
use shmem::{JobResult, Team};

use crate::pair_fails_with;

/// PE 0 waits for ever, where it cannot notice that PE 1 has gone.
#[track_caller]
fn ends_the_job(text: &str, on_pe_1: impl Fn(&mut Team) -> JobResult) {
    pair_fails_with(text, |world| {
        let never = world.atomics::<u32>(1)?;
        if world.me() == 0 {
            never.wait_until(0, |flag| flag != 0);
        }
        on_pe_1(world)
    });
}

#[test]
fn a_panic_names_its_pe_message_and_place() {
    ends_the_job("ferrite: PE 1 on ", |_| panic!("the reason"));
    ends_the_job("panic: the reason (at shmem/tests/api/endings.rs:", |_| panic!("the reason"));
}

#[test]
fn a_panic_on_another_thread_ends_the_job() {
    ends_the_job("panic: elsewhere", |world| {
        std::thread::spawn(|| panic!("elsewhere"));
        world.barrier();
        Ok(())
    });
}

#[test]
fn an_error_ends_the_job() {
    ends_the_job("shmem::run: no input", |_| Err("no input".into()));
}

#[derive(Debug, thiserror::Error)]
#[error("cannot load the mesh")]
struct NoMesh(#[source] std::io::Error);

#[test]
fn an_error_is_shown_with_its_causes() {
    ends_the_job("cannot load the mesh: the disk is gone", |_| {
        Err(NoMesh(std::io::Error::other("the disk is gone")).into())
    });
}

#[test]
fn an_error_cannot_unwind_while_it_is_shown() {
    #[derive(Debug, thiserror::Error)]
    struct Unshowable;
    impl std::fmt::Display for Unshowable {
        fn fmt(&self, _: &mut std::fmt::Formatter) -> std::fmt::Result {
            resume_unwind(Box::new(()))
        }
    }
    ends_the_job("shmem::run: a panic cannot unwind", |_| Err(Unshowable.into()));
}

#[test]
fn a_locked_stream_does_not_hide_a_panic() {
    ends_the_job("panic: the reason", |_| {
        let _locks = (std::io::stdout().lock(), std::io::stderr().lock());
        std::thread::scope(|threads| _ = threads.spawn(|| panic!("the reason")));
        Ok(())
    });
}

/// PE 1 exits, on its closure's thread or beside it. Each PE's half line is in a buffer that may be locked.
#[test]
fn exit_flushes_standard_output_whoever_has_locked_it() {
    for job in [Job::new(2), Job::on_hosts(&[1, 1])] {
        for (writer, is_locked, is_beside) in
            [(0, false, false), (0, true, false), (1, true, false), (1, true, true), (1, false, true)]
        {
            job.prints("half a line", || {
                shmem::run(|world| {
                    let _lock = is_locked.then(|| std::io::stdout().lock());
                    if world.me() == writer {
                        write!(std::io::stdout(), "half a line")?;
                    }
                    world.barrier();
                    match world.me() {
                        1 if is_beside => _ = std::thread::spawn(|| shmem::exit(0)),
                        1 => shmem::exit(0),
                        _ => {}
                    }
                    loop {
                        std::hint::spin_loop();
                    }
                })
            });
        }
    }
}

#[test]
fn the_status_of_exit_stands_while_the_closure_returns() {
    static IS_EXITING: AtomicBool = AtomicBool::new(false);
    struct Slow;
    impl Drop for Slow {
        fn drop(&mut self) {
            IS_EXITING.store(true, Relaxed);
            std::thread::sleep(Duration::from_millis(300));
            println!("the destructor has run");
        }
    }
    thread_local!(static SLOW: Slow = const { Slow });
    Job::new(1).fails_with("the destructor has run", |_| {
        std::thread::spawn(|| SLOW.with(|_| shmem::exit(7)));
        while !IS_EXITING.load(Relaxed) {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    });
}

#[test]
fn unwinding_stops_where_other_pes_take_part() {
    let unwind = || resume_unwind(Box::new("past the hook"));
    ends_the_job("shmem::run: a panic cannot unwind", |_| unwind());
    let caught = |text, call: &dyn Fn(&mut Team)| {
        Job::new(2).fails_with(text, |world| {
            let _ = catch_unwind(AssertUnwindSafe(|| call(world)));
            unreachable!()
        })
    };
    caught("Sym::exclusive: a panic cannot unwind", &|w| _ = w.array::<u8>(1).unwrap().exclusive(w, |_, _| unwind()));
    caught("Sym::frozen: a panic cannot unwind", &|w| _ = w.array::<u8>(1).unwrap().frozen(w, |_, _| unwind()));
    caught("Team::reduce: a panic cannot unwind", &|w| {
        w.reduce_in_place(&mut [0; 9000], |a, _| unwind().map_or(a, |()| a))
    });
}

#[test]
fn a_phase_that_cannot_end_does_not_unwind_past_a_replaced_hook() {
    Job::new(2).fails_with("Sym::exclusive: a panic cannot unwind", |world| {
        let (mut array, mut alone) = (world.array::<u8>(1)?, world.split(world.me()));
        drop(std::panic::take_hook());
        let _ = catch_unwind(AssertUnwindSafe(|| array.exclusive(world, |_, world| std::mem::swap(world, &mut alone))));
        std::process::abort()
    });
}

#[test]
fn a_pe_that_returns_early_is_noticed() {
    pair_fails_with("every PE must make the same collective calls", |world| {
        let mut team = world.duplicate();
        (0..world.me()).for_each(|_| team.barrier());
        Ok(())
    });
}

#[test]
fn a_process_cannot_exit_beside_a_thread_in_a_collective() {
    ends_the_job("exit: called inside shmem::run", |world| {
        std::thread::spawn(|| std::process::exit(0));
        world.barrier();
        Ok(())
    });
}

#[test]
fn exit_ends_every_pe() {
    for job in [Job::new(3), Job::on_hosts(&[1, 2])] {
        job.run(|world| {
            let never = world.atomics::<u32>(1)?;
            if world.me() == 1 {
                shmem::exit(0);
            }
            Err(never.wait_until(0, |flag| flag != 0).to_string().into())
        });
    }
}

#[test]
fn the_world_has_one_handle() {
    ends_the_job("it is running already", |_| shmem::run(|_| Ok(Ok(()))));
}

#[test]
fn the_harness_cannot_enter_a_collective_beside_the_worlds_handle() {
    Job::new(2).fails_with("run_with: it is running already", |world| {
        std::thread::spawn(|| Job::new(2).run(|_| Ok(())));
        world.atomics::<u32>(1)?.wait_until(0, |flag| flag != 0);
        Ok(())
    });
}

#[test]
#[should_panic(expected = "still running after")]
fn the_harness_ends_a_job_that_hangs() {
    Job::new(2).timeout(Duration::from_millis(300)).run(|world| {
        world.atomics::<u32>(1)?.wait_until(0, |flag| flag != 0);
        Ok(())
    });
}

#[test]
#[should_panic(expected = "the job failed")]
fn the_harness_reports_a_job_that_fails() {
    shmem::testing::run(2, |world| if world.me() == 1 { Err("on purpose".into()) } else { Ok(()) });
}

#[test]
fn a_second_run_starts_afresh_whatever_the_first_leaked() {
    Job::on_hosts(&[2, 1]).prints("", || {
        for _ in 0..2 {
            shmem::run(|world| {
                let mut team = world.duplicate();
                let (lock, counts) = (shmem::Lock::new(world)?, team.atomics::<u32>(1)?);
                std::mem::forget(lock.try_lock());
                team.barrier();
                assert_eq!(counts.at(2).load(0), 0);
                team.barrier();
                counts.at(2).add(0, 1);
                std::mem::forget((team, world.context()));
                Ok(())
            });
        }
    });
}
