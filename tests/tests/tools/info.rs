use std::process::Command;

use ferrite_tests::{Job, tool};

use crate::oshrun;

fn oshinfo() -> Job {
    Job::command(Command::new(tool("oshinfo")))
}

#[test]
fn oshinfo_shows_the_version_settings_networks_and_limits() {
    let outcome = oshinfo().env("SHMEM_SYMMETRIC_SIZE", "3G").env("SHMEM_OFI_PROVIDER", "tcp").run();
    outcome.succeeds().prints(concat!("Ferrite ", env!("CARGO_PKG_VERSION"))).prints("\"3G\"").prints("SHMEM_CHECK");
    outcome.prints("127.0.0.1 (tcp").prints("Chosen: ").prints("locked memory");
}

#[test]
fn oshinfo_warns_of_what_will_hurt() {
    let limited = Job::command(Command::new("sh")).args(["-c", r#"ulimit -n 64 && exec "$0""#]).arg(tool("oshinfo"));
    let outcome = limited.env("SHMEM_OFI_LIBRARY", "/no/such/libfabric.so").run();
    outcome.succeeds().prints("warning: jobs cannot span hosts").prints("64\n    warning: raise it: over TCP");
    oshinfo().env("SHMEM_REORDER", "soon").run().exits_with(1).complains(&["SHMEM_REORDER=\"soon\"", "whole number"]);
}

#[test]
fn a_misspelt_setting_gets_one_line() {
    for job in [oshinfo(), oshrun(&[], 3, "sync_for_barrier").arg("fixed")] {
        let outcome = job.env("SHMEM_SYMETRIC_SIZE", "1G").env("SHMEM_BARRIER_ALGORITHM", "tree").run();
        outcome.exits_with(0).complains(&["SHMEM_SYMETRIC_SIZE", "did you mean SHMEM_SYMMETRIC_SIZE?"]);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    }
}
