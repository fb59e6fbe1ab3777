//! The root's end of one agent: its process, its link, and whether it is still there.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, dup2_stdin, dup2_stdout};

use super::output::Output;
use crate::children::{self, FileLimit};
use crate::link::{Link, Pulse};
use crate::protocol::{End, GREETING, Setup, ToAgent, ToRoot};
use crate::{agent, events};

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
    child: Pid,
    exit: Option<End>,
    state: State,
    pulse: Option<(Pulse, Duration)>,
    /// When to stop waiting for an agent that should be ending, and how far each sign of life moves that.
    give_up: Option<(Instant, Duration)>,
}

impl Contact {
    /// Starts the agent of this host. It is a fork, which saves loading this program again.
    ///
    /// # Safety
    /// The process must have one thread. It must have no other contact either, whose pipes the child would hold open.
    #[expect(unsafe_code)]
    pub unsafe fn local(setup: Setup, file_limit: FileLimit) -> Result<Contact> {
        let ((orders, to_agent), (from_agent, reports)) = (io::pipe()?, io::pipe()?);
        let mut link = Some(Link::new(from_agent.into(), to_agent.into())?);
        let become_agent = || {
            link = None;
            let prepare = || {
                dup2_stdin(orders)?;
                dup2_stdout(reports)?;
                children::restore_settings(file_limit)
            };
            // SAFETY: the child of a fork has one thread.
            prepare().map_or(1, |()| unsafe { agent::run() })
        };
        // SAFETY: the caller's promise.
        let child = unsafe { children::fork_group(become_agent) }.context("cannot start the agent")?;
        Ok(Contact::new(child, link.expect("only the child drops it"), None, setup))
    }

    #[expect(unsafe_code)]
    pub fn remote(mut command: Command, setup: Setup, file_limit: FileLimit) -> Result<Contact> {
        let shell = command.get_program().to_string_lossy().into_owned();
        // SAFETY: the closure makes two system calls and allocates nothing.
        unsafe { command.pre_exec(move || children::restore_settings(file_limit)) };
        // In a group of its own, the shell is spared the terminal's signals and can still carry the job's end.
        let child = command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let child = child.with_context(|| format!("cannot run {shell} to reach {}", setup.host))?;
        let pid = Pid::from_raw(child.id().cast_signed());
        let (input, output) = child.stdout.zip(child.stdin).expect("both are piped");
        Ok(Contact::new(pid, Link::new(input.into(), output.into())?, Some(shell), setup))
    }

    fn new(child: Pid, mut link: Link, shell: Option<String>, setup: Setup) -> Contact {
        let host = setup.host.clone();
        let pulse = setup.silence_limit.map(|limit| (Pulse::new(limit), limit));
        link.send(&ToAgent::Start(Box::new(setup)));
        link.flush();
        let state = State::LoggingIn { noticed: false };
        Contact { link, host, shell, child, exit: None, state, pulse, give_up: None }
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

    pub fn child_ended(&mut self, child: Pid, end: End) {
        if child == self.child && self.exit.is_none() {
            self.exit = Some(end);
            // Its last words may still be in the pipe, which a process that it left may hold open.
            self.allow(KILL_LIMIT);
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
        let how = match self.exit {
            Some(End::Status(code)) => format!("exited with status {code}"),
            Some(End::Signal(signal)) => format!("was killed by {}", events::signal_name(signal)),
            None => "stopped answering".into(),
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
            let _ = killpg(self.child, Signal::SIGKILL).and_then(|()| waitpid(self.child, None));
            self.exit = Some(End::Signal(Signal::SIGKILL as i32));
        }
    }
}
