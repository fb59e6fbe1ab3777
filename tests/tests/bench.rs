//! The benchmarks run and check their results, however slowly. They need root, and do nothing without it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use ferrite_tests::{Job, Outcome, is_root, prefix, repository, tool};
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
    if !is_root() {
        return eprintln!("not run: test hosts need root");
    }
    let (outcome, data) = bench("-l node,cluster --largest 30000");
    outcome.succeeds();
    for case in ["features,node,put/1,", "kernels,cluster,stencil/20,", "halo,node,halo-8^3,", "startup,node,job,"] {
        assert!(data.contains(case), "{case} is missing from\n{data}");
    }
}

#[test]
fn a_peer_that_crashes_or_lies_loses_only_those_cases() {
    if !is_root() {
        return eprintln!("not run: test hosts need root");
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
