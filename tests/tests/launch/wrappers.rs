//! `oshcc` and `oshc++`.

use ferrite_tests::{repository, tool};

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
    assert!(passed("oshc++", "SHMEM_CXX", "-MD a.cc").ends_with(" -lshmem\n"));
    assert!(passed("oshcc", "OSHMEM_CC", "a.c").starts_with("first -I"));
    assert!(passed("oshcc", "SHMEM_CC", "--showme a.c").starts_with("echo first -I"));
    assert!(passed("oshcc", "SHMEM_CC", "--showme:link").starts_with("-L"));
    site.job(tool("oshcc")).env("SHMEM_CC", "absent").arg("a.c").run().fails().complains(&["absent", "SHMEM_CC"]);
}

#[test]
fn a_tree_works_from_an_awkward_folder() {
    let site = Site::new();
    site.pretend_shell();
    let script = r#"tree="$PWD/it's a, tree"; cp -a "$(dirname "$OSHRUN")/.." "$tree" &&
                    eval "$("$tree/bin/oshcc" -show "$0" -o hello)" && "$tree/bin/oshrun" -H far:2 --rsh ./rsh ./hello"#;
    greets(site.shell(script).arg(repository().join("tests/c/launch_hello.c")).run().succeeds(), 2);
}
