//! The PMI-1 wire protocol (Flux RFC 13): a line of `key=value` words each way.

use std::fmt;

use crate::Error;

/// The longest line that either end accepts, newline included.
pub const MAX_LINE: usize = 64 * 1024;

/// The word with which `oshrun` marks its reply to `init`, offering the requests that only it serves.
pub const OSHRUN_MARK: (&str, &str) = ("launcher", "oshrun");

/// The word with which that reply offers [`Request::Share`] and [`Request::Collect`].
pub const POOL_MARK: (&str, &str) = ("pool", "true");

/// The value of the first word `key=value` in a line.
pub fn field<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split_ascii_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
}

/// What a process asks of its launcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request<'a> {
    Init {
        version: i32,
    },
    GetMaxes,
    GetAppnum,
    GetUniverseSize,
    GetKvsName,
    Put {
        kvs: &'a str,
        key: &'a str,
        value: &'a str,
    },
    Get {
        kvs: &'a str,
        key: &'a str,
    },
    Barrier,
    Finalize,
    /// Has no reply. `explained` is our addition: the process has printed the cause.
    Abort {
        status: i32,
        explained: bool,
    },
    /// `oshrun` only: see [`crate::Launcher::announce_exit`].
    AnnounceExit {
        status: i32,
    },
    /// `oshrun` only, and has no reply: see [`crate::Launcher::set_finished`].
    SetFinished {
        finished: bool,
    },
    /// `oshrun` only, and has no reply. Adds a value to the pool that the next barrier brings to every host.
    Share {
        value: &'a str,
    },
    /// `oshrun` only. Asks for the pool of the last barrier. The reply gives a `length`, and that many bytes follow its
    /// line: the values in any order, each ended by a newline.
    Collect,
}

impl<'a> Request<'a> {
    pub fn parse(line: &'a str) -> Result<Request<'a>, Error> {
        let bad = |problem: &str| {
            let start: String = line.trim_end().chars().take(60).collect();
            Error(format!("{problem} in the PMI request {start:?}"))
        };
        let text = |key| field(line, key).ok_or_else(|| bad(&format!("no `{key}`")));
        let number = |key| text(key)?.parse::<i32>().map_err(|_| bad(&format!("an unreadable `{key}`")));
        Ok(match text("cmd")? {
            "init" => Request::Init { version: number("pmi_version")? },
            "get_maxes" => Request::GetMaxes,
            "get_appnum" => Request::GetAppnum,
            "get_universe_size" => Request::GetUniverseSize,
            "get_my_kvsname" => Request::GetKvsName,
            "put" => Request::Put { kvs: text("kvsname")?, key: text("key")?, value: text("value")? },
            "get" => Request::Get { kvs: text("kvsname")?, key: text("key")? },
            "barrier_in" => Request::Barrier,
            "finalize" => Request::Finalize,
            "abort" => Request::Abort {
                status: number("exitcode").unwrap_or(1),
                explained: field(line, "explained") == Some("true"),
            },
            "announce_exit" => Request::AnnounceExit { status: number("exitcode")? },
            "set_finished" => Request::SetFinished { finished: text("finished")? == "true" },
            "share" => Request::Share { value: text("value")? },
            "collect" => Request::Collect,
            _ => return Err(bad("an unsupported command")),
        })
    }

    /// The `cmd` of the reply, if there is one.
    pub fn reply_name(&self) -> Option<&'static str> {
        Some(match self {
            Request::Init { .. } => "response_to_init",
            Request::GetMaxes => "maxes",
            Request::GetAppnum => "appnum",
            Request::GetUniverseSize => "universe_size",
            Request::GetKvsName => "my_kvsname",
            Request::Put { .. } => "put_result",
            Request::Get { .. } => "get_result",
            Request::Barrier => "barrier_out",
            Request::Finalize => "finalize_ack",
            Request::AnnounceExit { .. } => "exit_announced",
            Request::Collect => "collected",
            Request::Abort { .. } | Request::SetFinished { .. } | Request::Share { .. } => return None,
        })
    }
}

/// The line, with its newline.
impl fmt::Display for Request<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // Slurm reads these words in this order only.
            Request::Init { version } => writeln!(out, "cmd=init pmi_version={version} pmi_subversion=1"),
            Request::GetMaxes => writeln!(out, "cmd=get_maxes"),
            Request::GetAppnum => writeln!(out, "cmd=get_appnum"),
            Request::GetUniverseSize => writeln!(out, "cmd=get_universe_size"),
            Request::GetKvsName => writeln!(out, "cmd=get_my_kvsname"),
            Request::Put { kvs, key, value } => writeln!(out, "cmd=put kvsname={kvs} key={key} value={value}"),
            Request::Get { kvs, key } => writeln!(out, "cmd=get kvsname={kvs} key={key}"),
            Request::Barrier => writeln!(out, "cmd=barrier_in"),
            Request::Finalize => writeln!(out, "cmd=finalize"),
            Request::Abort { status, explained } => writeln!(out, "cmd=abort exitcode={status} explained={explained}"),
            Request::AnnounceExit { status } => writeln!(out, "cmd=announce_exit exitcode={status}"),
            Request::SetFinished { finished } => writeln!(out, "cmd=set_finished finished={finished}"),
            Request::Share { value } => writeln!(out, "cmd=share value={value}"),
            Request::Collect => writeln!(out, "cmd=collect"),
        }
    }
}
