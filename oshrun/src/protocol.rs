//! What the root and an agent say to each other.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shmem_report::hang::{Answer, Question};
use shmem_report::profile::Counts;

use crate::options::Binding;

/// An agent's first words. Whatever precedes them comes from the login scripts of the remote shell.
pub const GREETING: &str = concat!("\0ferrite agent ", env!("CARGO_PKG_VERSION"), "\n");

#[derive(Debug, Serialize, Deserialize)]
pub struct Setup {
    /// The agent's host, as the user knows it.
    pub host: String,
    pub size: usize,
    pub ranks: Vec<usize>,
    pub command: Vec<OsString>,
    pub folder: OsString,
    /// Added to the agent's own environment.
    pub variables: Vec<(OsString, OsString)>,
    pub binding: Binding,
    pub show_placement: bool,
    /// Whether to lend each PE a file for its profile.
    pub profiles: bool,
    pub forward_input: bool,
    /// Both streams go to one file, so a PE gets one pipe for both and their order is kept.
    pub merge_streams: bool,
    /// PE 0's unfinished lines are wanted too, as they may be prompts.
    pub show_prompts: bool,
    /// How long the root may be silent, if there is a limit. None on the root's own host, where the pipe tells of its death.
    pub silence_limit: Option<Duration>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToAgent {
    Start(Box<Setup>),
    Heartbeat,
    /// For PE 0; empty at the end of input. The root sends more after `InputTaken`.
    Input(Vec<u8>),
    /// Whether to leave the PEs' output in their pipes, because the root's reader is slow.
    HoldOutput(bool),
    FenceDone,
    Value {
        key: String,
        value: Option<String>,
    },
    ExitAnnounced {
        rank: usize,
    },
    /// For every PE. After SIGSTOP the root is stopped too, and its silence means nothing.
    Signal(i32),
    /// For every PE: what is it doing?
    Ask(Question),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToRoot {
    Heartbeat,
    InputTaken,
    /// The CPUs of a PE, if it is bound.
    Placed {
        rank: usize,
        cpus: Option<String>,
    },
    Output {
        rank: usize,
        stream: Stream,
        bytes: Vec<u8>,
    },
    Put {
        key: String,
        value: String,
    },
    Get {
        key: String,
    },
    Fence {
        rank: usize,
    },
    AnnounceExit {
        rank: usize,
        status: i32,
    },
    Abort {
        rank: usize,
        status: i32,
        explained: bool,
    },
    Ended {
        rank: usize,
        end: End,
        stage: Stage,
    },
    /// What a PE is doing. Unless it is settled, the PE may yet say better.
    Answer {
        rank: usize,
        answer: Answer,
        is_settled: bool,
    },
    /// The profile of a PE that has ended.
    Counts {
        rank: usize,
        counts: Box<Counts>,
    },
    /// The job cannot go on.
    Failed {
        status: u8,
        cause: String,
    },
    /// Nothing of the job is left on the host.
    Done,
}

impl ToRoot {
    pub fn rank(&self) -> Option<usize> {
        match *self {
            ToRoot::Placed { rank, .. }
            | ToRoot::Output { rank, .. }
            | ToRoot::Fence { rank }
            | ToRoot::AnnounceExit { rank, .. }
            | ToRoot::Abort { rank, .. }
            | ToRoot::Answer { rank, .. }
            | ToRoot::Counts { rank, .. }
            | ToRoot::Ended { rank, .. } => Some(rank),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Status(u8),
    Signal(i32),
}

/// How far a PE has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// It has not called `shmem_init`, and perhaps never will.
    Unconnected,
    /// The others may be counting on it.
    Active,
    Finished,
    /// It has asked for the job's end.
    Aborted,
}
