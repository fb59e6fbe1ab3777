//! Runs every command and program of the manual. docs/contributing.md gives the marks that say how.
//!
//! `MANUAL_PAGES=rust.md,README.md` chooses pages.

mod output;
mod page;
mod prose;
mod script;
mod stage;
mod ties;

use std::sync::Mutex;

use ferrite_tests::have;

use crate::page::Page;
use crate::script::Script;
use crate::stage::Stage;

const PAGES_AT_ONCE: usize = 3;

#[track_caller]
fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n\n"));
}

#[test]
fn every_block_runs_and_prints_what_the_manual_shows() {
    let (mut scripts, mut faults) = (Vec::new(), Vec::new());
    for page in Page::all() {
        match Script::of(&page) {
            Ok(script) => scripts.push(script),
            Err(found) => faults.extend(found),
        }
    }
    if have(&["root", "munged", "slurmctld", "slurmd", "srun", "mpiexec.hydra", "mpirun.openmpi"]) {
        // Those that build Rust take longest, so they start first.
        scripts.sort_by_key(|script| script.mentions("cargo"));
        let (stage, scripts) = (Stage::new(), Mutex::new(scripts));
        let next = || scripts.lock().unwrap().pop();
        let work = || Vec::from_iter(std::iter::from_fn(next).flat_map(|script| stage.run(&script)));
        std::thread::scope(|threads| {
            let workers = [(); PAGES_AT_ONCE].map(|()| threads.spawn(work));
            faults.extend(workers.into_iter().flat_map(|worker| worker.join().unwrap()));
        });
    }
    assert_none(faults);
}

#[test]
fn every_command_option_and_setting_in_the_text_is_taken() {
    // The list of changes also names what has gone.
    assert_none(Page::all().iter().filter(|page| page.name != "CHANGELOG.md").flat_map(prose::faults).collect());
}

#[test]
fn every_link_leads_somewhere() {
    assert_none(Page::all().iter().flat_map(Page::broken_links).collect());
}

#[test]
fn a_block_that_nothing_runs_is_refused() {
    for (text, fault) in [
        ("```\noshinfo\n```", "nothing runs"),
        ("    oshinfo", "nothing runs"),
        ("- ```c\n  int x;\n  ```", "nothing runs"),
        ("<!-- skip -->\n```sh\noshinfo\n```", "unknown mark"),
        ("<!-- file: a.c -->\n```c\nint x;\n```\n```sh\noshinfo\n```", "no later command uses a.c"),
        ("<!-- run by: .ci/run -->\n```sh\nmake coffee\n```", "has no line `make coffee`"),
        ("<!-- run by: .ci/run -->\n```sh\nmake test ONLY=none\n```", "has no line"),
        ("<!-- run by: README.md -->\n```sh\nmake demo\n```", "is no test"),
        ("<!-- shortened to: true -->\n```sh\nbench/run\n```", "another program"),
        ("<!-- excerpt of: examples/histogram.c -->\n```c\nshmem_finalize();\nshmem_init();\n```", "shmem_init();"),
        ("```console\noutput\n```", "starts with no command"),
    ] {
        let faults = Script::of(&Page::parse("page.md", text)).err().unwrap_or_default();
        assert!(faults.iter().any(|found| found.contains(fault)), "{text}\ngave {faults:?}");
    }
}
