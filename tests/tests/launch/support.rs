//! What the launch tests share.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use ferrite_tests::{Hosts, Job, Outcome, tool};
pub use ferrite_tests::{eventually, find_program, have};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub fn send(process: u32, signal: Signal) {
    kill_process(Pid::from_raw(process.cast_signed()).unwrap(), signal).unwrap();
}

pub fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// Checks that `launch_hello` ran as one job, with so many PEs on each test host.
#[track_caller]
pub fn greets_from(outcome: &Outcome, pes_per_host: &[usize]) {
    let hosts: Vec<_> = pes_per_host.iter().enumerate().flat_map(|(host, &pes)| vec![Hosts::name(host); pes]).collect();
    let expected: Vec<_> =
        hosts.iter().enumerate().map(|(pe, host)| format!("PE {pe} of {} on {host}", hosts.len())).collect();
    assert_eq!(sorted_lines(&outcome.exits_with(0).stdout), expected, "{outcome}");
}

/// Checks that `launch_hello` ran as one job of so many PEs.
#[track_caller]
pub fn greets(outcome: &Outcome, pes: usize) {
    for pe in 0..pes {
        outcome.exits_with(0).prints(&format!("PE {pe} of {pes} "));
    }
}

/// A working folder for jobs. Their processes are known by it, wherever they hide.
pub struct Site {
    folder: TempDir,
}

impl Site {
    pub fn new() -> Site {
        Site { folder: TempDir::new().unwrap() }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn write_script(&self, name: &str, body: &str) -> PathBuf {
        // A file that this process had open for writing could be "busy" in another test's forked child.
        let (text, script) =
            (self.write(&format!("{name}.txt"), format!("#!/bin/sh\n{body}\n")), self.path().join(name));
        assert!(Command::new("install").args([&text, &script]).status().unwrap().success());
        script
    }

    /// A remote shell that stays on this machine, in a bare environment with the host's name in `AT`.
    pub fn pretend_shell(&self) -> PathBuf {
        self.write_script("rsh", r#"at=$1; shift; cd /; exec env -i PATH="$PATH" AT="$at" sh -c "$*""#)
    }

    pub fn open_to_all(&self) {
        fs::set_permissions(self.path(), fs::Permissions::from_mode(0o777)).unwrap();
    }

    pub fn job(&self, program: impl AsRef<OsStr>) -> Job {
        let mut command = Command::new(program);
        command.current_dir(self.path()).env("TMPDIR", self.path());
        Job::command(command)
    }

    /// A job that starts on a test host.
    pub fn job_on(&self, hosts: &Hosts, host: usize, program: impl AsRef<OsStr>) -> Job {
        let mut command = hosts.command(host, "env");
        command.arg("--chdir").arg(self.path()).arg(program).env("TMPDIR", self.path());
        Job::command(command)
    }

    /// `oshrun` with options that hold no spaces of their own.
    pub fn oshrun(&self, options: &str) -> Job {
        self.job(tool("oshrun")).args(options.split_whitespace())
    }

    /// `oshrun` on the first of some test hosts.
    pub fn oshrun_on(&self, hosts: &Hosts, options: &str) -> Job {
        self.job_on(hosts, 0, tool("oshrun")).arg("--rsh").arg(hosts.remote_shell()).args(options.split_whitespace())
    }

    /// A shell script, in which `$OSHRUN` is the launcher.
    pub fn shell(&self, script: &str) -> Job {
        self.job("bash").args(["-c", script]).env("OSHRUN", tool("oshrun"))
    }

    pub fn processes(&self) -> Vec<u32> {
        let here = self.path().canonicalize().unwrap();
        let all = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        all.filter(|process| fs::read_link(format!("/proc/{process}/cwd")).is_ok_and(|cwd| cwd == here)).collect()
    }

    /// No process and no file is left. After a SIGKILL, the processes may need a moment.
    #[track_caller]
    pub fn assert_nothing_left(&self) {
        eventually("the job's processes to go", || self.processes().is_empty());
        let files: Vec<_> = fs::read_dir(self.path()).unwrap().collect();
        assert!(files.is_empty(), "the job left {files:?}");
    }
}
