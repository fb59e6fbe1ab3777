//! Limits on memory: each is named when it is met, and no cost grows with what is merely alive or reserved.

use std::fs;
use std::path::{Path, PathBuf};

use ferrite_tests::{Job, Layout, Outcome, compile_with, have, tool};
use tempfile::TempDir;

const LAYOUTS: [Layout; 2] = [Layout::OneHost(2), Layout::Split(3, "2,1")];

fn program() -> PathBuf {
    compile_with("limits", &["-rdynamic"])
}

/// A job whose PEs each run a shell command first.
fn after(command: &str, layout: Layout) -> Job {
    Job::new("sh", layout).args(["-c", &format!(r#"{command} && exec "$0" "$@""#)]).arg(program())
}

/// A job whose PEs see the files of `folder` in the place of the kernel's, each in a mount namespace of its own.
fn with_stand_ins(folder: &Path, mounts: &[(&str, &str)], layout: Layout) -> Job {
    stand_ins_for(&program(), folder, mounts, layout)
}

fn stand_ins_for(program: &Path, folder: &Path, mounts: &[(&str, &str)], layout: Layout) -> Job {
    let mounts: String =
        mounts.iter().map(|(name, place)| format!("mount --bind \"$FOLDER/{name}\" {place} && ")).collect();
    let script = format!(r#"{mounts} exec "$0" "$@""#);
    Job::new("unshare", layout).args(["--mount", "sh", "-c", &script]).arg(program).env("FOLDER", folder)
}

#[track_caller]
fn has_one_line(outcome: &Outcome, words: &[&str]) {
    outcome.complains(words);
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
}

#[test]
fn the_first_allocation_that_fails_prints_one_line_for_the_job() {
    for layout in LAYOUTS {
        for routine in ["shmem_malloc", "shmem_realloc", "shmemx_team_malloc", "shmemx_group_malloc"] {
            let job = Job::new(program(), layout).args(["allocations_fail", routine]);
            let outcome = job.env("SHMEM_SYMMETRIC_SIZE", "16m").run();
            has_one_line(outcome.exits_with(0), &[routine, "1125899906842624 bytes", "SHMEM_SYMMETRIC_SIZE (16 MiB"]);
        }
    }
}

#[test]
fn an_impossible_alignment_is_not_blamed_on_the_room() {
    for layout in LAYOUTS {
        let job = Job::new(program(), layout).arg("an_alignment_is_impossible").env("SHMEM_SYMMETRIC_SIZE", "16m");
        has_one_line(
            job.run().exits_with(0),
            &["cannot align a block to 1152921504606846976 bytes", "16777216 at most"],
        );
    }
}

#[test]
fn the_line_says_what_set_the_limit() {
    let limits =
        [("true", "over its"), ("ulimit -v 1048576", "ulimit -v (1 GiB)"), ("ulimit -f 204800", "ulimit -f (")];
    for (command, words) in limits {
        let outcome = after(command, Layout::OneHost(2)).args(["allocations_fail", ""]).run();
        has_one_line(outcome.exits_with(0), &["the limit is", words]);
    }
}

#[test]
fn the_line_names_a_cgroup() {
    if !have(&["root", "unshare"]) {
        return;
    }
    let folder = TempDir::new().unwrap();
    fs::create_dir_all(folder.path().join("groups/memory")).unwrap();
    for file in ["groups/memory.max", "groups/memory/memory.limit_in_bytes"] {
        fs::write(folder.path().join(file), "268435456\n").unwrap();
    }
    let job = with_stand_ins(folder.path(), &[("groups", "/sys/fs/cgroup")], Layout::OneHost(2));
    let outcome = job.args(["allocations_fail", ""]).run();
    has_one_line(outcome.exits_with(0), &["the limit is 128 MiB", "cgroup's memory limit (256 MiB)", "2 PEs"]);
}

#[test]
fn a_limit_that_allows_no_start_is_named_once() {
    for layout in LAYOUTS {
        let outcome = after("ulimit -f 100", layout).arg("nothing_but_a_start").run();
        has_one_line(outcome.exits_with(1), &["raise ulimit -f"]);
        let outcome =
            after("ulimit -v 1048576", layout).arg("nothing_but_a_start").env("SHMEM_SYMMETRIC_SIZE", "2g").run();
        has_one_line(outcome.exits_with(1), &["lower SHMEM_SYMMETRIC_SIZE", "raise ulimit -v"]);
    }
}

/// Neighbours map about 80 MiB of each heap.
#[test]
fn under_ulimit_v_a_heap_outgrows_what_neighbours_map() {
    for layout in [Layout::OneHost(8), Layout::Split(9, "8,1")] {
        let outcome = after("ulimit -v 2097152", layout).arg("blocks_beyond_the_neighbours_views").run();
        outcome.exits_with(0).prints("passed").complains(&["neighbours map only"]).complains(&["too few addresses"]);
        assert_eq!(outcome.stderr.lines().count(), 2, "{outcome}");
    }
}

#[test]
fn under_ulimit_v_a_chosen_heap_splits_the_host_only_if_it_must() {
    for (size, neighbours) in [("400m", "2"), ("200m", "6")] {
        let job = after("ulimit -v 2097152", Layout::OneHost(6)).args(["hosts_have_so_many_pes", neighbours]);
        job.env("SHMEM_SYMMETRIC_SIZE", size).run().passes();
    }
}

#[test]
fn a_pool_that_is_too_small_is_named() {
    let job = Job::new(program(), Layout::OneHost(2)).arg("the_pool_runs_out").env("SHMEM_HUGE_PAGES", "hugetlbfs");
    let has_pool = Path::new("/sys/kernel/mm/hugepages/hugepages-2048kB").exists();
    has_one_line(job.run().exits_with(i32::from(!has_pool)), &["hugetlbfs", "unset SHMEM_HUGE_PAGES"]);
}

#[test]
fn huge_pages_are_asked_for_as_the_kernel_gives_them() {
    if !have(&["root", "unshare"]) {
        return;
    }
    let folder = TempDir::new().unwrap();
    fs::create_dir_all(folder.path().join("huge")).unwrap();
    fs::create_dir_all(folder.path().join("nodes")).unwrap();
    fs::write(folder.path().join("huge/hpage_pmd_size"), "2097152\n").unwrap();
    fs::write(folder.path().join("huge/enabled"), "[always] madvise never\n").unwrap();
    let mounts = [("huge", "/sys/kernel/mm/transparent_hugepage"), ("nodes", "/sys/devices/system/node")];
    for (mode, setting, way, oshinfo_says) in [
        ("never", "auto", "collapse", "yes, by MADV_COLLAPSE"),
        ("advise", "advise", "advice", "yes, at their first touch"),
        ("never", "advise", "none", "root can allow them: echo advise >"),
        ("deny", "", "none", "SHMEM_HUGE_PAGES=hugetlbfs takes the heap"),
    ] {
        fs::write(folder.path().join("huge/shmem_enabled"), format!("always [{mode}] force\n")).unwrap();
        let oshinfo = stand_ins_for(&tool("oshinfo"), folder.path(), &mounts, Layout::Alone);
        let page = oshinfo.env("SHMEM_HUGE_PAGES", setting).env("SHMEM_OFI_LIBRARY", "none").run();
        assert!(page.stdout.contains(oshinfo_says), "{page}");
        for layout in [Layout::Alone, Layout::OneHost(2), Layout::Split(3, "2,1")] {
            let job = with_stand_ins(folder.path(), &mounts, layout).args(["huge_pages_come_by", way]);
            job.env("SHMEM_HUGE_PAGES", setting).run().passes();
        }
    }
}

#[test]
fn an_accumulate_does_not_wait_for_one_into_another_part() {
    Job::new(program(), Layout::OneHost(3)).arg("an_accumulate_is_held_up").timeout(20).run().passes();
}

#[test]
fn too_few_descriptors_for_a_host_name_ulimit() {
    // Which call is the first to find the table full depends on the limit.
    for limit in [16, 17] {
        let job = after(&format!("ulimit -n {limit}"), Layout::OneHost(16)).arg("nothing_but_a_start");
        job.timeout(30).run().exits_with(1).complains(&["ferrite: ", "ulimit -n"]);
    }
}

#[test]
fn under_strict_overcommit_memory_is_charged_when_it_is_allocated() {
    if !have(&["root", "unshare"]) {
        return;
    }
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("mode"), "2\n").unwrap();
    fs::write(folder.path().join("figures"), "CommitLimit:  1048576 kB\nCommitted_AS:  843776 kB\n").unwrap();
    let mounts = [("mode", "/proc/sys/vm/overcommit_memory"), ("figures", "/proc/meminfo")];
    for layout in LAYOUTS {
        let outcome = with_stand_ins(folder.path(), &mounts, layout).arg("a_strict_kernel").run();
        has_one_line(outcome.exits_with(0).prints("passed"), &["vm.overcommit_memory=2", "commit limit of 1 GiB"]);
    }
    let outcome = with_stand_ins(folder.path(), &mounts, LAYOUTS[0]).args(["allocations_fail", ""]).run();
    has_one_line(outcome.exits_with(0), &["the limit is 512 MiB", "commit limit (1 GiB"]);
}

#[test]
fn each_pe_may_have_its_own_pid_namespace() {
    if !have(&["root", "unshare"]) {
        return;
    }
    let program = compile_with("globals", &["-fPIE", "-pie"]);
    for layout in LAYOUTS {
        for options in [&["-p", "-f"][..], &["-p", "-f", "--mount-proc"]] {
            Job::new("unshare", layout).args(options).arg(&program).arg("variables").run().passes();
        }
    }
}

#[test]
fn freed_memory_goes_back_whatever_is_allocated_next() {
    for scenario in ["arrays_are_replaced_by_larger_ones", "arrays_are_replaced_by_small_blocks"] {
        Job::new(program(), Layout::OneHost(2)).arg(scenario).timeout(30).run().passes();
    }
}

#[test]
fn system_calls_do_not_grow_with_gaps_or_reserved_memory() {
    Job::new(program(), Layout::Alone)
        .arg("a_gap_is_given_back_once")
        .env("SHMEM_SYMMETRIC_SIZE", "20g")
        .run()
        .passes();
    let job = Job::new(program(), Layout::OneHost(2)).arg("a_sparse_block_is_not_searched");
    job.env("SHMEM_SYMMETRIC_SIZE", "400g").run().passes();
}

#[test]
fn a_team_does_not_try_every_gap_of_its_members() {
    for layout in LAYOUTS {
        Job::new(program(), layout).arg("members_have_different_gaps").env("SHMEM_SYMMETRIC_SIZE", "1m").run().passes();
    }
}
