//! Jobs under limits, under debugging tools, and beside other jobs and users.

use std::fs;

use ferrite_tests::{Hosts, compile, compile_with, prefix, tool};

use crate::support::{Site, eventually, greets, greets_from, have};

const AS_NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

#[test]
fn another_user_runs_a_copy_of_the_installation_with_a_tiny_dev_shm() {
    if !have(&["root", "setpriv"]) {
        return;
    }
    let site = Site::new();
    site.open_to_all();
    let script = format!(
        r#"cp -a "$0" tree && tree/bin/oshcc "$1" -o hello && chmod -R a+rX . &&
           mount -t tmpfs -o size=4k shm /dev/shm &&
           {AS_NOBODY} tree/bin/oshrun -n 3 ./hello && SHMEM_SPLIT_HOSTS=1,1 {AS_NOBODY} tree/bin/oshrun -n 2 ./hello"#
    );
    let source = ferrite_tests::repository().join("tests/c/launch_hello.c");
    let outcome = site.job("unshare").args(["--mount", "sh", "-c", &script]).args([prefix(), source]).run();
    greets(&outcome, 3);
    greets(&outcome, 2);
}

#[test]
fn a_job_on_one_host_has_no_port_and_no_name_that_another_user_could_open() {
    if !have(&["root", "setpriv"]) {
        return;
    }
    let (site, hosts) = (Site::new(), Hosts::new(1));
    let mut job = site.oshrun_on(&hosts, "-n 3").arg(compile("launch_ending")).args(["forever", "0"]).start();
    job.wait_for_output("ready");
    assert_eq!(hosts.run(0, "ss -Hltuxn; ls /dev/shm; tail -n +2 /proc/sysvipc/shm"), "");
    assert_eq!(fs::read_dir(site.path()).unwrap().count(), 0);
    for process in site.processes() {
        site.shell(&format!("{AS_NOBODY} ls /proc/{process}/fd")).run().fails().complains(&["Permission denied"]);
    }
}

#[test]
fn a_limit_on_processes_is_named_wherever_it_strikes() {
    if !have(&["root", "setpriv"]) {
        return;
    }
    let site = Site::new();
    site.open_to_all();
    site.shell(r#"cp "$OSHRUN" oshrun"#).run().succeeds();
    // The limit counts all of a user's processes, so the user is one that no other test has.
    let user = 1_000_000 + std::process::id();
    for limit in [1, 2, 3, 4, 10] {
        let script = format!("exec setpriv --reuid={user} prlimit --nproc={limit} ./oshrun -n 20 sleep 100");
        site.shell(&script).run().exits_with(1).complains(&["oshrun: ", &format!("ulimit -u, which is {limit},")]);
        eventually("the job's processes to go", || site.processes().is_empty());
    }
}

#[test]
fn a_limit_on_address_space_shrinks_the_heap() {
    let site = Site::new();
    for (kibibytes, pes) in [(4_000_000, 8), (300_000, 2)] {
        let script = format!("ulimit -v {kibibytes}; $OSHRUN -n {pes} \"$0\"");
        greets(site.shell(&script).arg(compile("launch_hello")).run().succeeds(), pes);
    }
}

#[test]
fn the_pes_share_the_memory_limit_of_their_cgroup() {
    if !have(&["root"]) {
        return;
    }
    // A private copy of the limit's files, for versions 1 and 2, leaves the machine's own cgroups alone.
    let script = r#"mount -t tmpfs limits /sys/fs/cgroup; cd /sys/fs/cgroup; mkdir memory
                    echo $((256 << 20)) | tee memory.max >memory/memory.limit_in_bytes; exec "$0" -n 4 "$@""#;
    let site = Site::new();
    let allocate = |mebibytes| {
        let job = site.job("unshare").args(["--mount", "sh", "-ec", script]);
        job.args([tool("oshrun"), compile("launch_hello")]).arg(mebibytes).run()
    };
    greets(allocate("48").succeeds(), 4);
    allocate("80").exits_with(2);
}

#[test]
fn gdb_runs_the_pes() {
    if have(&["gdb"]) {
        let site = Site::new();
        let gdb = "-n 2 gdb -nx -q -batch -return-child-result --readnever -ex run";
        greets(&site.oshrun(gdb).arg(compile("launch_hello")).run(), 2);
    }
}

#[test]
fn valgrind_finds_nothing() {
    if have(&["valgrind"]) {
        let site = Site::new();
        greets(site.oshrun("-n 2 valgrind -q --error-exitcode=9").arg(compile("launch_hello")).run().succeeds(), 2);
    }
}

#[test]
fn address_sanitizer_finds_nothing() {
    let (site, program) = (Site::new(), compile_with("launch_hello", &["-fsanitize=address"]));
    greets(site.oshrun("-n 3").arg(&program).run().succeeds(), 3);
    greets(site.oshrun("-n 2 -x SHMEM_SPLIT_HOSTS=1,1").arg(&program).run().succeeds(), 2);
}

#[test]
fn eight_jobs_run_at_once() {
    let (site, hello) = (Site::new(), compile("launch_hello"));
    let jobs = [(); 8].map(|()| site.oshrun("-n 4").arg(&hello).start());
    jobs.into_iter().for_each(|job| greets(job.wait().succeeds(), 4));
    if have(&["root"]) {
        let hosts = Hosts::new(2);
        let jobs = [(); 8].map(|()| site.oshrun_on(&hosts, "-H host1,host2").arg(&hello).start());
        jobs.into_iter().for_each(|job| greets_from(job.wait().succeeds(), &[1, 1]));
    }
    site.assert_nothing_left();
}

#[test]
fn a_script_may_run_two_programs_in_turn() {
    let outcome = Site::new().oshrun("-n 3 sh -c").arg(r#""$0" && "$0""#).arg(compile("launch_hello")).run();
    assert_eq!(outcome.succeeds().stdout.lines().count(), 6);
}
