//! Starting and ending the library, and the specification's settings.

use std::process::Command;

use ferrite_tests::{Job, Layout, compile, compile_with, have, prefix, suite};

const LAYOUTS: [Layout; 3] = [Layout::Alone, Layout::OneHost(3), Layout::Split(3, "2,1")];

fn passes_everywhere(scenario: &str) {
    for layout in LAYOUTS {
        Job::new(suite(), layout).arg(scenario).env("SHMEM_SYMMETRIC_SIZE", "64M").run().passes();
    }
}

#[test]
fn initializations_nest() {
    passes_everywhere("initializations_nest");
}

#[test]
fn the_library_starts_again() {
    passes_everywhere("the_library_starts_again");
}

#[test]
fn no_thread_of_ours_outlives_the_last_finalize() {
    let job = |layout| Job::new(compile("endings/last_thread"), layout).timeout(30);
    for layout in LAYOUTS {
        job(layout).run().passes();
        job(layout).env("UNFINISHED", "1").run().passes();
    }
    if have(&["mpirun.openmpi"]) {
        let mpirun = Job::command(Command::new("mpirun.openmpi")).args(["--allow-run-as-root", "-n", "1"]);
        mpirun.arg(compile("endings/last_thread")).timeout(30).run().passes();
    }
    job(Layout::OneHost(2)).env("SHMEM_TIMEOUT", "1000").env("SHMEM_REORDER", "1").run().passes();
    job(Layout::PAIR).env("SHMEM_NETWORK_TIMEOUT", "3").env("PAUSE", "4").run().passes();
}

#[test]
fn a_later_init_cannot_name_another_world() {
    let outcome = Job::new(compile("endings/another_world"), Layout::Alone).run();
    outcome.exits_with(1).complains(&["shmemx_init_callbacks", "PE 0 of 2", "PE 0 of 1"]);
}

#[test]
fn a_second_copy_of_the_library_is_refused() {
    let program = compile_with("launch_hello", &["-static-libshmem"]);
    let mut command = Command::new(program);
    command.env("LD_PRELOAD", prefix().join("lib/libshmem.so"));
    let outcome = Job::command(command).run();
    assert_eq!(outcome.exits_with(1).complains(&["the program and", "libshmem.so", "copy"]).stdout, "");
}

#[test]
fn the_time_out_covers_start_up() {
    let job = Job::new("sh", Layout::OneHost(2)).args(["-c", r#"[ $PMI_RANK = 1 ] && exec sleep 100; exec "$0""#]);
    let outcome = job.arg(compile("launch_hello")).env("SHMEM_TIMEOUT", "1").timeout(30).run();
    outcome.exits_with(124).complains(&["PE 0", "shmem_init", "SHMEM_TIMEOUT"]);
}

#[test]
fn start_pes_finalizes_at_exit() {
    passes_everywhere("start_pes_finalizes_at_exit");
}

#[test]
fn queries() {
    passes_everywhere("queries");
}

#[test]
fn global_exit_flushes_every_pe() {
    for (layout, status) in
        [(Layout::OneHost(4), 0), (Layout::OneHost(4), 7), (Layout::Split(4, "1,2,1"), 0), (Layout::Split(4, "2,2"), 7)]
    {
        let outcome = Job::new(suite(), layout).args(["global_exit", &status.to_string()]).run();
        outcome.exits_with(status).prints("[PE 0]").prints("[PE 1]").prints("[PE 2]").prints("[PE 3]");
    }
}

#[test]
fn global_exit_in_its_own_handler_keeps_the_first_status() {
    for layout in LAYOUTS {
        Job::new(suite(), layout).arg("global_exit_in_its_own_handler").run().exits_with(7).prints("[handler]");
    }
}

/// Either may win. The other PE must not be left without the order once `oshrun` has heard of it.
#[test]
fn global_exit_may_race_with_exit() {
    for delay in ["0", "50", "200", "500", "2000"] {
        let outcome = Job::new(compile("endings/two_exits"), Layout::PAIR).arg(delay).run();
        assert!(outcome.exits_with(3).stderr.lines().all(|line| line.contains("exited with status 3")), "{outcome}");
    }
}

#[test]
fn the_heap_size_is_read_as_specified() {
    let job = |bytes: usize| {
        Job::new(suite(), Layout::OneHost(2)).arg("the_heap_has_the_size_that_was_set").arg(bytes.to_string())
    };
    let sizes = [
        ("3.1M", 3_250_586),
        (".5m", 524_288),
        ("20kk", 20_480),
        ("0.25G", 1 << 28),
        ("5000000", 5_000_000),
        ("0.0001t", 109_951_163),
    ];
    for (text, bytes) in sizes {
        job(bytes).env("SHMEM_SYMMETRIC_SIZE", text).run().passes();
    }
    job(40 << 20).env("SMA_SYMMETRIC_SIZE", "40m").run().passes();
    job(40 << 20).env("SMA_SYMMETRIC_SIZE", "1m").env("SHMEM_SYMMETRIC_SIZE", "40m").run().passes();
}

/// Any value turns these on, and one PE alone prints.
#[test]
fn version_and_info_are_printed_once() {
    let settings = [("VERSION", "1.6"), ("INFO", "SHMEM_SYMMETRIC_SIZE")];
    for (name, text) in settings {
        let mentions = |prefix: &str, pes| {
            let outcome =
                Job::new(suite(), Layout::OneHost(pes)).arg("placement").env(&format!("{prefix}_{name}"), "0").run();
            outcome.exits_with(0);
            outcome.stdout.matches(text).count() + outcome.stderr.matches(text).count()
        };
        assert!(mentions("SHMEM", 1) > 0, "SHMEM_{name} printed no {text}");
        assert_eq!(mentions("SMA", 3), mentions("SHMEM", 1), "{name}");
    }
}
