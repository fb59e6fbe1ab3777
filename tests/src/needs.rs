//! What a test needs of its machine, and waits for it.

use std::env;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::{is_root, repository};

/// Whether the test can run. A need is "root", a path in the repository, which holds a slash, or else a program.
///
/// A test that returns early would look as if it had passed. So its need goes to `scripts/count-skipped`, and the test
/// fails where that script is not counting, as in CI.
#[track_caller]
pub fn have(needs: &[&str]) -> bool {
    let met = |need: &str| match need {
        "root" => is_root(),
        path if path.contains('/') => repository().join(path).exists(),
        program => find_program(program).is_some(),
    };
    let Some(missing) = needs.iter().find(|need| !met(need)) else { return true };
    let Some(list) = env::var_os("FERRITE_SKIPPED") else {
        panic!("this test needs {missing}; outside CI, `make test` installs that or counts the test as skipped")
    };
    let [binary, test] = ["NEXTEST_BINARY_ID", "NEXTEST_TEST_NAME"].map(|name| env::var(name).expect(name));
    // Tests run at once, and a single write keeps the line whole.
    let line = format!("{binary} {test}\t{missing}\n");
    File::options().append(true).open(list).unwrap().write_all(line.as_bytes()).unwrap();
    false
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap();
    env::split_paths(&path).chain(["/usr/sbin".into()]).map(|folder| folder.join(name)).find(|file| file.exists())
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(20), "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
