use std::process::Command;

use ferrite_tests::{Job, Layout, compile, compile_with, suite};

use crate::{hydra, oshrun, places};

const ERRORS: &[(&str, &[&str])] = &[
    (
        "long_put",
        &["PE 0", "dest (32 bytes at offset 0) runs past", "has 24 bytes", "shmem_long_put(", "nelems=4, pe=1)"],
    ),
    ("index_past_the_end", &["at offset 64", "the block allocated at errors.c:", "value=-7"]),
    ("wide_stride", &["source (80 bytes", "sst=3"]),
    ("long_get_of_a_variable", &["the variable data, which has 32 bytes"]),
    ("far_outside", &["in no block"]),
    ("use_after_free", &["which was freed at errors.c:"]),
    ("use_after_realloc", &["which was freed at errors.c:"]),
    ("index_before_the_start", &["dest starts 8 bytes before the block allocated at errors.c:"]),
    ("double_free", &["freed already, at errors.c:"]),
    ("short_collect", &["dest (48 bytes", "the variable result"]),
    ("misaligned", &["misaligned", "shmem_long_atomic_add(dest=0x"]),
    ("other_collective", &["PE 1 makes a different collective call, shmem_long_sum_reduce(", "in shmem_barrier_all()"]),
    ("other_root", &["team=SHMEM_TEAM_WORLD", "pe_root=1", "pe_root=0"]),
    ("other_count", &["nreduce=2", "nreduce=1"]),
    ("other_type", &["shmem_double_sum_reduce(", "shmem_long_sum_reduce("]),
    ("other_stride", &["sst=2", "sst=1"]),
    ("dirty_psync", &["pSync is dirty", "psync[5] is 9"]),
    ("changed_source", &["shmem_quiet", "the source of shmem_long_put_nbi", "changed"]),
    ("freed_source", &["the source of shmem_putmem_nbi", "changed"]),
    ("foreign_lock", &["PE 1", "does not hold the lock", "shmem_clear_lock(lock=0x"]),
    ("foreign_context", &["private to another thread"]),
    ("destroyed_context", &["destroyed at errors.c:"]),
    ("wide_section", &["dest (48 bytes at offset 56)", "has 96 bytes", "shmemx_long_put_nd("]),
    ("far_index", &["source (16 bytes at offset 56)", "has 64 bytes"]),
    ("changed_accumulate", &["the source of shmemx_long_acc_nb", "changed"]),
    ("wide_halo", &["faces (72 bytes at offset 0)", "has 64 bytes"]),
    ("long_wait", &["(40 bytes at offset 0)", "the variable data"]),
    ("smaller_group_block", &["dest (32 bytes at offset 0) runs past the end of PE 1's block", "has 16 bytes"]),
    ("freed_team_block", &["a block that PE 1 has freed"]),
    ("long_put_to_a_local_block", &["dest (32 bytes)", "past the end of a block of PE 1"]),
    ("freed_local_block", &["source (8 bytes) reaches a block that PE 1 has freed"]),
    ("local_double_free", &["freed already, at errors.c:"]),
    ("other_rooted_type", &["shmemx_double_sum_reduce_to(", "shmemx_long_sum_reduce_to("]),
    ("long_alltoallv", &["source (24 bytes at offset 16)", "the variable data"]),
];

#[track_caller]
fn catches(job: Job, words: &[&str]) {
    let outcome = job.run();
    outcome.exits_with(1).complains(&[words, &[places(&outcome)[0].as_str()]].concat());
}

#[test]
fn each_error_is_named_with_its_operands_and_line() {
    for (scenario, words) in ERRORS {
        catches(oshrun(&["--check"], 2, scenario), words);
    }
}

#[test]
fn errors_are_caught_across_hosts() {
    for (scenario, words) in
        ERRORS.iter().filter(|error| ["use_after_free", "other_root", "freed_local_block"].contains(&error.0))
    {
        catches(oshrun(&["--check"], 3, scenario).env("SHMEM_SPLIT_HOSTS", "1,2"), words);
    }
}

#[test]
fn the_variable_serves_under_another_launcher() {
    // Hydra may end the job before it has passed on the standard output, and so the place.
    hydra(2, ERRORS[0].0).env("SHMEM_CHECK", "1").run().fails().complains(ERRORS[0].1);
}

#[test]
fn a_static_program_without_a_launcher_is_checked() {
    let program = compile_with("tools", &["-g", "-static-libshmem"]);
    catches(Job::command(Command::new(program)).arg("use_after_free").env("SHMEM_CHECK", "1"), &["was freed"]);
}

#[test]
fn correct_programs_raise_no_alarm() {
    for layout in [Layout::OneHost(3), Layout::Split(3, "1,2")] {
        let files = ["transfers", "ordering", "contention", "waiting", "threads", "teams", "collectives"];
        Job::new(suite(), layout).args(files).scale(1 << 16, 10).env("SHMEM_CHECK", "1").run().passes();
    }
    let files = ["rma", "atomics", "waits", "movement", "reductions"];
    Job::new(compile("typed"), Layout::OneHost(2)).args(files).env("SHMEM_CHECK", "1").run().passes();
}

#[test]
fn correct_uses_of_the_extensions_raise_no_alarm() {
    let (arrays, groups) = (compile_with("arrays", &["-O1"]), compile_with("groups", &["-O1", "-lm"]));
    for layout in [Layout::OneHost(3), Layout::Split(3, "1,2")] {
        let checked = |job: Job| job.scale(1 << 16, 10).env("SHMEM_CHECK", "1").run();
        checked(Job::new(&arrays, layout).args(["sections", "accumulates", "grids"])).passes();
        let job = Job::new(&groups, layout).args(["teams", "pairs", "collectives", "random_blocks_stay_apart"]);
        checked(job.env("SHMEM_SYMMETRIC_SIZE", "64m")).exits_with(0).prints("passed");
    }
    for hosts in ["2", "1,1"] {
        let job = oshrun(&["--check"], 2, "large_local_block").env("SHMEM_SPLIT_HOSTS", hosts);
        job.env("SHMEM_SYMMETRIC_SIZE", "14m").run().succeeds();
    }
    let table = compile_with("../../examples/hash_table", &["-O1"]);
    Job::new(table, Layout::OneHost(3)).env("SHMEM_CHECK", "1").run().succeeds().prints("all counts are right");
}
