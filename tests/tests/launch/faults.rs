//! Short jobs, each with one fault at a random moment. `FERRITE_FAULT_SEEDS=0..1000` runs more of them.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use fastrand::Rng;
use ferrite_tests::{Hosts, compile};
use rustix::process::Signal;

use crate::support::{Site, eventually, have, send};

const DEFAULT_SEEDS: &str = "0..16";

#[test]
fn no_fault_hangs_a_job_changes_its_status_or_leaves_anything() {
    let seeds = std::env::var("FERRITE_FAULT_SEEDS").unwrap_or(DEFAULT_SEEDS.into());
    let (first, end) = seeds.split_once("..").expect("FERRITE_FAULT_SEEDS is FIRST..END");
    let hosts = have(&["root"]).then(|| Hosts::new(2));
    let times = (first.parse().unwrap()..end.parse().unwrap()).map(|seed| (run(seed, hosts.as_ref()), seed));
    let (slowest, seed) = times.max().unwrap();
    println!("seeds {seeds}: the slowest end, of seed {seed}, came {slowest:.2?} after its fault was due");
}

fn run(seed: u64, hosts: Option<&Hosts>) -> Duration {
    eprintln!("seed {seed}");
    let mut random = Rng::with_seed(seed);
    let site = Site::new();
    let pes = random.usize(2..=5);
    let hosts = hosts.filter(|_| random.u8(..3) == 0);
    let oshrun = match hosts {
        Some(hosts) => site.oshrun_on(hosts, &format!("-n {pes} -H host1,host2")),
        None => site.oshrun(&format!("-n {pes}")),
    };
    // Long enough to cover start-up, which across hosts loads libfabric, and skewed towards its first steps.
    let span = if hosts.is_some() { 1_000_000.0 } else { 30_000.0 };
    let delay = Duration::from_micros((span * random.f64().powi(2)) as u64);
    let job = |victim: &str, how: &str, value: i32, rounds: i32| {
        let numbers = [value.to_string(), delay.as_micros().to_string(), rounds.to_string()];
        oshrun.arg(compile("launch_fault")).args([victim, how]).args(numbers).timeout(20).start()
    };

    let victim = random.usize(..pes).to_string();
    let status = random.i32(1..100);
    let some_rounds = if random.bool() { -1 } else { random.i32(0..50) };
    let (running, expected) = match random.u8(..7) {
        0 => {
            let signal = random.choice([Signal::KILL, Signal::SEGV, Signal::ABORT, Signal::TERM]).unwrap().as_raw();
            (job(&victim, "signal", signal, some_rounds), 128 + signal)
        }
        1 => (job(&victim, "vanish", status, some_rounds), status),
        2 => (job(&victim, "exit", status, some_rounds), status),
        3 => (job(&victim, random.choice(["vanish", "exit"]).unwrap(), 0, -1), 1),
        4 => (job(&victim, "global-exit", status % 3, -1), status % 3),
        5 => {
            let running = job("-1", "none", 0, -1);
            let signal = random.choice([Signal::HUP, Signal::TERM, Signal::KILL]).unwrap();
            std::thread::sleep(delay);
            send(running.id(), signal);
            (running, 128 + signal.as_raw())
        }
        _ => {
            let running = job("-1", "none", 0, -1);
            std::thread::sleep(delay);
            let mut agent = None;
            eventually("an agent", || {
                agent = random.choice(agents_of(running.id(), &site));
                agent.is_some()
            });
            send(agent.unwrap(), Signal::KILL);
            (running, 1)
        }
    };

    let outcome = running.wait();
    let ended = Instant::now();
    let status = outcome.status.code().or(outcome.status.signal().map(|signal| 128 + signal));
    assert_eq!(status, Some(expected), "seed {seed}: {outcome}");
    site.assert_nothing_left();
    (outcome.elapsed + ended.elapsed()).saturating_sub(delay)
}

fn agents_of(root: u32, site: &Site) -> Vec<u32> {
    let is_child = |process: &u32| {
        fs::read_to_string(format!("/proc/{process}/status"))
            .is_ok_and(|text| text.contains(&format!("PPid:\t{root}\n")))
    };
    site.processes().into_iter().filter(is_child).collect()
}
