//! What a start asks of the launcher, of the limit on descriptors and of the network.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::{Barrier, Mutex};
use std::time::Duration;

use ferrite_tests::{Hosts, Job, compile, strict_fabric};

use crate::support::{Site, greets_from, have};

/// What the busiest PE has asked of a PMI-1 launcher.
#[derive(Debug, Default, PartialEq)]
struct Counts {
    requests: usize,
    fences: usize,
}

/// Serves one PE.
fn serve(socket: &UnixStream, table: &Mutex<HashMap<String, String>>, fence: &Barrier) -> Counts {
    let mut counts = Counts::default();
    for line in BufReader::new(socket).lines().map_while(Result::ok) {
        assert!(line.len() < 1024, "Slurm would not take {line}");
        let words: HashMap<_, _> = line.split(' ').filter_map(|word| word.split_once('=')).collect();
        let reply = match words["cmd"] {
            "init" => "response_to_init".into(),
            "get_my_kvsname" => "my_kvsname kvsname=job".into(),
            "put" => {
                assert_eq!(table.lock().unwrap().insert(words["key"].into(), words["value"].into()), None);
                "put_result".into()
            }
            "get" => format!("get_result value={}", table.lock().unwrap()[words["key"]]),
            "barrier_in" => {
                counts.fences += 1;
                fence.wait();
                "barrier_out".into()
            }
            "finalize" => "finalize_ack".into(),
            _ => panic!("unexpected request: {line}"),
        };
        counts.requests += 1;
        (&*socket).write_all(format!("cmd={reply}\n").as_bytes()).unwrap();
    }
    counts
}

/// Runs a job under a launcher of the test's own.
fn count(pes: usize, hosts: &str) -> Counts {
    let (hello, fabric) = (compile("launch_hello"), strict_fabric());
    let (table, fence) = (&*Box::leak(Box::default()), &*Box::leak(Box::new(Barrier::new(pes))));
    let start = |rank: usize| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let mut command = Command::new("timeout");
        command.arg("60").arg(&hello).stdin(OwnedFd::from(theirs)).stdout(std::process::Stdio::null());
        command.env("PMI_FD", "0").env("PMI_RANK", rank.to_string()).env("PMI_SIZE", pes.to_string());
        command.env("SHMEM_SPLIT_HOSTS", hosts).env("SHMEM_OFI_LIBRARY", &fabric);
        (command.spawn().unwrap(), std::thread::spawn(move || serve(&ours, table, fence)))
    };
    let (mut processes, servers): (Vec<_>, Vec<_>) = (0..pes).map(start).unzip();
    let statuses: Vec<_> = processes.iter_mut().map(|process| process.wait().unwrap()).collect();
    assert!(statuses.iter().all(|status| status.success()), "{statuses:?}");
    servers.into_iter().map(|server| server.join().unwrap()).max_by_key(|counts| counts.requests).unwrap()
}

#[test]
fn requests_do_not_grow_with_the_pes_of_a_host() {
    assert_eq!(count(2, "2"), Counts { requests: 7, fences: 2 });
    assert_eq!(count(24, "24"), count(2, "2"));
    assert_eq!(count(4, "3,1"), Counts { requests: 23, fences: 6 });
    assert_eq!(count(24, "17,7"), count(4, "3,1"));
}

#[test]
fn a_job_whose_hosts_take_turns_is_gathered_through_a_tree() {
    let counts = count(40, "1,1,1");
    assert!(counts.fences == 7 && counts.requests < 70, "{counts:?}");
}

/// PE 0 has few peers to talk to at start, and many later.
fn with_few_descriptors(site: &Site, limit: &str, fill: &str) -> Job {
    let job = site.shell(&format!("ulimit {limit}; exec \"$OSHRUN\" -n 8 \"$0\" fill {fill}"));
    job.arg(compile("launch_descriptors")).env("SHMEM_SPLIT_HOSTS", "1,7").env("SHMEM_NETWORK_TIMEOUT", "10")
}

#[test]
fn sockets_to_peers_do_not_come_out_of_the_programs_descriptors() {
    let site = Site::new();
    with_few_descriptors(&site, "-Sn 300", "own").run().exits_with(0);
}

#[test]
fn a_lack_of_descriptors_is_not_blamed_on_the_link() {
    let site = Site::new();
    let outcome = with_few_descriptors(&site, "-n 300", "all").run();
    outcome.exits_with(1).complains(&["no descriptor left", "ulimit -n allows 300"]);
    assert!(!outcome.stderr.contains("is down"), "{outcome}");
}

#[test]
fn a_start_waits_for_the_network_as_long_as_the_setting_says() {
    if !have(&["root"]) {
        return;
    }
    let (site, hosts) = (Site::new(), Hosts::new(2));
    // Frames for a hardware address that nobody has are lost in silence.
    let neighbour = format!("{} dev eth0", Hosts::address(1));
    hosts.run(0, &format!("ip neigh replace {neighbour} lladdr 02:00:00:00:00:99 nud permanent"));
    let job = || site.oshrun_on(&hosts, "-H host1:2,host2:1").arg(compile("launch_hello"));
    job().env("SHMEM_NETWORK_TIMEOUT", "1").run().exits_with(1).complains(&["cannot reach", "firewall"]);

    let running = job().env("SHMEM_NETWORK_TIMEOUT", "60").start();
    std::thread::sleep(Duration::from_secs(9));
    hosts.run(0, &format!("ip neigh delete {neighbour}"));
    greets_from(&running.wait(), &[2, 1]);
}
