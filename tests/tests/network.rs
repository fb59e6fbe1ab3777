//! Jobs on test hosts, which have networks of their own.

use ferrite_tests::{Hosts, Job, Layout, have, suite};

fn as_root(test: impl FnOnce()) {
    if have(&["root"]) {
        test()
    }
}

#[test]
fn uneven_hosts() {
    as_root(|| {
        let hosts = Hosts::new(3);
        let job = || Job::new(suite(), Layout::Hosts(&hosts, &[2, 1, 3]));
        job().arg("placement").run().passes().prints("0 0 2 3 3 3\n");
        let files = ["transfers", "ordering", "contention", "progress", "teams", "collectives", "heap"];
        job().args(files).scale(1 << 20, 20).run().passes();
    });
}

/// Each host lists first an interface that leads nowhere, as a container's bridge does.
fn reach_each_other_despite(dead_ends: [&str; 3]) {
    let hosts = Hosts::unconnected(3);
    for (host, address) in dead_ends.iter().enumerate() {
        hosts.connect(host, "dead0", address, &format!("island{host}"));
        hosts.connect(host, &format!("eth{host}"), &format!("198.19.7.{}/24", host + 1), "main");
    }
    Job::new(suite(), Layout::Hosts(&hosts, &[1, 2, 1])).arg("no_update_is_lost").run().passes();
}

#[test]
fn interfaces_on_other_subnets_are_passed_over() {
    as_root(|| reach_each_other_despite(["198.19.1.1/24", "198.19.2.1/24", "198.19.3.1/24"]));
}

#[test]
fn an_address_that_every_host_has_is_passed_over() {
    as_root(|| reach_each_other_despite(["198.19.1.1/24"; 3]));
}

#[test]
fn a_subnet_that_only_looks_shared_is_passed_over() {
    as_root(|| reach_each_other_despite(["198.19.1.1/24", "198.19.1.2/24", "198.19.1.3/24"]));
}

#[test]
fn hosts_that_cannot_connect_name_both_addresses() {
    as_root(|| {
        for addresses in [["198.19.1.1", "198.19.2.2"], ["198.19.1.1", "198.19.1.2"]] {
            let hosts = Hosts::unconnected(2);
            for (host, address) in addresses.iter().enumerate() {
                hosts.connect(host, "eth0", &format!("{address}/24"), &format!("island{host}"));
            }
            let job = Job::new(suite(), Layout::Hosts(&hosts, &[1, 1])).arg("placement");
            job.env("SHMEM_NETWORK_TIMEOUT", "2").timeout(25).run().fails().complains(&addresses);
        }
    });
}

#[test]
fn a_link_that_goes_down_names_both_hosts() {
    as_root(|| {
        let hosts = Hosts::new(2);
        let job = Job::new(suite(), Layout::Hosts(&hosts, &[1, 1])).arg("barriers_for_ever");
        let mut job = job.env("SHMEM_NETWORK_TIMEOUT", "3").timeout(30).start();
        job.wait_for_output("started");
        hosts.link_down(1, "eth0");
        job.wait().fails().complains(&["host1", "host2"]);
    });
}

#[test]
fn a_slow_link_is_not_taken_for_a_dead_one() {
    as_root(|| {
        let hosts = Hosts::new(2);
        hosts.run(0, "tc qdisc add dev eth0 root tbf rate 80mbit burst 128k latency 20ms");
        let job = Job::new(suite(), Layout::Hosts(&hosts, &[1, 1])).args(["one_long_put_and_get", "40000000"]);
        job.env("SHMEM_NETWORK_TIMEOUT", "3").run().passes();
    });
}
