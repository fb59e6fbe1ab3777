use std::process::Command;

use ferrite_tests::{Hosts, Job, Outcome, Running, have, tool};
use rustix::process::{Pid, Signal, kill_process};

use crate::{hydra, oshrun, places, program};

fn names_every_state(outcome: &Outcome) {
    outcome
        .complains(&["PE 0: shmem_long_wait_until at", "ready is 3, awaits >= 10"])
        .complains(&["PEs 1-2: shmem_set_lock at", "waits for lock, which PE 3 holds"])
        .complains(&["PE 3: running at hangs.c"])
        .complains(&["PE 4: shmem_long_test at", "slots[2] is 0, awaits != 0"])
        .complains(&["PE 5: outside the library, blocked in a system call at hangs.c"])
        .complains(&["PEs 6-7: shmem_barrier_all at", "waits for PEs 0-5 (6 of 8 members missing)"])
        .complains(&["slow or looping, not blocked in the library: PEs 3-5; the others have waited for"]);
    places(outcome).iter().for_each(|place| _ = outcome.complains(&[place]));
}

/// Asks for a report once the job has started, and waits for its last line.
fn ask(job: &mut Running, last_line: &str) {
    job.wait_for_output("started");
    kill_process(Pid::from_raw(job.id() as i32).unwrap(), Signal::QUIT).unwrap();
    job.wait_for_complaint(last_line);
}

#[test]
fn a_time_out_says_what_every_pe_is_doing() {
    let outcome = oshrun(&["--timeout", "2"], 8, "many_ways").run();
    names_every_state(outcome.exits_with(124).complains(&["timed out after 2s"]));
}

#[test]
fn reports_cross_real_hosts() {
    if have(&["root"]) {
        let hosts = Hosts::new(2);
        let flags = ["--timeout", "4", "--hosts", "host1:3,host2:5", "--rsh"];
        let job = Job::command(Command::new(tool("oshrun"))).args(flags).arg(hosts.remote_shell());
        names_every_state(job.arg(program()).arg("many_ways").run().exits_with(124));
    }
}

#[test]
fn the_variable_serves_under_another_launcher() {
    let outcome = hydra(8, "many_ways").env("SHMEM_TIMEOUT", "1").env("SHMEM_SPLIT_HOSTS", "5,3").run();
    names_every_state(outcome.fails());
}

#[test]
fn a_signal_reports_and_lets_the_job_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let mut job = oshrun(&[], 3, "held_up").arg(folder.path().join("go")).start();
    ask(&mut job, "PE 1: ");
    std::fs::write(folder.path().join("go"), "").unwrap();
    job.wait().exits_with(0).prints("passed").complains(&["PEs 0,2: shmem_barrier_all", "waits for PE 1 ("]);
}

#[test]
fn the_report_of_256_pes_fits_on_a_screen() {
    let mut job = oshrun(&[], 256, "crowd").start();
    ask(&mut job, "stuck: ");
    kill_process(Pid::from_raw(job.id() as i32).unwrap(), Signal::TERM).unwrap();
    let outcome = job.wait();
    outcome.complains(&["PEs 0,2,...,254: shmem_barrier_all", "waits for PEs 1,3,...,255"]);
    outcome.complains(&["stuck: every thread waits"]);
    outcome.complains(&["PE 3: shmem_long_wait_until", "slots[3] is 0, awaits == 3"]);
    assert!(outcome.stderr.lines().count() < 10, "{outcome}");
}

#[test]
fn pes_that_cannot_answer_are_named() {
    oshrun(&["--timeout", "2"], 2, "stopped").run().exits_with(124).complains(&["PE 0: does not answer"]);
    let script = r#"[ "$PMI_RANK" = 1 ] && exec sleep 60; exec "$0" crowd"#;
    let job = Job::command(Command::new(tool("oshrun"))).args(["--timeout", "2", "-n", "2", "sh", "-c", script]);
    let outcome = job.arg(program()).run();
    outcome.exits_with(124).complains(&["PE 0: shmem_init"]).complains(&["PE 1: has not called shmem_init"]);
}

#[test]
fn a_time_out_that_is_not_reached_changes_nothing() {
    for limit in ["0", "50", "1e18"] {
        oshrun(&["--timeout", limit], 3, "sync_for_barrier").arg("fixed").env("SHMEM_TIMEOUT", limit).run().passes();
    }
    oshrun(&["--timeout", "-1"], 1, "crowd").run().exits_with(2).complains(&["--timeout", "0 or more seconds"]);
}

#[test]
fn a_job_that_advances_is_told_from_one_that_is_stuck() {
    let run = |calls| oshrun(&["--timeout", "2"], 2, "steady").arg(calls).env("SHMEM_SPLIT_HOSTS", "1,1").run();
    run("barrier").complains(&["slow, not stuck"]).complains(&["shmem_barrier_all at hangs.c"]);
    run("get").complains(&["not blocked in the library"]).complains(&["shmem_long_g at", "gets replies from PE 1"]);
}

#[test]
fn a_wait_for_the_network_names_its_routine_and_its_peer() {
    let outcome = oshrun(&["--timeout", "3"], 3, "silent_peer").env("SHMEM_SPLIT_HOSTS", "2,1").run();
    outcome.complains(&["PE 0: shmem_long_g at hangs.c", "waits for a reply from PE 2"]);
    outcome.complains(&["PE 1: shmem_quiet at hangs.c", "waits for a reply from PE 2"]);
}

#[test]
fn a_deadlock_on_locks_is_reported_with_no_flag() {
    let mut job = oshrun(&[], 2, "locks_crossed").start();
    job.wait_for_complaint("deadlock: no holder can release the locks awaited on PEs 0-1");
    kill_process(Pid::from_raw(job.id() as i32).unwrap(), Signal::TERM).unwrap();
    let outcome = job.wait();
    outcome.complains(&["PE 0: shmem_set_lock", &places(&outcome)[0], "waits for slots[1], which PE 1 holds"]);
}

#[test]
fn a_checked_job_shows_where_a_lock_was_taken_and_every_blocked_thread() {
    let outcome = oshrun(&["--check", "--timeout", "2"], 2, "threads_hold_on").run();
    outcome
        .complains(&["PE 0: shmem_set_lock at", "has taken lock here, and still holds it"])
        .complains(&["PE 0: shmem_set_lock at", "waits for lock, which this thread holds already"])
        .complains(&["PE 1: shmem_test_lock at", "tries again and again for lock, which PE 0 holds"])
        .complains(&["PE 0: outside the library, waiting for another thread at", "(take_mutex)"])
        .complains(&["deadlock"]);
    places(&outcome).iter().for_each(|place| _ = outcome.complains(&[place]));
}
