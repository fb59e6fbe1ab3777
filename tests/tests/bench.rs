//! The benchmarks run and check their results, however slowly.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use ferrite_tests::{Job, Outcome, have, prefix, repository, tool};
use tempfile::TempDir;

/// Runs the driver briefly, and returns its data too.
fn bench(arguments: &str) -> (Outcome, String) {
    let folder = TempDir::new().unwrap();
    let data = folder.path().join("results.csv");
    let mut command = Command::new(repository().join("bench/run"));
    command
        .args("--alone --no-rust --rounds 1 --tie-rounds 0 --sample-ms 0.001 --limit 60".split(' '))
        .args(arguments.split(' '));
    command.arg("--prefix").arg(prefix()).arg("--output").arg(&data);
    (Job::command(command).timeout(200).run(), fs::read_to_string(data).unwrap_or_default())
}

#[test]
fn every_family_passes_its_checks() {
    if !have(&["root"]) {
        return;
    }
    let (outcome, data) = bench("-l node,cluster --largest 30000");
    outcome.succeeds();
    for case in [
        "old-kernel,node,barrier,",
        "features,node,put/1,",
        "used,node,iput-columns/512,",
        "kernels,cluster,stencil/20,",
        "halo,node,halo-8^3,",
        "startup,node,job,",
    ] {
        assert!(data.contains(case), "{case} is missing from\n{data}");
    }
}

#[test]
fn a_peer_that_crashes_or_lies_loses_only_those_cases() {
    if !have(&["root"]) {
        return;
    }
    let peer = TempDir::new().unwrap();
    let (bin, faults) = (peer.path().join("bin"), peer.path().join("faults.c"));
    fs::create_dir(&bin).unwrap();
    symlink(tool("oshrun"), bin.join("oshrun")).unwrap();
    fs::write(&faults, "void shmem_double_iput() { __builtin_trap(); }\nvoid shmem_alltoall64() {}\n").unwrap();
    fs::write(bin.join("oshcc"), format!("#!/bin/sh\nexec {:?} {faults:?} \"$@\"\n", tool("oshcc"))).unwrap();
    fs::set_permissions(bin.join("oshcc"), fs::Permissions::from_mode(0o755)).unwrap();

    let (outcome, data) = bench(&format!("faulty={} -l node -s kernels --largest 100", peer.path().display()));
    outcome.exits_with(0).complains(&["faulty failed", "wrong result: the transpose"]);
    let failed = |case: &str| data.lines().find(|line| line.contains(case)).expect(case).contains(",failed,");
    assert_eq!(["stencil", "transpose", "graph-search"].map(failed), [true, true, false], "{data}");
}

#[test]
fn test_hosts_give_every_library_reno() {
    if !have(&["root"]) {
        return;
    }
    let script = r#"
        trap '"$0" down' EXIT; "$0" up 2
        for host in host1 host2; do "$0" $host cat /proc/sys/net/ipv4/tcp_congestion_control; done"#;
    let job = Job::command(Command::new("bash")).args(["-ec", script]).arg(repository().join("bench/hosts"));
    job.env("TEST_HOSTS", format!("shmem-test{}", std::process::id())).run().succeeds().prints("reno\nreno\n");
}

#[test]
fn a_whole_suite_replaces_its_published_cases_and_a_chosen_case_only_itself() {
    let script = r#"
        cd "$1"; cp -r "$0"/{README.md,bench,docs} .
        ln -s /bin/true gnuplot; PATH=$PWD:$PATH
        data=docs/performance/results.csv
        { head -1 $data; grep -m1 ^armci,node, $data; } >one.csv
        bench/run --read one.csv -c "$(tail -1 one.csv | cut -d, -f3)" --publish >/dev/null
        diff $data "$0/$data"
        bench/run --read one.csv --publish >/dev/null
        diff <(grep -v ^armci,node, $data) <(grep -v ^armci,node, "$0/$data")
        grep -c ^armci,node, $data"#;
    let copy = TempDir::new().unwrap();
    let job = Job::command(Command::new("bash")).args(["-ec", script]).args([repository(), copy.path()]);
    job.run().succeeds().prints("1\n");
}

/// Publishes the committed data in a copy of the pages, from whose tables every digit has been taken.
#[test]
fn the_published_tables_are_what_the_driver_writes() {
    let script = r#"
        cd "$1"; cp -r "$0"/{README.md,bench,docs} .
        sed -i -E '/^<!-- [a-z]+ -->$/,/^<!-- end -->$/ s/[0-9]//g' README.md docs/performance.md
        if cmp -s README.md "$0/README.md"; then exit 1; fi
        # The plots are not compared.
        ln -s /bin/true gnuplot; PATH=$PWD:$PATH
        bench/run --read docs/performance/results.csv --publish >/dev/null
        diff README.md "$0"; diff docs/performance.md "$0/docs""#;
    let copy = TempDir::new().unwrap();
    Job::command(Command::new("bash")).args(["-ec", script]).args([repository(), copy.path()]).run().succeeds();
}
