//! Collectives on a host with many PEs, as counts. The cache lines that a step reads are counted in the core's own tests, and
//! `random.rs` and `agreement.rs` run their programs in levels too.

use ferrite_tests::{Job, Layout, Outcome, compile_with, suite};

/// Four NUMA nodes, each with eight caches for eight PEs.
const LARGE_HOST: &str = "8,8,8,8,8,8,8,8/8,8,8,8,8,8,8,8/8,8,8,8,8,8,8,8/8,8,8,8,8,8,8,8";

fn job(layout: Layout, nodes: &str) -> Job {
    Job::new(compile_with("levels", &["-O1"]), layout).env("SHMEM_SPLIT_NODES", nodes).timeout(200)
}

#[track_caller]
fn figure(outcome: &Outcome, name: &str) -> usize {
    let found = outcome.passes().stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    found.and_then(|text| text.parse().ok()).unwrap_or_else(|| panic!("no {name}: {outcome}"))
}

#[test]
fn one_of_256_pes_pays_little_for_the_others() {
    let cases = ["page_tables_after_small_collectives", "wake_ups_of_a_sleeper", "work_in_a_reduction_of_16_kib"];
    let many = job(Layout::OneHost(256), LARGE_HOST).args(cases).run();
    assert!(figure(&many, "page tables in KiB") <= 256, "{many}");
    assert!(figure(&many, "extra wake-ups") <= 3, "{many}");
    assert!(figure(&many, "most bytes") <= 32 * (16 << 10), "{many}");
    let few = job(Layout::OneHost(32), LARGE_HOST).arg(cases[2]).run();
    for name in ["calls of all", "bytes of all"] {
        assert!(figure(&many, name) * 32 <= 3 * figure(&few, name) * 256, "{many}\n{few}");
    }
}

#[test]
fn ten_thousand_teams_of_256_pes_live_at_once() {
    job(Layout::OneHost(256), "").arg("ten_thousand_teams").run().passes();
}

#[test]
fn rounded_sums_have_the_same_bits_on_every_pe_and_under_any_binding() {
    for layout in [Layout::OneHost(19), Layout::OneHost(11), Layout::Split(8, "5,3")] {
        let digests = ["", "2,1/1", "1/1"].map(|nodes| figure(&job(layout, nodes).arg("rounded_sums").run(), "digest"));
        assert_eq!(digests, [digests[0]; 3]);
    }
}

#[test]
fn large_payloads_cross_to_each_node_once() {
    let job = Job::new(suite(), Layout::OneHost(5)).arg("collectives_of_all_sizes").scale(1 << 20, 10);
    let outcome = job.env("SHMEM_SPLIT_NODES", "2,1/2").env("SHMEM_DEBUG", "1").run();
    for algorithm in ["one copy for each NUMA node", "a stage in each NUMA node", "level by level"] {
        outcome.exits_with(0).complains(&["uses", algorithm]);
    }
}
