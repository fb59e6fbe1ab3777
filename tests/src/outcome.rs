//! How a job ended, and assertions on that. A failed assertion shows the command and all that it printed.

use std::fmt;
use std::process::ExitStatus;
use std::time::Duration;

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
    pub(crate) command: String,
}

impl Outcome {
    /// The status is 0, and nothing went to standard error.
    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        assert!(self.status.success() && self.stderr.is_empty(), "expected a clean end: {self}");
        self
    }

    /// A program of cases ran to its end: status 0 alone would not show that.
    #[track_caller]
    pub fn passes(&self) -> &Self {
        self.succeeds().prints("passed\n")
    }

    #[track_caller]
    pub fn fails(&self) -> &Self {
        assert!(!self.status.success(), "expected a failure: {self}");
        self
    }

    #[track_caller]
    pub fn exits_with(&self, status: i32) -> &Self {
        assert!(self.status.code() == Some(status), "expected status {status}: {self}");
        self
    }

    /// Standard output holds `text`.
    #[track_caller]
    pub fn prints(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "expected {text:?} on stdout: {self}");
        self
    }

    /// One line of standard error holds all of `words`.
    #[track_caller]
    pub fn complains(&self, words: &[&str]) -> &Self {
        let found = self.stderr.lines().any(|line| words.iter().all(|word| line.contains(word)));
        assert!(found, "expected a line with {words:?} on stderr: {self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Outcome { status, stdout, stderr, elapsed, command } = self;
        write!(f, "{command}\n{status} after {elapsed:.2?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
