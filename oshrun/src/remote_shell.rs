//! The command that runs a program on another host.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// No prompts, since many hosts would ask at once, and nothing that changes the bytes in the pipes.
const SSH: [&str; 7] = ["ssh", "-x", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=8"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RemoteShell {
    words: Vec<OsString>,
}

impl RemoteShell {
    pub fn new(words: Option<Vec<OsString>>) -> RemoteShell {
        RemoteShell { words: words.unwrap_or_else(|| SSH.map(OsString::from).into()) }
    }

    pub fn command(&self, host: &str, words: &[&OsStr]) -> Result<Command> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).arg(host);
        for word in words {
            command.arg(OsStr::from_bytes(&shlex::bytes::try_quote(word.as_bytes())?));
        }
        Ok(command)
    }

    /// Whether other hosts may use this shell too, to start further agents.
    pub fn allows_tree(&self) -> bool {
        true
    }
}
