//! `SHMEM_PROFILE` sees calls through this crate.

use shmem::testing::Job;

#[test]
fn calls_are_counted_at_their_lines() {
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/profile");
    // Only the five longest are shown: these two, the allocation, and the ends of the harness's session and of ours.
    let line = line!() + 5;
    let program = || {
        shmem::run(|world| {
            let array = world.array::<u64>(4)?;
            let next = array.at((world.me() + 1) % 3);
            (0..1000).for_each(|i| next.write(1, &[i, i]));
            world.reduce_value(1u32, shmem::op::sum);
            Ok(())
        })
    };
    let job = Job::on_hosts(&[2, 1]).env("SHMEM_PROFILE", folder);
    job.prints(&format!("3000   46.9 KiB  Part::write at profile.rs:{line}\n"), program);
    job.prints(&format!("3       12 B  Team::reduce at profile.rs:{}\n", line + 1), program);
}
