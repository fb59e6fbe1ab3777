//! The command with which a site checks and times its network.

use ferrite_tests::{Job, Layout, tool};

fn check(layout: Layout) -> Job {
    Job::new(tool("oshcheck"), layout).args(["--seconds", "0"])
}

#[test]
fn it_checks_and_times_uneven_hosts_and_keeps_secrets() {
    let outcome = check(Layout::Split(4, "2,1,1")).env("FI_LOG_LEVEL", "warn").env("FI_OPX_UUID", "c0ffee").run();
    outcome.exits_with(0).prints("PEs: 4; hosts: 3").prints("by the target's CPU").prints("fallback: none");
    outcome.prints("FI_LOG_LEVEL=\"warn\"").prints("FI_OPX_UUID is set").prints("All checks passed.");
    assert!(!outcome.stdout.contains("c0ffee"), "{outcome}");
    assert_eq!(outcome.stdout.lines().filter(|line| line.ends_with(" ok")).count(), 6, "{outcome}");
    for (unit, count) in [("µs", 13), ("million/s", 2), ("GB/s", 7)] {
        let figures = outcome.stdout.lines().filter_map(|line| line.split_once(unit)?.0.split_whitespace().last());
        assert_eq!(figures.filter(|figure| figure.parse().is_ok_and(f64::is_finite)).count(), count, "{outcome}");
    }
}

#[test]
fn it_names_the_provider_its_adapters_and_a_fallback() {
    let job =
        check(Layout::PAIR).on_double("verbs").env("STRICT_FABRIC_ADAPTERS", "2").env("STRICT_FABRIC_BROKEN", "1");
    let outcome = job.run();
    outcome.exits_with(0).prints("libfabric 2.6, provider verbs;ofi_rxm").prints("mlx5_0, 200 Gbit/s; mlx5_1");
    outcome.prints("by the target's adapter").prints("slower than cxi0").prints("All checks passed.");
}

#[test]
fn a_network_that_damages_data_fails_it() {
    let outcome = check(Layout::PAIR).on_double("cxi").env("STRICT_FABRIC_DAMAGE_READS", "1").run();
    outcome.exits_with(1).prints("FAILED, first seen by PE 0").prints("nothing was timed");
}

#[test]
fn one_host_is_said_to_have_no_network() {
    check(Layout::OneHost(2)).run().succeeds().prints("the job has one host").prints("get, 4 MiB");
    check(Layout::Alone).run().succeeds().prints("All checks passed.");
}

#[test]
fn a_bad_time_is_refused() {
    let job = Job::new(tool("oshcheck"), Layout::Alone).args(["--seconds", "-1"]);
    job.run().exits_with(2).complains(&["--seconds", "0 or more seconds"]);
}
