//! Floods, and many PEs.

use ferrite_tests::{Hosts, Job, Layout, is_root, suite};

#[test]
fn a_flood_at_a_sleeping_target() {
    Job::new(suite(), Layout::PAIR).args(["flood_at_a_sleeping_target", "10000000"]).run().passes();
}

#[test]
fn a_flood_at_a_stopped_target() {
    Job::new(suite(), Layout::PAIR).args(["flood_at_a_stopped_target", "10000000"]).run().passes();
}

#[test]
fn signals_and_fences_do_not_wait_for_a_stopped_target() {
    let job = Job::new(suite(), Layout::PAIR).args(["signals_and_fences_do_not_wait_for_a_stopped_target", "9000000"]);
    job.run().passes();
}

#[test]
fn a_flood_from_all_to_all() {
    Job::new(suite(), Layout::UNEVEN).args(["flood_from_all_to_all", "300000"]).run().passes();
}

#[test]
fn idle_pes_do_not_spin() {
    Job::new(suite(), Layout::Split(3, "2,1")).arg("idle_pes_do_not_spin").run().passes();
}

/// Eight test hosts where they can be made, else eight pretend ones.
fn on_eight_hosts<T>(pes_each: usize, run: impl FnOnce(Job) -> T) -> T {
    let (hosts, counts, pattern) =
        (is_root().then(|| Hosts::new(8)), [pes_each; 8], vec![pes_each.to_string(); 8].join(","));
    let layout = hosts.as_ref().map_or(Layout::Split(8 * pes_each, &pattern), |hosts| Layout::Hosts(hosts, &counts));
    run(Job::new(suite(), layout).timeout(180))
}

#[test]
fn collectives_of_256_pes() {
    on_eight_hosts(32, |job| job.args(["each_collective_twice", "barriers_and_syncs"]).scale(100_000, 4).run())
        .passes();
}

#[test]
fn a_pe_pays_for_the_peers_that_it_uses() {
    let figures = |pes_each| {
        let outcome = on_eight_hosts(pes_each, |job| job.arg("footprint").run());
        let figure = |name| {
            outcome.passes().stdout.lines().find_map(|line| line.strip_prefix(name)?.parse::<usize>().ok()).unwrap()
        };
        (figure("private KiB: "), figure("sockets: "))
    };
    let ((few_memory, few_sockets), (many_memory, many_sockets)) = (figures(2), figures(8));
    assert!(many_sockets <= few_sockets + 8, "{few_sockets} sockets with 16 PEs, {many_sockets} with 64");
    assert!(many_memory <= few_memory + 4096, "{few_memory} KiB with 16 PEs, {many_memory} KiB with 64");
}
