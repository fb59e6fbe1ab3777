//! Counts the cores or sockets of other hosts, where the number of their PEs depends on it.
//!
//! The survey is a small job of its own, run by a second `oshrun`, so it reaches the hosts just as the real job will.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use super::{Layout, Placement};
use crate::agent::binding::{self, CpuList, Request, Rule, Target, Unit};
use crate::options::Options;
use crate::plan::Plan;
use crate::remote_shell::Launcher;

/// The first argument of the second `oshrun`, and that of its PEs.
pub const ROOT_FLAG: &str = "--survey-hosts";
pub const PE_FLAG: &str = "--survey-host";

#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    pub unit: Unit,
    pub within: Option<CpuList>,
}

#[derive(Serialize, Deserialize)]
pub struct Survey {
    pub question: Question,
    pub here: String,
    pub hosts: Vec<String>,
    pub launcher: Launcher,
    pub timeout: Option<Duration>,
}

impl Question {
    pub fn answer(&self) -> Result<usize> {
        binding::count(self.unit, self.within.as_ref())
    }
}

impl Survey {
    /// Each host's answer.
    pub fn run(&self) -> Result<Vec<usize>> {
        if self.hosts == [self.here.as_str()] {
            return Ok(vec![self.question.answer()?]);
        }
        let mut command = Command::new(std::env::current_exe()?);
        let mut child =
            command.arg(ROOT_FLAG).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().context("no pipe to the survey")?.write_all(&postcard2::to_vec(self)?)?;
        let output = child.wait_with_output()?;
        let complaints = String::from_utf8_lossy(&output.stderr);
        let complaints: Vec<&str> =
            complaints.lines().map(|line| line.trim_start_matches("oshrun: ")).take(3).collect();
        ensure!(output.status.success(), "{}", complaints.join("; "));

        let mut answers = vec![None; self.hosts.len()];
        for line in String::from_utf8(output.stdout)?.lines() {
            let numbers = line.split(' ').map(str::parse).collect::<Result<Vec<usize>, _>>();
            if let Ok([rank, count]) = numbers.as_deref()
                && let Some(answer) = answers.get_mut(*rank)
            {
                *answer = Some(*count);
            }
        }
        let named = answers.into_iter().zip(&self.hosts);
        named.map(|(answer, host)| answer.with_context(|| format!("{host} gave no answer"))).collect()
    }
}

/// The second `oshrun`, which reads its [`Survey`] from standard input.
pub fn run_root() -> u8 {
    let run = || {
        prctl::set_pdeathsig(Signal::SIGTERM)?;
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes)?;
        let Survey { question, here, hosts, launcher, timeout } = postcard2::from_bytes(&bytes)?;
        let timeout = timeout.unwrap_or_default().as_secs_f64();
        let question: Vec<String> = postcard2::to_vec(&question)?.iter().map(u8::to_string).collect();
        let arguments = [
            "--stdin=none".into(),
            "--wdir=/".into(),
            format!("--timeout={timeout}").into(),
            std::env::current_exe()?.into(),
            PE_FLAG.into(),
            OsString::from(question.join(",")),
        ];
        let options = Options::from_arguments(arguments.into())?;
        let placement = Placement { here, host_of: (0..hosts.len()).collect(), hosts };
        let unbound = Request::Rule(Rule { target: Target::Nothing, ..Rule::default() });
        let layout =
            Layout { sizes: vec![placement.size()], bindings: vec![unbound; placement.size()], placement, launcher };
        crate::root::run_job(&options, Plan::with_layout(&options, layout)?)
    };
    crate::exit_status(run())
}

/// A PE of the survey, whose argument lists the bytes of the [`Question`].
pub fn run_pe(question: &str) -> u8 {
    let answer = || {
        let bytes = question.split(',').map(str::parse).collect::<Result<Vec<u8>, _>>()?;
        let count = postcard2::from_bytes::<Question>(&bytes)?.answer()?;
        println!("{} {count}", std::env::var("PMI_RANK")?);
        Ok(0)
    };
    crate::exit_status(answer())
}
