//! The root's end of one agent: its process, its link, and whether it is still there.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::output::Output;
use crate::events::{self, FileLimit};
use crate::link::{Link, Pulse};
use crate::protocol::{GREETING, Setup, ToAgent, ToRoot};

/// A login may take longer than a short limit of silence.
const MIN_LOGIN_LIMIT: Duration = Duration::from_secs(10);
const SLOW_LOGIN: Duration = Duration::from_secs(3);
/// How long a remote shell gets to exit once its agent is gone.
const EXIT_LIMIT: Duration = Duration::from_millis(300);
/// How long an agent may be silent once it has been told to kill its PEs.
const KILL_LIMIT: Duration = Duration::from_secs(2);
const MAX_LOGIN_LINE: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    LoggingIn {
        noticed: bool,
    },
    Running,
    /// It said that it was done, or we have given up on it.
    Over,
}

pub struct Contact {
    pub link: Link,
    host: String,
    /// The remote shell's name; None for the local agent.
    shell: Option<String>,
    child: Child,
    exit: Option<ExitStatus>,
    state: State,
    pulse: Option<(Pulse, Duration)>,
    /// When to stop waiting for an agent that should be ending, and how far each sign of life moves that.
    give_up: Option<(Instant, Duration)>,
}

impl Contact {
    pub fn start(mut command: Command, setup: Setup, file_limit: FileLimit) -> Result<Contact> {
        let program = command.get_program().to_string_lossy().into_owned();
        events::isolate(command.stdin(Stdio::piped()).stdout(Stdio::piped()), file_limit);
        let mut child = command.spawn().with_context(|| format!("cannot run {program} to reach {}", setup.host))?;
        let pipes = child.stdout.take().zip(child.stdin.take()).expect("both are piped");
        let mut contact = Contact {
            link: Link::new(pipes.0.into(), pipes.1.into())?,
            host: setup.host.clone(),
            shell: setup.silence_limit.map(|_| program),
            child,
            exit: None,
            state: State::LoggingIn { noticed: false },
            pulse: setup.silence_limit.map(|limit| (Pulse::new(limit), limit)),
            give_up: None,
        };
        contact.link.send(&ToAgent::Start(Box::new(setup)));
        contact.link.flush();
        Ok(contact)
    }

    pub fn is_gone(&self) -> bool {
        self.state == State::Over && self.exit.is_some()
    }

    pub fn deadline(&self) -> Option<Instant> {
        let beat = self.pulse.iter().map(|(pulse, _)| pulse.next_beat);
        beat.chain(self.give_up.map(|(at, _)| at)).min().filter(|_| !self.is_gone())
    }

    pub fn signal(&mut self, signal: Signal) {
        self.link.send(&ToAgent::Signal(signal as i32));
        if signal == Signal::SIGKILL && self.give_up.is_none() {
            let logging_in = matches!(self.state, State::LoggingIn { .. });
            self.allow(if logging_in { Duration::ZERO } else { KILL_LIMIT });
        }
    }

    fn allow(&mut self, time: Duration) {
        self.give_up = Some((Instant::now() + time, time));
    }

    /// Reads what the agent has sent.
    pub fn receive(&mut self, output: &mut Output) -> Result<Vec<ToRoot>> {
        if self.link.fill() && self.state == State::Running {
            self.pulse.iter_mut().for_each(|(pulse, _)| pulse.heard());
            self.give_up = self.give_up.map(|(_, time)| (Instant::now() + time, time));
        }
        let messages = self.decode(output);
        if self.link.is_closed() || self.state == State::Over {
            self.allow(EXIT_LIMIT);
        }
        messages.with_context(|| format!("cannot understand the agent on {}", self.host))
    }

    fn decode(&mut self, output: &mut Output) -> Result<Vec<ToRoot>> {
        while matches!(self.state, State::LoggingIn { .. }) {
            let unread = self.link.unread();
            let Some(line) = unread.split_inclusive(|&byte| byte == b'\n').next().filter(|line| line.ends_with(b"\n"))
            else {
                ensure!(unread.len() <= MAX_LOGIN_LINE, "the login printed an endless line");
                break;
            };
            let noise = line.strip_suffix(GREETING.as_bytes()).inspect(|_| self.state = State::Running);
            let noise = noise.unwrap_or(&line[..line.len() - 1]);
            ensure!(!noise.contains(&0), "it is another version of oshrun, or the remote shell changes its bytes");
            if !noise.is_empty() {
                output.pass_on([noise, b"\n"].concat());
            }
            self.link.skip(line.len());
        }
        let mut messages = Vec::new();
        while self.state == State::Running {
            match self.link.receive()? {
                Some(ToRoot::Done) => self.state = State::Over,
                Some(message) => messages.push(message),
                None => break,
            }
        }
        if self.state == State::Over {
            self.link.close();
        }
        Ok(messages)
    }

    pub fn reap(&mut self) {
        if self.exit.is_none() {
            self.exit = self.child.try_wait().ok().flatten();
            if self.exit.is_some() {
                // Its last words may still be in the pipe, which a process that it left may hold open.
                self.allow(KILL_LIMIT);
            }
        }
    }

    /// Sends heartbeats, and fails if the agent is lost.
    pub fn check(&mut self, here: &str, output: &mut Output) -> Result<()> {
        let overdue = self.give_up.is_some_and(|(at, _)| at <= Instant::now());
        if self.state == State::Over {
            if overdue {
                self.abandon();
            }
            return Ok(());
        }
        if overdue || (self.link.is_closed() && self.exit.is_some()) {
            bail!("{}", self.describe_loss());
        }
        let Some((pulse, limit)) = &mut self.pulse else { return Ok(()) };
        let Some(silence) = pulse.beat() else { return Ok(()) };
        let host = &self.host;
        if let State::LoggingIn { noticed } = &mut self.state {
            let limit = MIN_LOGIN_LIMIT.max(*limit);
            ensure!(silence < limit, "cannot reach {host} from {here}: no answer in {} s", limit.as_secs_f64());
            if silence >= SLOW_LOGIN && !std::mem::replace(noticed, true) {
                output.say(&format!("still waiting for {host}"));
            }
        } else {
            ensure!(silence < *limit, "lost the link from {here} to {host}: no answer in {} s", limit.as_secs_f64());
            self.link.send(&ToAgent::Heartbeat);
        }
        Ok(())
    }

    fn describe_loss(&self) -> String {
        let how = match self.exit.map(|exit| (exit.code(), exit.signal())) {
            Some((Some(code), _)) => format!("exited with status {code}"),
            Some((_, Some(signal))) => format!("was killed by {}", events::signal_name(signal)),
            _ => "stopped answering".into(),
        };
        let (host, who) = (&self.host, self.shell.as_deref().unwrap_or("it"));
        match self.state {
            State::LoggingIn { .. } => format!("cannot start the agent on {host}: {who} {how}"),
            _ => format!("lost the agent on {host}: {who} {how}"),
        }
    }

    /// Stops listening. An agent that is still there sees its pipe close, and kills its PEs.
    pub fn abandon(&mut self) {
        self.state = State::Over;
        self.link.close();
        if self.exit.is_none() {
            // Until it is reaped, the child keeps its group's number from being reused.
            let _ = killpg(Pid::from_raw(self.child.id().cast_signed()), Signal::SIGKILL);
            self.exit = Some(self.child.wait().unwrap_or_default());
        }
    }
}
