//! The Rust crate and the launcher, as cargo takes them from what is committed.

use std::collections::BTreeSet;
use std::process::Command;

use ferrite_tests::{have, repository};

use crate::support::User;

#[test]
fn cargo_takes_the_crate_and_the_launcher_from_a_git_url() {
    if !have(&["./.git"]) {
        return;
    }
    // With the workspace's versions and profile, its builds of other crates serve.
    let script = r#"
        URL=file://$REPOSITORY
        cargo new --quiet --vcs none ring; cd ring
        cp "$REPOSITORY/Cargo.lock" .; cp "$REPOSITORY/shmem/examples/ring.rs" src/main.rs
        cargo add shmem --git "$URL"
        export CARGO_NET_OFFLINE=true
        cargo install --locked --git "$URL" oshrun --debug --root tools
        cargo build
        tools/bin/oshrun -n 2 target/debug/ring
        echo installed: $(ls tools/bin)"#;
    let user = User::new();
    let job = user.shell(script).env("CARGO_BUILD_BUILD_DIR", repository().join("target"));
    let outcome = job.env("CARGO_PROFILE_DEV_DEBUG", "line-tables-only").run();
    outcome.exits_with(0).prints("PE 0 got 1").prints("installed: oshinfo oshrun\n");
}

/// Ours count, as do those that only run during the build.
#[test]
fn without_its_default_features_the_crate_builds_at_most_30_crates() {
    let arguments = "tree --offline --package shmem --no-default-features --edges normal,build --prefix none";
    let output = Command::new(env!("CARGO")).args(arguments.split(' ')).current_dir(repository()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    let crates = BTreeSet::from_iter(tree.lines().map(|line| line.trim_end_matches(" (*)")));
    assert!(crates.iter().any(|line| line.starts_with("shmem-core ")), "{tree}");
    assert!(crates.len() <= 30, "{}: {crates:#?}", crates.len());
}
