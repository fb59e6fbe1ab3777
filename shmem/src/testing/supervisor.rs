//! The side of a test's job that starts the PEs, and ends them all when one fails.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, thread};

use super::Job;
use super::pe::{Role, VARIABLE, serve_all_gather};

const POLL_PERIOD: Duration = Duration::from_millis(2);
/// With more, the main thread waits with a time-out, so the runtime cannot tell that a job is deadlocked.
const ONE_THREAD: &str = "--test-threads=1";

pub struct Outcome {
    /// That of the first PE to fail.
    pub status: ExitStatus,
    pub output: String,
}

/// Kills those that are left when it is dropped.
struct Pes(Vec<Child>);

impl Drop for Pes {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|pe| _ = pe.kill());
        self.0.iter_mut().for_each(|pe| _ = pe.wait());
    }
}

impl Pes {
    /// Waits until all have exited or one has failed. `None` means that the time ran out.
    fn wait(mut self, timeout: Duration) -> io::Result<Option<ExitStatus>> {
        let started = Instant::now();
        while started.elapsed() < timeout {
            let statuses = self.0.iter_mut().map(Child::try_wait).collect::<io::Result<Vec<_>>>()?;
            let failure = statuses.iter().flatten().find(|status| !status.success());
            if failure.is_some() || !statuses.contains(&None) {
                return Ok(failure.copied().or(statuses[0]));
            }
            thread::sleep(POLL_PERIOD);
        }
        Ok(None)
    }
}

/// This program again: the current test alone, or on the main thread with the same arguments.
fn this_test() -> io::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    match thread::current().name() {
        Some("main") => command.args(env::args_os().skip(1)),
        Some(test) => command.args(["--exact", "--include-ignored", "--nocapture", "--quiet", ONE_THREAD, "--", test]),
        None => return Err(io::Error::other("call it from the test's own thread")),
    };
    Ok(command)
}

pub fn supervise(job: &Job, number: usize) -> io::Result<Outcome> {
    let (mut reader, writer) = io::pipe()?;
    let (mut pes, mut sockets) = (Pes(Vec::new()), Vec::new());
    for rank in 0..job.pes {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = this_test()?;
        command.envs(job.environment.iter().cloned()).env(VARIABLE, Role { job: number, rank }.encode());
        command.stdin(OwnedFd::from(theirs)).stdout(writer.try_clone()?).stderr(writer.try_clone()?);
        pes.0.push(command.spawn()?);
        sockets.push(ours);
    }
    drop(writer);
    let (mut output, mut gathers) = (Vec::new(), 0);
    let status = thread::scope(|threads| {
        threads.spawn(|| reader.read_to_end(&mut output));
        threads.spawn(|| {
            while serve_all_gather(&sockets).is_ok() {
                gathers += 1;
            }
        });
        pes.wait(job.timeout)
    })?;
    let output = String::from_utf8_lossy(&output).replace("\nrunning 1 test\n", "");
    match status {
        None => Err(io::Error::other(format!("it was still running after {:?}:\n{output}", job.timeout))),
        Some(_) if gathers == 0 => Err(io::Error::other(format!("a copy of the test did not get to it:\n{output}"))),
        Some(status) => Ok(Outcome { status, output }),
    }
}
