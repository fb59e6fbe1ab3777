//! Starts a job in a layout, and waits for it no longer than its time-out.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::NamedTempFile;
use wait_timeout::ChildExt;

use crate::{Hosts, Outcome, strict_fabric, tool};

/// Where a job's PEs run.
#[derive(Clone, Copy)]
pub enum Layout<'a> {
    /// One PE, with no launcher.
    Alone,
    /// So many PEs on this host.
    OneHost(usize),
    /// More PEs than cores, on any machine: 11 of them, confined to two cores.
    Crowded,
    /// So many PEs on pretend hosts, which talk over loopback. The text is the value of `SHMEM_SPLIT_HOSTS`.
    Split(usize, &'a str),
    /// Test hosts, with the number of PEs on each.
    Hosts(&'a Hosts, &'a [usize]),
}

impl Layout<'_> {
    /// Three pretend hosts with 2, 1 and 3 PEs.
    pub const UNEVEN: Self = Layout::Split(6, "2,1,3");
    /// Five PEs dealt in turn to two pretend hosts.
    pub const ROUND_ROBIN: Self = Layout::Split(5, "1,1");
    /// Two pretend hosts with one PE each.
    pub const PAIR: Self = Layout::Split(2, "1,1");
}

/// A job that is being described.
pub struct Job {
    command: Command,
    timeout: Duration,
}

impl Job {
    pub fn new(program: impl AsRef<OsStr>, layout: Layout) -> Job {
        let mut command = match layout {
            Layout::Alone => return Job::command(Command::new(program)),
            Layout::Crowded => {
                let mut confined = Command::new("taskset");
                confined.args(["-c", &first_two_cores()]).arg(tool("oshrun"));
                confined
            }
            _ => Command::new(tool("oshrun")),
        };
        let pes = match layout {
            Layout::Alone => 1,
            Layout::OneHost(pes) => pes,
            Layout::Crowded => 11,
            Layout::Split(pes, pattern) => {
                command.env("SHMEM_SPLIT_HOSTS", pattern);
                pes
            }
            Layout::Hosts(hosts, pes) => {
                let list: Vec<_> = pes.iter().enumerate().map(|(i, n)| format!("{}:{n}", Hosts::name(i))).collect();
                command.args(["--hosts", &list.join(",")]).arg("--rsh").arg(hosts.remote_shell());
                pes.iter().sum()
            }
        };
        command.args(["-n", &pes.to_string()]).arg(program);
        Job::command(command)
    }

    /// A job that any command starts, such as another launcher.
    pub fn command(command: Command) -> Job {
        Job { command, timeout: Duration::from_secs(60) }
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Job {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Job {
        self.command.args(arguments);
        self
    }

    /// Sets a variable for the launcher, which hands it to the PEs.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Job {
        self.command.env(name, value);
        self
    }

    /// Puts the job on the strict double, with the personality of this provider.
    pub fn on_double(self, provider: &str) -> Job {
        self.env("SHMEM_OFI_LIBRARY", strict_fabric()).env("STRICT_FABRIC_NAME", provider)
    }

    /// Makes a program of cases cheaper: its largest payload in bytes, and the share of its usual rounds.
    pub fn scale(self, largest: usize, percent: u32) -> Job {
        self.env("TEST_LARGEST", largest.to_string()).env("TEST_PERCENT", percent.to_string())
    }

    pub fn timeout(mut self, seconds: u64) -> Job {
        self.timeout = Duration::from_secs(seconds);
        self
    }

    /// Runs the job to its end. Panics if it times out.
    #[track_caller]
    pub fn run(self) -> Outcome {
        self.start().wait()
    }

    pub fn start(mut self) -> Running {
        // Files, not pipes: a process that lingers cannot then block the reader.
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let append = |file: &NamedTempFile| fs::File::options().append(true).open(file).unwrap();
        self.command.stdin(Stdio::null()).stdout(append(&stdout)).stderr(append(&stderr)).process_group(0);
        let description = format!("{:?}", self.command);
        let child = self.command.spawn().unwrap_or_else(|error| panic!("{description}: {error}"));
        Running { child, description, stdout, stderr, started: Instant::now(), timeout: self.timeout }
    }
}

fn first_two_cores() -> String {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cores = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
    cores.take(2).map(|core| core.to_string()).collect::<Vec<_>>().join(",")
}

/// A job that has started. Dropping it early kills its process group, and nothing else.
pub struct Running {
    child: Child,
    description: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    started: Instant,
    timeout: Duration,
}

impl Running {
    /// The launcher's process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits until the job has printed `text`, and returns its output so far.
    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str) -> String {
        self.wait_for(|job| &job.stdout, text)
    }

    /// The same for standard error.
    #[track_caller]
    pub fn wait_for_complaint(&mut self, text: &str) -> String {
        self.wait_for(|job| &job.stderr, text)
    }

    #[track_caller]
    fn wait_for(&mut self, stream: fn(&Self) -> &NamedTempFile, text: &str) -> String {
        loop {
            let ended = self.child.wait_timeout(Duration::from_millis(5)).unwrap().is_some();
            let printed = contents(stream(self));
            if printed.contains(text) {
                return printed;
            }
            assert!(!ended && self.started.elapsed() < self.timeout, "never printed {text:?}: {}", self.report());
        }
    }

    /// Waits for the job's end. Panics if it times out.
    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let Some(status) = self.child.wait_timeout(self.timeout.saturating_sub(self.started.elapsed())).unwrap() else {
            panic!("still running after {:?}: {}", self.timeout, self.report());
        };
        let (stdout, stderr) = (contents(&self.stdout), contents(&self.stderr));
        Outcome { status, stdout, stderr, elapsed: self.started.elapsed(), command: self.description.clone() }
    }

    fn report(&self) -> String {
        format!("{}\n--- stdout\n{}--- stderr\n{}", self.description, contents(&self.stdout), contents(&self.stderr))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Once the leader is reaped, its id may be another's.
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

fn contents(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}
