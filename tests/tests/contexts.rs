//! What a context costs does not grow with the number of contexts.

use ferrite_tests::{Job, Layout, compile};

/// Each waiting batch makes the engine ask whether its link has room, and the debugging log says how often it asked.
#[test]
fn a_full_link_is_checked_a_few_times_for_each_context() {
    const CONTEXTS: u64 = 3000;
    let job = Job::new(compile("costs"), Layout::Split(3, "2,1")).env("SHMEM_DEBUG", "1");
    let outcome = job.args(["an_atomic_on_each_context", &CONTEXTS.to_string()]).run();
    outcome.exits_with(0);
    let counts = outcome.stderr.lines().filter_map(|line| line.split_once("room_checks="));
    let counts: Vec<u64> = counts.map(|(_, count)| count.trim().parse().unwrap()).collect();
    assert!(counts.iter().max().is_some_and(|most| (CONTEXTS..40 * CONTEXTS).contains(most)), "{outcome}");
}
