//! A user's shell, in a folder outside the checkout.

use std::path::{Path, PathBuf};
use std::process::Command;

use ferrite_tests::{Job, Outcome, prefix, repository};
use tempfile::TempDir;

pub struct User(TempDir);

impl User {
    pub fn new() -> User {
        User(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    /// A script that stops at its first failure. `$REPOSITORY` is the checkout, and `$TREE` the tree under test.
    pub fn shell(&self, script: &str) -> Job {
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", script, "bash"]).current_dir(&self.0);
        // What make and cargo hand to the tests.
        for name in ["MAKEFLAGS", "MAKELEVEL", "LD_LIBRARY_PATH"] {
            bash.env_remove(name);
        }
        Job::command(bash).env("REPOSITORY", repository()).env("TREE", prefix()).timeout(200)
    }

    /// Builds and runs `tests/projects` with the settings that the manual gives for a tree.
    pub fn builds_projects_with(&self, tree: &Path) {
        let script = r#"export PATH=$1/bin:$PATH PKG_CONFIG_PATH=$1/lib/pkgconfig; "$REPOSITORY/tests/projects/run""#;
        projects_ran(&self.shell(script).arg(tree).run(), tree);
    }
}

#[track_caller]
pub fn projects_ran(outcome: &Outcome, tree: &Path) {
    for program in ["make/app", "cmake/bin/app", "autoconf/app"] {
        outcome.succeeds().prints(&format!("{program}: 2 PEs, {}/lib\n", tree.display()));
    }
    outcome.prints("cmake/static-app: 2 PEs, \n");
}
