//! The choice among a host's RDMA adapters, on the strict double.

use std::collections::BTreeMap;
use std::process::Command;

use ferrite_tests::{Hosts, Job, Layout, Outcome, compile_with, have, suite, tool};

/// Hosts of four PEs and of two.
const LAYOUT: Layout = Layout::Split(6, "4,2");

/// Puts every CPU in NUMA node 1, with the double's adapters 2 and 3. The others are in node 0.
const TWO_NODES: &str = "
    mount -t tmpfs none /sys/bus/pci/devices && mount -t tmpfs none /sys/devices/system/node || exit
    for adapter in 0 1 2 3; do
        mkdir /sys/bus/pci/devices/fab0:1$adapter:00.0
        echo $((adapter / 2)) >/sys/bus/pci/devices/fab0:1$adapter:00.0/numa_node
    done
    (cd /sys/devices/system/node; mkdir node0 node1; echo 10 20 >node0/distance; echo 20 10 >node1/distance
    for cpu in ../cpu/cpu[0-9]*; do mkdir node1/${cpu##*/}; done)";

/// Gives the host a Slingshot adapter, as far as the kernel's list shows.
const WITH_CXI: &str = "mount -t tmpfs none /sys/class && mkdir -p /sys/class/cxi/cxi0 || exit";

fn on(provider: &str, adapters: usize, job: Job) -> Job {
    job.on_double(provider).env("STRICT_FABRIC_ADAPTERS", adapters.to_string())
}

fn exchange(job: Job) -> Job {
    job.args(["no_update_is_lost", "collectives_of_all_sizes"]).scale(1 << 16, 2)
}

/// A job whose processes each run `script` in a mount namespace of their own, and then the next arguments.
fn after(script: &str, layout: Layout) -> Job {
    Job::new("unshare", layout).args(["-m", "sh", "-c", &format!("{script}\nexec \"$@\""), "sh"])
}

/// For each PE, the numbers of its rails' adapters. The names end in one digit.
#[track_caller]
fn rails(outcome: &Outcome) -> Vec<String> {
    let mut rails = BTreeMap::<usize, String>::new();
    for line in outcome.exits_with(0).stderr.lines() {
        let Some((start, interface)) = line.split_once(" interface=") else { continue };
        let pe = start.split([' ', ':']).find_map(|word| word.parse().ok()).unwrap();
        let adapter = interface.split(' ').next().unwrap().chars().last().unwrap();
        let rails = rails.entry(pe).or_default();
        rails.insert(if start.ends_with("the network is up") { 0 } else { rails.len() }, adapter);
    }
    rails.into_values().collect()
}

fn remarks(outcome: &Outcome) -> Vec<&str> {
    outcome.stderr.lines().filter(|line| !line.contains("DEBUG") && !line.contains("WARN")).collect()
}

#[test]
fn pes_take_equal_adapters_by_turns() {
    for provider in ["cxi", "verbs"] {
        let outcome = exchange(on(provider, 3, Job::new(suite(), LAYOUT))).env("SHMEM_DEBUG", "1").run();
        assert_eq!(rails(&outcome), ["012", "120", "201", "012", "012", "120"], "{outcome}");
        assert!(!outcome.stderr.contains("using"), "{outcome}");
    }
}

#[test]
fn pes_take_the_adapters_of_their_own_node() {
    if have(&["root", "unshare"]) {
        let outcome = exchange(on("cxi", 4, after(TWO_NODES, LAYOUT).arg(suite()))).env("SHMEM_DEBUG", "1").run();
        assert_eq!(rails(&outcome), ["2301", "3201", "2301", "3201", "2301", "3201"], "{outcome}");
        let outcome = on("cxi", 4, after(TWO_NODES, Layout::Alone).arg(tool("oshinfo"))).run();
        outcome.succeeds().prints("cxi2 (cxi), 200 Gbit/s, NUMA node 1").prints("nearest of cxi0, cxi1, cxi2, cxi3");
    }
}

#[test]
fn subnets_are_kept_apart() {
    let job = on("verbs", 2, Job::new(suite(), LAYOUT)).env("STRICT_FABRIC_SUBNETS", "1");
    let outcome = exchange(job).env("SHMEM_DEBUG", "1").run();
    assert_eq!(rails(&outcome), ["01"; 6], "{outcome}");
}

#[test]
fn a_dead_adapter_is_left_out_with_one_line() {
    let job = on("verbs", 3, Job::new(suite(), LAYOUT)).env("STRICT_FABRIC_DEAD", "0");
    let outcome = exchange(job).env("SHMEM_NETWORK_TIMEOUT", "3").env("SHMEM_DEBUG", "1").run();
    assert_eq!(rails(&outcome), ["12", "21", "12", "21", "12", "21"], "{outcome}");
    assert_eq!(remarks(&outcome).iter().filter(|line| line.contains("not using mlx5_0")).count(), 1, "{outcome}");
}

#[test]
fn a_job_whose_adapters_are_all_dead_ends_with_their_names() {
    let job = on("cxi", 2, Job::new(suite(), Layout::PAIR)).arg("placement").env("STRICT_FABRIC_DEAD", "0,1");
    job.env("SHMEM_NETWORK_TIMEOUT", "0.3").run().exits_with(1).complains(&["none of cxi0, cxi1", "gets an answer"]);
}

#[test]
fn adapters_that_cannot_pin_still_carry_messages() {
    exchange(on("verbs", 2, Job::new(suite(), LAYOUT))).env("STRICT_FABRIC_NO_PINS", "1").run().exits_with(0);
}

#[test]
fn the_placement_shows_each_pes_adapter() {
    if have(&["root"]) {
        let hosts = Hosts::new(2);
        let mut command = Command::new(tool("oshrun"));
        command.args(["--show-placement", "--bind-to", "none", "-H", "host1:3,host2:1", "--rsh"]);
        let outcome = on("cxi", 2, Job::command(command).arg(hosts.remote_shell()).arg("true")).run();
        for (pe, host, adapter) in [(0, 1, 0), (1, 1, 1), (2, 1, 0), (3, 2, 0)] {
            outcome.exits_with(0).complains(&[&format!("PE {pe} on host{host}: not bound; adapter cxi{adapter}")]);
        }
    }
}

#[test]
fn an_adapter_that_libfabric_cannot_drive_gets_one_line() {
    if have(&["root", "unshare"]) {
        let job = || after(WITH_CXI, Layout::Split(3, "2,1")).arg(suite()).arg("placement");
        let outcome = job().run();
        outcome.exits_with(0).complains(&["slower than RDMA", "no usable provider for cxi0"]);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
        job().env("SHMEM_OFI_PROVIDER", "tcp").run().passes();
        after(WITH_CXI, Layout::Alone).arg(tool("oshinfo")).run().succeeds().prints("has the RDMA adapter cxi0");
    }
}

#[test]
fn a_providers_variable_gets_a_default_unless_the_user_has_set_it() {
    if have(&["root", "unshare"]) {
        let job = || on("cxi", 1, after(WITH_CXI, Layout::PAIR).arg(suite()).arg("placement")).env("SHMEM_DEBUG", "1");
        job().run().exits_with(0).complains(&["FI_CXI_RX_MATCH_MODE=hybrid"]);
        let outcome = job().env("FI_CXI_RX_MATCH_MODE", "hardware").run();
        assert!(!outcome.exits_with(0).stderr.contains("FI_CXI_RX_MATCH_MODE"), "{outcome}");
    }
}

#[test]
fn long_transfers_are_right_over_rails_on_separate_subnets() {
    let job = on("verbs", 3, Job::new(suite(), Layout::Split(3, "2,1"))).env("STRICT_FABRIC_SUBNETS", "1");
    job.args(["all_sizes", "ordering"]).scale((1 << 20) + 40, 5).run().passes();
}

#[test]
fn a_private_buffer_that_the_adapter_cannot_pin_is_copied() {
    for provider in ["cxi", "efa"] {
        let job = on(provider, 1, Job::new(suite(), Layout::PAIR)).env("STRICT_FABRIC_NO_IMPLICIT_PINS", "1");
        let outcome = job.arg("transfers").scale((1 << 20) + 40, 2).env("SHMEM_DEBUG", "1").run();
        outcome.exits_with(0).complains(&["a local buffer that the provider refuses is copied"]);
    }
}

#[test]
fn three_receives_take_a_flood_on_cxi() {
    let job = on("cxi", 1, Job::new(suite(), Layout::Split(3, "1,1,1"))).args(["flood_from_all_to_all", "200000"]);
    let outcome = job.env("STRICT_FABRIC_COUNTS", "1").run();
    let counts = outcome.exits_with(0).stderr.split_whitespace().filter(|word| word.starts_with("receives="));
    assert!(counts.eq(["receives=3"; 3]), "{outcome}");
}

/// Here they take routes of their own: flags that are written, and stripes.
#[test]
fn halos_and_sections_deliver_every_byte() {
    for provider in ["verbs", "cxi", "efa"] {
        let job = on(provider, 2, Job::new(compile_with("arrays", &["-O1"]), Layout::Split(4, "2,1,1")));
        let job = job.args(["halos_deliver_every_face", "a_one_way_halo_holds_its_sender_back", "sections"]);
        job.scale(1 << 20, 10).run().passes();
    }
}
