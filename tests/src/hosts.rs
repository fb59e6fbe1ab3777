//! Test hosts on one machine: each has its own network, host name, `/dev/shm` and System V objects. They need root.
//!
//! The namespaces have no names. A process holds each, and leaves when the test does, so tests may run at once and
//! even a killed test leaves none behind. Nothing connects them to the machine's own network.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::repository;

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Hosts `host1`, `host2` and so on. Methods number them from 0.
pub struct Hosts {
    switch: Namespaces,
    hosts: Vec<Namespaces>,
    folder: TempDir,
}

impl Hosts {
    /// Hosts whose `eth0` share a network, at [`Hosts::address`].
    pub fn new(count: usize) -> Hosts {
        let hosts = Hosts::unconnected(count);
        (0..count).for_each(|host| hosts.connect(host, "eth0", &format!("{}/24", Hosts::address(host)), "main"));
        hosts
    }

    /// Hosts with loopback only.
    pub fn unconnected(count: usize) -> Hosts {
        let folder = TempDir::new().unwrap();
        symlink(repository().join("tests/remote-shell"), folder.path().join("remote-shell")).unwrap();
        let table: String = (0..count).map(|i| format!("{} {}\\n", Hosts::address(i), Hosts::name(i))).collect();
        let start = |host| {
            let name = Hosts::name(host);
            let namespaces = Namespaces::new(&format!(
                "hostname {name}; ip link set lo up; mount -t sysfs sysfs /sys; mount -t tmpfs shm /dev/shm
                 printf '127.0.0.1 localhost\\n{table}' >/dev/shm/.hosts; mount --bind /dev/shm/.hosts /etc/hosts"
            ));
            fs::write(folder.path().join(name), namespaces.holder.id().to_string()).unwrap();
            namespaces
        };
        Hosts { switch: Namespaces::new(":"), hosts: (0..count).map(start).collect(), folder }
    }

    pub fn name(host: usize) -> String {
        format!("host{}", host + 1)
    }

    /// The address that a host's name resolves to, from the range that is set aside for benchmarks.
    pub fn address(host: usize) -> String {
        format!("198.18.0.{}", host + 1)
    }

    /// Gives a host an interface, with an address such as `198.19.0.1/24`, on a network that is made at first use.
    pub fn connect(&self, host: usize, interface: &str, address: &str, network: &str) {
        let (port, holder) = (format!("{interface}-{host}"), self.hosts[host].holder.id());
        self.switch.run(&format!(
            "ip link show dev {network} 2>/dev/null || ip link add name {network} up type bridge
             ip link add name {port} type veth peer name {interface} netns {holder}
             ip link set dev {port} master {network} up"
        ));
        self.hosts[host].run(&format!(
            "ip link set dev {interface} addrgenmode none; ip addr add {address} dev {interface}
             ip link set dev {interface} up"
        ));
    }

    /// Pulls the cable of one interface.
    pub fn link_down(&self, host: usize, interface: &str) {
        self.switch.run(&format!("ip link set dev {interface}-{host} down"));
    }

    /// A program that takes `HOST COMMAND...`, as `ssh` does.
    pub fn remote_shell(&self) -> PathBuf {
        self.folder.path().join("remote-shell")
    }

    /// A command that runs `program` on a host, with the caller's environment.
    pub fn command(&self, host: usize, program: &str) -> Command {
        self.hosts[host].command(program)
    }

    /// Runs a shell script on a host, and returns what it prints. Panics if it fails.
    pub fn run(&self, host: usize, script: &str) -> String {
        self.hosts[host].run(script)
    }

    /// The processes that run on any of the hosts.
    pub fn processes(&self) -> Vec<u32> {
        self.hosts.iter().flat_map(Namespaces::processes).collect()
    }
}

struct Namespaces {
    holder: Child,
}

impl Namespaces {
    fn new(set_up: &str) -> Namespaces {
        let mut holder = Command::new("unshare")
            .args(["--net", "--uts", "--ipc", "--mount", "sh", "-ec", &format!("{set_up}; echo ready; exec cat")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(holder.stdout.take().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n", "cannot make a test host, which takes root and iproute2");
        Namespaces { holder }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.holder.id().to_string(), "--net", "--uts", "--ipc", "--mount", program]);
        command
    }

    fn run(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// All but the holder.
    fn processes(&self) -> Vec<u32> {
        let network = |process: u32| fs::read_link(format!("/proc/{process}/ns/net")).ok();
        let Some(ours) = network(self.holder.id()) else { return Vec::new() };
        let all = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        all.filter(|&process| process != self.holder.id() && network(process).as_ref() == Some(&ours)).collect()
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        for process in self.processes().into_iter().filter_map(|process| Pid::from_raw(process as i32)) {
            let _ = kill_process(process, Signal::KILL);
        }
        // Waiting closes the holder's input, which ends it.
        let _ = self.holder.wait();
    }
}
