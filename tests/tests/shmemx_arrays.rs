//! Array sections, accumulates, grids and halos against serial models, and the examples that use them.

use std::path::PathBuf;

use ferrite_tests::{Job, Layout, compile_with};

const MIB: usize = 1 << 20;

fn cases(layout: Layout) -> Job {
    Job::new(compile_with("arrays", &["-O1"]), layout)
}

fn example(name: &str) -> PathBuf {
    compile_with(&format!("../../examples/{name}"), &["-O2", "-lm"])
}

#[test]
fn sections_on_uneven_hosts() {
    cases(Layout::UNEVEN).arg("sections").scale(MIB, 100).run().passes();
}

#[test]
fn accumulates_on_uneven_hosts() {
    cases(Layout::UNEVEN).arg("accumulates").scale(MIB, 100).run().passes();
}

#[test]
fn grids_on_uneven_hosts() {
    cases(Layout::UNEVEN).arg("grids").scale(MIB, 100).run().passes();
}

#[test]
fn everything_on_one_host() {
    for layout in [Layout::Alone, Layout::OneHost(4)] {
        cases(layout).args(["sections", "accumulates", "grids"]).scale(MIB, 30).run().passes();
    }
}

#[test]
fn edge_cases_on_any_layout() {
    for layout in [Layout::Alone, Layout::OneHost(2), Layout::UNEVEN] {
        cases(layout).arg("edges").run().passes();
        cases(layout).arg("halo_after_finalize").run().exits_with(1).complains(&["shmemx_halo_start", "was released"]);
    }
}

/// It demands registered buffers, and reorders what a real adapter may.
#[test]
fn everything_on_the_strict_fabric() {
    let job = cases(Layout::Split(3, "2,1")).on_double("strict");
    job.args(["sections", "accumulates", "grids"]).scale(MIB, 30).run().passes();
}

#[test]
fn hosts_hold_blocks_however_the_pes_are_dealt() {
    for pattern in ["4,4", "1,1"] {
        cases(Layout::Split(8, pattern)).arg("hosts_hold_blocks").run().passes();
    }
}

#[test]
fn bad_grids_and_faces_fail_on_every_pe() {
    let outcome = cases(Layout::UNEVEN).arg("refusals").timeout(20).run();
    outcome.exits_with(0).prints("passed\n");
    let complaints = [
        ["shmemx_grid_pick_dims", "divides the extents [8, 8]"],
        ["shmemx_grid_create", "a grid of [4, 0] does not fit 6 PEs"],
        ["shmemx_grid_create", "the arguments of PE 5 were refused"],
        ["shmemx_grid_create", "different grids"],
        ["shmemx_grid_create", "0 dimensions"],
        ["shmemx_grid_create", "blocks of [2, 2] do not tile a grid of [3, 2]"],
        ["shmemx_grid_split", "blocks of [0, 2]"],
        ["shmemx_halo_create", "face 0 has another shape here than on PE 5"],
        ["shmemx_halo_create", "different lists of shifts"],
        ["shmemx_halo_create", "null buffer"],
        ["shmemx_halo_create", "larger than memory"],
    ];
    complaints.iter().for_each(|words| _ = outcome.complains(words));
}

#[test]
fn mistakes_end_the_job_and_name_their_cause() {
    let mistakes = [
        ("dimensions", "shmemx_long_put_nd", "ndims is 17"),
        ("no_strides", "shmemx_long_put_nd", "dst is NULL"),
        ("overflow", "shmemx_long_get_nd", "larger than memory"),
        ("below", "shmemx_long_put_nd", "symmetric"),
        ("index", "shmemx_long_put_indexed", "past the end of symmetric memory"),
        ("private", "shmemx_long_acc", "not symmetric"),
        ("no_source", "shmemx_long_acc", "source is NULL"),
        ("pe", "shmemx_long_acc", "PE 77"),
        ("negative", "shmemx_grid_pick_dims", "dims holds -2"),
        ("invalid", "shmemx_halo_start", "SHMEMX_HALO_INVALID"),
        ("twice", "shmemx_halo_start", "not complete"),
        ("unequal", "shmemx_halo_destroy", "different number of times"),
    ];
    for (mistake, routine, cause) in mistakes {
        let between_hosts = ["index", "unequal"].contains(&mistake).then_some(Layout::PAIR);
        for layout in between_hosts.into_iter().chain([Layout::OneHost(2)]) {
            cases(layout).args(["fatal", mistake]).timeout(20).run().exits_with(1).complains(&[routine, cause]);
        }
    }
}

#[test]
fn the_solver_gives_the_same_bits_on_any_number_of_pes() {
    let residuals = |layout| {
        let outcome = Job::new(example("lattice_cg"), layout).run();
        outcome.succeeds().prints("agree");
        outcome.stdout.lines().filter(|line| line.contains("residual 0x")).map(str::to_owned).collect::<Vec<_>>()
    };
    let alone = residuals(Layout::Alone);
    assert!(alone.len() > 20, "{alone:?}");
    for layout in [Layout::OneHost(2), Layout::Split(4, "1,1"), Layout::UNEVEN] {
        assert_eq!(residuals(layout), alone);
    }
}

#[test]
fn the_matrix_multiply_is_right() {
    for layout in [Layout::Alone, Layout::OneHost(5), Layout::UNEVEN] {
        Job::new(example("matrix_multiply"), layout).run().succeeds().prints(" 0 wrong");
    }
}
