//! Tests with real processes, in one program so that it is linked once.

#![forbid(unsafe_code)]

mod arrays;
mod blocks;
mod channels;
mod collectives;
mod completion;
mod disagreements;
mod endings;
mod examples;
mod halos;
mod harness;
mod misuse;
mod overlap;
mod profile;
mod reclaiming;
mod teams;
mod tools;
mod traits;
mod transfers;

use shmem::testing::Job;
use shmem::{JobResult, Team};

/// Runs a job that passes alone, on one host, and on three uneven ones.
#[track_caller]
fn everywhere(main: impl Fn(&mut Team) -> JobResult) {
    for job in [Job::new(1), Job::new(3), Job::on_hosts(&[2, 1, 2])] {
        job.run(&main);
    }
}

/// Runs a job of two PEs that fails with `text`, on one host and across two.
#[track_caller]
fn pair_fails_with(text: &str, main: impl Fn(&mut Team) -> JobResult) {
    for job in [Job::new(2), Job::on_hosts(&[1, 1])] {
        job.fails_with(text, &main);
    }
}

/// The next and the previous member.
fn neighbours(team: &Team) -> (usize, usize) {
    ((team.me() + 1) % team.size(), (team.me() + team.size() - 1) % team.size())
}
