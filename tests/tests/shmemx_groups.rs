//! The groups, blocks, pairs and collectives of `shmemx.h`, against serial models. The cases are in `tests/c/groups`.

use std::path::PathBuf;

use ferrite_tests::{Job, Layout, Outcome, compile_with};

fn cases() -> PathBuf {
    compile_with("groups", &["-O1", "-lm"])
}

/// The cases pass, and complain of nothing but the errors that they provoke in these routines.
#[track_caller]
fn passes_with_errors(outcome: &Outcome, routines: &[&str]) {
    outcome.exits_with(0);
    let is_expected = |line: &str| routines.iter().any(|routine| line.contains(routine));
    assert!(outcome.stdout.ends_with("passed\n") && outcome.stderr.lines().all(is_expected), "{outcome}");
}

macro_rules! layouts {
    ($($name:ident: $layout:expr, $largest:expr, $percent:expr;)*) => {$(
        #[test]
        fn $name() {
            let job = Job::new(cases(), $layout).args(["teams", "blocks", "pairs", "collectives", "gathers", "nonblocking"]);
            let outcome = job.env("SHMEM_SYMMETRIC_SIZE", "64m").scale($largest, $percent).run();
            passes_with_errors(&outcome, &["shmemx_int_alltoallv"]);
        }
    )*};
}

const MIB: usize = 1 << 20;

layouts! {
    alone: Layout::Alone, MIB, 20;
    two_pes: Layout::OneHost(2), 2 * MIB, 100;
    five_pes: Layout::OneHost(5), 2 * MIB, 50;
    uneven_hosts: Layout::UNEVEN, 2 * MIB, 50;
    round_robin: Layout::ROUND_ROBIN, MIB, 25;
    five_hosts: Layout::Split(7, "1,2,1,1,2"), MIB, 25;
    one_on_each_host: Layout::Split(3, "1,1,1"), 2 * MIB, 25;
}

#[test]
fn first_meetings_do_not_wait_for_each_other() {
    Job::new(cases(), Layout::OneHost(3)).arg("first_meetings_do_not_wait_for_each_other").timeout(20).run().passes();
}

#[test]
fn over_tcp_long_private_buffers_are_filled_in_place() {
    for layout in [Layout::PAIR, Layout::Split(3, "1,1,1")] {
        Job::new(cases(), layout).arg("long_private_buffers_are_filled_in_place").run().passes();
    }
}

#[test]
fn bad_lists_are_refused_with_their_cause() {
    let outcome = Job::new(cases(), Layout::OneHost(2)).arg("refusals").timeout(20).run();
    let causes = [
        "shmemx_team_create: PE 1 is repeated",
        "shmemx_team_create: PE 0 is repeated",
        "shmemx_team_create: PE 77 is out of range",
        "shmemx_team_create: the list of PEs is empty",
        "shmemx_team_create: npes is -3",
        "shmemx_team_create: pes is NULL",
        "shmemx_team_create: the team is SHMEM_TEAM_INVALID",
        "shmemx_sync_pes: PE -5 is out of range",
        "shmemx_sync_pes: PE 1 is repeated",
    ];
    passes_with_errors(&outcome, &["shmemx_team_create", "shmemx_sync_pes", "shmemx_group_malloc"]);
    for cause in causes {
        outcome.complains(&[cause]);
    }
}

fn end_the_job(layout: Layout, mistakes: &[(&str, &[&str])]) {
    for (mistake, words) in mistakes {
        Job::new(cases(), layout).args(["fatal", mistake]).timeout(20).run().exits_with(1).complains(words);
    }
}

const DISAGREEMENTS: &[(&str, &[&str])] = &[
    ("lists_differ", &["shmemx_team_create", "another list"]),
    ("member_never_comes", &["shmemx_team_create", "PE 1 called shmem_finalize"]),
    ("partner_never_comes", &["shmemx_sync_pes", "PE 1 called shmem_finalize"]),
    ("sizes_differ", &["shmemx_team_malloc", "1234", "4321"]),
    ("blocks_differ", &["shmemx_team_free", "heap offset"]),
    ("calls_differ", &["an allocation for a group", "a free of a group's blocks"]),
    ("widths_differ", &["256 exact sums", "512 exact sums"]),
];

#[test]
fn members_that_disagree_end_the_job() {
    end_the_job(Layout::OneHost(2), DISAGREEMENTS);
}

#[test]
fn members_that_disagree_between_hosts_end_the_job() {
    end_the_job(Layout::PAIR, DISAGREEMENTS);
}

#[test]
fn misuse_ends_the_job() {
    end_the_job(
        Layout::OneHost(2),
        &[
            ("double_free", &["shmemx_local_free", "freed already"]),
            ("wrong_free", &["shmem_free", "free it with shmemx_local_free"]),
            ("wrong_owner", &["shmemx_local_free", "free it with shmemx_team_free"]),
            ("root_out_of_range", &["shmemx_double_sum_reduce_to", "77"]),
            ("no_operator", &["shmemx_user_reduce_to", "op is NULL"]),
            ("lock_set_twice", &["shmemx_set_lock_at", "already"]),
            ("lock_not_held", &["shmemx_clear_lock_at", "does not hold"]),
            ("lock_out_of_range", &["shmemx_set_lock_at", "77"]),
        ],
    );
}

#[test]
fn overlap_survives_sessions_tools_and_late_members() {
    for layout in [Layout::OneHost(3), Layout::Split(3, "1,1,1")] {
        Job::new(cases(), layout).arg("overlap_in_two_sessions").timeout(20).run().passes();
        let job = Job::new(cases(), layout).args(["gathers", "nonblocking"]).scale(1 << 16, 10);
        job.env("SHMEM_CHECK", "1").env("SHMEM_REORDER", "1").run().passes();
    }
    Job::new(cases(), Layout::Split(3, "1,1,1")).arg("a_late_member_is_no_deadlock").timeout(30).run().passes();
}

fn misused_overlap_ends_the_job(layout: Layout) {
    let mistakes: &[(&str, &[&str])] = &[
        ("lengths_differ", &["shmemx_long_sum_reduce_nb", "non-blocking reduction of 8 bytes", "of 16 bytes"]),
        ("roots_differ", &["a non-blocking broadcast", "from root 0", "from root 1"]),
        ("one_blocks", &["calls a non-blocking barrier", "calls a barrier"]),
        ("teams_differ", &["shmemx_sync_nb", "each waits for the other"]),
        ("member_never_comes", &["a non-blocking barrier", "shmem_finalize"]),
        ("destroyed", &["shmem_team_destroy: a call of shmemx_barrier_nb is still under way"]),
        ("finalized", &["shmem_finalize: a call of shmemx_barrier_nb is still under way"]),
        ("exited", &["a call of shmemx_barrier_nb is still under way"]),
        ("no_request", &["shmemx_barrier_nb: request is NULL"]),
        ("no_dest", &["shmemx_long_max_reduce_nb: dest is NULL"]),
        ("root_out_of_range", &["shmemx_broadcastmem_nb", "77"]),
    ];
    let job = |mistake| Job::new(cases(), layout).args(["fatal_overlap", mistake]).timeout(30);
    for (mistake, words) in mistakes {
        job(*mistake).run().exits_with(1).complains(words);
    }
    assert_eq!(job("global_exit").run().exits_with(7).stderr, "");
    job("hangs")
        .env("SHMEM_TIMEOUT", "1")
        .run()
        .fails()
        .complains(&["PE 0: shmemx_long_min_reduce_nb", "waits for PE 1"]);
}

#[test]
fn misused_overlap_ends_the_job_on_one_host() {
    misused_overlap_ends_the_job(Layout::OneHost(2));
}

#[test]
fn misused_overlap_ends_the_job_between_hosts() {
    misused_overlap_ends_the_job(Layout::PAIR);
}

#[test]
fn the_hash_table_example_finds_its_keys() {
    let example = compile_with("../../examples/hash_table", &["-O1"]);
    for layout in [Layout::Alone, Layout::OneHost(4), Layout::UNEVEN] {
        let outcome = Job::new(&example, layout).run();
        assert!(outcome.succeeds().stdout.contains("all counts are right"), "{outcome}");
    }
}
