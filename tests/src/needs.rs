//! What a test needs of its machine, and waits for it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::is_root;

/// Whether the test can run. "root" stands for being root; any other need is a program. CI must lack nothing.
pub fn have(needs: &[&str]) -> bool {
    let met = |need: &str| if need == "root" { is_root() } else { find_program(need).is_some() };
    let Some(missing) = needs.iter().find(|need| !met(need)) else { return true };
    assert!(std::env::var_os("CI").is_none(), "this test needs {missing}");
    eprintln!("skipped: this test needs {missing}");
    false
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap();
    std::env::split_paths(&path).chain(["/usr/sbin".into()]).map(|folder| folder.join(name)).find(|file| file.exists())
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(20), "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
