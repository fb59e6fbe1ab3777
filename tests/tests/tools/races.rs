//! `--check` on missing fences and quiets.

use crate::{oshrun, places};

/// Each scenario with its cure. These show in calls.
const IN_CALLS: &[(&str, &str)] = &[
    ("put_of_a_result", "call shmem_quiet first"),
    ("get_after_own_put", "call shmem_quiet before"),
    ("update_after_own_put", "call shmem_quiet before"),
    ("get_by_a_third_pe", "call shmem_quiet between"),
    ("overwrite_after_sync", "offset 40 of the block allocated at races.c:"),
    ("reduction_after_sync", "call shmem_quiet between"),
    ("context_under_a_lock", "call shmem_ctx_quiet"),
    ("lock_of_atomics", "call shmem_fence between"),
];
/// These take a watchpoint.
const IN_LOADS: &[(&str, &str)] = &[
    ("load_after_flag", "call shmem_fence between"),
    ("quiet_after_flag", "call shmem_fence between"),
    ("signal_of_another_put", "call shmem_fence between"),
    ("fence_on_another_context", "call shmem_ctx_fence"),
    ("load_after_sync", "call shmem_quiet between"),
    ("load_by_another_thread", "call shmem_ctx_quiet"),
    ("last_word_as_flag", "a put with a signal"),
    ("load_of_a_result", "call shmem_quiet first"),
    ("load_of_a_fetched_value", "call shmem_ctx_quiet"),
];
const LAYOUTS: [&str; 2] = ["3", "1,1,1"];

fn are_named(races: &[(&str, &str)]) {
    for (&(scenario, cure), hosts) in races.iter().flat_map(|race| LAYOUTS.map(|hosts| (race, hosts))) {
        let outcome = oshrun(&["--check"], 3, scenario).env("SHMEM_SPLIT_HOSTS", hosts).run();
        let places = places(outcome.exits_with(1));
        outcome.complains(&Vec::from_iter(places.iter().map(String::as_str).chain([cure])));
    }
}

#[test]
fn calls_that_race_are_named() {
    are_named(IN_CALLS);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn loads_that_race_are_named() {
    are_named(IN_LOADS);
}

#[test]
fn their_cures_raise_no_alarm() {
    for hosts in LAYOUTS {
        for (scenario, _) in IN_CALLS.iter().chain(IN_LOADS).chain(&[("no_races", "")]) {
            oshrun(&["--check"], 3, scenario).arg("fixed").env("SHMEM_SPLIT_HOSTS", hosts).run().passes();
        }
    }
}

#[test]
fn memory_is_bounded_without_a_quiet() {
    oshrun(&["--check"], 2, "endless_puts").run().passes();
}
