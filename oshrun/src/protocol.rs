//! What the root and an agent say to each other.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shmem_report::hang::{Answer, Question};
use shmem_report::profile::Counts;

use crate::plan::{Tasks, Variables};
use crate::remote_shell::RemoteShell;

/// An agent's first words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Greeting {
    /// It takes its orders from standard input.
    Plain,
    /// It is a task of a Slurm step. The first task reads standard input, and each of the others has a door.
    Task { node: String, door: Option<Door> },
    /// It has been given its door's key, and shows that it is the door's owner.
    Admitted { countersign: Secret },
}

pub type Secret = [u8; 16];

/// A TCP port at which an agent waits for its parent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Door {
    /// An IP address or a host name.
    pub address: String,
    pub port: u16,
    pub key: Secret,
    pub countersign: Secret,
}

/// What is the same for all the hosts below one agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub size: usize,
    /// Added to the agent's own environment.
    pub inherited: Variables,
    /// In a Slurm step: the job's own values, or lack of them, for the variables that describe the step of agents.
    pub job_variables: Vec<(OsString, Option<OsString>)>,
    pub show_placement: bool,
    /// Whether to lend each PE a file for its profile.
    pub profiles: bool,
    pub forward_input: bool,
    /// Both streams go to one file, so a PE gets one pipe for both and their order is kept.
    pub merge_streams: bool,
    /// PE 0's unfinished lines are wanted too, as they may be prompts.
    pub show_prompts: bool,
    /// How long either end of a link may be silent, if there is a limit. None where a pipe tells of a death.
    pub silence_limit: Option<Duration>,
    /// How a relay reaches a host that has no door, and the root's folder, against which that command was written.
    pub shell: Option<(RemoteShell, PathBuf)>,
}

impl Setup {
    pub fn is_for_step(&self) -> bool {
        !self.job_variables.is_empty()
    }
}

/// One host's part of the job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Host {
    /// Its place among the placement's hosts.
    pub index: usize,
    /// As the user knows it.
    pub name: String,
    pub tasks: Tasks,
    pub door: Option<Door>,
    /// Set for the root's own host, if its agent is no child of the root.
    pub legacy: Option<Legacy>,
}

/// What a child of the root would have inherited.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Legacy {
    pub variables: Variables,
    pub cpus: Vec<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToAgent {
    /// Comes before `Start`, and names a host whose agent is to be below this one.
    Adopt(Box<Host>),
    Start(Box<(Setup, Host)>),
    Heartbeat,
    /// For PE 0; empty at the end of input. The root sends one piece for each `InputWanted`.
    Input(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Whether to leave the PEs' output in their pipes, because a reader further up is slow.
    HoldOutput(bool),
    /// A piece of the pool that the coming `FenceDone` brings.
    Pool(#[serde(with = "serde_bytes")] Vec<u8>),
    FenceDone,
    Value {
        key: String,
        value: Option<String>,
    },
    ExitAnnounced {
        rank: usize,
    },
    /// For every PE. After SIGSTOP the root is stopped too, and silence means nothing.
    Signal(i32),
    /// For every PE: what is it doing?
    Ask(Question),
}

/// What some PEs have brought to the current fence.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    /// How many PEs have entered the fence.
    pub entered: usize,
    pub puts: Vec<(String, String)>,
    /// Shared values, each ended by a newline.
    pub pool: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToRoot {
    Heartbeat,
    InputWanted,
    /// A line that a login script or `srun` has printed.
    Noise(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A line of `oshrun`'s own, which ends nothing.
    Notice(String),
    /// The agents of these hosts, by their indexes, did not start.
    Unreached {
        hosts: Vec<usize>,
        cause: String,
        /// It was a relay that tried, so the root may fare better.
        by_relay: bool,
    },
    /// The CPUs of a PE, if it is bound, and the RDMA adapter that it will take, if any.
    Placed {
        rank: usize,
        cpus: Option<String>,
        adapter: Option<String>,
    },
    Output {
        rank: usize,
        stream: Stream,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    Batch(Batch),
    Get {
        key: String,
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
    /// Slurm has sent this signal to the step of agents. Only the step's first task says so.
    StepSignalled(i32),
    /// The job cannot go on.
    Failed {
        status: u8,
        cause: String,
    },
    /// Nothing of the job is left on the host, or on those below it.
    Done,
}

impl ToRoot {
    pub fn rank(&self) -> Option<usize> {
        match *self {
            ToRoot::Placed { rank, .. }
            | ToRoot::Output { rank, .. }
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
