//! Checks and times the network between a job's hosts. PE 0 prints each line as soon as it is known, so that the report
//! of a job that hangs shows where.

mod checks;
mod setup;
mod times;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use oshcheck::Options;
use shmem::{JobResult, Team};

/// Who is where.
struct Job {
    /// The first PE of each host, and the host's name.
    hosts: Vec<(usize, String)>,
    /// The PE that this one checks its transfers with. It is on the next host, if there is one.
    partner: usize,
}

impl Job {
    fn new(world: &mut Team) -> Job {
        let names = gather_text(world, &shmem_core::job::inspect::host_name());
        let mut members = Vec::<Vec<usize>>::new();
        for pe in 0..world.size() {
            let host = world.host_of(pe);
            members.resize(members.len().max(host + 1), Vec::new());
            members[host].push(pe);
        }
        let (me, host) = (world.me(), world.host_of(world.me()));
        let place = members[host].partition_point(|&pe| pe < me) + usize::from(members.len() == 1);
        let next = &members[(host + 1) % members.len()];
        let hosts = members.iter().map(|pes| (pes[0], names[pes[0]].clone())).collect();
        Job { hosts, partner: next[place % next.len()] }
    }

    fn describe(&self, world: &Team, pe: usize) -> String {
        format!("PE {pe} on {}", self.hosts[world.host_of(pe)].1)
    }
}

/// Gives every PE's text. Collective.
fn gather_text(world: &mut Team, text: &str) -> Vec<String> {
    let bytes = world.concat(format!("{text}\0").as_bytes());
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect()
}

fn say(world: &Team, line: impl Display) {
    if world.me() == 0 {
        // A reader such as `head` may leave early, and the other PEs must not be left waiting.
        let _ = writeln!(std::io::stdout(), "{line}");
    }
}

fn report(world: &mut Team, options: &Options) -> JobResult<bool> {
    let job = Job::new(world);
    setup::describe(world, &job);
    let is_right = checks::run(world, &job)?;
    if is_right && world.size() > 1 {
        times::run(world, &job, options.seconds)?;
    }
    say(world, if is_right { "\nAll checks passed." } else { "\nSome checks FAILED, so nothing was timed." });
    Ok(is_right)
}

fn main() -> ExitCode {
    let options = Options::parse();
    ExitCode::from(u8::from(!shmem::run(|world| report(world, &options))))
}
