//! Runs a `#[test]` on several PEs under plain `cargo test`, with no launcher.
//!
//! The test's process starts one copy of itself for each PE. A copy runs the same test from its start, skips the jobs
//! before this one, runs the closure and exits. So what precedes the call must be repeatable and
//! must not be a [`shmem::run`](crate::run) of its own, and the closure cannot
//! change the test's variables. Call these from the test's own thread, whose name says which test it is; they also work
//! in documentation tests.
//!
//! ```
//! use shmem::testing::{self, Job};
//!
//! testing::run(4, |world| {
//!     assert_eq!(world.reduce_value(1, shmem::op::sum), 4);
//!     Ok(())
//! });
//! Job::new(2).fails_with("PE 1 on", |world| if world.me() == 1 { panic!("on purpose") } else { Ok(()) });
//! ```

#[expect(unsafe_code)]
mod pe;
mod supervisor;

use std::cell::Cell;
use std::time::Duration;

use crate::{JobResult, Team};

/// As [`shmem::run`](crate::run), on `pes` new processes. Panics if the job fails or takes more than a minute.
#[track_caller]
pub fn run(pes: usize, main: impl FnOnce(&mut Team<'_>) -> JobResult) {
    Job::new(pes).run(main);
}

/// How a test's job is run.
#[derive(Clone, Debug)]
pub struct Job {
    pes: usize,
    environment: Vec<(String, String)>,
    timeout: Duration,
}

impl Job {
    /// A job of `pes` PEs on this host, with a minute to run.
    ///
    /// # Panics
    /// If `pes` is 0.
    #[track_caller]
    pub fn new(pes: usize) -> Self {
        assert!(pes > 0, "a job needs at least one PE");
        Self { pes, environment: Vec::new(), timeout: Duration::from_secs(60) }
    }

    /// A job on pretend hosts with so many PEs each, which talk through libfabric over loopback.
    #[track_caller]
    pub fn on_hosts(pes: &[usize]) -> Self {
        let counts: Vec<_> = pes.iter().map(usize::to_string).collect();
        Self::new(pes.iter().sum()).env("SHMEM_SPLIT_HOSTS", &counts.join(","))
    }

    /// Sets an environment variable for the PEs.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Sets the time after which the PEs are killed and the test fails.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs the job, and prints what it printed.
    ///
    /// # Panics
    /// If the job fails or runs out of time.
    #[track_caller]
    pub fn run(&self, main: impl FnOnce(&mut Team<'_>) -> JobResult) {
        self.prints("", || crate::run(main));
    }

    /// Runs a whole `program`, which calls [`shmem::run`](crate::run) itself, as the job.
    ///
    /// # Panics
    /// Unless the job passes, and has printed `text`.
    #[track_caller]
    pub fn prints(&self, text: &str, program: impl FnOnce()) {
        if let Some(supervisor::Outcome { status, output }) = self.start(program) {
            assert!(status.success(), "the job failed with {status}:\n{output}");
            assert!(output.contains(text), "the job did not print {text:?}:\n{output}");
            print!("{output}");
        }
    }

    /// Runs a job that is meant to fail.
    ///
    /// # Panics
    /// Unless a PE exits with a status other than 0, and the job has printed `text`.
    #[track_caller]
    pub fn fails_with(&self, text: &str, main: impl FnOnce(&mut Team<'_>) -> JobResult) {
        // A backtrace takes far longer than the rest of a small job.
        let job = self.clone().env("RUST_LIB_BACKTRACE", "0");
        if let Some(supervisor::Outcome { status, output }) = job.start(|| crate::run(main)) {
            let has_failed = status.code().is_some_and(|code| code != 0);
            assert!(has_failed && output.contains(text), "expected a failure with {text:?}, got {status}:\n{output}");
        }
    }

    /// Returns `None` in a PE of a later job.
    #[track_caller]
    fn start(&self, program: impl FnOnce()) -> Option<supervisor::Outcome> {
        thread_local!(static JOBS: Cell<usize> = const { Cell::new(0) });
        let job = JOBS.replace(JOBS.get() + 1);
        match pe::Role::of_this_process() {
            Some(role) if role.job == job => role.play(self.pes, program),
            Some(_) => None,
            None => match supervisor::supervise(self, job) {
                Ok(outcome) => Some(outcome),
                Err(error) => panic!("cannot run the job: {error}"),
            },
        }
    }
}
