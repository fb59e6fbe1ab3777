//! The test harness, and panics that a program survives.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use shmem::testing::Job;

use crate::{everywhere, pair_fails_with};

#[test]
fn a_job_after_a_plain_run_does_not_pass_as_jobs_of_one() {
    // The plain run happens only in the PEs' copies of this test, since other tests share the first process.
    if std::env::var_os("RUN_BEFORE").is_some() {
        shmem::run(|_| Ok(()));
    }
    let outcome = catch_unwind(|| Job::new(3).env("RUN_BEFORE", "1").run(|_| Ok(())));
    let message = outcome.expect_err("the job passed").downcast::<String>().unwrap();
    assert!(message.contains("called shmem::run before this job"), "{message}");
}

#[test]
fn a_panic_that_the_program_catches_does_not_end_the_job() {
    everywhere(|world| {
        let (array, lock) = (world.array::<u8>(1)?, shmem::Lock::new(world)?);
        let fails = || {
            let _guard = lock.lock();
            assert!(catch_unwind(|| panic!("inner")).is_err());
            array.at(0).get(1)
        };
        let caught = std::thread::scope(|threads| threads.spawn(|| catch_unwind(AssertUnwindSafe(fails))).join());
        assert!(caught.is_ok_and(|result| result.is_err()));
        drop(lock.lock());
        let (flag, mut tries) = (world.atomics::<u32>(1)?, 0..300);
        let gives_up = || flag.wait_until(0, |_| tries.next().map(|_| false).expect("a try is left"));
        assert!(catch_unwind(AssertUnwindSafe(gives_up)).is_err());
        Ok(())
    });
}

#[test]
fn a_program_may_wait_for_long_after_a_caught_panic() {
    let nap = || std::thread::sleep(Duration::from_millis(3500));
    Job::new(3).run(|world| {
        std::thread::scope(|threads| match world.me() {
            0 => assert!(catch_unwind(|| panic!("before a barrier")).is_err()),
            1 => {
                assert!(catch_unwind(|| panic!("before a thread starts")).is_err());
                threads.spawn(nap);
            }
            _ => {
                threads.spawn(nap);
                assert!(shmem::catch_unwind(|| panic!("before a scope ends")).is_err());
            }
        });
        world.barrier();
        Ok(())
    });
}

#[test]
fn a_scope_of_threads_does_not_hold_a_panic_up() {
    for is_awaited in [false, true] {
        Job::new(2).fails_with("panic: in the scope", |world| {
            let (flag, me) = (world.atomics::<u32>(1)?, world.me());
            std::thread::scope(|threads| {
                threads.spawn(|| flag.wait_until(0, |flag| flag != 0 || !is_awaited));
                assert!(me == 0, "in the scope");
            });
            Ok(())
        });
    }
}

#[test]
fn a_caught_panic_cannot_leave_a_phase_or_excuse_a_later_one() {
    pair_fails_with("cannot unwind out of this call", |world| {
        let mut array = world.array::<u8>(1)?;
        let _ = catch_unwind(AssertUnwindSafe(|| array.exclusive(world, |_, _| panic!("in a phase"))));
        Ok(())
    });
    pair_fails_with("a channel's handler", |world| {
        let send = |sender: &mut shmem::Sender<u8>| {
            let _ = catch_unwind(AssertUnwindSafe(|| (0..1 << 20).for_each(|_| sender.send(0, 1))));
        };
        world.channel()?.exchange(world, |_, _| panic!("in a handler"), send);
        Ok(())
    });
    pair_fails_with("panic: the second", |_| {
        let _ = catch_unwind(|| panic!("the first"));
        panic!("the second")
    });
}
