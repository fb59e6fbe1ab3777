//! What `make` does on a machine that lacks something, and how `make test` counts the tests that cannot run.

use std::env::current_exe;

use ferrite_tests::{Outcome, have};

use crate::support::User;

/// Runs make on a machine without hwloc, whose Rust is too old. Its installers only say that they were called.
fn make_on_a_bare_machine(target: &str) -> Outcome {
    let script = r#"
        mkdir bin
        for tool in sudo apt-get rustup micromamba pip; do printf '#!/bin/sh\necho "ran %s $*"\n' $tool >bin/$tool; done
        printf '#!/bin/sh\n[ "$1" = --version ] && echo "cargo 1.63.0"\n' >bin/cargo
        printf '#!/bin/sh\ncase "$*" in *libhwloc-dev) exit 1 ;; esac\necho installed\n' >bin/dpkg-query
        chmod +x bin/*
        env -u SETUP -u PKG_CONFIG_PATH PKG_CONFIG_LIBDIR="$PWD" PATH="$PWD/bin:$PATH" \
            make -C "$REPOSITORY" "$1" PREFIX="$PWD/tree""#;
    User::new().shell(script).arg(target).run()
}

#[test]
fn a_build_installs_nothing_and_prints_the_commands() {
    for target in ["all", "install", "dist"] {
        let outcome = make_on_a_bare_machine(target);
        outcome.fails().complains(&["needs", "hwloc"]).complains(&["needs Rust", "found 1.63.0"]);
        outcome.complains(&["sudo apt-get install libhwloc-dev"]).complains(&["rustup toolchain install 1."]);
        assert!(!outcome.stdout.contains("ran "), "{outcome}");
    }
}

#[test]
fn the_demo_installs_what_it_lacks() {
    make_on_a_bare_machine("demo").prints("apt-get install -qq -y --no-install-recommends libhwloc-dev\n");
}

/// Started by the test below, it needs what no machine has.
#[test]
fn a_test_with_a_need() {
    let need = std::env::var("TEST_NEED").unwrap_or("sh".into());
    assert_eq!(have(&[&need]), need == "sh");
}

#[test]
fn a_test_that_cannot_run_is_skipped_but_fails_in_ci() {
    // The runner's lines are those of cargo-nextest 0.9.143.
    let script = r#"
        runner='NEXTEST_BINARY_ID=crate::file NEXTEST_TEST_NAME=needy TEST_NEED=unicorn "$0" a_test_with_a_need || exit
                echo "        PASS [   0.012s] (1/2) crate::file needy"
                echo "        PASS [   0.012s] (2/2) crate::file needy_no_more"
                echo "     Summary [   0.024s] 2 tests run: 2 passed, 10 skipped"'
        "$REPOSITORY/scripts/count-skipped" skipped sh -c "$runner" "$1"
        "$REPOSITORY/scripts/count-skipped" skipped"#;
    let run = |ci| User::new().shell(script).arg(current_exe().unwrap()).env("CI", ci).run();
    let outcome = run("");
    outcome.succeeds().prints("SKIP [   0.012s] (1/2)").prints("PASS [   0.012s] (2/2)");
    outcome.prints("1 tests run: 1 passed, 11 skipped").prints("Skipped tests: 1.").prints("1 for want of unicorn");
    run("true").fails().prints("this test needs unicorn");
}
