//! A real Slurm on test hosts, with a munge key made here. Each node claims four CPUs and two GPUs.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::{Hosts, Job, eventually};

/// Its daemons end with its hosts.
pub struct Cluster {
    pub hosts: Hosts,
    state: TempDir,
}

impl Cluster {
    /// A cluster of two hosts.
    pub fn start() -> Cluster {
        Cluster::with_hosts(2)
    }

    pub fn with_hosts(count: usize) -> Cluster {
        Cluster::with_tracker(count, "linuxproc")
    }

    /// `tracker` names the plugin by which Slurm finds a step's processes.
    pub fn with_tracker(count: usize, tracker: &str) -> Cluster {
        let cluster = Cluster { hosts: Hosts::new(count), state: TempDir::new().unwrap() };
        let folder = cluster.state.path().display();
        let write = |name: &str, text: &str| fs::write(cluster.state.path().join(name), text).unwrap();
        write(
            "slurm.conf",
            &format!(
                "ClusterName=test
                 SlurmctldHost=host1
                 SlurmUser=root
                 AuthInfo=socket=/dev/shm/munge
                 StateSaveLocation={folder}/state
                 SlurmdSpoolDir={folder}/spool-%n
                 SlurmctldPidFile={folder}/slurmctld.pid
                 SlurmdPidFile={folder}/slurmd-%n.pid
                 SlurmctldLogFile={folder}/slurmctld.log
                 SlurmdLogFile={folder}/slurmd-%n.log
                 TmpFS=/dev/shm
                 MailProg=/bin/true
                 ProctrackType=proctrack/{tracker}
                 TaskPlugin=task/none
                 SelectType=select/cons_tres
                 SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
                 SlurmdParameters=config_overrides
                 GresTypes=gpu
                 NodeName=host[1-{count}] CPUs=4 RealMemory=4000 Gres=gpu:2
                 PartitionName=all Nodes=ALL Default=YES\n"
            ),
        );
        // Test hosts have no cgroups. This plugin, unlike the one for version 2, leaves them alone unless asked.
        write("cgroup.conf", "CgroupPlugin=cgroup/v1\n");
        // Slurm asks only that a GPU's file be a device.
        write("gres.conf", "Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n");
        let start = |host, commands: &str| {
            let setting = format!("cd {folder}; export SLURM_CONF=$PWD/slurm.conf PATH=$PATH:/usr/sbin");
            cluster.hosts.run(host, &format!("{setting}; ({commands}) >daemons.log 2>&1 || ! tail *.log >&2"));
        };
        start(0, "mungekey --create --keyfile=$PWD/key");
        // Each host has a /dev/shm of its own, and so a munged of its own.
        let munged = "munged --force --key-file=$PWD/key --socket=/dev/shm/munge --pid-file=/dev/shm/munged.pid \
                      --log-file=$PWD/munged-$(hostname).log --seed-file=/dev/shm/seed";
        (0..count).for_each(|host| start(host, munged));
        start(0, "slurmctld");
        eventually("slurmctld to listen", || cluster.hosts.run(0, "ss -Hltn").contains(":6817 "));
        (0..count).for_each(|host| start(host, "slurmd"));
        let idle = format!("{count}/idle\n");
        eventually("the nodes to be idle", || cluster.job("sinfo -h -t idle -o %D/%t").run().stdout == idle);
        cluster
    }

    /// The working folder of its jobs.
    pub fn folder(&self) -> &Path {
        self.state.path()
    }

    /// The arguments of `env` on the first host, in words that hold no spaces.
    pub fn job(&self, command: &str) -> Job {
        let mut env = self.hosts.command(0, "env");
        env.arg("--chdir").arg(self.state.path()).arg("env").args(command.split_whitespace());
        Job::command(env).env("TMPDIR", self.state.path()).env("SLURM_CONF", self.state.path().join("slurm.conf"))
    }
}
