//! Stray stores as `--check`, AddressSanitizer and valgrind see them, and ThreadSanitizer.

use std::path::{Path, PathBuf};
use std::process::Command;

use ferrite_tests::{Job, Layout, Outcome, compile_with, have, tool};

use crate::places;

const STRAYS: [(&str, &str); 8] = [
    ("one_byte_past", "offset 13, past the end"),
    ("before_the_first_block", "offset -1, before the start"),
    ("before_an_aligned_block", "offset -8, before the start"),
    ("after_free", "was freed at blocks.c:"),
    ("after_realloc", "was freed at blocks.c:"),
    ("past_a_shrunk_block", "which has 24 bytes"),
    ("past_a_local_block", "offset 40, past the end"),
    ("past_a_team_block", "offset 47, past the end"),
];
const LAYOUTS: [Layout; 2] = [Layout::OneHost(2), Layout::Split(2, "1,1")];

fn program(flags: &[&str]) -> PathBuf {
    compile_with("sanitized", &[&["-g"], flags].concat())
}

/// The first and the last place that the program printed, as in `blocks.c:12`.
fn lines(outcome: &Outcome) -> [String; 2] {
    let mut lines: Vec<_> = places(outcome).iter().map(|place| place[3..place.len() - 2].to_owned()).collect();
    lines.sort();
    [lines[0].clone(), lines[lines.len() - 1].clone()]
}

#[test]
fn check_names_the_block_of_a_stray_store() {
    for (scenario, words) in STRAYS {
        let outcome = Job::new(program(&[]), Layout::OneHost(2)).arg(scenario).env("SHMEM_CHECK", "1").run();
        outcome.exits_with(1).complains(&["an earlier store", words, &format!("allocated at {}", lines(&outcome)[0])]);
    }
    Job::new(program(&[]), LAYOUTS[1]).arg("whole_blocks").env("SHMEM_CHECK", "1").run().passes();
}

#[test]
fn address_sanitizer_names_the_store_and_its_block() {
    let program = program(&["-fsanitize=address"]);
    for (scenario, words) in STRAYS {
        let outcome = Job::new(&program, Layout::Alone).arg(scenario).run();
        let [allocation, store] = lines(&outcome);
        outcome.fails().complains(&["SUMMARY", "use-after-poison", &store]);
        outcome.complains(&[words, &format!("allocated at {allocation}")]);
    }
    for layout in LAYOUTS {
        Job::new(&program, layout).arg("whole_blocks").run().passes();
    }
}

/// Only PE 0 runs under valgrind, and yet both must lay out their heaps alike.
fn memcheck(program: &Path, scenario: &str) -> Job {
    let job = Job::command(Command::new(tool("oshrun"))).args(["-n", "1", "valgrind", "-q", "--error-exitcode=9"]);
    job.arg(program).args([scenario, ":", "-n", "1"]).arg(program).arg(scenario)
}

#[test]
fn valgrind_names_the_store_and_its_block() {
    if have(&["valgrind"]) {
        let program = program(&[]);
        for (scenario, words) in
            [("past_a_shrunk_block", "after a block of size 24"), ("after_free", "of size 64 free'd")]
        {
            let outcome = memcheck(&program, scenario).run();
            outcome
                .fails()
                .complains(&["Invalid write of size 1"])
                .complains(&[words])
                .complains(&[&lines(&outcome)[1]]);
        }
        memcheck(&program, "whole_blocks").run().passes();
    }
}

#[test]
fn thread_sanitizer_reports_only_the_programs_races() {
    let program = program(&["-fsanitize=thread"]);
    for layout in LAYOUTS {
        for scenario in ["ordered_threads", "exit_of_all"] {
            let outcome = Job::new(&program, layout).arg(scenario).run();
            assert!(!outcome.succeeds().stderr.contains("ThreadSanitizer"), "{outcome}");
        }
        for scenario in ["racing_threads", "racing_gets"] {
            let outcome = Job::new(&program, layout).arg(scenario).run();
            outcome.fails().complains(&["data race", &lines(&outcome)[0]]);
        }
    }
}
