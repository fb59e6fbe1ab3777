//! Every way for a job to end, on one host and across two.

mod exits;

use std::fs;

use ferrite_tests::{Cluster, Hosts, Job, Outcome, Running, compile};
use rustix::process::Signal;

use crate::support::{Site, eventually, have, send};

/// Four PEs, of which PE 2 is on `host`.
struct Scene {
    site: Site,
    hosts: Option<Hosts>,
    host: String,
}

impl Scene {
    fn one_host() -> Scene {
        let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim().into();
        Scene { site: Site::new(), hosts: None, host }
    }

    fn two_hosts() -> Option<Scene> {
        have(&["root"]).then(|| Scene { site: Site::new(), hosts: Some(Hosts::new(2)), host: Hosts::name(1) })
    }

    fn both() -> impl Iterator<Item = Scene> {
        [Scene::one_host()].into_iter().chain(Scene::two_hosts())
    }

    fn oshrun(&self) -> Job {
        match &self.hosts {
            Some(hosts) => self.site.oshrun_on(hosts, "-H host1:2,host2:2"),
            None => self.site.oshrun("-n 4"),
        }
    }

    fn job(&self, how: &str, value: i32) -> Job {
        self.oshrun().arg(compile("launch_ending")).args([how, &value.to_string()])
    }

    fn run(&self, how: &str, value: i32) -> Outcome {
        self.finish(self.job(how, value).start())
    }

    /// Checks what holds for every ending: nothing is left, and nothing printed before it is lost.
    fn finish(&self, job: Running) -> Outcome {
        let outcome = job.wait();
        self.site.assert_nothing_left();
        for pe in 0..4 {
            outcome.prints(&format!("PE {pe} started"));
        }
        if let Some(hosts) = &self.hosts {
            assert_eq!([0, 1].map(|host| hosts.run(host, "ls /dev/shm")), ["", ""]);
        }
        outcome
    }

    /// Starts a job that never ends, and returns it with the process ids of PE 2 and of its agent.
    fn start_endless(&self, job: Job) -> (Running, u32, u32) {
        let mut job = job.start();
        for pe in 0..4 {
            job.wait_for_output(&format!("PE {pe} started"));
        }
        let output = job.wait_for_output("ready");
        let words: Vec<_> = output.lines().find(|line| line.starts_with("PE 2")).unwrap().split(' ').collect();
        (job, words[4].parse().unwrap(), words[6].parse().unwrap())
    }
}

#[test]
fn global_exit_gives_its_status_and_everyones_buffered_output() {
    for scene in Scene::both() {
        for status in [0, 7] {
            let outcome = scene.run("global-exit", status);
            for pe in 0..4 {
                outcome.exits_with(status).prints(&format!("PE {pe} buffered"));
            }
            assert_eq!(outcome.stderr, "");
        }
    }
}

#[test]
fn a_failure_before_finalize_ends_the_job() {
    for scene in Scene::both() {
        for how in ["return", "vanish"] {
            scene.run(how, 5).exits_with(5).complains(&["PE 2", &scene.host, "status 5"]);
        }
    }
}

#[test]
fn a_failure_after_finalize_lets_the_others_finish() {
    for scene in Scene::both() {
        let outcome = scene.run("after-finalize", 5);
        outcome.exits_with(5).complains(&["PE 2", &scene.host, "status 5"]).prints("PE 0 finished");
    }
}

/// By default Slurm lets the other tasks run on. PE 1, which has to notice, computes.
#[test]
fn under_slurms_pmi_a_failed_pe_ends_the_job() {
    if !have(&["root", "munged", "slurmctld", "slurmd", "srun", "unshare"]) {
        return;
    }
    let cluster = Cluster::start();
    // The first process of a PID namespace is deaf to its own signals, so a shell takes that place.
    for wrapper in [&[][..], &["unshare", "--pid", "--fork", "sh", "-c", r#""$@"; exit"#, "sh"]] {
        for (how, value, words) in [
            ("crash", "9", "crashed"),
            ("crash", "11", "crashed"),
            ("vanish", "0", "without shmem_finalize"),
            ("return", "3", "status 3"),
        ] {
            let srun = cluster.job("srun --mpi=pmi2 -O -N 1 -n 4").args(wrapper).arg(compile("launch_ending"));
            srun.args([how, value]).timeout(30).run().fails().complains(&["ferrite", "PE 2", words]);
        }
    }
}

#[test]
fn a_crash_that_a_wrapper_hides_ends_the_job() {
    for scene in Scene::both() {
        let job = scene.oshrun().args(["sh", "-c", r#""$0" vanish 5; sleep 100"#]).arg(compile("launch_ending"));
        scene.finish(job.timeout(30).start()).fails().complains(&["PE 2", "crashed"]);
    }
}

#[test]
fn pes_may_skip_their_exit_handlers_after_finalize() {
    Scene::one_host().run("skip-exit-handlers", 0).succeeds().prints("PE 0 finished");
}

#[test]
fn a_death_by_signal_is_named_and_takes_the_pes_daemons_with_it() {
    for scene in Scene::both() {
        for (number, name) in [(11, "SIGSEGV"), (9, "SIGKILL")] {
            scene.run("signal", number).exits_with(128 + number).complains(&["PE 2", &scene.host, name]);
        }
    }
}

#[test]
fn all_may_return_without_finalize() {
    for scene in Scene::both() {
        scene.run("all-return", 0).succeeds();
    }
}

#[test]
fn one_may_not_leave_while_others_wait() {
    for scene in Scene::both() {
        for how in ["return", "vanish"] {
            scene.run(how, 0).fails().complains(&["PE 2", "without", "shmem_finalize"]);
        }
    }
}

#[test]
fn a_pe_that_never_joins_does_not_hang_the_others() {
    for scene in Scene::both() {
        let job = scene.oshrun().args(["sh", "-c", "[ $PMI_RANK = 2 ] || exec \"$0\""]).arg(compile("launch_hello"));
        job.run().exits_with(1).complains(&["PE 2", &scene.host, "shmem_init"]);
        scene.site.assert_nothing_left();
    }
}

#[test]
fn signals_to_oshrun_end_the_job() {
    for scene in Scene::both() {
        for (signal, name) in [(Signal::INT, Some("SIGINT")), (Signal::TERM, Some("SIGTERM")), (Signal::KILL, None)] {
            let (job, ..) = scene.start_endless(scene.job("forever", 0));
            send(job.id(), signal);
            let outcome = scene.finish(job);
            match name {
                Some(name) => outcome.exits_with(128 + signal.as_raw()).complains(&[name]),
                None => outcome.fails(),
            };
        }
    }
}

#[test]
fn the_death_of_an_agent_ends_the_job() {
    for scene in Scene::both() {
        for signal in [Signal::TERM, Signal::KILL] {
            let (job, _, agent) = scene.start_endless(scene.job("forever", 0));
            send(agent, signal);
            scene.finish(job).fails().complains(&["agent", &scene.host]);
        }
    }
}

/// hwloc's reading of a silent pipe stands for a file system that hangs.
#[test]
fn an_agent_that_is_stuck_in_a_system_call_does_not_outlive_the_job() {
    let (site, elsewhere) = (Site::new(), Site::new());
    elsewhere.shell("mkfifo topology.xml").run().succeeds();
    let pipe = elsewhere.path().join("topology.xml");
    let job = site.oshrun("--bind-to core -n 1 true").env("HWLOC_XMLFILE", &pipe).start();
    // This returns once the agent has opened the other end.
    let _writer = fs::File::create(pipe).unwrap();
    send(job.id(), Signal::TERM);
    job.wait().fails();
    site.assert_nothing_left();
}

#[test]
fn what_a_pe_starts_dies_with_the_agent_or_its_keeper() {
    let site = Site::new();
    for victim in ["$PPID", "$(cut -d' ' -f4 /proc/$PPID/stat)"] {
        // The last process has left the PE's group and session by the time that it speaks.
        let script = format!("sleep 100 & setsid sh -c \"sleep 100 & echo {victim}; wait\" & wait");
        let mut job = site.oshrun("-n 1 sh -c").arg(script).start();
        send(job.wait_for_output("\n").trim().parse().unwrap(), Signal::KILL);
        job.wait().fails().complains(&["agent"]);
        site.assert_nothing_left();
    }
}

#[test]
fn a_link_that_goes_down_is_named_by_both_hosts() {
    let Some(scene) = Scene::two_hosts() else { return };
    let (job, ..) = scene.start_endless(scene.job("forever", 0).env("SHMEM_NETWORK_TIMEOUT", "3"));
    scene.hosts.as_ref().unwrap().link_down(1, "eth0");
    scene.finish(job).fails().complains(&["host1", "host2"]);
}

#[test]
fn a_job_can_be_suspended_resumed_and_signalled() {
    let site = Site::new();
    let script = "trap 'echo got it; exit 0' USR1; echo $$; while :; do sleep 0.01 & wait; done";
    let mut job = site.oshrun("-n 1 sh -c").arg(script).start();
    let pe: u32 = job.wait_for_output("\n").trim().parse().unwrap();
    let is_stopped = |process: u32| fs::read_to_string(format!("/proc/{process}/stat")).unwrap().contains(") T ");
    send(job.id(), Signal::TSTP);
    eventually("the job to stop", || is_stopped(pe) && is_stopped(job.id()));
    send(job.id(), Signal::CONT);
    eventually("the PE to go on", || !is_stopped(pe));
    send(job.id(), Signal::USR1);
    job.wait().exits_with(0).prints("got it");
}
