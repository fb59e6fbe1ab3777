//! Batches by host: one PE carries out a batch for all its neighbours.

use ferrite_tests::{Job, Layout, compile_with, prefix, suite};

fn by_host(layout: Layout) -> Job {
    Job::new(suite(), layout).env("SHMEM_OFI_BY_HOST", "1")
}

/// PE 1 is PE 0's gateway to PE 2.
const ONE_AND_TWO: Layout = Layout::Split(3, "1,2");

#[test]
fn operations_keep_their_order_and_progress() {
    let files = ["transfers", "ordering", "contention", "progress", "waiting", "threads"];
    for (layout, direct) in [(Layout::UNEVEN, "0"), (Layout::ROUND_ROBIN, "1")] {
        by_host(layout).env("SHMEM_OFI_DIRECT", direct).args(files).scale(200_000, 10).run().passes();
    }
}

/// These reorder what they may, so a write to a PE and a batch for its gateway overtake each other.
#[test]
fn batches_keep_their_order_with_rdma() {
    for name in ["verbs", "cxi"] {
        let job = by_host(Layout::Split(4, "1,3")).on_double(name);
        job.args(["ordering", "locks_exclude"]).scale(200_000, 10).run().passes();
    }
}

#[test]
fn sections_and_accumulates_reach_the_gateways_neighbours() {
    let job = Job::new(compile_with("arrays", &["-O1"]), Layout::UNEVEN).env("SHMEM_OFI_BY_HOST", "1");
    job.args(["sections", "accumulates"]).scale(1 << 18, 20).run().passes();
}

#[test]
fn variables_that_no_neighbour_maps_are_served_by_their_owner() {
    let job = Job::new(compile_with("late_load", &["-Wl,--as-needed", "-ldl"]), Layout::Split(4, "2,2"));
    job.env("SHMEM_OFI_BY_HOST", "1").arg(prefix().join("lib/libshmem.so")).run().passes();
}

#[test]
fn there_is_no_second_hop() {
    by_host(ONE_AND_TWO).arg("a_gateway_needs_no_help_from_the_target").timeout(20).run().passes();
}

#[test]
fn a_gateway_serves_while_it_leaves() {
    for way in ["finalize", "return"] {
        by_host(ONE_AND_TWO).args(["a_gateway_serves_while_it_leaves", way]).timeout(20).run().passes();
    }
}

#[test]
fn order_outlasts_changes_of_way() {
    let job = Job::new(suite(), Layout::Split(34, "33,1")).arg("order_outlasts_changes_of_way");
    let outcome = job.env("SHMEM_DEBUG", "1").timeout(120).run();
    let changes = |to: &str| outcome.exits_with(0).stderr.lines().filter(|line| line.contains(to)).count();
    assert!(changes("by_host=true") >= 2 && changes("by_host=false") >= 1, "{}", outcome.stderr);
}

/// Sending to each PE would take a connection, a request and a response for each of the 33 on other hosts.
#[test]
fn random_updates_take_messages_and_connections_by_hosts() {
    const PES: usize = 44;
    let job = Job::new(suite(), Layout::Split(PES, "11,11,11,11")).args(["random_updates", "400"]);
    let outcome = job.env("SHMEM_DEBUG", "1").timeout(120).run();
    let figures = |name: &str| -> Vec<usize> {
        let lines = outcome.exits_with(0).stderr.lines().filter(|line| line.contains("the network's totals"));
        lines.map(|line| line.split(' ').find_map(|word| word.strip_prefix(name)?.parse().ok()).unwrap()).collect()
    };
    assert_eq!(figures("connections="), [3; PES]);
    let messages: usize = figures("messages=").iter().sum();
    assert!(messages < 33 * PES, "{messages} messages");
}
