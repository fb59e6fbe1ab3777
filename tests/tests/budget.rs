//! What programs cost on each provider whose adapter carries out RMA, as the strict double counts it.
//!
//! Where the budget says that the target's CPU is not needed, the target is stopped.

use std::collections::{BTreeSet, HashMap};
use std::process::Command;

use ferrite_tests::{Job, Layout, Outcome, compile_with, have, tool};

type Sample = HashMap<String, usize>;

struct Samples {
    all: Vec<Sample>,
    outcome: Outcome,
}

fn program() -> std::path::PathBuf {
    compile_with("budget", &["-O1", "-ldl"])
}

fn job(provider: &str, layout: Layout, case: &str) -> Job {
    Job::new(program(), layout).arg(case).on_double(provider)
}

impl Samples {
    /// Runs the job. Every result must be right, and none may have waited for a stopped PE.
    #[track_caller]
    fn of(job: Job) -> Samples {
        let outcome = job.run();
        let count = |word: &str| word.split_once('=').map(|(name, count)| (name.into(), count.parse().unwrap()));
        let lines = outcome.passes().stdout.lines().filter(|line| line.starts_with("sample "));
        let all: Vec<Sample> = lines.map(|line| line.split(' ').filter_map(count).collect()).collect();
        assert!(!all.is_empty() && all.iter().all(|sample| sample["right"] == 1), "a wrong result: {outcome}");
        assert!(all.iter().all(|sample| sample["resumed"] == 0), "it waited for a stopped PE: {outcome}");
        Samples { all, outcome }
    }

    /// For each length, the best sample must be within the limit. On a busy machine, the library's timers add probes
    /// and flushes to any number of the others.
    #[track_caller]
    fn at_most(&self, name: &str, limit: usize) -> &Self {
        for samples in self.all.chunk_by(|a, b| a["length"] == b["length"]) {
            let (is_within, length) = (samples.iter().any(|sample| sample[name] <= limit), samples[0]["length"]);
            assert!(is_within, "{name} exceeds {limit} for {length} bytes: {}", self.outcome);
        }
        self
    }
}

/// The adapters that carried at least `least` bytes in these samples together.
fn adapters<'a>(samples: impl Iterator<Item = &'a Sample> + Clone, least: usize) -> BTreeSet<usize> {
    let bytes = |adapter| samples.clone().map(|sample| sample[&format!("bytes_{adapter}")]).sum::<usize>();
    (0..4).filter(|&adapter| bytes(adapter) >= least).collect()
}

fn put_and_quiet(provider: &str) {
    Samples::of(job(provider, Layout::PAIR, "put_and_quiet")).at_most("round_trips", 1);
}

fn get(provider: &str) {
    Samples::of(job(provider, Layout::PAIR, "get")).at_most("round_trips", 1);
}

fn fenced_puts(provider: &str) {
    let round_trips = if provider == "efa" { 2 } else { 1 };
    Samples::of(job(provider, Layout::PAIR, "fenced_puts")).at_most("round_trips", round_trips);
}

fn put_to_each(provider: &str) {
    let samples = Samples::of(job(provider, Layout::Split(7, "1,2,1,3"), "put_to_each"));
    samples.at_most("round_trips", 1);
}

fn halo(provider: &str) {
    Samples::of(job(provider, Layout::PAIR, "halo")).at_most("round_trips", 1);
}

fn small_puts(provider: &str) {
    Samples::of(job(provider, Layout::PAIR, "small_puts")).at_most("posts", 5);
}

#[test]
fn numeric_atomics_are_batched_or_take_one_round_trip() {
    Samples::of(job("verbs", Layout::PAIR, "numeric_updates")).at_most("posts", 5);
    Samples::of(job("verbs", Layout::PAIR, "numeric_fetch")).at_most("round_trips", 1);
}

/// cxi makes no connections, but keys that were fetched one after another would take a round trip each.
fn first_puts(provider: &str) {
    let hosts = ["1"; 17].join(",");
    let samples =
        Samples::of(job(provider, Layout::Split(17, &hosts), "first_puts").env("STRICT_FABRIC_CONNECT_MS", "5"));
    if provider == "cxi" {
        // A job has one such sample, to which the timers may add round trips. Keys in series would take 16 or more.
        samples.at_most("round_trips", 7);
    } else {
        let (made, at_once) = (samples.all[0]["connections"], samples.all[0]["connections_at_once"]);
        assert!(made >= 6 && at_once == made, "{}", samples.outcome);
    }
}

/// A get that lacked its key would wait for the stopped PE.
fn random_gets(provider: &str) {
    Samples::of(job(provider, Layout::PAIR, "random_gets"));
}

fn private_buffer(provider: &str) {
    let samples = Samples::of(job(provider, Layout::PAIR, "private_buffer"));
    assert!(samples.all.iter().all(|one| one["registrations"] == 0), "{}", samples.outcome);
}

/// A registration holds the engine's lock. If it had to bring in the pages of a huge block, peers would hear nothing
/// for so long that they took the link for dead.
fn a_large_block_is_in_memory_before_it_is_registered(provider: &str) {
    for huge_pages in ["auto", "advise"] {
        let samples = Samples::of(job(provider, Layout::PAIR, "large_block").env("SHMEM_HUGE_PAGES", huge_pages));
        assert!(samples.all.iter().all(|one| one["registrations"] > 0), "{}", samples.outcome);
        samples.at_most("faulted_in", 16 << 20);
    }
}

/// The block is too long to get huge pages by its allocation alone.
#[test]
fn pinned_memory_is_huge_and_goes_back_to_the_system() {
    let job = job("cxi", Layout::PAIR, "pinned_pages").env("STRICT_FABRIC_ADAPTERS", "2");
    job.run().passes();
}

#[test]
fn a_block_that_cannot_be_pinned_costs_no_memory() {
    let job = Job::new("prlimit", Layout::PAIR).arg("--memlock=65536").arg(program()).arg("refused_block");
    job.on_double("cxi").env("STRICT_FABRIC_NO_PINS", "1").run().exits_with(0);
}

fn long_transfers_use_several_adapters(provider: &str) {
    for case in ["long_put", "long_get", "long_broadcast"] {
        let samples = Samples::of(job(provider, Layout::PAIR, case).env("STRICT_FABRIC_ADAPTERS", "4"));
        assert!(adapters(samples.all.iter(), samples.all[0]["length"] / 4).len() > 1, "{}", samples.outcome);
    }
}

fn private_contexts_have_their_own_endpoints(provider: &str) {
    let samples = Samples::of(job(provider, Layout::PAIR, "private_contexts"));
    assert!(samples.all.iter().any(|sample| sample["endpoints"] >= 3), "{}", samples.outcome);
}

macro_rules! for_each_provider {
    ($($row:ident)*) => {$(
        mod $row {
            #[test]
            fn verbs() {
                super::$row("verbs");
            }

            #[test]
            fn cxi() {
                super::$row("cxi");
            }

            #[test]
            fn efa() {
                super::$row("efa");
            }
        }
    )*};
}

for_each_provider! {
    put_and_quiet
    get
    fenced_puts
    put_to_each
    halo
    small_puts
    first_puts
    random_gets
    private_buffer
    a_large_block_is_in_memory_before_it_is_registered
    long_transfers_use_several_adapters
    private_contexts_have_their_own_endpoints
}

/// In a mount namespace of its own, the job sees a sysfs in which only one adapter is near its cores.
#[test]
fn each_pe_takes_the_nearest_adapter() {
    if !have(&["root", "unshare"]) {
        return;
    }
    let script = r#"
        mount -t tmpfs none /sys/bus/pci/devices
        mount -t tmpfs none /sys/devices/system/node
        (cd /sys/bus/pci/devices
        for adapter in 0 1 2 3; do mkdir fab0:1$adapter:00.0; echo $((adapter == 2)) >fab0:1$adapter:00.0/numa_node; done
        cd /sys/devices/system/node
        mkdir node0 node1; echo 10 20 >node0/distance; echo 20 10 >node1/distance
        for cpu in ../cpu/cpu[0-9]*; do mkdir "node1/${cpu##*/}"; done)
        exec "$@""#;
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-ec", script, "sh"]);
    command.arg(tool("oshrun")).args(["-n", "4"]).arg(program()).arg("short_puts");
    let job = Job::command(command).env("SHMEM_SPLIT_HOSTS", "2,2").env("STRICT_FABRIC_ADAPTERS", "4");
    let samples = Samples::of(job.on_double("cxi"));
    assert_eq!(adapters(samples.all.iter(), 1), BTreeSet::from([2]), "{}", samples.outcome);
}
