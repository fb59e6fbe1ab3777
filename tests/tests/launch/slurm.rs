//! A real Slurm of two test hosts, with a munge key made here.

use ferrite_tests::{Hosts, Job, compile, tool};

use crate::launchers::{check_mpi, with_mpi};
use crate::support::{Site, eventually, greets_from, have};

struct Cluster {
    hosts: Hosts,
    state: Site,
}

impl Cluster {
    fn start() -> Cluster {
        let cluster = Cluster { hosts: Hosts::new(2), state: Site::new() };
        let folder = cluster.state.path().display();
        cluster.state.write(
            "slurm.conf",
            format!(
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
                 ProctrackType=proctrack/linuxproc
                 TaskPlugin=task/none
                 SelectType=select/cons_tres
                 SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
                 SlurmdParameters=config_overrides
                 NodeName=host[1-2] CPUs=4
                 PartitionName=all Nodes=ALL Default=YES\n"
            ),
        );
        // Test hosts have no cgroups. This plugin, unlike the one for version 2, leaves them alone unless asked.
        cluster.state.write("cgroup.conf", "CgroupPlugin=cgroup/v1\n");
        let start = |host, commands: &str| {
            let setting = format!("cd {folder}; export SLURM_CONF=$PWD/slurm.conf PATH=$PATH:/usr/sbin");
            cluster.hosts.run(host, &format!("{setting}; ({commands}) >daemons.log 2>&1 || ! tail *.log >&2"));
        };
        start(0, "mungekey --create --keyfile=$PWD/key");
        // Each host has a /dev/shm of its own, and so a munged of its own.
        let munged = "munged --force --key-file=$PWD/key --socket=/dev/shm/munge --pid-file=/dev/shm/munged.pid \
                      --log-file=$PWD/munged-$(hostname).log --seed-file=/dev/shm/seed";
        [0, 1].into_iter().for_each(|host| start(host, munged));
        start(0, "slurmctld");
        eventually("slurmctld to listen", || cluster.hosts.run(0, "ss -Hltn").contains(":6817 "));
        [0, 1].into_iter().for_each(|host| start(host, "slurmd"));
        eventually("both nodes to be idle", || cluster.job("sinfo -h -t idle -o %D/%t").run().stdout == "2/idle\n");
        cluster
    }

    fn job(&self, command: &str) -> Job {
        let job = self.state.job_on(&self.hosts, 0, "env").args(command.split_whitespace());
        job.env("SLURM_CONF", self.state.path().join("slurm.conf"))
    }
}

#[test]
fn slurm_starts_jobs_in_every_way() {
    if !have(&["root", "munged", "slurmctld", "slurmd", "srun", "mpicc.mpich"]) {
        return;
    }
    let cluster = Cluster::start();
    let hello = compile("launch_hello");
    for interface in ["pmi2", "pmix"] {
        let srun = format!("srun --mpi={interface} -N 2 -n 4 --ntasks-per-node=2");
        greets_from(&cluster.job(&srun).arg(&hello).run(), &[2, 2]);
        let outcome = cluster.job(&srun).arg(compile("launch_ending")).args(["global-exit", "7"]).run();
        outcome.exits_with(7).prints("PE 0 buffered").prints("PE 3 buffered");
    }

    let deaf = cluster.job("srun --mpi=none -n 2").arg(&hello).run();
    assert_eq!(deaf.fails().complains(&["srun --mpi=pmi2"]).stdout, "");

    let salloc = || cluster.job("salloc -N 2 --ntasks-per-node=2 --cpus-per-task=2");
    greets_from(&salloc().arg(tool("oshrun")).arg(&hello).run(), &[2, 2]);
    greets_from(&salloc().arg(&hello).run(), &[1]);
    let batch = r#"sbatch -Q -N 2 -n 4 --ntasks-per-node=2 -o part --wrap "'$0' '$1'; mv part whole"
                   until [ -e whole ]; do sleep 0.02; done; grep ^PE whole"#;
    greets_from(&cluster.job("sh -c").arg(batch).args([&tool("oshrun"), &hello]).run(), &[2, 2]);
    let bytes = "head -c 300000 /dev/urandom >in; \"$0\" -H host2 cat <in | cmp - in";
    salloc().args(["sh", "-c", bytes]).arg(tool("oshrun")).run().exits_with(0);
    let outcome = salloc().arg(tool("oshrun")).arg(compile("launch_ending")).args(["return", "5"]).run();
    outcome.exits_with(5).complains(&["PE 2", "host2"]);

    // Slurm's PMI-1 answers only the first `init`, so MPI has to come first.
    for order in ["mpi-shmem-shmem-mpi", "mpi-callbacks-shmem-mpi"] {
        check_mpi(&cluster.job("srun --mpi=pmi2 -N 1 -n 2").arg(with_mpi("mpich")).arg(order).run());
    }
}
