//! Jobs with so many hosts that agents start other agents. The hosts are only names for this machine.

use std::fs;
use std::time::Duration;

use ferrite_tests::{Job, Running, compile};
use rustix::process::Signal;

use crate::support::{Site, greets, send};

const HOSTS: usize = 70;
/// Its host is the last of a branch.
const DEEP_PE: usize = HOSTS - 1;

/// A shell function that sends a PMI request and leaves the answer in `reply`.
const PMI: &str = r#"pmi() { echo "cmd=$*" >&"$PMI_FD"; read -r reply <&"$PMI_FD"; }; pmi init pmi_version=1"#;

struct Scene {
    site: Site,
    /// Holds the remote shell and its log.
    tools: Site,
}

impl Scene {
    /// `guard` is a command that decides whether the host `$AT` may log in to `$1`.
    fn new(guard: &str) -> Scene {
        let (site, tools) = (Site::new(), Site::new());
        let (log, shell) = (tools.path().join("log"), tools.pretend_shell());
        let (log, shell) = (log.display(), shell.display());
        tools.write_script(
            "login",
            &format!("{guard} || exit 255\necho \"${{AT:-root}}\" >>{log}\nexec {shell} \"$@\""),
        );
        Scene { site, tools }
    }

    fn oshrun(&self) -> Job {
        let hosts: Vec<_> = (0..HOSTS).map(|host| format!("n{host}:1")).collect();
        self.site.oshrun(&format!("-H {} --rsh", hosts.join(","))).arg(self.tools.path().join("login"))
    }

    fn script(&self, script: &str) -> Job {
        self.oshrun().args(["bash", "-c", script])
    }

    /// Starts PEs that print their agent's process id, and waits for them all.
    fn start_idle(&self, trap: &str) -> (Running, String) {
        let mut job = self.script(&format!("{trap}\necho \"PE $PMI_RANK under $PPID\"; sleep 100 & wait")).start();
        let printed = (0..HOSTS).map(|pe| job.wait_for_output(&format!("PE {pe} under"))).last().unwrap();
        (job, printed)
    }

    /// How many logins there were, and how many of them the root made.
    fn logins(&self) -> (usize, usize) {
        let log = fs::read_to_string(self.tools.path().join("log")).unwrap();
        (log.lines().count(), log.lines().filter(|&line| line == "root").count())
    }
}

#[test]
fn the_root_logs_in_to_few_hosts_and_the_job_is_whole() {
    let scene = Scene::new("true");
    greets(scene.oshrun().arg(compile("launch_hello")).run().exits_with(0), HOSTS);
    assert_eq!(scene.logins(), (HOSTS, 32));
    scene.site.assert_nothing_left();
}

#[test]
fn the_root_starts_the_agents_where_hosts_cannot_log_in_to_each_other() {
    let scene = Scene::new(r#"[ -z "$AT" ]"#);
    let outcome = scene.oshrun().arg(compile("launch_hello")).run();
    greets(outcome.complains(&["status 255", "--no-tree-spawn"]), HOSTS);
    assert_eq!(outcome.stderr.matches("status 255").count(), 1, "{outcome}");
    assert_eq!(scene.logins(), (HOSTS, HOSTS));
}

#[test]
fn the_tree_can_be_switched_off_in_open_mpis_words() {
    let by_option = |job: Job| job.args(["--mca", "plm_rsh_no_tree_spawn", "1"]);
    let by_variable = |job: Job| job.env("OMPI_MCA_plm_rsh_no_tree_spawn", "1");
    for switch_off in [by_option, by_variable] {
        let scene = Scene::new("true");
        switch_off(scene.oshrun()).arg("true").run().exits_with(0);
        assert_eq!(scene.logins(), (HOSTS, HOSTS));
    }
}

#[test]
fn a_host_that_nobody_can_reach_is_named() {
    let scene = Scene::new(&format!(r#"[ "$1" != n{DEEP_PE} ]"#));
    let outcome = scene.script("sleep 100").run();
    let last = outcome.exits_with(1).stderr.lines().last().unwrap();
    assert!(last.contains(&format!("agent on n{DEEP_PE}:")) && last.ends_with("status 255"), "{outcome}");
    scene.site.assert_nothing_left();
}

#[test]
fn values_and_pools_reach_every_host_and_are_renewed_by_each_fence() {
    // Together the shared values overfill a socket. The second round writes the same keys again.
    let script = format!(
        r#"{PMI}
        next=$(((PMI_RANK + 35) % PMI_SIZE))
        for round in 1 2; do
            pmi put kvsname=job key=k$PMI_RANK value=$round.$PMI_RANK
            printf 'cmd=share value=%05000d\n' "$round" >&"$PMI_FD"
            pmi barrier_in
            for pe in 0 $next $PMI_RANK; do
                pmi get kvsname=job key=k$pe; [ "${{reply##*=}}" = $round.$pe ] || exit 3
            done
            pmi get kvsname=job key=absent; [[ $reply = *rc=-1* ]] || exit 4
            if ((PMI_RANK % 23 == 0)); then
                pmi collect; [ "$(head -c "${{reply##*=}}" <&"$PMI_FD" | grep -cx "0*$round")" = "$PMI_SIZE" ] || exit 5
            fi
            pmi barrier_in
        done
        pmi finalize; echo fine"#
    );
    assert_eq!(Scene::new("true").script(&script).run().exits_with(0).stdout, "fine\n".repeat(HOSTS));
}

#[test]
fn failures_below_a_relay_are_named_and_leave_nothing() {
    let scene = Scene::new("true");
    let (pe, host) = (format!("PE {DEEP_PE} on"), format!("n{DEEP_PE}"));
    let outcome = scene.script(&format!("[ $PMI_RANK = {DEEP_PE} ] && exit 5; exec sleep 100")).run();
    outcome.exits_with(5).complains(&[&pe, &host]);
    // The PE that waits shares its relay with one that never comes to the fence.
    let script = format!("case $PMI_RANK in 0) ;; {DEEP_PE}) {PMI}; pmi barrier_in ;; *) exec sleep 100 ;; esac");
    scene.script(&script).run().exits_with(1).complains(&["PE 0 on n0", "shmem_init"]);

    let (job, printed) = scene.start_idle("");
    let agent = printed.lines().find_map(|line| line.strip_prefix(&format!("PE {DEEP_PE} under ")));
    send(agent.unwrap().parse().unwrap(), Signal::KILL);
    job.wait().exits_with(1).complains(&["lost the agent", &host]);

    let (job, _) = scene.start_idle("");
    send(job.id(), Signal::KILL);
    job.wait().fails();
    scene.site.assert_nothing_left();
}

#[test]
fn a_suspended_job_outlasts_its_limit_of_silence() {
    let scene = Scene::new("true");
    let script = "trap 'exit 0' USR1; echo \"PE $PMI_RANK waits\"; sleep 100 & wait";
    let mut job = scene.script(script).env("SHMEM_NETWORK_TIMEOUT", "5").start();
    (0..HOSTS).for_each(|pe| drop(job.wait_for_output(&format!("PE {pe} waits"))));
    send(job.id(), Signal::TSTP);
    std::thread::sleep(Duration::from_secs(6));
    send(job.id(), Signal::CONT);
    send(job.id(), Signal::USR1);
    job.wait().exits_with(0);
}

#[test]
fn questions_and_signals_reach_every_pe() {
    let scene = Scene::new("true");
    let (mut job, _) = scene.start_idle("trap 'echo signalled; exit' USR1");
    send(job.id(), Signal::QUIT);
    let report = job.wait_for_complaint("has not called shmem_init");
    assert!(!report.contains("does not answer"), "{report}");
    send(job.id(), Signal::USR1);
    assert_eq!(job.wait().stdout.matches("signalled").count(), HOSTS);
    scene.site.assert_nothing_left();
}
