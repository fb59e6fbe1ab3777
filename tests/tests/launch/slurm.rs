//! Jobs under a real Slurm.

use std::fs;

use ferrite_tests::{Cluster, Job, compile, tool};

use crate::support::{Site, eventually, greets_from, have, sorted_lines};

const NEEDS: &[&str] = &["root", "munged", "slurmctld", "slurmd", "srun"];

fn cluster(hosts: usize) -> Option<Cluster> {
    have(NEEDS).then(|| Cluster::with_hosts(hosts))
}

/// A shell script in an allocation, in which `$OSHRUN` is the launcher.
fn allocate(cluster: &Cluster, options: &str, script: &str) -> Job {
    cluster.job(&format!("salloc -Q {options} sh -ec")).arg(script).env("OSHRUN", tool("oshrun"))
}

/// A batch job, whose output goes to a file.
struct Batch<'a> {
    cluster: &'a Cluster,
    id: String,
}

impl<'a> Batch<'a> {
    fn submit(cluster: &'a Cluster, options: &str, script: &str) -> Batch<'a> {
        let sbatch = cluster.job(&format!("sbatch --parsable -o %j.out {options} --wrap")).arg(script);
        Batch { cluster, id: sbatch.run().succeeds().stdout.trim().into() }
    }

    fn output(&self) -> String {
        fs::read_to_string(self.cluster.folder().join(format!("{}.out", self.id))).unwrap_or_default()
    }

    /// Waits for the end, which must be a good one, and returns the output.
    fn finish(&self) -> String {
        let state = || self.cluster.job("squeue -h -t all -o %T -j").arg(&self.id).run().stdout;
        eventually("the job to end", || ["COMPLETED\n", "FAILED\n"].contains(&state().as_str()));
        assert_eq!(state(), "COMPLETED\n", "{}", self.output());
        self.output()
    }
}

#[test]
fn slurm_starts_jobs_in_every_way() {
    let Some(cluster) = cluster(2) else { return };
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
}

#[test]
fn all_agents_share_one_step_and_pes_see_the_jobs_counts() {
    let Some(cluster) = cluster(3) else { return };
    // The prolog stands in for Slingshot's plugin, which gives each step a network of its own.
    let site = Site::new();
    let prolog = site.write_script("prolog", "echo export SLINGSHOT_VNIS=step$SLURM_STEP_ID");
    let show = r#""$OSHRUN" sh -c 'echo $SLURM_PROCID $SLURM_LOCALID $(hostname) $SLINGSHOT_VNIS $SLURM_STEP_NUM_NODES \
                  $SLURM_NTASKS $SLURM_CPUS_PER_TASK $SLURM_TASKS_PER_NODE $SLURM_JOB_NAME'"#;
    let job =
        allocate(&cluster, "-J mine -N 3 --ntasks-per-node=2 -c 2", &format!("export SLURM_CPUS_PER_TASK=2; {show}"));
    let outcome = job.env("SLURM_TASK_PROLOG", prolog).env("SLINGSHOT_VNIS", "stale").run();
    let expected: Vec<_> =
        (0..6).map(|pe| format!("{pe} {} host{} step0 3 6 2 2(x3) mine", pe % 2, pe / 2 + 1)).collect();
    assert_eq!(sorted_lines(&outcome.succeeds().stdout), expected);

    // PE 0 is below the step's first task, and the hosts are in an order of the user's own.
    let bytes = r#"head -c 300000 /dev/urandom >in; "$OSHRUN" -H host3:1,host2:1 cat <in | cmp - in"#;
    allocate(&cluster, "-N 3", bytes).run().succeeds();
    // A host that is not in the allocation stands for a login node.
    let outcome =
        allocate(&cluster, "-N 1 -w host2", r#""$OSHRUN" -H host1:1,host2:1 "$0""#).arg(compile("launch_hello"));
    greets_from(&outcome.run(), &[1, 1]);
    // What confines `oshrun` confines the PEs of its host.
    let confined = r#"cpu=$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)
        CUDA_VISIBLE_DEVICES=1 taskset -c $cpu "$OSHRUN" -n 1 sh -c 'echo $SLURM_STEP_ID $CUDA_VISIBLE_DEVICES $(nproc)'"#;
    assert_eq!(allocate(&cluster, "-N 1 -w host1 --gres=gpu:2", confined).run().succeeds().stdout, "0 1 1\n");
}

#[test]
fn pes_keep_their_hosts_gpus_in_every_kind_of_allocation() {
    let Some(cluster) = cluster(2) else { return };
    let script = format!("'{}' sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES'", tool("oshrun").display());
    let requests = [
        "-n 4 --ntasks-per-node=2 --gpus=4",
        "--ntasks-per-node=2 --gpus-per-task=1 --cpus-per-task=2",
        "--gpus=4 --ntasks-per-gpu=1",
        "-n 4 --ntasks-per-gpu=1",
        "-n 4 --gres=gpu:2 --ntasks-per-gpu=1",
        "--ntasks-per-node=2 --gres=gpu:2 --exclusive --mem-per-cpu=100 --export=NONE",
        "--ntasks-per-node=2 --gpus-per-node=2 --gpu-bind=single:1 --cpus-per-gpu=2 --mem-per-gpu=100",
    ];
    for (request, job) in
        requests.map(|request| (request, Batch::submit(&cluster, &format!("-N 2 {request}"), &script)))
    {
        assert_eq!(sorted_lines(&job.finish()), ["host1 0,1", "host1 0,1", "host2 0,1", "host2 0,1"], "{request}");
    }
    let uneven = Batch::submit(&cluster, "-N 2 -n 3 --gpus-per-task=1", &script);
    assert_eq!(sorted_lines(&uneven.finish()), ["host1 0,1", "host1 0,1", "host2 0"]);
    for request in ["-N 2 -n 4 --gpus=4", "-N 2 -n 4 --gpus-per-task=1"] {
        let part = Batch::submit(&cluster, request, &script.replacen(" sh ", " -H host2:1 sh ", 1));
        assert_eq!(part.finish(), "host2 0,1\n", "{request}");
    }
}

#[test]
fn a_signal_from_scancel_reaches_every_pe_once_and_ends_nothing() {
    let Some(cluster) = cluster(2) else { return };
    signal_in_every_way(&cluster);
}

#[test]
fn a_signal_reaches_pes_that_slurm_does_not_track() {
    if have(NEEDS) {
        signal_in_every_way(&Cluster::with_tracker(2, "pgid"));
    }
}

#[test]
fn a_signal_to_oshruns_own_step_spares_the_remote_shell() {
    let Some(cluster) = cluster(2) else { return };
    // Like `ssh`, `cat` carries the link and has no handler for the signal.
    let site = Site::new();
    let body = format!(r#"exec bash -c 'exec cat < <("$@")' - {:?} "$@""#, cluster.hosts.remote_shell());
    let shell = site.write_script("rsh", &body);
    let (oshrun, program) = (tool("oshrun"), compile("launch_checkpoint"));
    let script = format!("srun -N 1 -n 1 -w host1 {oshrun:?} --rsh {shell:?} -l -H host1:4,host2:1 {program:?} end");
    let job = Batch::submit(&cluster, "-N 2", &script);
    eventually("the PEs to start", || job.output().contains("ready"));
    cluster.job(&format!("scancel --signal=USR1 {}", job.id)).run().succeeds();
    let counts = |output: String| [0, 1, 2, 3, 4].map(|pe| output.matches(&format!("[{pe}] USR1")).count());
    eventually("the signal", || !counts(job.output()).contains(&0));
    fs::write(cluster.folder().join("end"), "").unwrap();
    // The last PE is left out, since on test hosts it descends from the step too.
    assert_eq!(counts(job.finish())[..4], [1; 4]);
}

fn signal_in_every_way(cluster: &Cluster) {
    let oshrun =
        format!("'{}' -n 4 '{}' $SLURM_JOB_ID.end", tool("oshrun").display(), compile("launch_checkpoint").display());
    let every_way = ["--signal=USR1", "--signal=USR1 --batch", "--signal=USR1 --full"];
    let cases = [
        ("-N 2 --ntasks-per-node=2", format!("exec {oshrun}"), &every_way[..]),
        ("-N 1 -n 4", oshrun.clone(), &["--signal=USR1"]),
        ("-N 1 -n 4", format!("srun -n 1 {oshrun}"), &["--signal=USR1"]),
    ];
    for (request, script, ways) in cases {
        let job = Batch::submit(cluster, request, &script);
        eventually("the PEs to start", || job.output().contains("ready"));
        for (round, way) in ways.iter().enumerate() {
            cluster.job(&format!("scancel {way} {}", job.id)).run().succeeds();
            eventually(way, || job.output().matches("USR1").count() >= 4 * (round + 1));
        }
        fs::write(cluster.folder().join(format!("{}.end", job.id)), "").unwrap();
        assert_eq!(job.finish(), format!("ready\n{}", "USR1\n".repeat(4 * ways.len())), "{script}");
    }
}

#[test]
fn output_that_srun_has_yet_to_take_survives_the_last_pe() {
    let Some(cluster) = cluster(2) else { return };
    let script = r#"for round in 1 2; do "$OSHRUN" seq 400000 | (sleep 0.3; wc -l); done"#;
    let outcome = allocate(&cluster, "-N 2", script).run();
    assert_eq!((outcome.succeeds().stdout.as_str(), outcome.stderr.as_str()), (&*"800000\n".repeat(2), ""));
}

#[test]
fn an_agents_port_admits_only_its_parent_and_then_closes() {
    let Some(cluster) = cluster(2) else { return };
    let site = Site::new();
    let prolog =
        site.write_script("prolog", r#"[ "$SLURM_PROCID" != 0 ] || until [ -e "$TMPDIR/go" ]; do sleep 0.02; done"#);
    let job = allocate(&cluster, "-N 2", r#""$OSHRUN" sh -c '[ $PMI_RANK = 0 ] || ss -Hltnp | grep oshrun; hostname'"#);
    let job = job.env("SLURM_TASK_PROLOG", prolog).start();
    let find_port = r#"ss -Hltnp | awk '/oshrun/ { sub(":", "/", $4); print $4 }'"#;
    eventually("the agent to listen", || !cluster.hosts.run(1, find_port).is_empty());
    // One caller stays silent, and the other has a wrong key.
    let call = format!(
        r#"port=/dev/tcp/$({find_port}); exec 3<>$port 4<>$port; printf %016d 0 >&4; cat <&4; touch go; cat <&3"#
    );
    let mut caller = cluster.hosts.command(1, "env");
    caller.arg("--chdir").arg(cluster.folder()).args(["bash", "-ec", &call]);
    assert_eq!(Job::command(caller).run().succeeds().stdout, "");
    assert_eq!(sorted_lines(&job.wait().succeeds().stdout), ["host1", "host2"]);
}

#[test]
fn a_node_that_its_parent_cannot_reach_gets_a_step_of_its_own() {
    let Some(cluster) = cluster(3) else { return };
    cluster.hosts.run(1, &format!("ip route add prohibit {}", ferrite_tests::Hosts::address(2)));
    let script = r#""$OSHRUN" -H host2:1,host3:1 hostname; while squeue -hs | grep -q oshrun; do sleep 0.05; done"#;
    let outcome = allocate(&cluster, "-N 3", script).run();
    outcome.exits_with(0).complains(&["host3", "steps of their own"]);
    assert_eq!(sorted_lines(&outcome.stdout), ["host2", "host3"]);
}

#[test]
fn the_step_ends_when_oshrun_or_an_agent_is_killed() {
    let Some(cluster) = cluster(3) else { return };
    let gone = "while squeue -hs | grep -q oshrun; do sleep 0.05; done";
    let script =
        format!(r#""$OSHRUN" sh -c '[ $PMI_RANK = 2 ] && kill -9 $PPID; exec sleep 100' || echo failed; {gone}"#);
    allocate(&cluster, "-N 3", &script).run().prints("failed").complains(&["lost the agent on host3"]);
    let script = format!(
        r#": >out; "$OSHRUN" sh -c 'echo; exec sleep 100' >out &
           until [ $(wc -l <out) = 3 ]; do sleep 0.02; done; kill -9 $!; {gone}"#
    );
    allocate(&cluster, "-N 3", &script).run().exits_with(0);
}
