//! The exchange of start-up, for jobs larger than any machine at hand.
//!
//! The tests count what the real code asks of its launcher. One turns the counts into a time, here for 16,384 PEs:
//!
//! ```sh
//! SIMULATED_HOSTS=128 cargo test --release -p shmem-core --lib critical_path -- --nocapture
//! ```

#[expect(unsafe_code)]
mod job;
mod launchers;

use std::time::Duration;

use self::job::Shape;
use self::launchers::{Phase, Protocol};

const PROTOCOLS: [Protocol; 3] = [Protocol::Oshrun, Protocol::Pmi, Protocol::Pmix];

#[derive(Debug)]
struct Counts {
    /// Of the busiest PE, fences included.
    requests: usize,
    fences: usize,
    /// By all PEs together, which is what the launcher carries to every host.
    bytes_put: usize,
    /// By the busiest PE.
    bytes_got: usize,
}

impl Counts {
    fn new(pes: &[Vec<Phase>]) -> Self {
        let totals = |count: fn(&Phase) -> usize| pes.iter().map(move |phases| phases.iter().map(count).sum::<usize>());
        Self {
            requests: totals(|phase| phase.requests).max().unwrap(),
            fences: pes[0].len() - 1,
            bytes_put: totals(|phase| phase.bytes_put).sum(),
            bytes_got: totals(|phase| phase.bytes_got).max().unwrap(),
        }
    }
}

fn count(protocol: Protocol, hosts: usize, pes_each: usize, is_dealt: bool) -> Counts {
    let counts = Counts::new(&job::run(protocol, Shape { hosts, pes_each, is_dealt }));
    println!("{protocol:?}, {hosts} hosts of {pes_each}: {counts:?}");
    // The address book is the only thing that has a part for each PE.
    assert!(counts.bytes_put.max(counts.bytes_got) <= 1200 * hosts + 64 * hosts * pes_each);
    counts
}

#[test]
fn one_host_needs_two_fences() {
    for protocol in PROTOCOLS {
        for pes in [2, 256] {
            let counts = count(protocol, 1, pes, false);
            assert_eq!((counts.requests, counts.fences), (4, 2));
        }
    }
}

#[test]
fn under_oshrun_the_requests_are_the_same_for_any_job() {
    for (hosts, pes_each, is_dealt) in [(2, 1, false), (2, 128, true), (16, 64, false), (128, 2, true)] {
        let counts = count(Protocol::Oshrun, hosts, pes_each, is_dealt);
        assert_eq!((counts.requests, counts.fences), (16, 6));
    }
}

#[test]
fn under_pmix_the_requests_do_not_grow_with_the_pes_of_a_host() {
    for pes_each in [1, 128] {
        let counts = count(Protocol::Pmix, 8, pes_each, false);
        assert_eq!((counts.requests, counts.fences), (44, 6));
    }
}

/// The requests are those of the groups that a PE reads, and one for each piece of what it reads and writes.
#[test]
fn under_pmi_a_pe_reads_at_most_a_group_at_each_level() {
    let counts = count(Protocol::Pmi, 2, 2, false);
    assert_eq!((counts.requests, counts.fences), (20, 6));
    for (hosts, pes_each, is_dealt, fences, max_requests) in
        [(32, 1, false, 6, 140), (32, 32, false, 7, 145), (32, 8, true, 7, 180), (128, 2, false, 10, 170)]
    {
        let counts = count(Protocol::Pmi, hosts, pes_each, is_dealt);
        assert!(counts.fences == fences && counts.requests <= max_requests);
    }
}

/// What a launcher takes, from `pmi/examples/costs.rs`, on two busy cores of a virtual AMD EPYC and with Slurm 22.05.
struct Costs {
    name: &'static str,
    protocol: Protocol,
    /// A host's server answers one request at a time.
    request: Duration,
    /// A fence between two hosts.
    hop: Duration,
}

const fn costs(name: &'static str, protocol: Protocol, request: u64, hop: u64) -> Costs {
    Costs { name, protocol, request: Duration::from_micros(request), hop: Duration::from_micros(hop) }
}

const LAUNCHERS: [Costs; 3] = [
    costs("oshrun", Protocol::Oshrun, 358, 162),
    costs("srun --mpi=pmi2", Protocol::Pmi, 483, 16_000),
    costs("srun --mpi=pmix", Protocol::Pmix, 425, 477),
];

/// These two are assumed: each launcher's daemons form a tree of this fan-out, on gigabit Ethernet.
const FAN_OUT: usize = 32;
const BYTE: Duration = Duration::from_nanos(8);

/// An upper bound, with a core for each PE. Nothing overlaps: between two fences the slowest host's leader, its slowest
/// other PE and its server work in turn, and in a fence each level of the tree serves its children in turn.
fn critical_path(pes: &[Vec<Phase>], shape: Shape, costs: &Costs) -> Duration {
    let levels = (shape.hosts - 1).ilog(FAN_OUT) + 1;
    // The usher's thread, whose CPU time is not read, serves one request of each PE.
    let mut total = costs.request * shape.pes_each as u32;
    let mut carried = 0;
    for phase in 0..pes[0].len() {
        let time_on = |host| {
            let phases: Vec<Phase> = shape.pes_of(host).map(|pe| pes[pe][phase]).collect();
            let others = phases[1..].iter().map(|phase| phase.cpu).max().unwrap_or_default();
            let served =
                phases.iter().map(|phase| costs.request * phase.requests as u32 + BYTE * phase.bytes_got as u32);
            phases[0].cpu + others + served.sum::<Duration>()
        };
        total += (0..shape.hosts).map(time_on).max().unwrap();
        if phase + 1 < pes[0].len() {
            // PMIx sends all earlier values again.
            carried = if costs.protocol == Protocol::Pmix { carried } else { 0 };
            carried += pes.iter().map(|phases| phases[phase].bytes_put).sum::<usize>();
            total += (costs.hop + (costs.request + BYTE * carried as u32) * FAN_OUT as u32) * levels;
        }
    }
    total
}

#[test]
fn critical_path_of_a_start() {
    let hosts = std::env::var("SIMULATED_HOSTS").map_or(2, |hosts| hosts.parse().expect("it is a number"));
    assert!(hosts >= 2, "the costs are those of a job that spans hosts");
    let shape = Shape { hosts, pes_each: 128, is_dealt: false };
    for costs in &LAUNCHERS {
        let pes = job::run(costs.protocol, shape);
        let time = critical_path(&pes, shape, costs);
        assert!(time >= costs.hop * Counts::new(&pes).fences as u32, "every fence is on the path");
        println!("{} PEs on {} hosts, {}: {time:.2?}, {:?}", shape.size(), shape.hosts, costs.name, Counts::new(&pes));
    }
}
