//! Rust and C code in one program share one runtime, and one set of diagnostic tools.

#![cfg(test)]
#![expect(unsafe_code)]

use shmem::testing::Job;

unsafe extern "C" {
    fn pass_on_and_sum(array: *mut i64) -> i64;
    fn put_to_next(dest: *mut i64, value: i64, count: usize);
    fn shmem_barrier_all();
}

#[test]
fn c_code_reaches_a_rust_array() {
    Job::on_hosts(&[2, 1]).run(|world| {
        let mut array = world.array::<i64>(1)?;
        // SAFETY: every PE makes the call, which puts one element, while the array is in no phase.
        assert_eq!(unsafe { pass_on_and_sum(array.as_ptr()) }, 3);
        array.exclusive(world, |mine, world| assert_eq!(mine, [(world.me() as i64 + 2) % 3]));
        Ok(())
    });
}

#[test]
fn a_barrier_in_either_language_completes_the_reordered_puts_of_both() {
    for job in [Job::new(2), Job::on_hosts(&[1, 1])] {
        job.env("SHMEM_REORDER", "1").env("SHMEM_CHECK", "1").run(|world| {
            let (array, me) = (world.array::<i64>(2)?, world.me());
            for round in 1..=20 {
                // SAFETY: the array is in no phase, and has the element.
                unsafe { put_to_next(array.as_ptr(), round, 1) };
                array.at(1 - me).put(1, -round);
                if (me + round as usize).is_multiple_of(2) {
                    world.barrier()
                } else {
                    // SAFETY: no other thread is in a collective of the world.
                    unsafe { shmem_barrier_all() }
                }
                assert_eq!([0, 1].map(|index| array.at(me).get(index)), [round, -round]);
                world.barrier();
            }
            Ok(())
        });
    }
}

#[test]
fn a_check_knows_the_bounds_of_a_rust_array() {
    let line = line!() + 5;
    let cause = format!(
        "dest (72 bytes at offset 0) runs past the end of the block allocated at lib.rs:{line}, which has 64 bytes; in shmem_long_put("
    );
    Job::new(2).env("SHMEM_CHECK", "1").fails_with(&cause, |world| {
        let array = world.array::<i64>(8)?;
        // SAFETY: the check ends the job before the put is made.
        unsafe { put_to_next(array.as_ptr(), 1, 9) };
        Ok(())
    });
}

#[test]
fn a_check_knows_that_rust_has_freed_an_array() {
    let line = line!() + 4;
    Job::new(2).env("SHMEM_CHECK", "1").fails_with(&format!("which was freed at lib.rs:{line};"), |world| {
        let array = world.array::<i64>(8)?;
        let stale = array.as_ptr();
        array.free(world);
        // SAFETY: the check ends the job before the put is made.
        unsafe { put_to_next(stale, 1, 1) };
        Ok(())
    });
}
