use ferrite_tests::{Job, Layout, compile, compile_with, suite};

use crate::oshrun;

/// The status of a program whose own check fails.
const WRONG_ANSWER: i32 = 99;
const MISTAKES: [&str; 10] = [
    "flag_without_fence",
    "fence_for_quiet",
    "sync_for_barrier",
    "get_without_quiet",
    "source_reused",
    "context_without_quiet",
    "flag_inside_the_put",
    "section_without_quiet",
    "accumulate_without_quiet",
    "gather_without_quiet",
];

#[test]
fn mistakes_that_pass_normally_are_exposed() {
    for mistake in MISTAKES {
        // Other processors reorder stores by themselves, and none promises the order within a copy.
        if cfg!(target_arch = "x86_64") && mistake != "flag_inside_the_put" {
            oshrun(&[], 3, mistake).run().passes();
        }
        // The reader also has to be on a core while the data is late, so a user tries a few seeds.
        let statuses = (1..=5).map(|seed| oshrun(&["--reorder", &seed.to_string()], 3, mistake).run().status);
        let first_failure = statuses.into_iter().find(|status| !status.success());
        assert_eq!(first_failure.and_then(|status| status.code()), Some(WRONG_ANSWER), "{mistake}");
    }
}

#[test]
fn their_corrections_pass() {
    for mistake in MISTAKES {
        oshrun(&["--reorder", "1", "--check"], 3, mistake).arg("fixed").run().passes();
    }
}

#[test]
fn correct_programs_pass() {
    for layout in [Layout::OneHost(3), Layout::Split(3, "1,2")] {
        let files = ["transfers", "ordering", "contention", "progress", "threads"];
        Job::new(suite(), layout).args(files).scale(1 << 16, 5).env("SHMEM_REORDER", "2").run().passes();
    }
    Job::new(compile("typed"), Layout::OneHost(2)).args(["rma", "atomics"]).env("SHMEM_REORDER", "3").run().passes();
}

#[test]
fn correct_uses_of_the_extensions_pass() {
    for layout in [Layout::OneHost(3), Layout::Split(3, "1,2")] {
        let job = Job::new(compile_with("arrays", &["-O1"]), layout).args(["sections", "accumulates"]);
        job.scale(1 << 16, 5).env("SHMEM_REORDER", "4").run().passes();
    }
}
