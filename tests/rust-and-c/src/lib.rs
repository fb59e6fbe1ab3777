//! Rust and C code in one program share one runtime.

#![cfg(test)]
#![expect(unsafe_code)]

unsafe extern "C" {
    fn pass_on_and_sum(array: *mut i64) -> i64;
}

#[test]
fn c_code_reaches_a_rust_array() {
    shmem::testing::Job::on_hosts(&[2, 1]).run(|world| {
        let mut array = world.array::<i64>(1)?;
        // SAFETY: every PE makes the call, which puts one element, while the array is in no phase.
        assert_eq!(unsafe { pass_on_and_sum(array.as_ptr()) }, 3);
        array.exclusive(world, |mine, world| assert_eq!(mine, [(world.me() as i64 + 2) % 3]));
        Ok(())
    });
}
