//! Channels in C, and the example that uses them.

use ferrite_tests::{Job, Layout, compile_with};

fn cases(layout: Layout) -> Job {
    Job::new(compile_with("channels", &["-O1"]), layout)
}

fn everything(layout: Layout, percent: u32) -> Job {
    cases(layout).args(["delivery", "pressure"]).scale(300_000, percent)
}

#[test]
fn on_one_host() {
    everything(Layout::Alone, 20).run().passes();
    everything(Layout::OneHost(2), 100).run().passes();
}

#[test]
fn with_more_pes_than_cores() {
    everything(Layout::Crowded, 20).run().passes();
}

#[test]
fn on_uneven_hosts() {
    everything(Layout::UNEVEN, 20).run().passes();
}

#[test]
fn through_gateways() {
    for layout in [Layout::UNEVEN, Layout::ROUND_ROBIN] {
        everything(layout, 20).env("SHMEM_OFI_BY_HOST", "1").run().passes();
    }
}

#[test]
fn on_the_strict_fabric() {
    for (name, by_host) in [("verbs", "0"), ("cxi", "1")] {
        everything(Layout::Split(3, "2,1"), 10).on_double(name).env("SHMEM_OFI_BY_HOST", by_host).run().passes();
    }
}

/// Each of 42 PEs sends to all. It has an outbox for 5 other hosts, and two for each of its own host's 7 PEs.
#[test]
fn a_large_jobs_buffers_number_hosts_and_neighbours() {
    let job = cases(Layout::Split(42, "7,7,7,7,7,7")).arg("a_hundred_bytes_for_everyone");
    let outcome = job.env("SHMEM_DEBUG", "1").run();
    let totals = outcome.exits_with(0).stderr.lines().filter(|line| line.contains("a channel's totals"));
    assert_eq!(totals.filter(|line| line.ends_with("buffers=19 peers=11")).count(), 42, "{}", outcome.stderr);
}

#[test]
fn the_tools_see_channels() {
    for tool in ["SHMEM_CHECK", "SHMEM_REORDER"] {
        cases(Layout::Split(3, "2,1")).arg("delivery").scale(100_000, 2).env(tool, "1").run().succeeds();
    }
    let folder = tempfile::tempdir().unwrap();
    cases(Layout::PAIR).arg("a_hundred_bytes_for_everyone").env("SHMEM_PROFILE", folder.path()).run().exits_with(0);
    let report = std::fs::read_to_string(folder.path().join("report.json")).unwrap();
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    (0..2).for_each(|pe| assert_eq!(report["cells"][pe]["bytes"], serde_json::json!([100, 100])));
}

#[test]
fn mistakes_end_the_job_and_name_their_cause() {
    let mistakes = [
        ("pe", ["shmemx_channel_send", "PE 2 is out of range"]),
        ("negative_pe", ["shmemx_channel_send", "PE -1 is out of range"]),
        ("null", ["shmemx_channel_send", "message is NULL"]),
        ("invalid", ["shmemx_channel_send", "SHMEMX_CHANNEL_INVALID"]),
        ("destroyed", ["shmemx_channel_send", "has been destroyed"]),
        ("twice", ["shmemx_channel_destroy", "has been destroyed"]),
        ("finalized", ["shmemx_channel_finish", "was released"]),
        ("finish_in_handler", ["shmemx_channel_finish", "inside a channel's handler"]),
        ("destroy_in_handler", ["shmemx_channel_destroy", "inside a channel's handler"]),
    ];
    for (mistake, words) in mistakes {
        cases(Layout::OneHost(2)).args(["fatal", mistake]).timeout(20).run().exits_with(1).complains(&words);
    }
    let outcome = cases(Layout::OneHost(2)).arg("refused").run();
    outcome.exits_with(0).complains(&["handler is NULL"]).complains(&["since its last finish"]);
}

#[test]
fn members_that_disagree_are_told_so() {
    let mistakes = [
        ("other_channel", ["the finish of channel 0", "the finish of channel 1"]),
        ("other_call", ["the finish of channel 0", "the destruction of channel 0"]),
        ("barrier", ["the finish of channel 0", "a barrier"]),
        ("left", ["shmemx_channel_finish", "PE 1 left without"]),
    ];
    for (mistake, words) in mistakes {
        let jobs = [Layout::OneHost(2), Layout::PAIR].map(|layout| cases(layout).args(["fatal", mistake]).start());
        jobs.into_iter().for_each(|job| _ = job.wait().exits_with(1).complains(&words));
    }
}

#[test]
fn the_kmer_counter_is_right() {
    let program = compile_with("../../examples/kmer_count", &["-O2"]);
    for layout in [Layout::Alone, Layout::UNEVEN] {
        Job::new(&program, layout).run().succeeds().prints("all counts are right");
    }
}
