//! The same programs on each provider, by each route, with one binary.

use ferrite_tests::{Job, Layout, compile, compile_with, have, repository, strict_fabric, suite};

/// Two PEs that share a host and one that does not: every operation has a near and a far form.
const LAYOUT: Layout = Layout::Split(3, "2,1");

#[derive(Clone, Copy)]
enum Fabric {
    /// A provider of the system's libfabric.
    System(&'static str),
    /// A provider of libfabric 2, which `scripts/setup` installs where it can.
    Version2(&'static str),
    /// `tests/strict-fabric`.
    Strict,
}

/// The settings that choose a route.
type Route = &'static [(&'static str, &'static str)];
const DEFAULT: Route = &[];
const BATCHED: Route = &[("SHMEM_OFI_DIRECT", "0")];
const DIRECT: Route = &[("SHMEM_OFI_DIRECT", "1")];
const ATOMICS: Route = &[("SHMEM_OFI_ATOMICS", "1")];
const BATCHED_ATOMICS: Route = &[BATCHED[0], ATOMICS[0]];
const DIRECT_ATOMICS: Route = &[DIRECT[0], ATOMICS[0]];

/// The job on that libfabric, if it is installed.
fn on(fabric: Fabric, job: Job) -> Option<Job> {
    Some(match fabric {
        Fabric::System(provider) => job.env("SHMEM_OFI_PROVIDER", provider),
        Fabric::Version2(provider) => {
            let library = "target/libfabric2/lib/libfabric.so.1";
            if !have(&[library]) {
                return None;
            }
            job.env("SHMEM_OFI_LIBRARY", repository().join(library)).env("SHMEM_OFI_PROVIDER", provider)
        }
        Fabric::Strict => job.env("SHMEM_OFI_LIBRARY", strict_fabric()),
    })
}

fn passes(fabric: Fabric, route: Route, job: Job) {
    if let Some(job) = on(fabric, route.iter().fold(job, |job, (name, value)| job.env(name, value))) {
        job.run().passes();
    }
}

macro_rules! matrix {
    ($($name:ident: $fabric:expr, $route:expr;)*) => {$(
        #[test]
        fn $name() {
            let cases = [
                "transfers", "ordering", "tickets_are_unique", "streamed_tickets_are_unique", "no_update_is_lost",
                "compare_and_swap_has_one_winner", "locks_exclude", "waiting", "progress", "threads", "teams",
                "collectives", "heap",
            ];
            passes($fabric, $route, Job::new(suite(), LAYOUT).args(cases).scale((1 << 20) + 40, 15));
        }
    )*};
}

matrix! {
    net: Fabric::System("net"), DEFAULT;
    net_direct: Fabric::System("net"), DIRECT;
    tcp: Fabric::System("tcp"), DEFAULT;
    tcp_direct: Fabric::System("tcp"), DIRECT;
    tcp_atomics: Fabric::System("tcp"), ATOMICS;
    sockets: Fabric::System("sockets"), DEFAULT;
    sockets_direct_atomics: Fabric::System("sockets"), DIRECT_ATOMICS;
    version_2_tcp: Fabric::Version2("tcp"), DEFAULT;
    version_2_tcp_direct: Fabric::Version2("tcp"), DIRECT;
    version_2_tcp_atomics: Fabric::Version2("tcp"), ATOMICS;
    version_2_udp: Fabric::Version2("udp;ofi_rxd"), DEFAULT;
    strict_batched: Fabric::Strict, BATCHED;
    strict_batched_atomics: Fabric::Strict, BATCHED_ATOMICS;
    strict_direct: Fabric::Strict, DIRECT;
    strict_direct_atomics: Fabric::Strict, DIRECT_ATOMICS;
}

/// No case floods a PE, as `udp` overruns a queue of its own then in releases before 2.4.
#[test]
fn udp() {
    let job = Job::new(suite(), LAYOUT).args(["transfers", "locks_exclude", "waiting", "teams", "collectives"]);
    passes(Fabric::System("udp;ofi_rxd"), DEFAULT, job.scale(100 << 10, 15));
}

#[test]
fn provider_atomics_of_every_type() {
    for fabric in [Fabric::System("tcp"), Fabric::Strict] {
        passes(fabric, ATOMICS, Job::new(compile("typed"), LAYOUT).args(["atomics", "rma"]));
    }
}

#[test]
fn extremes_and_floating_sums_on_every_route() {
    let job = |layout| Job::new(compile_with("numeric", &["-lm"]), layout).arg("atomics").scale(0, 20);
    job(Layout::OneHost(3)).scale(0, 2000).run().passes();
    job(LAYOUT).env("SHMEM_CHECK", "1").env("SHMEM_REORDER", "1").run().passes();
    for (fabric, route) in [
        (Fabric::System("tcp"), DEFAULT),
        (Fabric::System("tcp"), ATOMICS),
        (Fabric::Version2("tcp"), ATOMICS),
        (Fabric::Strict, DIRECT),
        (Fabric::Strict, DIRECT_ATOMICS),
    ] {
        passes(fabric, route, job(LAYOUT));
    }
}

#[test]
fn overlap_and_gathers_by_rma() {
    let job = Job::new(compile_with("groups", &["-O1", "-lm"]), LAYOUT).args(["gathers", "nonblocking"]);
    passes(Fabric::Strict, DIRECT, job.scale(1 << 18, 10));
}

fn strict_job(cases: &[&str]) -> Job {
    Job::new(suite(), LAYOUT).args(cases).scale(1 << 18, 5).env("SHMEM_OFI_LIBRARY", strict_fabric())
}

/// The double aborts if the library walks into a quirk of the provider that it passes for.
macro_rules! personalities {
    ($($test:ident: $name:literal, direct = $is_direct:literal;)*) => {$(
        #[test]
        fn $test() {
            let cases = ["transfers", "ordering", "no_update_is_lost", "progress", "threads", "collectives_of_all_sizes"];
            let outcome = strict_job(&cases).env("STRICT_FABRIC_NAME", $name).env("SHMEM_DEBUG", "1").run();
            assert!(outcome.exits_with(0).stderr.contains(concat!("direct=", $is_direct)), "{outcome}");
            assert!(!outcome.stderr.contains("strict-fabric:"), "{outcome}");
        }
    )*};
}

personalities! {
    as_verbs: "verbs", direct = true;
    as_cxi: "cxi", direct = true;
    as_efa: "efa", direct = true;
    as_efa_without_rdma: "efa-emulated", direct = false;
    as_opx: "opx", direct = false;
    as_psm3: "psm3", direct = false;
}

#[test]
fn a_read_that_never_completes_ends_the_job_while_its_target_talks() {
    let job = strict_job(&["all_sizes"]).env("STRICT_FABRIC_LOSE_READS", "1").env("SHMEM_NETWORK_TIMEOUT", "1");
    job.run().fails().complains(&["is down", "SHMEM_NETWORK_TIMEOUT", "libfabric last said", "Input/output error"]);
}

#[test]
fn memory_that_cannot_be_pinned_is_copied_with_one_line_for_each_host() {
    let outcome = strict_job(&["all_sizes"]).env("STRICT_FABRIC_NO_PINS", "1").run();
    outcome.exits_with(0).complains(&["not reached by RDMA", "Cannot allocate memory"]);
    assert_eq!(outcome.stderr.lines().count(), 2, "{outcome}");
}

/// A provider's cache of registrations would miss it when the neighbour gives the pages back.
#[test]
fn a_neighbours_memory_is_never_registered() {
    for (case, is_copied) in [("a_neighbours_memory_as_local_memory", true), ("all_sizes", false)] {
        let outcome = strict_job(&[case]).env("SHMEM_DEBUG", "1").run();
        assert_eq!(outcome.exits_with(0).stderr.contains("a neighbour's memory is copied"), is_copied, "{outcome}");
    }
}

#[test]
fn strict_with_many_hosts() {
    let job = Job::new(suite(), Layout::Split(7, "1,2,1,1,2")).args(["collectives", "teams"]);
    passes(Fabric::Strict, DEFAULT, job.scale(1 << 19, 15));
}

#[test]
fn strict_floods() {
    passes(Fabric::Strict, DEFAULT, Job::new(suite(), LAYOUT).args(["flood_from_all_to_all", "20000"]));
    passes(Fabric::Strict, BATCHED, Job::new(suite(), LAYOUT).args(["flood_at_a_stopped_target", "3000000"]));
}

/// A provider that pins memory must keep its pages through all of these.
#[test]
fn strict_memory() {
    passes(Fabric::Strict, DIRECT, Job::new(suite(), LAYOUT).arg("the_library_starts_again"));
    // Where the adapter carries out RMA, a large block is pinned whole. Elsewhere only what is reached may be.
    let sparse = Job::new(suite(), LAYOUT).arg("a_big_heap_needs_no_setting");
    passes(Fabric::Strict, DIRECT, sparse.env("STRICT_FABRIC_NAME", "efa-emulated"));
    let program = compile_with("globals", &["-fPIE", "-pie"]);
    passes(Fabric::Strict, DIRECT, Job::new(&program, LAYOUT).args(["every_kind_of_global", "constants_can_be_read"]));
    passes(Fabric::Strict, DIRECT, Job::new(&program, LAYOUT).arg("forks"));
}

#[test]
fn a_provider_that_cannot_open_gives_way_to_the_next_with_one_line() {
    let job = Job::new(suite(), LAYOUT).arg("no_update_is_lost").scale(1 << 16, 5);
    let outcome = job.env("SHMEM_OFI_LIBRARY", strict_fabric()).env("STRICT_FABRIC_BROKEN", "1").run();
    outcome.exits_with(0).complains(&["using strict", "slower than cxi", "Permission denied"]);
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
}

/// The target may have read the data before the reset, and then the job may go on.
#[test]
fn a_put_that_is_lost_with_its_connection_ends_the_job() {
    for (fabric, way) in
        [(Fabric::System("net"), "blocking"), (Fabric::Version2("tcp"), "blocking"), (Fabric::Version2("tcp"), "nbi")]
    {
        let job = Job::new(suite(), Layout::PAIR).args(["a_put_is_lost_with_its_connection", way]);
        if let Some(outcome) = on(fabric, job.env("SHMEM_NETWORK_TIMEOUT", "2")).map(Job::run) {
            if outcome.status.success() {
                outcome.passes()
            } else {
                outcome.complains(&["is down"])
            };
        }
    }
}

#[test]
fn a_wrong_provider_lists_the_usable_ones() {
    let job = Job::new(suite(), Layout::PAIR).arg("placement").env("SHMEM_OFI_PROVIDER", "pigeon");
    job.run().exits_with(1).complains(&["pigeon", "tcp"]);
}

#[test]
fn a_missing_libfabric_is_named() {
    let job = Job::new(suite(), Layout::PAIR).arg("placement").env("SHMEM_OFI_LIBRARY", "/nonexistent/libfabric.so");
    job.run().exits_with(1).complains(&["/nonexistent/libfabric.so"]);
}

#[test]
fn oshinfo_warns_of_bbr_only_where_tcp_would_use_it() {
    let is_bbr = std::fs::read_to_string("/proc/sys/net/ipv4/tcp_congestion_control").unwrap().starts_with("bbr");
    let warns = |name, value: &std::ffi::OsStr| {
        let outcome = Job::command(std::process::Command::new(ferrite_tests::tool("oshinfo"))).env(name, value).run();
        outcome.succeeds().stdout.contains("congestion control is BBR")
    };
    assert_eq!(warns("SHMEM_OFI_PROVIDER", "tcp".as_ref()), is_bbr);
    assert!(!warns("SHMEM_OFI_LIBRARY", strict_fabric().as_os_str()));
}
