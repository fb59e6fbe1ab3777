//! Collective calls that do not match end the job with a line that shows both. Those that do match never end it, however
//! late a PE is and however long the buffers are.

use std::path::PathBuf;
use std::process::Command;

use ferrite_tests::{Job, Layout, compile_with, tool};

const MIB: usize = 1 << 20;
const ONE_EACH: Layout = Layout::Split(4, "1,1,1,1");

fn program() -> PathBuf {
    compile_with("agreement", &["-O1"])
}

/// A mistake in `tests/c/agreement/mismatches.c`, and what one line must hold.
type Mistake = (&'static str, &'static [&'static str]);

const ARGUMENTS: &[Mistake] = &[
    ("root", &["from root 0", "but PE", "(int64)"]),
    ("root_of_active_set", &["from root 0", "but PE"]),
    ("each_names_another", &["this PE calls a broadcast", "but PE"]),
    ("root_of_reduction", &["to root 0", "but PE"]),
    ("each_reduces_to_another", &["this PE calls a reduction", "but PE"]),
    ("root_on_a_short_lived_team", &["this PE calls a broadcast", "but PE"]),
    ("operator", &["(sum of int64)", "(max of int64)"]),
    ("operator_of_active_set", &["(sum of int64)", "(max of int64)"]),
    ("kind_of_scan", &["an inclusive scan", "an exclusive scan"]),
    ("type", &["(sum of int64)", "(sum of double)"]),
    ("type_of_fcollect", &["(int64)", "(double)"]),
    ("triplet", &["a strided split with start 0, stride 1, size", "but PE"]),
    ("skip", &["a broadcast", "a barrier"]),
    ("skip_of_a_split", &["a strided split", "a barrier"]),
];

const DEADLOCKS: &[Mistake] = &[
    ("skip_on_another_team", &["a reduction", "a barrier", "each waits for the other"]),
    ("skip_on_an_active_set", &["a reduction", "a barrier", "each waits for the other"]),
    ("skip_beside_an_idle_thread", &["a reduction", "a barrier", "each waits for the other"]),
];

fn are_reported(layout: Layout, odd_pe: usize, count: usize, mistakes: &[Mistake]) {
    are_reported_in_levels(layout, "", odd_pe, count, mistakes);
}

/// `nodes` is the value of `SHMEM_SPLIT_NODES`.
fn are_reported_in_levels(layout: Layout, nodes: &str, odd_pe: usize, count: usize, mistakes: &[Mistake]) {
    for (mistake, words) in mistakes {
        let job = Job::new(program(), layout).args(["mismatch", mistake]).env("SHMEM_SPLIT_NODES", nodes);
        let outcome = job.env("ODD_PE", odd_pe.to_string()).env("COUNT", count.to_string()).timeout(40).run();
        outcome.exits_with(1).complains(words);
        assert!(!outcome.stdout.contains("went on"), "{outcome}");
    }
}

#[test]
fn mismatches_on_one_host() {
    are_reported(Layout::OneHost(2), 1, 1, ARGUMENTS);
    are_reported(Layout::OneHost(5), 0, 100_000, ARGUMENTS);
}

#[test]
fn mismatches_and_deadlocks_in_levels() {
    are_reported_in_levels(Layout::OneHost(5), "2,1/2", 4, 1, ARGUMENTS);
    are_reported_in_levels(Layout::OneHost(5), "2,1/2", 2, 100_000, ARGUMENTS);
    are_reported_in_levels(Layout::Split(5, "4,1"), "2/2", 3, 1, &DEADLOCKS[..1]);
    let last_call = ("skip_of_the_last_call", &["calls a broadcast of 8 bytes", "shmem_finalize"][..]);
    are_reported_in_levels(Layout::OneHost(4), "2/2", 1, 1, &[DEADLOCKS[0], last_call]);
}

#[test]
fn a_pe_that_leaves_is_missed_in_levels() {
    let job = Job::new(program(), Layout::OneHost(5)).env("SHMEM_SPLIT_NODES", "2,1/2").timeout(40);
    job.arg("a_member_that_leaves")
        .run()
        .exits_with(1)
        .complains(&["PE 3 ", "while this PE waits for it in a reduction"]);
}

#[test]
fn mismatches_on_uneven_hosts() {
    are_reported(Layout::UNEVEN, 2, 1, ARGUMENTS);
}

#[test]
fn mismatches_with_a_pe_on_each_host() {
    are_reported(ONE_EACH, 2, 1, ARGUMENTS);
}

#[test]
fn mismatches_of_long_calls_between_hosts() {
    are_reported(Layout::PAIR, 1, 100_000, ARGUMENTS);
}

#[test]
fn lengths_that_differ_beyond_the_word() {
    for layout in [Layout::OneHost(2), Layout::PAIR] {
        are_reported(layout, 1, 5_000_000, &[("length", &["of 40000000 bytes", "of 39999992 bytes"])]);
    }
}

#[test]
fn roots_that_differ_before_a_wait_for_a_variable() {
    for layout in [Layout::OneHost(2), Layout::PAIR, Layout::UNEVEN] {
        are_reported(layout, 0, 1, &[("root_before_a_wait", &["this PE calls a broadcast", "but PE"])]);
    }
}

#[test]
fn a_skip_that_leaves_pes_waiting_on_different_teams() {
    are_reported(Layout::OneHost(3), 1, 1, DEADLOCKS);
    are_reported(Layout::UNEVEN, 4, 1, &DEADLOCKS[..2]);
    are_reported(ONE_EACH, 0, 1, &DEADLOCKS[2..]);
}

#[test]
fn a_skip_that_nobody_waits_for() {
    for layout in [Layout::OneHost(2), Layout::PAIR] {
        are_reported(layout, 1, 1, &[("skip_of_the_last_call", &["calls a broadcast of 8 bytes", "shmem_finalize"])]);
    }
}

#[test]
fn long_waits_of_correct_programs_go_on() {
    for (layout, nodes) in [(Layout::OneHost(4), ""), (Layout::OneHost(4), "2/2"), (Layout::Split(4, "2,1,1"), "")] {
        let cases = ["threads_that_cross", "a_chain_of_waits", "threads_that_a_signal_wakes"];
        Job::new(program(), layout).args(cases).env("SHMEM_SPLIT_NODES", nodes).run().passes();
    }
}

#[test]
fn threads_of_a_program_that_is_named_after_the_library_are_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("ferrite-demo");
    std::os::unix::fs::symlink(program(), &link).unwrap();
    Job::new(link, Layout::OneHost(2)).arg("threads_that_cross").run().passes();
}

#[test]
fn a_pe_that_has_not_finalized_is_never_blamed() {
    for nodes in ["", "3,2/4"] {
        let job = Job::new(program(), Layout::OneHost(10)).env("SHMEM_SPLIT_NODES", nodes);
        job.arg("members_that_finalize_one_by_one").run().passes();
    }
}

/// `ulimit -f` limits a PE's segment, and so leaves it 8 MiB of working space and about twice that of heap.
fn with_little_room(pes: usize, hosts: &str) -> Job {
    let mut command = Command::new("prlimit");
    command.arg(format!("--fsize={}", 28 * MIB)).arg(tool("oshrun")).args(["-n", &pes.to_string()]).arg(program());
    Job::command(command).env("SHMEM_SPLIT_HOSTS", hosts).scale(12 * MIB, 100).timeout(150)
}

/// One host, uneven hosts, and PEs dealt in turn.
const SMALL_LAYOUTS: [(usize, &str); 3] = [(3, "3"), (5, "2,1,2"), (3, "1,1")];

#[test]
fn buffers_may_be_longer_than_the_working_space() {
    for (pes, hosts) in SMALL_LAYOUTS {
        with_little_room(pes, hosts).args(["long_private_buffers", "long_symmetric_buffers"]).run().passes();
    }
}

#[test]
fn a_split_that_has_no_room_fails_on_every_pe() {
    for (pes, hosts) in SMALL_LAYOUTS {
        let outcome = with_little_room(pes, hosts).arg("teams_until_there_is_no_room").run();
        outcome.exits_with(0).prints("passed").complains(&["no room for another team"]);
    }
}

#[test]
fn active_sets_leak_nothing() {
    for (pes, hosts) in &SMALL_LAYOUTS[..2] {
        let cases = ["active_sets_with_ever_new_arrays", "one_active_set_in_several_threads"];
        with_little_room(*pes, hosts).args(cases).run().passes();
    }
}

#[test]
fn a_pe_that_runs_ahead_is_slowed() {
    for (pes, hosts) in [(4, "4"), (4, "3,1")] {
        let cases = ["a_root_that_runs_ahead_through_many_teams", "short_lived_teams_with_a_late_pe"];
        with_little_room(pes, hosts).args(cases).run().passes();
    }
}
