//! Jobs whose PEs run different programs, or different builds of the library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ferrite_tests::{Job, Layout, compile_with, have, prefix};
use tempfile::TempDir;

const LAYOUTS: [Layout; 3] = [Layout::OneHost(4), Layout::UNEVEN, Layout::ROUND_ROBIN];
const BUILD_IDS: [&str; 2] = ["-Wl,--build-id=sha1", "-Wl,--build-id=none"];

/// A job in which PEs 1 and 2 of every four run the second command, and the others the first.
fn mixed(first: &str, second: &str, folder: &TempDir, layout: Layout) -> Job {
    let script =
        format!(r#"cd "$0"; case $((PMI_RANK % 4)) in 1 | 2) exec {second} "$@" ;; *) exec {first} "$@" ;; esac"#);
    Job::new("sh", layout).args(["-c", &script]).arg(folder.path())
}

/// A folder with the programs `first` and `second`.
fn two_programs(build_id: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, flag) in [("first", "-DFIRST"), ("second", "-DSECOND")] {
        fs::copy(compile_with("programs", &[flag, build_id]), folder.path().join(name)).unwrap();
    }
    folder
}

#[test]
fn different_programs_share_the_heap_and_collectives() {
    for (build_id, layouts) in BUILD_IDS.into_iter().zip([&LAYOUTS[..], &LAYOUTS[..1]]) {
        let folder = two_programs(build_id);
        for &layout in layouts {
            mixed("./first", "./second", &folder, layout).arg("mixed").run().passes();
        }
    }
}

#[test]
fn different_programs_share_an_active_set() {
    let folder = two_programs(BUILD_IDS[0]);
    for layout in LAYOUTS {
        mixed("./first", "./second", &folder, layout)
            .arg("an_active_set_has_a_global_psync")
            .timeout(20)
            .run()
            .passes();
    }
}

#[test]
fn a_global_of_another_program_ends_the_job_and_names_both() {
    let folder = two_programs(BUILD_IDS[0]);
    let all = ["put", "get", "constant", "atomic", "strided", "signal", "section", "lock"];
    for (layout, accesses) in [(Layout::OneHost(2), &all[..]), (Layout::Split(3, "1,2"), &["put", "signal", "section"])]
    {
        for access in accesses {
            let job = mixed("./first", "./second", &folder, layout).args(["a_global_of_the_other_program", access]);
            job.run().exits_with(1).complains(&["ferrite: PE 0", "./first", "PE 1 runs ./second", "shmem_malloc"]);
        }
    }
}

#[test]
fn one_program_is_known_under_any_name_and_under_a_debugger() {
    if !have(&["gdb", "strip"]) {
        return;
    }
    for build_id in BUILD_IDS {
        let folder = two_programs(build_id);
        let stripped = Command::new("strip").current_dir(&folder).args(["first", "-o", "stripped"]).status();
        assert!(stripped.unwrap().success());
        // The breakpoint stays in the program's text, and is never reached.
        for other in ["./stripped", "gdb -q -nx -batch -ex 'break fail' -ex run --args ./first"] {
            mixed("./first", other, &folder, Layout::OneHost(2))
                .arg("one_program")
                .run()
                .exits_with(0)
                .prints("passed");
        }
    }
}

/// Copies the library, with another hash of its sources.
fn another_build(folder: &Path) -> PathBuf {
    let mut library = fs::read(prefix().join("lib/libshmem.so")).unwrap();
    let start = concat!(env!("CARGO_PKG_VERSION"), "+").as_bytes();
    let is_name = |text: &[u8]| text.strip_prefix(start).is_some_and(|hash| hash.iter().all(u8::is_ascii_hexdigit));
    let at = library.windows(start.len() + 16).position(is_name).expect("the library names its build");
    library[at + start.len()..][..5].copy_from_slice(b"other");
    let path = folder.join("other.so");
    fs::write(&path, library).unwrap();
    path
}

#[test]
fn different_builds_of_the_library_end_the_job() {
    let folder = two_programs(BUILD_IDS[0]);
    let other = format!("env LD_PRELOAD='{}' ./first", another_build(folder.path()).display());
    for layout in [Layout::OneHost(2), Layout::UNEVEN, Layout::PAIR] {
        let outcome = mixed("./first", &other, &folder, layout).arg("one_program").timeout(20).run();
        outcome.exits_with(1).complains(&["ferrite: ", "+other", "use one build"]);
    }
}
