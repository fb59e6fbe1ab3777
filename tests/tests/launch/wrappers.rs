//! `oshcc` and `oshc++`.

use ferrite_tests::{have, prefix, repository, tool};

use crate::support::{Site, greets};

#[test]
fn link_flags_appear_only_when_there_is_linking() {
    let site = Site::new();
    let passed = |wrapper, variable, arguments: &str| {
        site.job(tool(wrapper)).env(variable, "echo first").args(arguments.split(' ')).run().succeeds().stdout.clone()
    };
    for arguments in ["-c a.c", "-E a.c", "-S a.c", "-M a.c", "-v"] {
        let line = passed("oshcc", "SHMEM_CC", arguments);
        assert!(line.starts_with("first -I") && line.ends_with(&format!(" {arguments}\n")), "{line}");
    }
    assert!(passed("oshc++", "SHMEM_CXX", "-MD a.cc").ends_with(" -lshmem -pthread -lm\n"));
    assert!(passed("oshcc", "OSHMEM_CC", "a.c").starts_with("first -I"));
    assert!(passed("oshcc", "SHMEM_CC", "--showme a.c").starts_with("echo first -I"));
    assert!(passed("oshcc", "SHMEM_CC", "--showme:link").starts_with("-L"));
    site.job(tool("oshcc")).env("SHMEM_CC", "absent").arg("a.c").run().fails().complains(&["absent", "SHMEM_CC"]);
}

#[test]
fn the_wrappers_answer_what_build_systems_ask() {
    let site = Site::new();
    let answer = |question: &str| {
        let job = site.job(tool("oshcc")).env("OSHMEM_LIBS", "-lz").env("OSHMEM_CFLAGS", "'-I/a b'");
        job.arg(question).run().succeeds().stdout.clone()
    };
    assert_eq!([answer("--showme:libs"), answer("-showme:command")], ["shmem m z\n", "cc\n"]);
    assert!(
        answer("--showme:incdirs").ends_with("/include '/a b'\n") && answer("--showme:libdirs").ends_with("/lib\n")
    );
    assert_eq!(answer("-showlibs"), answer("--showme:link"));
    assert!(answer("--help").contains("--showme:libdirs"));
    let versions = answer("--version");
    assert!(versions.starts_with("cc ") && versions.ends_with(&answer("--showme:version")), "{versions}");
}

#[test]
fn a_wrapper_that_is_named_as_its_own_compiler_runs_the_default() {
    let site = Site::new();
    let job =
        site.job(tool("oshcc")).env("OSHMEM_CC", tool("oshcc")).env("SHMEM_CC", format!("env {:?}", tool("oshcc")));
    job.arg(repository().join("tests/c/launch_hello.c")).run().succeeds();
}

#[test]
fn the_module_file_puts_the_tree_in_the_environment() {
    if have(&["modulecmd"]) {
        let script = r#"export MODULEPATH=$0/share/modulefiles; eval "$(modulecmd bash load ferrite)"
                        test "$(command -v oshcc)" -ef "$0/bin/oshcc" && man -w shmem_init && pkg-config --exists shmem"#;
        Site::new().job("bash").args(["-ec", script]).arg(prefix()).run().succeeds().prints("man3/shmem_init.3");
    }
}

#[test]
fn a_tree_works_from_an_awkward_folder() {
    let site = Site::new();
    site.pretend_shell();
    let script = r#"tree="$PWD/it's a, tree"; cp -a "$(dirname "$OSHRUN")/.." "$tree" &&
                    eval "$("$tree/bin/oshcc" -show "$0" -o hello)" && "$tree/bin/oshrun" -H far:2 --rsh ./rsh ./hello"#;
    greets(site.shell(script).arg(repository().join("tests/c/launch_hello.c")).run().succeeds(), 2);
}
