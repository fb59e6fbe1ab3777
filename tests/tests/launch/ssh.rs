//! `oshrun` over a real sshd, on test hosts, with keys made here.

use std::fs;

use ferrite_tests::{Hosts, Job, compile, tool};

use crate::support::{Site, eventually, find_program, greets_from, have};

/// Three hosts, of which the second and third run sshd.
struct Cluster {
    hosts: Hosts,
    keys: Site,
}

impl Cluster {
    fn start() -> Option<Cluster> {
        if !have(&["root", "ssh", "sshd"]) {
            return None;
        }
        let (hosts, keys) = (Hosts::new(3), Site::new());
        let folder = keys.path().display();
        keys.shell("for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done").run().succeeds();
        keys.write("known", format!("* {}", fs::read_to_string(keys.path().join("host.pub")).unwrap()));
        let server =
            format!("HostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nStrictModes no\nPidFile none\n");
        keys.write("server", server + &format!("PasswordAuthentication no\nSetEnv HOME={folder}\n"));
        let client = format!("IdentityFile {folder}/user\nIdentityAgent none\nUserKnownHostsFile {folder}/known\n");
        keys.write("client", client + "KexAlgorithms curve25519-sha256\n");
        // The default remote shell is under test, so our settings go into an `ssh` that comes first in PATH.
        keys.write_script(
            "ssh",
            &format!(r#"exec {} -F {folder}/client "$@""#, find_program("ssh").unwrap().display()),
        );
        let sshd = find_program("sshd").unwrap();
        for host in [1, 2] {
            hosts
                .run(host, &format!("mount -t tmpfs run /run; mkdir /run/sshd; {} -f {folder}/server", sshd.display()));
            eventually("sshd to listen", || hosts.run(host, "ss -Hltn").contains(":22 "));
        }
        Some(Cluster { hosts, keys })
    }

    fn oshrun(&self, site: &Site, options: &str) -> Job {
        let path = format!("{}:{}", self.keys.path().display(), std::env::var("PATH").unwrap());
        site.job_on(&self.hosts, 0, tool("oshrun")).env("PATH", path).args(options.split_whitespace())
    }
}

#[test]
fn a_job_runs_over_ssh_with_its_words_unchanged() {
    let Some(cluster) = Cluster::start() else { return };
    let site = Site::new();
    greets_from(&cluster.oshrun(&site, "-H host1,host2:2,host3").arg(compile("launch_hello")).run(), &[1, 2, 1]);

    let awkward = "it's \"a\" $b `c` ;d";
    fs::create_dir(site.path().join(awkward)).unwrap();
    let job = cluster.oshrun(&site, "-H host2 -x VALUE --wdir").arg(awkward).env("VALUE", awkward);
    let outcome = job.args(["sh", "-c", r#"echo "$0"; echo "$VALUE"; basename "$(pwd -P)""#, awkward]).run();
    assert_eq!(outcome.succeeds().stdout, format!("{awkward}\n").repeat(3));
}

#[test]
fn a_host_that_cannot_be_reached_and_a_missing_program_are_named() {
    let Some(cluster) = Cluster::start() else { return };
    let site = Site::new();
    cluster.oshrun(&site, "-H host2 ./absent").run().exits_with(127).complains(&["host2", "./absent"]);
    // No route leads there from the test hosts.
    let outcome = cluster.oshrun(&site, "-H host1,host2,198.19.0.1 sleep 100").run();
    outcome.exits_with(1).complains(&["oshrun", "198.19.0.1", "ssh"]);
    site.assert_nothing_left();
}

#[test]
fn both_sides_of_a_broken_link_end() {
    let Some(cluster) = Cluster::start() else { return };
    let site = Site::new();
    let job = cluster.oshrun(&site, "-H host2 -x SHMEM_NETWORK_TIMEOUT=2 sh -c").arg("echo ready; exec sleep 100");
    let mut job = job.start();
    job.wait_for_output("ready");
    cluster.hosts.link_down(1, "eth0");
    job.wait().exits_with(1).complains(&["host1", "host2", "2 s"]);
    site.assert_nothing_left();
}
